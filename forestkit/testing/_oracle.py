"""Holds every node of a tree to a brute-force search, which shares no logic with the engine."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from forestkit._plugin import overrides
from forestkit._typing import Array, Floats, Integers
from forestkit.criteria import Criterion, LocalCriterion, OrderedCriterion, Sums
from forestkit.testing._failures import require, require_close
from forestkit.testing._samples import read_only
from forestkit.tree import Tree


def goes_left(tree: Tree, node: int, X: Array) -> Array:
    x = X[:, tree.feature[node]].astype(np.float64)
    return np.where(np.isnan(x), bool(tree.missing_go_to_left[node]), x <= tree.threshold[node])


def nodes_of(
    tree: Tree, X: Array, rows: Integers | None = None
) -> Iterator[tuple[int, int, Integers]]:
    """Yield each node's number, its depth, and the rows that reach it."""
    pending = [(0, 0, np.arange(len(X)) if rows is None else rows)]
    while pending:
        node, depth, reached = pending.pop()
        yield node, depth, reached
        if tree.children_left[node] >= 0:
            left = goes_left(tree, node, X[reached])
            pending.append((tree.children_right[node], depth + 1, reached[~left]))
            pending.append((tree.children_left[node], depth + 1, reached[left]))


def all_splits(X: Array) -> Array:
    """A row for each possible split, marking the rows that go left."""
    parts = []
    for x in X.T:
        below = x <= np.unique(x[~np.isnan(x)])[:, np.newaxis]
        parts += [below, below | np.isnan(x)] if np.isnan(x).any() else [below]
    splits = np.concatenate(parts)
    return splits[~splits.all(axis=1)]


class Node:
    """What a criterion's NumPy methods say of some rows, for one output."""

    def __init__(self, criterion: Criterion, statistics: Floats, weight: Floats) -> None:
        self.criterion = criterion
        self.statistics, self.weight = read_only(statistics), read_only(weight)

    def is_pure(self) -> bool:
        return bool((self.statistics == self.statistics[:, :1]).all())

    def sides(self, splits: Array) -> tuple[Sums, Sums]:
        summed = self.statistics
        if isinstance(self.criterion, LocalCriterion):
            summed = np.atleast_2d(self._localised(self.criterion)[1])
        left, right = (Sums(W.sum(axis=1), summed @ W.T) for W in self.side_weights(splits))
        return left, right

    def side_weights(self, splits: Array) -> tuple[Floats, Floats]:
        """A row of weights for each split, with zeros for the rows on the other side."""
        return splits * self.weight, ~splits * self.weight

    def gains(self, splits: Array) -> Floats:
        if not isinstance(self.criterion, OrderedCriterion):
            return self.criterion.gain(*self.sides(splits))
        # Splits whose left sides each hold the one before are cuts of one order.
        breaks = 1 + np.flatnonzero((splits[:-1] & ~splits[1:]).any(axis=1))
        gains = []
        for nested in np.split(splits, breaks):
            order = np.argsort(-nested.sum(axis=0))
            cuts = self.criterion.cut_gains(self.statistics[:, order], self.weight[order])
            gains.append(np.asarray(cuts)[nested.sum(axis=1) - 1])
        return np.concatenate(gains)

    def value(self) -> Floats:
        if isinstance(self.criterion, OrderedCriterion):
            return np.ravel(self.criterion.node_value(*self._rising()))
        if isinstance(self.criterion, LocalCriterion):
            return np.ravel(self._localised(self.criterion)[0])
        return np.ravel(self.criterion.value(self._total()))

    def impurity(self) -> float:
        if isinstance(self.criterion, OrderedCriterion):
            return self.criterion.node_impurity(*self._rising())
        is_local = isinstance(self.criterion, LocalCriterion)
        if is_local or not overrides(self.criterion, Criterion, "impurity"):
            return np.nan
        return self.criterion.impurity(self._total().means)[0]

    def _total(self) -> Sums:
        sums = self.statistics @ self.weight[:, np.newaxis]
        return Sums(read_only([self.weight.sum()]), read_only(sums))

    def _rising(self) -> tuple[Floats, Floats]:
        order = self.statistics[0].argsort(kind="stable")
        return self.statistics[:, order], self.weight[order]

    def _localised(self, criterion: LocalCriterion) -> tuple[Floats, Floats]:
        return criterion.localise(self.statistics, self.weight, read_only([0]))


def check_node(
    model: Any,
    node: int,
    depth: int,
    X: Array,
    outputs: Sequence[Node],
    gain_slack: float,
    value_slack: float | None = None,
) -> None:
    """X holds the rows that reach this node of a fitted decision tree."""
    tree, weight, name = model.tree_, outputs[0].weight, f"Node {node}"
    require(tree.n_node_samples[node] == len(X), f"{name} has the wrong number of rows.")
    # The sums differ in their order only.
    total = weight.sum()
    require_close(tree.weighted_n_node_samples[node], total, f"{name}'s weight.", 1e-12 * total)
    for k, output in enumerate(outputs):
        value = tree.value[node, k, : tree.n_classes[k]]
        require_close(value, output.value(), f"{name} has another value.", value_slack)

    def gains(splits: Array) -> Floats:
        return np.mean([output.gains(splits) for output in outputs], axis=0)

    def allowed(splits: Array) -> Array:
        counts = np.minimum(splits.sum(axis=1), (~splits).sum(axis=1))
        weights = np.minimum(splits @ weight, ~splits @ weight)
        least_weight = model.min_weight_fraction_leaf * tree.weighted_n_node_samples[0]
        return (counts >= model.min_samples_leaf) & (weights >= least_weight)

    def best_gain() -> float:
        splits = all_splits(X)
        splits = splits[allowed(splits)]
        return gains(splits).max() if len(splits) else -np.inf

    is_leaf, is_exhaustive = tree.children_left[node] < 0, model.splitter == "best"
    if depth == model.max_depth or len(X) < model.min_samples_split:
        require(is_leaf, f"{name} was split beyond the limits.")
    elif not is_leaf:
        chosen = goes_left(tree, node, X)[np.newaxis]
        require(allowed(chosen)[0], f"{name} has too small a side.")
        gain = gains(chosen)[0]
        require_close(tree.gain[node], gain, f"{name}'s split has another gain.", gain_slack)
        if is_exhaustive:
            require_close(gain, best_gain(), f"{name} has a better split.", gain_slack)
    elif is_exhaustive and not all(output.is_pure() for output in outputs):
        require(best_gain() <= gain_slack, f"{name} could have been split.")

    impurity = np.mean([output.impurity() for output in outputs])
    slack = gain_slack / total + 1e-6 * abs(impurity) if value_slack is None else value_slack
    require_close(tree.impurity[node], impurity, f"{name} has another impurity.", np.fmax(slack, 0))
