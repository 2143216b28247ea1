"""Decides how threads share a tree's histograms. The model does not depend on the outcome."""

from typing import Any, NamedTuple

import numpy as np

from forestkit._engine.records import Limits

# Rough nanoseconds, for cores that share no cache.
_ADD = 1.0  # of a row to one column's buckets, at all levels of a tree together
_ROW = 10.0  # a row's share of partitioning, and of the passes around the tree
_SLOT = 2.5  # scanning a slot for both children of a split
_ROW_MOVE = 2.5
_SLOT_MOVE = 1.5
_MEETING = 600.0  # for each thread


class Sharing(NamedTuple):
    nanoseconds: float
    """An estimate, for one tree."""
    n_workers: int
    by_rows: bool
    """Whether each worker adds up some of the rows, rather than some of the features."""
    is_one_portion: bool = False
    """Whether the first worker gathers the whole histogram, so that it can be sent elsewhere."""


def most_leaves(limits: Limits, n_rows: int) -> int:
    return max(
        1,
        min(
            limits.max_leaf_nodes, 2 ** min(limits.max_depth, 32), n_rows // limits.min_samples_leaf
        ),
    )


def share_histograms(
    source: Any, limits: Limits, n_threads: int, is_one_portion: bool = False
) -> Sharing:
    """Sharing rows divides all the work, but moves histograms; sharing features moves rows."""
    n_rows, n_codes = source.n_rows, source.n_codes
    n_leaves, n_slots = most_leaves(limits, n_rows), int(n_codes.sum())
    columns = float(np.minimum(np.log2(n_codes) / 5, source.densities).sum())
    divisible = n_rows * columns * _ADD + n_leaves * n_slots * _SLOT
    rows = n_rows * _ROW
    options = [Sharing(divisible + rows, 1, False)]
    for n in range(2, n_threads + 1):
        meetings = n_leaves * _MEETING * n
        by_rows = (divisible + rows) / n + 2 * meetings + n_leaves * n_slots * _SLOT_MOVE
        options.append(Sharing(by_rows, n, True, is_one_portion))
        if n <= len(n_codes) and not is_one_portion:
            options.append(Sharing(divisible / n + rows + meetings + n_rows * _ROW_MOVE, n, False))
    return min(options)
