"""Slow and obvious answers, which share no logic with the engine."""

import numpy as np
from scipy.special import xlogy

from forestkit.criteria import OrderedCriterion, Sums


def goes_left(tree, node, X):
    x = X[:, tree.feature[node]].astype(np.float64)
    return np.where(np.isnan(x), bool(tree.missing_go_to_left[node]), x <= tree.threshold[node])


def nodes_of(tree, X, rows=None):
    """Yield each node's number, its depth, and the rows that reach it."""
    pending = [(0, 0, np.arange(len(X)) if rows is None else rows)]
    while pending:
        node, depth, rows = pending.pop()
        yield node, depth, rows
        if tree.children_left[node] >= 0:
            left = goes_left(tree, node, X[rows])
            pending.append((tree.children_right[node], depth + 1, rows[~left]))
            pending.append((tree.children_left[node], depth + 1, rows[left]))


def leaves_of(tree, X):
    leaves = np.empty(len(X), np.intp)
    for node, _, rows in nodes_of(tree, X):
        leaves[rows] = node
    return leaves


def all_splits(X):
    """A row for each possible split, marking the rows that go left."""
    splits = []
    for x in X.T:
        below = x <= np.unique(x[~np.isnan(x)])[:, np.newaxis]
        splits += [below, below | np.isnan(x)] if np.isnan(x).any() else [below]
    return np.concatenate(splits)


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


def gains(criterion, y, statistics, weight, splits):
    """The gain of each split for one output. A stranger's criterion is taken at its word."""
    name, left, right = type(criterion).__name__, splits * weight, ~splits * weight
    if name in IMPURITIES:
        whole, *sides = (
            W.sum(axis=1) * IMPURITIES[name](y, W) for W in (weight[np.newaxis], left, right)
        )
        vetoed = name == "Poisson" and (left @ y == 0) | (right @ y == 0)
        return np.where(vetoed, -np.inf, whole - sum(sides))
    if name == "Newton":
        l2 = criterion.l2_regularization or 0
        whole, *sides = ((W @ y) ** 2 / (W.sum(axis=-1) + l2) for W in (weight, left, right))
        return sum(sides) - whole
    if isinstance(criterion, OrderedCriterion):
        orders = np.argsort(~splits, axis=1)
        cuts = zip(orders, splits.sum(axis=1) - 1, strict=True)
        return np.array([criterion.cut_gains(statistics[:, o], weight[o])[i] for o, i in cuts])
    return criterion.gain(*(Sums(W.sum(axis=1), statistics @ W.T) for W in (left, right)))


def impurity(criterion, y, statistics, weight):
    if type(criterion).__name__ in IMPURITIES:
        return IMPURITIES[type(criterion).__name__](y, weight[np.newaxis])[0]
    if isinstance(criterion, OrderedCriterion):
        order = statistics[0].argsort()
        return criterion.node_impurity(statistics[:, order], weight[order])
    try:
        return criterion.impurity((statistics @ weight / weight.sum())[:, np.newaxis])[0]
    except NotImplementedError:
        return np.nan


def value(criterion, y, statistics, weight):
    name = type(criterion).__name__
    if name == "AbsoluteError":
        deviations = np.abs(y - y[:, np.newaxis]) @ weight
        medians = y[deviations <= deviations.min() * (1 + 1e-12)]
        return (medians.min() + medians.max()) / 2
    if name in ("SquaredError", "Poisson"):
        return np.average(y, weights=weight)
    if isinstance(criterion, OrderedCriterion):
        order = statistics[0].argsort()
        return criterion.node_value(statistics[:, order], weight[order])
    sums = Sums(weight.sum(keepdims=True), (statistics @ weight)[:, np.newaxis])
    return np.ravel(criterion.value(sums))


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
