"""The built-in criteria: their mathematics in NumPy, and the kernels that stand in for it."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import entr, xlogy

from forestkit._native import isa
from forestkit._parameters import NON_NEGATIVE, NONE, POSITIVE, check_parameters
from forestkit._typing import Array, Floats
from forestkit.criteria._contract import (
    ClassificationCriterion,
    Criterion,
    Kernel,
    OrderedCriterion,
    Sums,
)

if TYPE_CHECKING:
    from forestkit.criteria import _kernels
else:
    _kernels = isa.load("forestkit.criteria._kernels")


def _excess(larger: Floats, smaller: Floats) -> Floats:
    """A difference that cannot be negative, and is exactly zero for a pure node."""
    difference = larger - smaller
    return np.where(difference > 1e-14 * np.abs(larger), difference, 0.0)


def _centred(y: Array) -> Floats:
    """Sums of values near 1e9 would lose their differences. An outlier cannot move this centre."""
    return y - np.partition(y, len(y) // 2)[len(y) // 2]


def variance_kernel(n_gain_statistics: int | None = None) -> Kernel:
    """The fall in the summed variance of the statistics."""
    return Kernel(_kernels.VARIANCE, (0.0,), n_gain_statistics)


class Gini(ClassificationCriterion):
    """The chance that two rows of a node, drawn by weight, differ in class."""

    symmetric = True

    def impurity(self, means: Floats) -> Floats:
        return 1 - np.einsum("kn,kn->n", means, means)

    def kernel(self) -> Kernel:
        return variance_kernel()


class Entropy(ClassificationCriterion):
    """Shannon's entropy of the classes, in bits."""

    symmetric = True

    def impurity(self, means: Floats) -> Floats:
        return entr(means).sum(axis=0) / np.log(2)

    def kernel(self) -> Kernel:
        return Kernel(_kernels.ENTROPY)


class SquaredError(Criterion):
    """The variance of the target. Leaves predict its mean."""

    predicted = slice(-1, None)

    def statistics(self, y: Array, **columns: Array) -> Floats:
        centred = _centred(y)
        return np.stack([centred, centred**2, y**2, y])

    def impurity(self, means: Floats) -> Floats:
        # About the centre or about zero: the nearer loses fewer digits.
        centred, plain = _excess(means[1], means[0] ** 2), _excess(means[-2], means[-1] ** 2)
        return np.where(means[1] <= means[-2], centred, plain)

    def kernel(self) -> Kernel:
        return variance_kernel(n_gain_statistics=1)


class Poisson(Criterion):
    """Half the Poisson deviance. Leaves predict the mean, which is never zero."""

    predicted = slice(0, 1)

    def statistics(self, y: Array, **columns: Array) -> Floats:
        if y.min() < 0 or y.max() == 0:
            raise ValueError(
                "The criterion 'poisson' needs a response y that is never negative and not all "
                "zero. Boosting's residuals are no such response."
            )
        return np.stack([y, xlogy(y, y)])

    def impurity(self, means: Floats) -> Floats:
        return _excess(means[1], xlogy(means[0], means[0]))

    def gain(self, left: Sums, right: Sums) -> Floats:
        empty = np.minimum(left.sums[0], right.sums[0]) <= 1e-12 * (left.sums[0] + right.sums[0])
        sides = (
            Sums(side.weight, side.sums.clip(np.array([[0], [-np.inf]]))) for side in (left, right)
        )
        return np.where(empty, -np.inf, super().gain(*sides))

    def kernel(self) -> Kernel:
        return Kernel(_kernels.POISSON, n_gain_statistics=1)


class Newton(Criterion):
    """The fall in a second-order model of the loss, under penalties on leaf values.

    In boosting a row's weight is its curvature, and its weighted target its negative gradient.

    Parameters
    ----------
    l2_regularization, l1_regularization, max_step : float, default=None
        None is the booster's own parameter of that name, and no penalty or cap elsewhere.
    """

    def __init__(
        self,
        l2_regularization: float | None = None,
        l1_regularization: float | None = None,
        max_step: float | None = None,
    ) -> None:
        self.l2_regularization = l2_regularization
        self.l1_regularization = l1_regularization
        self.max_step = max_step

    def gain(self, left: Sums, right: Sums) -> Floats:
        def drop(nodes: Sums) -> Floats:
            step, (total, weight) = self._step(nodes), self._penalised(nodes)
            return step * (2 * total - weight * step)

        whole = Sums(left.weight + right.weight, left.sums + right.sums)
        return drop(left) + drop(right) - drop(whole)

    def value(self, nodes: Sums) -> Floats:
        return self._step(nodes)

    def _penalised(self, nodes: Sums) -> tuple[Floats, Floats]:
        total, l1 = nodes.sums[0], self.l1_regularization or 0
        return total - total.clip(-l1, l1), nodes.weight + (self.l2_regularization or 0)

    def _step(self, nodes: Sums) -> Floats:
        cap = self.max_step or np.inf
        return np.divide(*self._penalised(nodes)).clip(-cap, cap)

    def kernel(self) -> Kernel:
        penalty = [NONE, NON_NEGATIVE]
        check_parameters(
            self,
            {
                "l2_regularization": penalty,
                "l1_regularization": penalty,
                "max_step": [NONE, POSITIVE],
            },
        )
        l2, l1 = self.l2_regularization or 0.0, self.l1_regularization or 0.0
        if l1 or self.max_step:
            return Kernel(_kernels.BOUNDED_NEWTON, (l2, l1, self.max_step or np.inf))
        return Kernel(_kernels.NEWTON, (l2,))


class AbsoluteError(OrderedCriterion):
    """The mean distance from the median, which is what leaves predict."""

    def cut_gains(self, statistics: Floats, weight: Floats) -> Floats:
        # Only subclasses come here, and take quadratic time; the kernel takes n log n.
        def deviation(part: slice) -> float:
            order = np.argsort(statistics[0, part])
            rows = statistics[:, part][:, order], weight[part][order]
            return self.node_impurity(*rows) * weight[part].sum()

        after = [deviation(slice(i)) + deviation(slice(i, None)) for i in range(1, len(weight))]
        return np.maximum(deviation(slice(None)) - np.array(after), 0)

    def node_value(self, statistics: Floats, weight: Floats) -> float:
        return float(np.quantile(statistics[0], [0.5 - 1e-12, 0.5 + 1e-12], weights=weight,
                                 method="inverted_cdf").mean())  # fmt: skip

    def node_impurity(self, statistics: Floats, weight: Floats) -> float:
        distance = np.abs(statistics[0] - self.node_value(statistics, weight))
        return float(np.average(distance, weights=weight))

    def kernel(self) -> Kernel:
        return Kernel(_kernels.ABSOLUTE_ERROR)
