"""Criteria and losses as a user would write them, in NumPy."""

import numpy as np

import forestkit


class Tsallis(forestkit.criteria.ClassificationCriterion):
    def __init__(self, q=1.5):
        self.q = q

    def impurity(self, shares):  # (n_classes, n_candidates) -> (n_candidates,)
        return (1 - (shares**self.q).sum(axis=0)) / (self.q - 1)


class Hellinger(forestkit.criteria.ClassificationCriterion):
    """A gain that is no difference of impurities."""

    def gain(self, left, right):
        distance = ((np.sqrt(left.means) - np.sqrt(right.means)) ** 2).sum(axis=0)
        return distance * left.weight * right.weight / (left.weight + right.weight)


class MeanGap(forestkit.criteria.Criterion):
    """A gain alone, on the default statistic."""

    def gain(self, left, right):
        return np.abs(left.means[0] - right.means[0]) * np.minimum(left.weight, right.weight)


class Spread(forestkit.criteria.OrderedCriterion):
    """The range of the target, which no sums can express. Leaves predict its middle."""

    def cut_gains(self, statistics, weight):
        def running(y, w):
            return (np.maximum.accumulate(y) - np.minimum.accumulate(y)) * w.cumsum()

        left = running(statistics[0], weight)
        right = running(statistics[0, ::-1], weight[::-1])[::-1]
        return np.maximum(left[-1] - left[:-1] - right[1:], 0)

    def node_value(self, statistics, weight):
        return (statistics[0, 0] + statistics[0, -1]) / 2

    def node_impurity(self, statistics, weight):
        return statistics[0, -1] - statistics[0, 0]


class LinEx(forestkit.losses.PointwiseLoss):
    def loss(self, y, raw):
        return np.exp(raw - y) - (raw - y) - 1

    def gradient(self, y, raw):  # gradient and curvature, unweighted
        e = np.exp(raw - y)
        return e - 1, e


class Quantile(forestkit.losses.PointwiseLoss):
    """A loss without curvature, whose leaves need a line search."""

    def __init__(self, level=0.5):
        self.level = level

    def loss(self, y, raw):
        return np.maximum(self.level * (y - raw), (1 - self.level) * (raw - y))

    def gradient(self, y, raw):
        return (raw >= y) - self.level, 1.0

    def leaf_value(self, y, raw, weight):
        return np.quantile(y - raw, self.level, weights=weight, method="inverted_cdf")
