"""Which rows a booster bins and trains on. A row's position decides its draw."""

import numpy as np

from forestkit._engine import grow
from forestkit._typing import Array, Integers
from forestkit.boosting._gradients import Gradients

_BINNED_ROWS = 1 << 17
_STEEP_SHARE = 2 / 3
_ROWS_FOR_CUTOFF = 2000


def shuffled(key: int, n: int) -> Integers:
    # NumPy promises that this generator's numbers will never change.
    return np.random.RandomState(grow.derive_key(key, 0) % 2**32).permutation(n)


def rows_for_bins(key: int, n_rows: int, active: Array | None) -> Integers | slice:
    n_active = n_rows if active is None else np.count_nonzero(active)
    sample = subsample(key, min(1, _BINNED_ROWS / n_active), n_rows, active)
    return slice(None) if sample is None else np.flatnonzero(sample)


def subsample(key: int, fraction: float, n_rows: int, active: Array | None) -> Array | None:
    """Mark about this fraction of the active rows, and at least one. None stands for all rows."""
    if fraction == 1:
        return active
    return _within(grow.draw_rows(key, fraction, n_rows), active, key)


def sample_by_gradient(
    key: int, fraction: float, gradients: Gradients, active: Array | None
) -> Array | None:
    """GOSS: the steepest rows, and a draw of the rest, whose gradients grow to make up for it."""
    if fraction == 1:
        return active
    descent, steep = gradients.descent, fraction * _STEEP_SHARE
    sizes = descent[0] if len(descent) == 1 else np.abs(descent).sum(axis=0)
    some = slice(None, None, len(sizes) // _ROWS_FOR_CUTOFF | 1)
    seen = np.abs(sizes[some] if active is None else sizes[some][active[some]])
    place = min(int(len(seen) * (1 - steep)), len(seen) - 1)
    cutoff = np.partition(seen, place)[place] if len(seen) else np.inf
    # Ties at the cutoff leave fewer steep rows, and more to draw.
    steep = np.count_nonzero(seen > cutoff) / max(len(seen), 1)
    chance = (fraction - steep) / (1 - steep)
    sample = grow.draw_rows(key, chance, len(sizes))
    grow.favour_steep_rows(sample, sizes, cutoff, 1 / chance, descent, gradients.curvature)
    return _within(sample, active, key)


def _within(sample: Array, active: Array | None, key: int) -> Array:
    if active is not None:
        sample &= active
    if not sample.any():
        sample[lone_row(key, len(sample), active)] = True
    return sample


def lone_row(key: int, n_rows: int, active: Array | None) -> int:
    """The one that makes up a sample for which none was drawn."""
    rows = range(n_rows) if active is None else np.flatnonzero(active)
    return int(rows[key % len(rows)])
