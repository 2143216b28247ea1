"""How a score falls as one column after another is shuffled."""

import itertools
from collections.abc import Iterator

import numpy as np
from sklearn.utils import check_random_state

from forestkit._typing import Array, Floats, Integers, RandomState
from forestkit.inspection._scoring import Score
from forestkit.inspection._subject import Subject, derive, kernels

_VALUES_PER_PASS = 30_000_000
_VALUES_PER_BLOCK = 100_000
_MIN_BLOCK_ROWS = 64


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
            sums, changes = _shuffled_sums(subject, columns, orders, score.bags)
            unshuffled = score(sums, offset)
            for column, own in zip(columns, changes, strict=True):
                for i, (order, change) in enumerate(zip(orders, own, strict=True), first):
                    if column == subject.offset_column:
                        falls[column, i] = unshuffled - score(sums, subject.whole_offset(order))
                    elif change.any():
                        falls[column, i] = unshuffled - score(sums + change, offset)
    return falls


def _shuffles(n_rows: int, random_state: RandomState) -> Iterator[Integers]:
    """As in scikit-learn, columns share them, and each builds on the last."""
    random = np.random.RandomState(check_random_state(random_state).randint(2**31))
    step, order = np.arange(n_rows), np.arange(n_rows)
    while True:
        random.shuffle(step)
        order = order[step]
        yield order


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
        partners = set(subject.origins[needs_it].ravel().tolist()) - {column}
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
        own = None if bags is None else bags[:, rows.start // 8 : -(-rows.stop // 8)].copy()
        block.add(subject.trees, own, team)
        sums[rows], changes[:, :, rows] = block.sums, np.moveaxis(block.changes, 0, 2)

    height = _VALUES_PER_BLOCK // max(len(variants), len(columns) * n_repeats * subject.n_outputs)
    height = min(height, subject.n_rows // subject.n_threads + 8)
    blocks = subject.blocks(max(height, _MIN_BLOCK_ROWS) // 8 * 8)
    with subject.team(len(blocks)) as team:
        team.map(run_block, blocks)
    return sums, changes
