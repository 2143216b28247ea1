"""How much each column matters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import Bunch, check_random_state

from forestkit._data.inputs import check_columns, check_weights
from forestkit._parameters import (
    BOOLEAN,
    CALLABLE,
    NONE,
    RANDOM_STATE,
    check_arguments,
    instance,
    integer,
)
from forestkit._typing import Array, Floats, Integers, RandomState
from forestkit.forest._bootstrap import Bootstrap, halves
from forestkit.forest._forest import Forest
from forestkit.forest._out_of_bag import count_unseen
from forestkit.inspection._subject import Subject, column_names, derive, kernels, schema_of
from forestkit.tree._averaged import AveragedTrees
from forestkit.tree._model import normalised
from forestkit.tree._prediction import leaves_by_tree

_VALUES_PER_PASS = 30_000_000
_VALUES_PER_BLOCK = 100_000
_MIN_BLOCK_ROWS = 64
_CHECKED_TREES = 3


def impurity_importance(model: Any) -> Bunch:
    """Each column's share of the gain of the splits, and how that varies from tree to tree.

    It is measured on the training rows, so it flatters columns with many values.

    Returns
    -------
    Bunch
        `feature_names`; `importances`, each tree's shares as (n_columns, n_trees); and their
        `importances_mean` and `importances_std`. The mean is `model.feature_importances_`: a
        booster's trees count by their gain, and AdaBoost's by their say.
    """
    schema = schema_of(model)
    gains = [schema.by_column(tree.feature_gains()) for tree in model._ensemble.trees]
    shares = np.reshape([*map(normalised, gains)], (-1, schema.n_columns)).T
    weights = np.array([*map(np.sum, gains)])
    if isinstance(model, AveragedTrees) or hasattr(model, "estimator_weights_"):
        weights = (weights > 0) * getattr(model, "estimator_weights_", 1.0)
    mean = (shares * normalised(weights)).sum(axis=1)
    variance = ((shares - mean[:, np.newaxis]) ** 2 * normalised(weights)).sum(axis=1)
    return Bunch(
        feature_names=column_names(model),
        importances=shares,
        importances_mean=mean,
        importances_std=np.sqrt(variance),
    )


def permutation_importance(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    out_of_bag: bool = False,
    scoring: Any = None,
    n_repeats: int = 5,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    **columns: ArrayLike,
) -> Bunch:
    """How far the model's score falls when each column is shuffled.

    Parameters
    ----------
    model : a fitted tree, forest or booster
    X, y : rows that the model has not seen, or with `out_of_bag`, those of its fit
    out_of_bag : bool, default=False
        Predict each training row of a forest by the trees that did not draw it.
    scoring : str or callable, default=None
        One of scikit-learn's scorers; by default the model's `score`.
    n_repeats : int, default=5
        How often each column is shuffled.
    sample_weight : array, default=None
        Weighs the rows in the score.
    offset : array, default=None
        For a booster that was fitted with one.
    random_state : int or RandomState, default=None
        Gives the shuffles of `sklearn.inspection.permutation_importance`.
    n_jobs : int, default=None
        The number of threads, if not the model's. The result does not depend on it.
    **columns : arrays
        Whatever else the scorer takes for each row, such as a ranker's `group`.

    Returns
    -------
    Bunch
        `feature_names`; `importances`, as (n_columns, n_repeats); and their
        `importances_mean` and `importances_std`.
    """
    check_arguments(
        out_of_bag=(out_of_bag, [BOOLEAN]),
        scoring=(scoring, [NONE, instance(str, "a scorer's name"), CALLABLE]),
        n_repeats=(n_repeats, [integer(1)]),
        random_state=(random_state, RANDOM_STATE),
    )
    subject = Subject(model, X, n_jobs, offset)
    if (weight := check_weights(sample_weight, subject.n_rows)) is not None:
        columns["sample_weight"] = weight
    score = _Score(subject, X, y, scoring, columns, out_of_bag)
    if subject.is_sum:
        importances = _falls(subject, score, _shuffles(subject.n_rows, n_repeats, random_state))
    else:
        from sklearn import inspection  # which is slow to import

        dense = X.toarray() if sparse.issparse(X) else X
        options = {"scoring": scoring, "n_repeats": n_repeats, "random_state": random_state}
        importances = inspection.permutation_importance(
            model, dense, y, **options, **columns
        ).importances
    return Bunch(
        feature_names=column_names(model),
        importances=importances,
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
    )


class _Score:
    """Scores sums of the trees, on all rows or on those that some tree did not draw."""

    def __init__(
        self, subject: Subject, X: Any, y: Any, scoring: Any, columns: Any, out_of_bag: bool
    ) -> None:
        self.subject, self.X, self.scorer = subject, X, check_scoring(subject.model, scoring)
        self.bags: Array | None = None
        self.rows: slice | Integers = slice(None)
        self.divisor: Any = subject.ensemble.divisor
        if out_of_bag:
            self._leave_out_bags(subject.model, subject.n_rows)
        given = {"y": y} | columns
        given = check_columns(given, given, subject.n_rows)
        self.columns = {name: column[self.rows] for name, column in given.items()}
        self.y = self.columns.pop("y")
        self.is_accuracy = scoring is None and is_classifier(subject.model) and self.y.ndim == 1

    def _leave_out_bags(self, forest: Any, n_rows: int) -> None:
        bag = forest.estimators_[-1]._bag if isinstance(forest, Forest) else None
        if not isinstance(bag, Bootstrap):
            raise ValueError(
                "out_of_bag needs a forest with bootstrap=True. For others, pass held-out rows."
            )
        if bag.n_rows != n_rows:
            raise ValueError(f"out_of_bag needs the {bag.n_rows} rows of the fit, not {n_rows}.")
        self.bags = forest._bags(n_rows)
        if not _fills_the_leaves(self.subject, self.bags):
            raise ValueError(
                "out_of_bag needs the rows of the fit in their order, and these reach other leaves."
            )
        votes = count_unseen(self.bags, n_rows)
        if not votes.any():
            raise ValueError("Every tree drew every row, so none is out of bag.")
        self.rows = slice(None) if votes.all() else np.flatnonzero(votes)
        self.divisor = votes[self.rows, np.newaxis]

    def __call__(self, sums: Floats, offset: Floats, checks_labels: bool = False) -> float:
        scores = (sums[self.rows] + self.subject.ensemble.baseline) / self.divisor
        if offset.any():
            scores += offset
        model = self.subject.answering(self.X, scores)
        if self.is_accuracy and not checks_labels:
            # scikit-learn takes ten times as long to check the labels as to count them.
            is_right = model.predict(self.X) == self.y
            return np.average(is_right, weights=self.columns.get("sample_weight"))
        return self.scorer(model, self.X, self.y, **self.columns)


def _fills_the_leaves(subject: Subject, bags: Array) -> bool:
    """Whether the rows that the latest trees drew are in the leaves that counted them."""
    forest = subject.model
    members = forest.estimators_[-_CHECKED_TREES:]
    trees = [member.tree_ for member in members]
    found = leaves_by_tree(trees, subject.schema, subject.table, subject.n_threads)
    for member, bag, leaves in zip(members, bags[-_CHECKED_TREES:], found, strict=True):
        drawn = np.unpackbits(bag, count=subject.n_rows, bitorder="little").astype(np.float64)
        if forest.honest:
            drawn = halves(member.random_state, drawn, forest.honest_fraction)[0]
        if (np.bincount(leaves, drawn, member.tree_.n_leaves) < member.tree_.leaf_counts).any():
            return False
    return True


def _falls(subject: Subject, score: _Score, orders: Integers) -> Floats:
    """Of the score, for each column and each order of the rows."""
    falls = np.zeros((subject.schema.n_columns, len(orders)))
    for columns in _passes(subject, len(orders)):
        sums, changes = _shuffled_sums(subject, columns, orders, score.bags)
        offset = subject.whole_offset()
        unshuffled = score(sums, offset, checks_labels=True)
        for column, own in zip(columns, changes, strict=True):
            for repeat, (order, change) in enumerate(zip(orders, own, strict=True)):
                if column == subject.offset_column:
                    falls[column, repeat] = unshuffled - score(sums, subject.whole_offset(order))
                elif change.any():
                    falls[column, repeat] = unshuffled - score(sums + change, offset)
    return falls


def _shuffles(n_rows: int, n_repeats: int, random_state: RandomState) -> Integers:
    """(n_repeats, n_rows). As in scikit-learn, columns share them, and each builds on the last."""
    random = np.random.RandomState(check_random_state(random_state).randint(2**31))
    step, orders = np.arange(n_rows), [np.arange(n_rows)]
    for _ in range(n_repeats):
        random.shuffle(step)
        orders.append(orders[-1][step])
    return np.array(orders[1:])


def _passes(subject: Subject, n_repeats: int) -> Iterator[list[int]]:
    """The columns that matter, as many at a time as memory allows."""
    columns = np.unique(subject.origins).tolist()
    columns += [] if subject.offset_column is None else [subject.offset_column]
    features_each = 2 * len(subject.origins) // max(len(columns), 1)
    size = _VALUES_PER_PASS // (subject.n_rows * n_repeats * (subject.n_outputs + features_each))
    return (columns[i : i + size + 1] for i in range(0, len(columns), size + 1))


def _shuffled_sums(
    subject: Subject, columns: list[int], orders: Integers, bags: Array | None
) -> tuple[Floats, Floats]:
    """The sums of the trees, and their changes: (n_columns, n_repeats, n_rows, n_outputs)."""
    schema, used, n_repeats = subject.schema, subject.trees.used, len(orders)
    places = np.full((schema.n_features, 5), -1)
    places[:, 0] = subject.trees.places
    variants: list[Floats] = []
    for i, column in enumerate(columns):
        needs_it = (subject.origins == column).any(axis=1)
        partners = np.setdiff1d(subject.origins[needs_it], column).tolist()
        given = {other: np.tile(subject.column(other), n_repeats) for other in partners}
        features = derive(schema, given | {column: subject.column(column)[orders.ravel()]})
        for feature in used[needs_it]:
            side = int(schema.origins[feature, 0] != column)
            places[feature, [1 + side, 3 + side]] = i, len(used) + len(variants)
            variants += list(features[feature].reshape(n_repeats, -1))
    shuffled = np.reshape(variants, (-1, subject.n_rows))
    largest = [np.abs(tree.values).max(axis=0) for tree in subject.trees.trees]
    bounds = np.reshape(largest, (-1, subject.n_outputs)).sum(axis=0)
    sums = np.empty((subject.n_rows, subject.n_outputs))
    changes = np.empty((len(columns), n_repeats, *sums.shape))

    def run_block(rows: slice) -> None:
        X = np.hstack([subject.read(rows), shuffled[:, rows].T])
        block = kernels.Variants(X, places, len(columns), n_repeats, bounds)
        block.add(subject.trees, None if bags is None else bags[:, rows.start // 8 :], team)
        sums[rows], changes[:, :, rows] = block.sums, np.moveaxis(block.changes, 0, 2)

    height = min(_VALUES_PER_BLOCK // (len(variants) + 1), subject.n_rows // subject.n_threads + 8)
    blocks = subject.blocks(max(height, _MIN_BLOCK_ROWS) // 8 * 8)
    with subject.team(len(blocks)) as team:
        team.map(run_block, blocks)
    return sums, changes
