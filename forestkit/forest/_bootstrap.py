"""Draws of rows with replacement."""

import warnings
from numbers import Integral

import numpy as np

from forestkit._data.limits import LIMITS
from forestkit._engine import grow
from forestkit._typing import Floats, Integers
from forestkit.tree._model import key_of

# The position in a tree's key of its bootstrap's, beyond any that the builder uses.
_BOOTSTRAP = 2**63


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

    def rows(self, seed: int) -> Integers:
        shares = grow.uniform(grow.derive_key(key_of(seed), _BOOTSTRAP), self.size)
        if self.reached is None:
            return (shares * self.n_rows).astype(np.intp)
        # Sorted, they are searched in one pass through the cache.
        return self.reached.searchsorted(np.sort(shares) * self.reached[-1], side="right")

    def counts(self, seed: int) -> Floats:
        return np.bincount(self.rows(seed), minlength=self.n_rows).astype(np.float64)
