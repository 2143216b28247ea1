"""What a criterion is. Arrays hold one statistic a row, and one data row or candidate a column."""

from typing import NamedTuple

import numpy as np

from forestkit._plugin import Plugin, PluginError
from forestkit._typing import Array, Floats, Integers

# A difference of impurities that falls short of zero by this share of them is rounding.
_ROUNDING = 1e-12


class Sums(NamedTuple):
    """Sums over groups of rows, such as the left sides of many candidate splits."""

    weight: Floats
    """Total weight, of shape (n_groups,)."""
    sums: Floats
    """Weighted sum of each statistic, of shape (n_statistics, n_groups)."""

    @property
    def means(self) -> Floats:
        """Weighted mean of each statistic; for one-hot classes, their shares."""
        return self.sums / self.weight


class Kernel(NamedTuple):
    """A compiled form of a criterion's mathematics; see `forestkit_criterion.h`."""

    capsule: object
    """Holds the `fk_criterion`."""
    parameters: tuple[float, ...] = ()
    """Handed to each of its functions."""
    n_gain_statistics: int | None = None
    """How many leading statistics its `gain` reads, if not all. Fewer are faster."""


class Criterion(Plugin):
    """Says which numbers to add up for each row, and scores a split from the sums on its sides.

    Override `impurity` or `gain`; the rest is optional. With several outputs, each is scored on
    its own and the gains are averaged.
    """

    task: str | None = "regression"

    needs_all_rows = False
    """Whether `statistics` must see rows of zero weight too, as it always does for classes."""

    predicted = slice(None)
    """The statistics whose means the default `value` predicts."""

    def statistics(self, y: Array, **columns: Array) -> Floats:
        """The unweighted numbers of each row, of shape (n_statistics, n_rows)."""
        return y[np.newaxis]

    def impurity(self, means: Floats) -> Floats:
        """How mixed each group is, from its means: (n_statistics, n_groups) to (n_groups,)."""
        raise NotImplementedError(f"{type(self).__name__} must define impurity() or gain().")

    def gain(self, left: Sums, right: Sums) -> Floats:
        """Score candidate splits, in proportion to their weight so that nodes compare.

        The best is taken unless it is negative, so `-inf` vetoes a candidate. Swapping the sides
        must not change the score. One call may hold candidates of many nodes.
        """
        node = Sums(left.weight + right.weight, left.sums + right.sums)
        before, *after = (
            side.weight * checked_impurity(self, side.means) for side in (node, left, right)
        )
        return fall(before, after[0] + after[1])

    def value(self, nodes: Sums) -> Floats:
        """What each node predicts, of shape (n_values, n_nodes) or (n_nodes,)."""
        return nodes.sums[self.predicted] / nodes.weight

    def category_key(self, levels: Sums) -> Floats:
        """A number for each of a node's categories. A split on them is a cut in this order.

        The default is their `value`; of several, along the direction in which they vary most.
        """
        values = np.atleast_2d(self.value(levels))
        if len(values) == 1:
            return values[0]
        spread = np.nan_to_num(values - values @ levels.weight[:, np.newaxis] / levels.weight.sum())
        return np.linalg.svd(spread * np.sqrt(levels.weight), full_matrices=False).U[:, 0] @ spread

    def kernel(self) -> Kernel | None:
        """The compiled form, if any. A subclass that changes the mathematics does not get it."""
        return None


def checked_impurity(criterion: Criterion, means: Floats) -> Floats:
    impurity = criterion.impurity(means)
    if np.shape(impurity) != means.shape[1:]:
        raise PluginError(
            f"{criterion!r}.impurity() returned the shape {np.shape(impurity)}, not "
            f"{means.shape[1:]}."
        )
    return impurity


def fall(before: Floats, after: Floats) -> Floats:
    """A difference of weighted impurities, which is zero where it is only rounding."""
    gain = before - after
    gain[np.abs(gain) < _ROUNDING * np.abs(before)] = 0
    return gain


class ClassificationCriterion(Criterion):
    """A criterion on classes, which arrive as 0 to K - 1. `impurity` gets each class's share."""

    task = "classification"

    symmetric = False
    """Whether the gain ignores the classes' order and absent classes, so a node may drop those."""

    def statistics(self, y: Array, **columns: Array) -> Floats:
        """One-hot classes. Unless this is overridden, the engine adds them up without it."""
        return np.equal.outer(np.arange(y.max() + 1), y).astype(np.float64)


class OrderedCriterion(Criterion):
    """A criterion that no fixed set of sums can express, and so sees a node's rows."""

    def cut_gains(self, statistics: Floats, weight: Floats) -> Floats:
        """Score the `n_rows - 1` cuts between a node's rows, which come in a feature's order."""
        raise NotImplementedError(f"{type(self).__name__} must define cut_gains().")

    def node_value(self, statistics: Floats, weight: Floats) -> Floats | float:
        """What a node predicts. Its rows come in rising order of their first statistic."""
        return np.average(statistics[self.predicted], axis=1, weights=weight)

    def node_impurity(self, statistics: Floats, weight: Floats) -> float:
        """What `tree_.impurity` reports, from the same rows as `node_value`."""
        return np.nan


class LocalCriterion(Criterion):
    """A criterion whose statistics are restated at each node, as in generalised random forests.

    `gain` or `impurity` sees sums of the restated statistics.
    """

    def localise(
        self, statistics: Floats, weight: Floats, starts: Integers
    ) -> tuple[Floats, Floats]:
        """For many nodes, whose rows follow each other and begin at `starts`.

        Return what the nodes predict, (n_values, n_nodes), and the rows' restated statistics.
        """
        raise NotImplementedError(f"{type(self).__name__} must define localise().")
