"""Which rows each tree gets."""

import warnings
from numbers import Integral

import numpy as np

from forestkit._data.limits import LIMITS
from forestkit._engine import grow
from forestkit._typing import Floats
from forestkit.tree._model import key_of

# Positions in a tree's key, beyond any that the builder uses.
_BOOTSTRAP, _HALVES = 2**63, 2**63 + 1


class Bootstrap:
    """Draws rows in proportion to their weight. A draw depends on its tree's seed alone."""

    def __init__(self, n_rows: int, weight: Floats | None, max_samples: float | None) -> None:
        self.n_rows = n_rows
        self.reached = None if weight is None else weight.cumsum()
        if max_samples is None or isinstance(max_samples, Integral):
            self.size = int(max_samples or n_rows)
        else:
            self.size = max(1, int(max_samples * (n_rows if weight is None else weight.sum())))
            if self.size < min(10, max_samples * n_rows - 1):
                warnings.warn(
                    f"max_samples={max_samples} is a share of the total sample_weight, and gives "
                    f"each tree only {self.size} rows. Pass an integer to count rows instead.",
                    stacklevel=3,
                )
        if self.size > (limit := LIMITS["rows"]):
            raise ValueError(
                f"max_samples asks for {self.size:,} rows a tree, and the limit is {limit:,}. "
                "A float counts in units of sample_weight."
            )

    def counts(self, seed: int) -> Floats:
        """How often each row is drawn."""
        key = grow.derive_key(key_of(seed), _BOOTSTRAP)
        if self.reached is None:
            return grow.count_draws(key, self.size, self.n_rows)
        # Sorted, they are searched in one pass through the cache.
        places = np.sort(grow.uniform(key, self.size)) * self.reached[-1]
        rows = self.reached.searchsorted(places, side="right")
        return np.bincount(rows, minlength=self.n_rows).astype(np.float64)


def halves(seed: int, weight: Floats, share: float) -> tuple[Floats, Floats]:
    """The weights of a random share of the rows that have any, and of the others, in that order.

    Each side gets a row at least, and so both get a lone row.
    """
    rows = np.flatnonzero(weight)
    if len(rows) == 1:
        return weight, weight
    count = min(max(round(share * len(rows)), 1), len(rows) - 1)
    draws = grow.uniform(grow.derive_key(key_of(seed), _HALVES), len(rows))
    first = np.zeros_like(weight)
    first[rows] = weight[rows] * (draws < np.partition(draws, count)[count])
    return first, weight - first
