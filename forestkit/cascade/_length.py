"""How many of a stage's trees are worth their time, where no pass rate ends it."""

import math

import numpy as np

from forestkit._typing import Floats, Integers

# More trees must take this share off the error, and get so many times as many trees to do it in.
_LEAST_GAIN, _PATIENCE = 0.05, 5
_LEAST_TRIED = 40
_GROWTH_BETWEEN_LOOKS = 1.2


class Length:
    """The error is the weight of the held-out pairs of classes that are in the wrong order."""

    def __init__(self, positives: Integers, negatives: Integers, weight: Floats) -> None:
        self.positives, self.negatives, self.weight = positives, negatives, weight
        self.n_trees, self.error, self.next_look = 0, math.inf, 1.0
        self.sums = np.zeros(0)
        """Of the first `n_trees`."""

    def is_settled(self, n_trees: int, sums: Floats) -> bool:
        """Note the sums of so many trees, and say whether more are unlikely to pay."""
        if n_trees >= self.next_look:
            self.next_look = n_trees * _GROWTH_BETWEEN_LOOKS
            if (error := self._error(sums)) < (1 - _LEAST_GAIN) * self.error:
                self.n_trees, self.error, self.sums = n_trees, error, sums
        return n_trees >= max(_PATIENCE * self.n_trees, _LEAST_TRIED)

    def _error(self, sums: Floats) -> float:
        """A tie counts as wrong, since a threshold lets both through."""
        rising = self.positives[sums[self.positives].argsort(kind="stable")]
        reached = np.append(0, self.weight[rising].cumsum())
        beaten = reached[sums[rising].searchsorted(sums[self.negatives], side="right")]
        return float((beaten * self.weight[self.negatives]).sum())
