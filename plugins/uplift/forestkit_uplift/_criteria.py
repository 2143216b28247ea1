"""The divergence criteria of Rzepakowski and Jaroszewicz, summed over the arms."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forestkit.criteria import Criterion, Sums
from forestkit_uplift._arms import number_arms

Floats = NDArray[np.float64]

# Sums that differ by less than this share are equal but for rounding.
_ROUNDING = 1e-10
_EPSILON = np.finfo(np.float64).eps


def _by_arm(sums: Floats) -> tuple[Floats, Floats]:
    """Each arm's weight, and the weight of its rows whose outcome is 1. The control comes first."""
    return sums[: len(sums) // 2], sums[len(sums) // 2 :]


class Divergence(Criterion):
    """Splits so that the arms' outcome rates diverge most from the control's.

    Leaves predict each arm's rate less the control's, in the order of `arms`. A subclass defines
    `divergence`.

    Parameters
    ----------
    control : label, default=0
        The label of the untreated rows in `treatment`.
    min_per_arm : float, default=10
        The least weight of every arm, the control too, in a leaf. Without sample weights that is
        a number of rows, in which a bootstrap's repeats count.
    smoothing : float, default=10
        When a split is scored, each arm gains this many rows at the overall rate of the node. That
        keeps divergences finite, and discounts small arms. Predictions are not smoothed.
    """

    columns = ("treatment",)
    # An arm keeps its column of the predictions even if none of its rows has weight.
    needs_all_rows = True

    def __init__(self, control: Any = 0, min_per_arm: float = 10, smoothing: float = 10) -> None:
        self.control = control
        self.min_per_arm = min_per_arm
        self.smoothing = smoothing

    def divergence(self, treated: Floats, control: Floats) -> Floats:
        """Between rates inside (0, 1), of the shapes (n_arms, n) and (n,): (n_arms, n)."""
        raise NotImplementedError(f"{type(self).__name__} must define divergence().")

    def arms(self, treatment: ArrayLike) -> list[Any]:
        """The label of each column of `predict`, given the `treatment` that `fit` got."""
        return number_arms(treatment, self.control)[0][1:]

    def statistics(self, y: NDArray[Any], **columns: NDArray[Any]) -> Floats:
        for name in ("min_per_arm", "smoothing"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 < float(value) < np.inf:
                raise ValueError(f"{name} must be a positive number, got {value!r}.")
        if len(others := y[(y != 0) & (y != 1)]):
            raise ValueError(
                f"{self!r} needs an outcome y of 0 or 1, but got {others[0]}. It serves trees and "
                "forests; boosting's residuals are no such outcome."
            )
        labels, arm = number_arms(columns["treatment"], self.control)
        sizes = np.bincount(arm)
        if sizes.min() < self.min_per_arm:
            raise ValueError(
                f"Of the {len(labels)} labels in treatment, {labels[sizes.argmin()]!r} has only "
                f"{sizes.min()} rows, fewer than min_per_arm={self.min_per_arm}."
            )
        member = np.equal.outer(np.arange(len(labels)), arm)
        return np.concatenate([member, member & (y == 1)], dtype=np.float64)

    def gain(self, left: Sums, right: Sums) -> Floats:
        node = Sums(left.weight + right.weight, left.sums + right.sums)
        overall = _by_arm(node.sums)[1].sum(axis=0) / node.weight
        after = self._spread(left, overall) + self._spread(right, overall)
        gain = after - self._spread(node, overall)
        lightest = np.minimum(_by_arm(left.sums)[0], _by_arm(right.sums)[0]).min(axis=0)
        vetoed = (
            (lightest < self.min_per_arm * (1 - _ROUNDING))
            | (np.minimum(overall, 1 - overall) < _ROUNDING)
            | (gain <= _ROUNDING * after)
        )
        return np.where(vetoed, -np.inf, gain)

    def value(self, nodes: Sums) -> Floats:
        weights, ones = _by_arm(nodes.sums)
        present = weights > 0
        rates = ones / np.where(present, weights, 1)
        # Only a root can lack an arm: a bootstrap missed it, or its rows have no weight.
        return np.where(present[1:] & present[0], rates[1:] - rates[0], 0.0)

    def _spread(self, groups: Sums, overall: Floats) -> Floats:
        """The groups' weight times the summed divergence of their arms from their control."""
        weights, ones = _by_arm(groups.sums)
        rates = (ones + self.smoothing * overall) / (weights + self.smoothing)
        # Smoothing does not move the rates of a pure node off 0 or 1.
        rates = rates.clip(_EPSILON, 1 - _EPSILON)
        return groups.weight * self.divergence(rates[1:], rates[0]).sum(axis=0)


class KullbackLeibler(Divergence):
    """The Kullback-Leibler divergence, in nats. See `Divergence` for the parameters."""

    def divergence(self, treated: Floats, control: Floats) -> Floats:
        rest = 1 - treated
        return treated * np.log(treated / control) + rest * np.log(rest / (1 - control))


class Euclidean(Divergence):
    """The squared Euclidean distance. See `Divergence` for the parameters."""

    def divergence(self, treated: Floats, control: Floats) -> Floats:
        return 2 * (treated - control) ** 2


class ChiSquared(Divergence):
    """Pearson's chi-squared divergence. See `Divergence` for the parameters."""

    def divergence(self, treated: Floats, control: Floats) -> Floats:
        return (treated - control) ** 2 / (control * (1 - control))
