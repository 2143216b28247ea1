"""Grows the trees of one fit of a decision tree or forest."""

import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forestkit._data.coding import Binning, code_features
from forestkit._data.inputs import check_columns
from forestkit._data.pieces import CodedTable
from forestkit._data.table import Table
from forestkit._engine import grow
from forestkit._engine.records import Draft
from forestkit._native.threads import Team
from forestkit._plugin import PluginError
from forestkit._typing import Array, Floats, Integers
from forestkit.criteria import Criterion
from forestkit.tree import _leaves, _structure
from forestkit.tree._describer import Describer, Description
from forestkit.tree._limits import limits_of
from forestkit.tree._statistics import row_bucketer, statistics_of
from forestkit.tree._tree import Tree


def _without_leaves(draft: Draft, kept: Array) -> Draft:
    """A leaf that is not kept takes its parent along, and its sibling moves up."""
    splits, n = draft.splits, len(draft.splits)
    below = np.concatenate([_structure.add_up(splits, kept[np.newaxis] * 1.0)[0], kept])
    child = splits["child"][:, :2]
    left, right = below[np.where(child < 0, n + ~child, np.arange(n)[:, np.newaxis] + child)].T
    stays = (left > 0) & (right > 0)
    shapes = (_structure.shapes_of(splits) >> 2 << 2 | (left == 1) | (right == 1) * 2)[stays]
    return draft._replace(
        splits=_structure.assemble(
            shapes.astype(np.uint8), splits["feature"][stays], splits["threshold"][stays]
        ),
        gains=draft.gains[stays],
        leaf_counts=draft.leaf_counts[kept],
        leaf_bounds=None if draft.leaf_bounds is None else draft.leaf_bounds[:, kept].copy(),
    )


def binning_for(estimator: Any, n_rows: int, weight: Floats | None) -> Binning | None:
    if estimator.max_bins is None:
        return None
    rows = slice(None) if weight is None or weight.all() else np.flatnonzero(weight)
    return Binning(min(estimator.max_bins, n_rows), rows, weight)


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
        if not isinstance(X, CodedTable):
            binning = binning_for(estimator, len(X), weight)
            X = CodedTable(code_features(X, estimator._schema.categories, binning, team))
        self.source = grow.Source(X.parts)
        self.builders: dict[int, grow.Builder] = {}
        self.describer = Describer(criterion, self.statistics)

    def grow(self, key: int, weight: Floats, ccp_alpha: float, carries: bool = False) -> Tree:
        """With `carries`, `last_leaves` covers the rows without weight too."""
        draft = self._draft(key, weight, ccp_alpha, carries)
        leaves, n_leaves = self.last_leaves(), len(draft.leaf_counts)
        describer, hot = self.describer, self.statistics.hot
        if draft.split_descriptions is not None and draft.leaf_descriptions is not None:
            weights = _leaves.sum_values(leaves, n_leaves, weight, np.empty((0, len(weight))))[0]
            of_splits = Description.of_draft(draft.split_descriptions)
            return self._tree(
                draft, weights, Description.of_draft(draft.leaf_descriptions), of_splits
            )
        splits_follow = describer.splits_follow and draft.leaf_bounds is None
        if splits_follow and hot is not None and len(hot) == 1:
            # Most leaves of a classifier are pure, and need not be described one by one.
            n_classes = self.statistics.starts[1]
            weights, kinds, sums = _leaves.sum_classes(leaves, n_leaves, weight, hot[0], n_classes)
            return self._tree(draft, weights, describer.from_sums(sums), None, kinds)
        sums = describer.sum_leaves(leaves, n_leaves, weight)
        splits = None if splits_follow else describer.of_splits(draft.splits, sums)
        return self._tree(draft, sums[0].copy(), describer.from_sums(sums), splits)

    def grow_honestly(
        self, key: int, choosing: Floats, filling: Floats, ccp_alpha: float
    ) -> tuple[Tree, Integers, Floats]:
        """Some rows' weights choose the splits, and others' fill the leaves.

        Leaves that get no value are removed. Also returns each row's leaf, and its weight there.
        """
        draft = self._draft(key, choosing, ccp_alpha, True)
        leaves, n_leaves = self.last_leaves(), len(draft.leaf_counts)
        draft = draft._replace(
            leaf_counts=np.diff(_leaves.group_rows(leaves, n_leaves, filling)[1])
        )
        kept = draft.leaf_counts > 0
        bucketer = self.builders[threading.get_ident()].bucketer
        while True:
            draft, filling = _without_leaves(draft, kept), filling * kept.take(leaves, mode="wrap")
            leaves = (kept.cumsum(dtype=np.int32) - 1).take(leaves, mode="wrap")
            # A criterion may need more than a row, such as one of each treatment.
            with np.errstate(divide="ignore", invalid="ignore"):
                parts = self.describer.refill(bucketer, draft.splits, leaves, filling)
            kept = np.asarray(np.isfinite(parts[1].value_rows()).all(axis=1))
            if kept.all() or not kept.any():
                return self._tree(draft, *parts), leaves, filling

    def last_leaves(self) -> Integers:
        """For the calling thread's latest tree, as `_leaves` reads them."""
        return self.builders[threading.get_ident()].leaf_of_row

    def _draft(self, key: int, weight: Floats, ccp_alpha: float, carries: bool) -> Draft:
        thread = threading.get_ident()
        if thread not in self.builders:
            bucketer = row_bucketer(self.source, self.scorer, self.limits, self.statistics)
            self.builders[thread] = grow.Builder(bucketer, self.team)
        builder: Any = self.builders[thread]
        total, estimator = weight.sum(), self.estimator
        builder.bucketer.load(self.statistics, weight, estimator.min_weight_fraction_leaf * total)
        return builder.grow(
            key, weight > 0, estimator.min_impurity_decrease * total, ccp_alpha * total, carries
        )

    def _tree(
        self,
        draft: Draft,
        weights: Floats,
        leaves: Description,
        splits: Description | None,
        kinds: Integers | None = None,
    ) -> Tree:
        """With `kinds`, `leaves` describes each kind of leaf only once."""
        values, impurity = leaves.value_rows(), leaves.impurity
        split_values = None if splits is None else splits.value_rows().copy()
        if not values.size:
            raise PluginError(f"{self.criterion!r} gave leaves no value; is `predicted` in range?")
        if draft.leaf_bounds is not None:
            lower, upper = draft.leaf_bounds
            values = self.estimator._clip_values(values, lower, upper)
            if split_values is not None:
                lower, upper = (_structure.envelope(draft.splits, b) for b in (-lower, upper))
                split_values = self.estimator._clip_values(split_values, -lower, upper)
        if values.shape[1] == 1:
            values, value_of_leaf = values.copy() if kinds is None else values[kinds], None
        else:
            values, value_of_leaf = _structure.distinct_rows(values)
            value_of_leaf = value_of_leaf if kinds is None else value_of_leaf.take(kinds)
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
            impurity if impurity is None or kinds is None else impurity.take(kinds),
            split_values,
            None if splits is None else splits.impurity,
            draft.levels,
        )
