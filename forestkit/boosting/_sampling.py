"""Which rows a booster bins, trains and validates on. A row's position decides its draw."""

import numpy as np

from forestkit._engine import grow
from forestkit._typing import Array, Floats, Integers

_BINNED_ROWS = 1 << 17


def rows_for_bins(key: int, n_rows: int, active: Array | None) -> Integers | slice:
    n_active = n_rows if active is None else np.count_nonzero(active)
    sample = subsample(key, min(1, _BINNED_ROWS / n_active), n_rows, active)
    return slice(None) if sample is None else np.flatnonzero(sample)


def subsample(key: int, fraction: float, n_rows: int, active: Array | None) -> Array | None:
    """Mark about this fraction of the active rows, and at least one. None stands for all rows."""
    if fraction == 1:
        return active
    draws = grow.uniform(key, n_rows)
    if active is not None:
        draws[~active] = 1
    return draws <= max(fraction * (1 - 2**-53), draws.min())


def validation_rows(key: int, size: float, strata: Array, weight: Floats | None) -> Integers:
    """A share, or a number, of the rows that have weight. Each stratum keeps one for training."""
    rows = np.arange(len(strata)) if weight is None else np.flatnonzero(weight)
    rows = rows[np.lexsort((grow.uniform(key, len(strata))[rows], strata[rows]))]
    spare = rows[1:][strata[rows[1:]] == strata[rows[:-1]]]
    count = int(size) if size >= 1 else int(np.ceil(size * len(rows)))
    if count > len(spare):
        raise ValueError(
            f"validation_fraction asks for {count} rows, and only {len(spare)} of the "
            f"{len(rows)} samples can be spared."
        )
    return np.sort(spare[np.linspace(0, len(spare), count, endpoint=False).astype(np.intp)])
