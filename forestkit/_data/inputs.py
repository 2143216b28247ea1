"""Checks of what the user passed, and its conversion to the arrays that the engine reads."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from forestkit._plugin import Columns
from forestkit._typing import Array, Floats, Integers

MAX_ROWS = 2**30
"""Node numbers are 32-bit, and a tree has up to two nodes a row."""

# Gains multiply several weights and targets, which must neither overflow nor vanish.
_WEIGHT_RANGE = (1e-50, 1e50)
_LARGEST_TARGET = 1e70

_FEATURES: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}


def _validated(estimator: BaseEstimator, *data: ArrayLike, **options: bool) -> Any:
    try:
        return validate_data(estimator, *data, **options, **_FEATURES)
    except ValueError as error:
        if "could not convert" not in str(error):
            raise
        raise ValueError(f"X must hold numbers only: {error}") from error


def check_features(estimator: BaseEstimator, X: ArrayLike) -> Array:
    """Check X against the features of the fit."""
    return np.require(_validated(estimator, X, reset=False), requirements=["A", "E"])


def check_training_data(
    estimator: BaseEstimator, X: ArrayLike, y: ArrayLike, multi_output: bool
) -> tuple[Array, Array]:
    """Record the features on the estimator. y comes back with one row for each output."""
    features, target = _validated(estimator, X, y, multi_output=multi_output)
    if len(features) > MAX_ROWS:
        raise ValueError(f"X has {len(features):,} rows, and the limit is {MAX_ROWS:,}.")
    if not isinstance(target, np.ndarray):
        raise ValueError("y is sparse; pass it as a dense array.")
    if is_classifier(estimator):
        check_classification_targets(target)
    else:
        try:
            target = check_array(target, dtype=np.float64, ensure_2d=False, input_name="y")
        except ValueError as error:
            raise ValueError(f"y must hold finite numbers for regression: {error}") from error
        if max(target.max(), -target.min()) > _LARGEST_TARGET:
            raise ValueError(f"y has values beyond ±{_LARGEST_TARGET}; rescale it.")
    by_output = np.ascontiguousarray(target.reshape(len(target), -1).T)
    return np.require(features, requirements=["A", "E"]), by_output


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    try:
        sample_weight = np.asarray(sample_weight)
        if sample_weight.dtype.kind != "c":
            sample_weight = sample_weight.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from error
    if sample_weight.ndim == 0:
        sample_weight = np.full(n_rows, sample_weight)
    weight = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, allow_nd=True, input_name="sample_weight"
    )
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight has the shape {weight.shape}, but X has {n_rows} rows.")
    if weight.min() < 0:
        raise ValueError("sample_weight has negative values.")
    if weight.max() == 0:
        raise ValueError("sample_weight must give at least one row a weight above zero.")
    if not _WEIGHT_RANGE[0] <= weight.max() <= _WEIGHT_RANGE[1]:
        raise ValueError(f"The largest sample_weight must lie within {_WEIGHT_RANGE}; rescale it.")
    return np.require(weight, requirements=["A", "C", "E"])


def encode_classes(y: Array) -> tuple[list[Array], Integers]:
    """Each output's sorted classes, and y as indices into them."""
    classes = [np.unique(labels) for labels in y]
    if y.dtype in (np.int32, np.int64) and all(c[0] == 0 and c[-1] == len(c) - 1 for c in classes):
        return classes, y
    codes = np.empty(y.shape, np.int32)
    for output, labels in enumerate(y):
        codes[output] = classes[output].searchsorted(labels)
    return classes, codes


def weigh_classes(
    class_weight: Any, classes: list[Array], codes: Integers, balance_by: Floats | None
) -> Floats:
    """Each row's class weight, multiplied over the outputs."""
    by_output = class_weight if isinstance(class_weight, list) else [class_weight]
    if isinstance(class_weight, str):
        by_output *= len(classes)
    elif not all(
        isinstance(rule, dict) and all(isinstance(factor, Real) for factor in rule.values())
        for rule in by_output
    ):
        raise ValueError(f"class_weight must map classes to numbers, got {class_weight!r}.")
    if len(by_output) != len(classes):
        raise ValueError(f"class_weight needs one dict for each of y's {len(classes)} outputs.")
    weight = np.ones(codes.shape[1])
    for rule, names, code in zip(by_output, classes, codes, strict=True):
        if isinstance(rule, str):
            totals = np.bincount(code, balance_by, len(names))
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)
        else:
            factors = compute_class_weight(rule, classes=names, y=names)
        weight *= factors[code]
    if not (weight.min() >= 0 and 0 < weight.max() < np.inf):
        raise ValueError("class_weight must be finite, not negative, and not all zero.")
    return weight


def check_columns(given: dict[str, ArrayLike], needed: Collection[str], n_rows: int) -> Columns:
    """The extra per-row arrays that plugins declare, as read-only arrays."""
    if unknown := sorted(set(given) - set(needed)):
        raise ValueError(
            f"fit() got {unknown}, which its criterion or loss does not take; the columns that "
            f"they declare are {sorted(needed)}."
        )
    if missing := sorted(name for name in needed if given.get(name) is None):
        raise ValueError(
            f"The criterion or loss needs {missing}: pass fit(X, y, {missing[0]}=...)."
        )
    columns = {name: np.array(column) for name, column in given.items()}
    for name, column in columns.items():
        if column.shape[:1] != (n_rows,):
            raise ValueError(f"{name} has the shape {column.shape}, but X has {n_rows} rows.")
        column.flags.writeable = False
    return columns
