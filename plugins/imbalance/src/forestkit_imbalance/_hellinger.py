import numpy as np
from numpy.typing import NDArray

from forestkit.criteria import ClassificationCriterion, Kernel, Sums

from ._kernel import HELLINGER

# Sums found by subtraction leave rounding where there is nothing, and a square root magnifies it.
# A smaller share than this, of a class on a side or of a node in a class, counts as none.
NEGLIGIBLE = 1e-12


class Hellinger(ClassificationCriterion):
    """The squared Hellinger distance between the ways in which two classes go left and right.

    Each class is measured against its own total, so their sizes do not affect the choice of a
    split. With more classes it is the mean over the pairs of those in the node. The gain is that
    distance, from 0 to 1, times the node's weight.
    """

    symmetric = True

    def gain(self, left: Sums, right: Sums) -> NDArray[np.float64]:
        weight, totals = left.weight + right.weight, left.sums + right.sums
        present = totals > NEGLIGIBLE * weight
        n_present = present.sum(axis=0)
        # Half the mean squared difference between pairs is the sample variance.
        squares = np.zeros_like(weight)
        for side in (left, right):
            shares = np.divide(side.sums, totals, out=np.zeros_like(totals), where=present)
            roots = np.sqrt(np.where(shares > NEGLIGIBLE, shares, 0))
            mean = roots.sum(axis=0) / np.maximum(n_present, 1)
            squares += ((roots - mean) ** 2).sum(axis=0, where=present)
        return weight * squares / np.maximum(n_present - 1, 1)

    def kernel(self) -> Kernel:
        return Kernel(HELLINGER, (NEGLIGIBLE,))
