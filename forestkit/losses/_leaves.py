"""What a line search is told of a tree."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from forestkit._native.threads import Team
from forestkit._typing import Array, Floats
from forestkit.losses._links import kernels


@dataclass(frozen=True)
class Leaves:
    """The leaves of one tree. `quantile` and `mean` give one weighted result for each."""

    output: int
    """Which output the tree is for."""
    count: int
    of_row: Array
    """Each row's leaf; `count` or more for a row that takes no part."""
    weight: Floats | None
    """None where the rows that take part all weigh the same."""
    _team: Team = field(default_factory=lambda: Team(1), repr=False)

    @classmethod
    def single(cls, n_rows: int, weight: Floats | None, output: int = 0) -> Self:
        """One leaf, of all rows that have weight."""
        of_row = np.zeros(n_rows, np.int32) if weight is None else (weight == 0).astype(np.int32)
        return cls(output, 1, of_row, weight)

    def own(self, array: Array) -> Array:
        """Of y or the raw scores, the part for this tree's output."""
        return array[self.output] if array.ndim > 1 else array

    def quantile(self, values: Array, level: float) -> Floats:
        """Where the level falls exactly between two values, their middle."""
        return kernels.leaf_quantiles(
            values, self.weight, self.of_row, self.count, level, self._team
        )

    def mean(self, values: Array) -> Floats:
        """Each leaf's weighted mean, from a value for each row."""
        weighted = values if self.weight is None else values * self.weight
        sums, totals = (np.bincount(self.of_row, w, self.count) for w in (weighted, self.weight))
        return sums[: self.count] / totals[: self.count]

    def rows(self) -> list[Array]:
        """The indices of each leaf's rows."""
        # NumPy sorts short integers by radix.
        order = self.of_row.astype(np.min_scalar_type(self.of_row.max())).argsort(kind="stable")
        return np.split(order, np.bincount(self.of_row).cumsum())[: self.count]
