"""Asks a criterion for the values and impurities of a grown tree's nodes."""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from forestkit._engine.localiser import Localiser
from forestkit._engine.records import Statistics
from forestkit._plugin import PluginError, overrides
from forestkit._typing import Array, Floats, Integers
from forestkit.criteria import Criterion, LocalCriterion, OrderedCriterion, Sums
from forestkit.criteria._contract import checked_impurity
from forestkit.tree import _leaves, _structure


class Description(NamedTuple):
    """Of some nodes."""

    values: list[Floats]
    """For each output, of shape (n_values, n_nodes)."""
    impurity: Floats | None

    @classmethod
    def of_draft(cls, nodes: Floats) -> Self:
        return cls(list(nodes[:, :, :-1].transpose(1, 2, 0)), nodes[:, :, -1].mean(axis=1))

    def value_rows(self) -> Floats:
        values = self.values[0] if len(self.values) == 1 else np.concatenate(self.values)
        return values.T.astype(np.float64, copy=False)


class Describer:
    def __init__(self, criterion: Criterion, statistics: Statistics) -> None:
        self.criterion, self.statistics = criterion, statistics
        self.has_impurity = overrides(criterion, Criterion, "impurity")
        # Then splits need not be described: their values and impurities follow from the leaves'.
        self.splits_follow = not overrides(criterion, Criterion, "value") and not (
            self.has_impurity and overrides(criterion, Criterion, "gain")
        )

    def sum_leaves(self, leaves: Integers, n_leaves: int, weight: Floats) -> Floats:
        """Each leaf's weight, and then its sum of each statistic: (1 + n_statistics, n_leaves)."""
        starts, values, hot = self.statistics
        if hot is not None:
            return _leaves.sum_hot(leaves, n_leaves, weight, hot, starts[-1])
        assert values is not None
        return _leaves.sum_values(leaves, n_leaves, weight, values)

    def from_sums(self, sums: Floats) -> Description:
        outputs = [Sums(sums[0], sums[1 + a : 1 + b]) for a, b in pairwise(self.statistics.starts)]
        values = [np.atleast_2d(self.criterion.value(nodes)) for nodes in outputs]
        for value in values:
            if value.shape[1:] != sums.shape[1:]:
                raise PluginError(
                    f"{self.criterion!r}.value() returned the shape {value.shape}, not "
                    f"(n_values, {sums.shape[1]})."
                )
        if not self.has_impurity:
            return Description(values, None)
        first, *others = (checked_impurity(self.criterion, nodes.means) for nodes in outputs)
        return Description(values, sum(others, first) / len(outputs))

    def of_splits(self, splits: Array, leaf_sums: Floats) -> Description | None:
        return self.from_sums(_structure.add_up(splits, leaf_sums)) if len(splits) else None

    def refill(
        self, bucketer: Any, splits: Array, leaves: Integers, weight: Floats
    ) -> tuple[Floats, Description, Description | None]:
        """The leaves' weights, and both kinds of node, from other rows than the builder saw."""
        n_leaves = len(splits) + 1
        sums = self.sum_leaves(leaves, n_leaves, weight)
        if not isinstance(self.criterion, OrderedCriterion | LocalCriterion):
            return sums[0].copy(), self.from_sums(sums), self.of_splits(splits, sums)
        rows, starts = _leaves.group_rows(leaves, n_leaves, weight)
        if isinstance(self.criterion, LocalCriterion):
            localiser = Localiser(self.criterion, self.statistics)
            localiser.begin(self.statistics, weight)
            localiser.restate(rows.astype(np.intp), starts[:-1].astype(np.intp))
            nodes = localiser.describe(np.arange(n_leaves))
        else:
            bucketer.load(self.statistics, weight)
            nodes = bucketer.describe_groups(rows, starts)
        # The splits' impurities would have to follow from gains that were measured on other rows.
        return sums[0].copy(), Description.of_draft(nodes)._replace(impurity=None), None
