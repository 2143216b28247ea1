"""Slow and obvious answers, which share no logic with the engine."""

import numpy as np
from scipy.special import xlogy

from forestkit.testing._oracle import Node, nodes_of


def leaves_of(tree, X):
    leaves = np.empty(len(X), np.intp)
    for node, _, rows in nodes_of(tree, X):
        leaves[rows] = node
    return leaves


# The built-ins, from their definitions. W has a row of weights for each group of rows, with zeros
# for the rows outside it, and each function returns a number for each group.


def mean(y, W):
    return W @ y / W.sum(axis=1)


def shares(y, W):
    return np.array([mean(y == label, W) for label in np.unique(y)])


def average(losses, W):
    return (losses * W).sum(axis=1) / W.sum(axis=1)


def gini(y, W):
    return 1 - (shares(y, W) ** 2).sum(axis=0)


def entropy(y, W):
    p = shares(y, W)
    return -xlogy(p, p).sum(axis=0) / np.log(2)


def variance(y, W):
    return average((y - mean(y, W)[:, np.newaxis]) ** 2, W)


def absolute_error(y, W):
    return (W @ np.abs(y - y[:, np.newaxis])).min(axis=1) / W.sum(axis=1)


def poisson(y, W):
    return mean(xlogy(y, y), W) - xlogy(mean(y, W), mean(y, W))


IMPURITIES = {
    "Gini": gini,
    "Entropy": entropy,
    "SquaredError": variance,
    "AbsoluteError": absolute_error,
    "Poisson": poisson,
    "Spread": lambda y, W: np.array([np.ptp(y[w > 0]) for w in W]),
}


class DefinedNode(Node):
    """Holds the built-ins to their definitions. A stranger's criterion is taken at its word."""

    def __init__(self, criterion, y, statistics, weight):
        super().__init__(criterion, statistics, weight)
        self.y, self.name = y, type(criterion).__name__

    def gains(self, splits):
        y, (left, right) = self.y, self.side_weights(splits)
        groups = self.weight[np.newaxis], left, right
        if self.name in IMPURITIES:
            whole, *sides = (W.sum(axis=1) * IMPURITIES[self.name](y, W) for W in groups)
            vetoed = self.name == "Poisson" and (left @ y == 0) | (right @ y == 0)
            return np.where(vetoed, -np.inf, whole - sum(sides))
        if self.name == "Newton":
            l2 = self.criterion.l2_regularization or 0
            whole, *sides = ((W @ y) ** 2 / (W.sum(axis=1) + l2) for W in groups)
            return sum(sides) - whole
        return super().gains(splits)

    def impurity(self):
        if self.name in IMPURITIES:
            return IMPURITIES[self.name](self.y, self.weight[np.newaxis])[0]
        return super().impurity()

    def value(self):
        y = self.y
        if self.name == "AbsoluteError":
            deviations = np.abs(y - y[:, np.newaxis]) @ self.weight
            medians = y[deviations <= deviations.min() * (1 + 1e-12)]
            return [(medians.min() + medians.max()) / 2]
        if self.name in ("SquaredError", "Poisson"):
            return [np.average(y, weights=self.weight)]
        return super().value()


def newton_gain(left, totals, l2):
    """From sums of (descent, curvature)."""
    sides = (left, totals - left, totals)
    falls = [sums[..., 0] ** 2 / (sums[..., 1] + l2) for sums in sides]
    return falls[0] + falls[1] - falls[2]


def best_newton_gain(X, descent, curvature, l2=0.0, min_rows=1):
    """By float64 running sums, for nodes too large for `all_splits`."""
    rows, best = np.column_stack([descent, curvature]), -np.inf
    for x in X.T:
        order = x.argsort()
        for sequence in (order, np.roll(order, np.isnan(x).sum())):
            here, following = x[sequence[:-1]], x[sequence[1:]]
            n_left = np.arange(1, len(x))
            allowed = (here != following) & ~(np.isnan(here) & np.isnan(following))
            allowed &= (n_left >= min_rows) & (len(x) - n_left >= min_rows)
            left = rows[sequence].cumsum(axis=0)[:-1][allowed]
            best = newton_gain(left, rows.sum(axis=0), l2).max(initial=best)
    return best
