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


class Gaussian(forestkit.losses.PointwiseLoss):
    """The mean and the log of the deviation, with Fisher's information as curvature."""

    def n_outputs(self, y):
        return 2

    def loss(self, y, raw):
        return raw[1] + ((y - raw[0]) * np.exp(-raw[1])) ** 2 / 2

    def gradient(self, y, raw):
        precision = np.exp(-2 * raw[1])
        gradient = np.stack([(raw[0] - y) * precision, 1 - (y - raw[0]) ** 2 * precision])
        return gradient, np.stack([precision, np.full(len(y), 2.0)])

    def curvature_scale(self, y, weight):
        return np.array([1 / np.cov(y, aweights=weight, ddof=0), 2])


class Exposed(forestkit.losses.PointwiseLoss):
    """Poisson counts, over a column of exposures. It predicts their rate."""

    columns = ("exposure",)
    link = "log"
    exact_curvature = True

    def loss(self, y, raw, exposure):
        return exposure * np.exp(raw) - y * raw

    def gradient(self, y, raw, exposure):
        expected = exposure * np.exp(raw)
        return expected - y, expected


class Uplift(forestkit.criteria.Criterion):
    """Leaves predict the effect of a treatment, and need some weight in both arms."""

    columns = ("treated",)

    def __init__(self, min_per_arm=5):
        self.min_per_arm = min_per_arm

    def statistics(self, y, treated):
        return np.stack([treated, 1 - treated, treated * y, (1 - treated) * y])

    def value(self, nodes):
        means = nodes.sums[2:] / np.maximum(nodes.sums[:2], 1e-9)
        return means[0] - means[1]

    def gain(self, left, right):
        smallest_arm = np.minimum(left.sums[:2], right.sums[:2]).min(axis=0)
        size = left.weight * right.weight / (left.weight + right.weight)
        gain = size * (self.value(left) - self.value(right)) ** 2
        return np.where(smallest_arm < self.min_per_arm, -np.inf, gain)
