"""How a score falls as one column after another is shuffled."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from forestkit._engine import predict
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats, Integers, RandomState
from forestkit.cascade import CascadeClassifier
from forestkit.inspection._scoring import Score
from forestkit.inspection._subject import Subject, derive, kept, kernels, trees_of
from forestkit.tree._prediction import renumbered

_VALUES_PER_PASS = 30_000_000
_VALUES_PER_BLOCK = 100_000
_MIN_BLOCK_ROWS = 64
_PREDICTED_ROWS = 4096
# Small trees predict so quickly that with few features, doing that again beats following changes.
_SMALL_TREE_LEAVES, _FEW_FEATURES = 256, 20


def falls_of(subject: Subject, score: Score, n_repeats: int, random_state: RandomState) -> Floats:
    """(n_columns, n_repeats)"""
    falls, offset = np.zeros((subject.schema.n_columns, n_repeats)), subject.whole_offset()
    used = np.unique(subject.origins).tolist()
    used += [] if subject.offset_column is None else [subject.offset_column]
    # A pass takes as many shuffles as memory allows.
    features_each = 2 * len(subject.origins) // max(len(used), 1)
    room = _VALUES_PER_PASS // (subject.n_rows * (subject.n_outputs + features_each)) + 1
    n_at_once = min(n_repeats, room, kernels.MAX_REPEATS)
    shuffles, width = _shuffles(subject.n_rows, random_state), room // n_at_once
    for first in range(0, n_repeats, n_at_once):
        orders = np.array(list(itertools.islice(shuffles, min(n_at_once, n_repeats - first))))
        for columns in (used[i : i + width] for i in range(0, len(used), width)):
            sums, shuffled = _shuffled_sums(subject, columns, orders, score.bags)
            unshuffled = score(sums, offset)
            for column, own in zip(columns, shuffled, strict=True):
                for i, (order, other) in enumerate(zip(orders, own, strict=True), first):
                    if column == subject.offset_column:
                        falls[column, i] = unshuffled - score(sums, subject.whole_offset(order))
                    elif (other != sums).any():
                        falls[column, i] = unshuffled - score(other, offset)
    return falls


def _shuffles(n_rows: int, random_state: RandomState) -> Iterator[Integers]:
    """As in scikit-learn, columns share them, and each builds on the last."""
    random = np.random.RandomState(check_random_state(random_state).randint(2**31))
    step, order = np.arange(n_rows), np.arange(n_rows)
    while True:
        random.shuffle(step)
        order = order[step]
        yield order


class _Shuffled:
    """The values that the features take as each of some columns is put in each order."""

    def __init__(self, subject: Subject, columns: list[int], orders: Integers) -> None:
        schema, used = subject.schema, subject.trees.used
        self.subject, self.shape = subject, (len(columns), len(orders))
        self.features: list[list[tuple[int, int]]] = []
        """For each column: the features that need it, each with its first row in `values`."""
        self.places = np.full((schema.n_features, 5), -1)
        self.places[:, 0] = subject.trees.places
        variants: list[Floats] = []
        for i, column in enumerate(columns):
            needs_it = (subject.origins == column).any(axis=1)
            partners = set(subject.origins[needs_it].ravel().tolist()) - {column}
            given = {other: np.tile(subject.column(other), len(orders)) for other in partners}
            derived = derive(schema, given | {column: subject.column(column)[orders.ravel()]})
            self.features.append([])
            for feature in used[needs_it]:
                side = int(schema.origins[feature, 0] != column)
                self.places[feature, [1 + side, 3 + side]] = i, len(used) + len(variants)
                self.features[i].append((self.places[feature, 0], len(variants)))
                variants += list(derived[feature].reshape(len(orders), -1))
        self.values = np.reshape(variants, (-1, subject.n_rows))

    def follow(self, rows: slice, bags: Array | None, team: Team) -> tuple[Floats, Floats]:
        """Walk each changed row from where it leaves its own path."""
        subject = self.subject
        X = np.hstack([subject.read(rows), self.values[:, rows].T])
        block = kernels.Variants(X, self.places, *self.shape, _bounds_of(subject.model))
        own = None if bags is None else bags[:, rows.start // 8 : -(-rows.stop // 8)].copy()
        block.add(subject.trees, own, team)
        return block.sums, np.moveaxis(block.changes, 0, 2) + block.sums

    def predict(self, rows: slice) -> tuple[Floats, Floats]:
        """Predict each changed row anew."""
        predictor, own = _predictor_of(self.subject.model), self.subject.read(rows).T
        X, sums = own.copy(), predictor.predict(own.T, 1)
        shuffled = np.empty((*self.shape, *sums.shape))
        for features, by_repeat in zip(self.features, shuffled, strict=True):
            for repeat, out in enumerate(by_repeat):
                for place, first in features:
                    X[place] = self.values[first + repeat, rows]
                out[:] = predictor.predict(X.T, 1)
            for place, _ in features:
                X[place] = own[place]
        return sums, shuffled


@kept
def _bounds_of(model: Any) -> Floats:
    """No sum of the trees exceeds these."""
    largest = [np.abs(tree.values).max(axis=0) for tree in model._ensemble.trees]
    return np.reshape(largest, (-1, len(model._ensemble.baseline))).sum(axis=0)


@kept
def _predictor_of(model: Any) -> Any:
    """It takes only the features that the trees use, and gives their bare sums."""
    trees = trees_of(model)
    narrow = renumbered(trees.trees, trees.places, len(trees.used))
    ensemble = predict.Ensemble(narrow, np.zeros_like(model._ensemble.baseline), len(trees.used))
    return model._exits_of(ensemble) if isinstance(model, CascadeClassifier) else ensemble


def _shuffled_sums(
    subject: Subject, columns: list[int], orders: Integers, bags: Array | None
) -> tuple[Floats, Floats]:
    """The sums of the trees, and those in each order: (n_columns, n_repeats, n_rows, n_outputs)."""
    shuffled, trees = _Shuffled(subject, columns, orders), subject.trees
    is_small = all(tree.n_leaves <= _SMALL_TREE_LEAVES for tree in trees.trees)
    predicts = not subject.is_sum or (
        bags is None and is_small and len(trees.used) <= _FEW_FEATURES
    )
    sums = np.empty((subject.n_rows, subject.n_outputs))
    others = np.empty((*shuffled.shape, *sums.shape))

    def run_block(rows: slice) -> None:
        found = shuffled.predict(rows) if predicts else shuffled.follow(rows, bags, team)
        sums[rows], others[:, :, rows] = found

    width = max(len(shuffled.values), others[:, :, 0].size)
    height = _PREDICTED_ROWS if predicts else _VALUES_PER_BLOCK // width
    height = min(height, subject.n_rows // subject.n_threads + 8)
    blocks = subject.blocks(max(height, _MIN_BLOCK_ROWS) // 8 * 8)
    with subject.team(len(blocks)) as team:
        team.map(run_block, blocks)
    return sums, others
