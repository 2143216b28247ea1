"""Grows the trees of one fit of a decision tree or forest."""

import threading
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from forestkit._data.coding import code_features
from forestkit._data.inputs import check_columns
from forestkit._data.table import Table
from forestkit._engine import grow
from forestkit._engine.records import Draft
from forestkit._native.threads import Team
from forestkit._plugin import PluginError, overrides
from forestkit._typing import Array, Floats
from forestkit.criteria import Criterion, Sums
from forestkit.criteria._contract import checked_impurity
from forestkit.tree import _structure
from forestkit.tree._limits import limits_of
from forestkit.tree._statistics import row_bucketer, statistics_of
from forestkit.tree._tree import Tree


class _Description(NamedTuple):
    """Of some nodes."""

    values: list[Floats]
    """For each output, of shape (n_values, n_nodes)."""
    impurity: Floats | None

    def value_rows(self) -> Floats:
        return (self.values[0] if len(self.values) == 1 else np.concatenate(self.values)).T


class TreeGrower:
    """Holds what the trees share: coded features, statistics, and a builder for each thread."""

    def __init__(
        self,
        estimator: Any,
        criterion: Criterion,
        X: Table,
        y: Array,
        weight: Floats | None,
        columns: dict[str, ArrayLike],
        random_thresholds: bool,
        team: Team,
    ) -> None:
        self.estimator = estimator
        self.criterion = criterion
        self.team = team
        self.limits = limits_of(estimator, len(X), estimator.min_samples_split, random_thresholds)
        self.scorer = grow.Scorer(criterion)
        self.statistics = statistics_of(
            criterion, y, weight, check_columns(columns, criterion.columns, len(X))
        )
        if self.limits.monotone is not None and len(y) > 1:
            raise ValueError("monotonic_cst needs a single output.")
        self.source = grow.Source(code_features(X, estimator._schema.categories, None, team))
        self.builders: dict[int, grow.Builder] = {}
        self.has_impurity = overrides(criterion, Criterion, "impurity")
        # Then splits need not be described: their values and impurities follow from the leaves'.
        self.splits_follow = not overrides(criterion, Criterion, "value") and not (
            self.has_impurity and overrides(criterion, Criterion, "gain")
        )

    def grow(self, key: int, weight: Floats) -> Tree:
        thread = threading.get_ident()
        if thread not in self.builders:
            bucketer = row_bucketer(self.source, self.scorer, self.limits, self.statistics)
            self.builders[thread] = grow.Builder(bucketer, self.team)
        builder: Any = self.builders[thread]
        total, active = weight.sum(), weight > 0
        builder.bucketer.load(
            self.statistics, weight, self.estimator.min_weight_fraction_leaf * total
        )
        draft = builder.grow(
            key,
            active,
            min_gain=self.estimator.min_impurity_decrease * total,
            leaf_cost=self.estimator.ccp_alpha * total,
        )
        n_splits = len(draft.splits)
        if draft.split_descriptions is not None and draft.leaf_descriptions is not None:
            weights = np.bincount(builder.leaf_of_row[active], weight[active]).astype(np.float64)
            splits, leaves = (
                _Description(list(part[:, :, :-1].transpose(1, 2, 0)), part[:, :, -1].mean(axis=1))
                for part in (draft.split_descriptions, draft.leaf_descriptions)
            )
            return self._tree(draft, weights, leaves, splits)
        sums = builder.bucketer.sum_leaves(n_splits + 1)
        if self.splits_follow or not n_splits:
            return self._tree(draft, sums[0].copy(), self._describe(sums), None)
        splits = self._describe(_structure.add_up(draft.splits, sums))
        return self._tree(draft, sums[0].copy(), self._describe(sums), splits)

    def _describe(self, sums: Floats) -> _Description:
        """From each node's weight and sums, as rows."""
        outputs = [Sums(sums[0], sums[1 + a : 1 + b]) for a, b in pairwise(self.statistics.starts)]
        values = [np.atleast_2d(self.criterion.value(nodes)) for nodes in outputs]
        for value in values:
            if value.shape[1:] != sums.shape[1:]:
                raise PluginError(
                    f"{self.criterion!r}.value() returned the shape {value.shape}, not "
                    f"(n_values, {sums.shape[1]})."
                )
        if not self.has_impurity:
            return _Description(values, None)
        first, *others = (checked_impurity(self.criterion, nodes.means) for nodes in outputs)
        return _Description(values, sum(others, first) / len(outputs))

    def _tree(
        self, draft: Draft, weights: Floats, leaves: _Description, splits: _Description | None
    ) -> Tree:
        values = leaves.value_rows().astype(np.float64, copy=False)
        if not values.size:
            raise PluginError(f"{self.criterion!r} gave leaves no value; is `predicted` in range?")
        if draft.leaf_bounds is not None:
            values = self.estimator._clip_values(values, *draft.leaf_bounds)
        if values.shape[1] == 1:
            values, value_of_leaf = values.copy(), None
        else:
            # Most leaves of a classifier are pure, and so alike.
            values, value_of_leaf = _structure.distinct_rows(values)
        if not np.isfinite(values).all():
            raise PluginError(f"{self.criterion!r} gave a leaf the value NaN or infinity.")
        return Tree(
            self.source.n_columns,
            tuple(map(len, leaves.values)),
            draft.splits,
            draft.gains,
            draft.leaf_counts,
            weights,
            values,
            value_of_leaf,
            leaves.impurity,
            None if splits is None else splits.value_rows().copy(),
            None if splits is None else splits.impurity,
            draft.levels,
        )
