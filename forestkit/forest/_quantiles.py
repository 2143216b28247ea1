"""The training targets in a forest's leaves, as Meinshausen's quantile forests weigh them."""

from typing import NamedTuple

import numpy as np

from forestkit._engine import predict
from forestkit._native.threads import Team, thread_count
from forestkit._typing import Array, Floats, Integers
from forestkit.forest._mixture import Rosters
from forestkit.tree import _leaves

# Work is counted in training rows visited. Finding a leaf costs about so many.
_WORK_PER_LEAF = 16
_WORK_PER_THREAD = 1 << 18
_WORK_PER_BLOCK = 1 << 24


class Targets(NamedTuple):
    """Of one fit, which all its trees share."""

    y: Floats
    weight: Floats | None


class Roster(NamedTuple):
    """A tree's training rows, leaf by leaf."""

    rows: Integers
    starts: Integers
    targets: Targets


def roster_of(
    leaves: Integers, n_leaves: int, weight: Floats, targets: Targets, repeats: bool
) -> Roster:
    """With `repeats`, the weights are a bootstrap's counts, and a row is listed so often."""
    rows, starts = _leaves.group_rows(leaves, n_leaves, weight)
    if repeats:
        counts = weight[rows].astype(np.intp)
        rows, starts = rows.repeat(counts), np.append(0, counts.cumsum())[starts].astype(np.uint32)
    return Roster(rows, starts, targets)


class LeafTargets:
    """Each tree shares an equal weight among the training rows of the leaf that a row reaches."""

    def __init__(self, rosters: list[Roster]) -> None:
        # Warm starts and merged forests bring trees of several fits.
        fits = list({id(roster.targets): roster.targets for roster in rosters}.values())
        sizes = [fit.y.shape[1] for fit in fits]
        first_rows = dict(zip(map(id, fits), np.cumsum([0, *sizes]).tolist(), strict=False))
        self.rosters = Rosters([(r.rows, r.starts, first_rows[id(r.targets)]) for r in rosters])
        self.work_per_row = sum(_WORK_PER_LEAF + len(r.rows) // len(r.starts) for r in rosters)
        self.weight = None
        if any(fit.weight is not None for fit in fits):
            self.weight = np.concatenate(
                [np.ones(fit.y.shape[1]) if fit.weight is None else fit.weight for fit in fits]
            )
        outputs = (np.unique(y, return_inverse=True) for y in np.hstack([fit.y for fit in fits]))
        self.outputs = [(values, ranks.astype(np.uint32)) for values, ranks in outputs]

    def quantiles(
        self, levels: Floats, ensemble: "predict.Ensemble", X: Array, n_jobs: int | None
    ) -> Floats:
        """Of shape (n_rows, n_outputs, n_levels)."""
        rising, places = np.unique(levels, return_inverse=True)
        result = np.empty((len(X), len(self.outputs), len(levels)))
        work = len(X) * self.work_per_row
        n_threads = min(thread_count(n_jobs), 1 + work // _WORK_PER_THREAD)
        n_blocks = min(len(X), n_threads * -(-work // (n_threads * _WORK_PER_BLOCK)))

        def fill(block: int) -> None:
            rows = slice(len(X) * block // n_blocks, len(X) * (block + 1) // n_blocks)
            leaves = ensemble.find_leaves(X[rows])
            for output, (values, ranks) in enumerate(self.outputs):
                found = self.rosters.quantile_ranks(leaves, ranks, self.weight, rising)
                result[rows, output] = values[found[:, places]]

        with Team(n_threads) as team:
            team.each(fill, n_blocks)
        return result
