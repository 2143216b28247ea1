"""An estimator's predictions for training rows, each made without that row."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing, get_tags

from forestkit._typing import Array, Floats, Integers
from forestkit.forest._forest import Forest
from forestkit.forest._tasks import ForestClassifier
from forestkit.tree._folds import Fold

# With few trees some rows are in every bag. A class may lose this share of its weight.
_MOST_LOST = 0.02


def for_all_classes(estimator: Any, method: str, scores: Array, classes: Array) -> Array:
    """Number the labels, or add columns for the classes that the estimator never saw."""
    if method == "predict":
        return classes.searchsorted(scores)
    seen, n_classes = estimator.classes_, len(classes)
    if len(seen) == n_classes or (n_classes == 2 and scores.ndim == 1):
        return scores
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    full = np.zeros((len(scores), n_classes))
    if method == "decision_function":
        full += scores.min(axis=1, keepdims=True) - 1
    full[:, classes.searchsorted(seen)] = scores
    return full


def _label_shares(by_output: list[Floats], classes: list[Array]) -> Floats:
    """Each label's probability, where a row may have several."""
    outputs = zip(by_output, classes, strict=True)
    return np.column_stack([(shares * np.equal(seen, 1)).sum(axis=1) for shares, seen in outputs])


def predict_columns(estimator: Any, method: str, X: Any, classes: Array | None) -> Floats:
    """What the second stage sees. `classes` is None for regression, or several labels a row."""
    prediction = getattr(estimator, method)(X)
    if isinstance(prediction, list) and method == "predict_proba":
        return _label_shares(prediction, estimator.classes_)
    if classes is not None and is_classifier(estimator):
        own = np.asarray(getattr(estimator, "classes_", classes))
        # One that came fitted may know other classes than the stack does.
        classes = classes if set(own.tolist()) <= set(classes.tolist()) else own
        prediction = for_all_classes(estimator, method, prediction, classes)
    columns = np.asarray(prediction, np.float64).reshape(len(prediction), -1)
    is_pair = method == "predict_proba" and classes is not None and len(classes) == 2
    return columns[:, 1:] if is_pair else columns


def _draws_evenly(forest: Forest, rows: Array) -> bool:
    """Fewer trees score a heavy row. That shows in its score, and its weight may tell its label."""
    reached = forest[0]._bag.reached
    if reached is None:
        return True
    chances = np.diff(reached, prepend=0)[rows]
    return bool(np.ptp(chances) <= 1e-6 * chances.max())


def fit_whole(
    estimator: Any, method: str, X: Any, y: Array, params: dict[str, Any], may_use_bags: bool
) -> tuple[Any, Floats | None]:
    """A fit on all rows, and a bagged forest's out-of-bag columns if they can be trusted."""
    forest = clone(estimator)
    forest.fit(X, y, **params)
    # A subclass may resample the rows or transform y, and its bags would then mislead.
    is_ours = type(forest).__module__.startswith("forestkit.")
    if not (may_use_bags and is_ours and isinstance(forest, Forest) and forest.bootstrap):
        return forest, None
    weight = np.broadcast_to(params.get("sample_weight", 1.0), len(y)).astype(np.float64)
    if not _draws_evenly(forest, weight > 0):
        return forest, None
    scores = columns = forest._unseen_scores(forest._read_features(X))
    if is_classifier(forest) and method == "predict":
        labels = forest._predictions(scores).reshape(len(y), -1)
        columns = np.where(np.isnan(scores[:, :1]), np.nan, labels)
    elif isinstance(forest, ForestClassifier) and y.ndim > 1:
        columns = _label_shares(forest._by_output(scores), forest.classes_)
    elif is_classifier(forest) and scores.shape[1] == 2:
        columns = scores[:, 1:]
    groups = y if y.ndim == 1 and is_classifier(forest) else np.zeros(len(y), np.intp)
    lost = np.bincount(groups, weight * np.isnan(columns[:, 0]))
    return forest, columns if (lost <= _MOST_LOST * np.bincount(groups, weight)).all() else None


def take_rows(params: dict[str, Any], rows: Integers, n_rows: int) -> dict[str, Any]:
    """Of those arguments of `fit` that have a value for each row."""
    return {
        name: _safe_indexing(value, rows) if np.shape(value)[:1] == (n_rows,) else value
        for name, value in params.items()
    }


def predict_fold(
    estimator: Any,
    method: str,
    X: Any,
    y: Array,
    params: dict[str, Any],
    fold: Fold,
    classes: Array | None,
) -> Floats:
    train, test = (_safe_indexing(X, rows) for rows in fold)
    if get_tags(estimator).input_tags.pairwise:
        train, test = (_safe_indexing(part, fold[0], axis=1) for part in (train, test))
    fitted = clone(estimator)
    fitted.fit(train, y[fold[0]], **take_rows(params, fold[0], len(y)))
    return predict_columns(fitted, method, test, classes)


def join_folds(folds: list[Fold], parts: list[Floats], n_rows: int, average: bool) -> Floats:
    """NaN for rows that no fold tests. Of several predictions, the mean or else the last."""
    totals, counts = np.zeros((n_rows, parts[0].shape[1])), np.zeros((n_rows, 1))
    for (_, test), part in zip(folds, parts, strict=True):
        if np.isnan(part).any():
            raise ValueError("One of the estimators predicted NaN.")
        totals[test] = totals[test] * average + part
        counts[test] = counts[test] * average + 1
    return totals / np.where(counts, counts, np.nan)
