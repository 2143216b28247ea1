"""A fitted tree: compact arrays for the engine, from which scikit-learn's are derived on demand."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.utils import check_array

from forestkit._engine import predict
from forestkit._engine.records import LEFT, MISSING, RIGHT
from forestkit._typing import Array, Floats, Integers
from forestkit.tree import _structure

_NO_CHILD = -1
_UNDEFINED = -2
_VALUES_PER_BLOCK = 1 << 20


@dataclasses.dataclass(eq=False, repr=False)
class Tree:
    """A binary tree. Its properties are scikit-learn's read-only node arrays, in preorder.

    The fields are internal. They list splits in preorder, and leaves from left to right.
    """

    n_features: int
    widths: tuple[int, ...]
    """How many values each output has."""
    splits: Array
    gains: Floats
    leaf_counts: Integers
    leaf_weights: Floats
    values: Floats
    """One row of all outputs' values for each leaf, or for each distinct leaf."""
    value_of_leaf: Integers | None = None
    leaf_impurity: Floats | None = None
    split_values: Floats | None = None
    """None where a split's value is the weighted mean of its leaves'."""
    split_impurity: Floats | None = None
    """None where it follows from the leaves' and the gains."""
    levels: Integers | None = None
    """The sets of categories that no threshold can hold as bits; see `records.SPLIT`."""

    @property
    def n_outputs(self) -> int:
        """The number of columns of y."""
        return len(self.widths)

    @property
    def n_classes(self) -> Integers:
        """How many values each output has."""
        return np.array(self.widths, np.intp)

    @property
    def max_n_classes(self) -> int:
        """The most values of any output."""
        return max(self.widths)

    @property
    def n_leaves(self) -> int:
        """One more than the number of splits."""
        return len(self.splits) + 1

    @property
    def node_count(self) -> int:
        """Splits and leaves together."""
        return 2 * len(self.splits) + 1

    @property
    def capacity(self) -> int:
        """The same as `node_count`."""
        return self.node_count

    @cached_property
    def max_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return int(_structure.locate(self.splits)[1].max())

    @cached_property
    def _node_ids(self) -> Integers:
        return _structure.locate(self.splits)[0]

    @property
    def leaf_ids(self) -> Integers:
        """The node number of each leaf."""
        return self._node_ids[len(self.splits) :]

    def _by_node(self, at_splits: Array, at_leaves: Any) -> Array:
        nodes = np.empty((self.node_count, *at_splits.shape[1:]), at_splits.dtype)
        nodes[self._node_ids[: len(self.splits)]] = at_splits
        nodes[self.leaf_ids] = at_leaves
        nodes.flags.writeable = False
        return nodes

    def _added_up(self, at_leaves: Array, at_splits: Floats | None = None) -> Floats:
        columns = np.ascontiguousarray(np.atleast_2d(at_leaves), np.float64)
        totals = _structure.add_up(self.splits, columns, at_splits)
        return totals[0] if at_leaves.ndim == 1 else totals

    def _children(self, side: int) -> Integers:
        child, n = self.splits["child"][:, side], len(self.splits)
        node_ids = self._node_ids[np.where(child < 0, n + ~child, np.arange(n) + child)]
        return self._by_node(node_ids, _NO_CHILD)

    @cached_property
    def children_left(self) -> Integers:
        """A leaf has -1."""
        return self._children(LEFT)

    @cached_property
    def children_right(self) -> Integers:
        """A leaf has -1."""
        return self._children(RIGHT)

    @cached_property
    def parents(self) -> Integers:
        """The root has -1."""
        parents, splits = np.full(self.node_count, _NO_CHILD), self._node_ids[: len(self.splits)]
        parents[self.children_left[splits]] = parents[self.children_right[splits]] = splits
        return parents

    @cached_property
    def feature(self) -> Integers:
        """The feature that each node splits on. A leaf has -2."""
        return self._by_node(self.splits["feature"].astype(np.intp), _UNDEFINED)

    @cached_property
    def threshold(self) -> Floats:
        """NaN where a node splits on a set of categories."""
        return self._by_node(np.where(self.on_set, np.nan, self.splits["threshold"]), _UNDEFINED)

    @property
    def on_set(self) -> Array:
        """For each split, whether it is on a set of categories."""
        return self.splits["child"][:, MISSING] == 0

    @cached_property
    def split_kind(self) -> Integers:
        """0 where a node splits at a threshold, 1 on a set of categories, and -1 for a leaf."""
        return self._by_node(self.on_set.astype(np.int8), _NO_CHILD)

    @cached_property
    def left_categories(self) -> Array:
        """For nodes that split on a set: the indices into `categories_` that go left. Else None."""
        sets = np.full(len(self.splits), None)
        for i in np.flatnonzero(self.on_set):
            number = int(self.splits["threshold"][i])
            if number >= 0:
                sets[i] = np.flatnonzero(number >> np.arange(number.bit_length()) & 1)
            else:
                assert self.levels is not None
                sets[i] = self.levels[-number:][: self.levels[-1 - number]].astype(np.intp)
        return self._by_node(sets, None)

    @cached_property
    def missing_go_to_left(self) -> Integers:
        """1 where a node sends missing values left."""
        child = self.splits["child"]
        return self._by_node((child[:, MISSING] == child[:, LEFT]).astype(np.uint8), 0)

    @cached_property
    def gain(self) -> Floats:
        """The criterion's score of each node's split, and zero for a leaf."""
        return self._by_node(self.gains, 0)

    @cached_property
    def n_node_samples(self) -> Integers:
        """How many training rows reached each node."""
        return self._by_node(self._added_up(self.leaf_counts).astype(np.intp), self.leaf_counts)

    @cached_property
    def weighted_n_node_samples(self) -> Floats:
        """The training weight that reached each node."""
        return self._by_node(self._added_up(self.leaf_weights), self.leaf_weights)

    @cached_property
    def impurity(self) -> Floats:
        """NaN where the criterion has none."""
        if self.leaf_impurity is None:
            return self._by_node(np.full(len(self.splits), np.nan), np.nan)
        at_splits = self.split_impurity
        if at_splits is None:
            mixed = self._added_up(self.leaf_impurity * self.leaf_weights, self.gains)
            at_splits = mixed / self._added_up(self.leaf_weights)
        return self._by_node(at_splits, self.leaf_impurity)

    @cached_property
    def value(self) -> Floats:
        """Of shape (node_count, n_outputs, max_n_classes)."""
        at_leaves = self.values if self.value_of_leaf is None else self.values[self.value_of_leaf]
        at_splits = self.split_values
        if at_splits is None:
            totals = self._added_up(at_leaves.T * self.leaf_weights)
            at_splits = (totals / self._added_up(self.leaf_weights)).T
        value = np.zeros((self.node_count, self.n_outputs, self.max_n_classes))
        used = np.arange(self.max_n_classes) < self.n_classes[:, np.newaxis]
        value[:, used] = self._by_node(at_splits, at_leaves)
        value.flags.writeable = False
        return value

    def feature_gains(self) -> Floats:
        """The total gain of the splits on each feature."""
        return np.bincount(self.splits["feature"], self.gains, self.n_features).astype(np.float64)

    def compute_feature_importances(self, normalize: bool = True) -> Floats:
        """`feature_gains` as shares of their sum, or else per unit of weight."""
        gains = self.feature_gains()
        return gains / (gains.sum() if normalize and gains.any() else self.leaf_weights.sum())

    def compute_node_depths(self) -> Integers:
        """The root has 1."""
        depths = _structure.locate(self.splits)[1] + 1
        return self._by_node(depths[: len(self.splits)], depths[len(self.splits) :])

    def apply(self, X: ArrayLike) -> Integers:
        """Each row's leaf. A category is its index into `categories_`."""
        if sparse.issparse(X):
            matrix, height = sparse.csr_array(X), 1 + _VALUES_PER_BLOCK // self.n_features
            blocks = (matrix[i : i + height] for i in range(0, matrix.shape[0], height))
            return np.concatenate([self.apply(block.toarray()) for block in blocks])
        rows = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False, order="C")
        alone = predict.Ensemble([self], np.zeros(self.values.shape[1]), self.n_features)
        return self.leaf_ids[alone.find_leaves(rows)[:, 0]]

    def predict(self, X: ArrayLike) -> Floats:
        """The `value` of each row's leaf."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: ArrayLike) -> Any:
        """A sparse matrix of the nodes that each row passes."""
        return self.paths_to(self.apply(X))

    def paths_to(self, nodes: Integers) -> Any:
        """A sparse matrix with a row for each of the nodes, that marks it and its ancestors."""
        starts = np.append(0, self.compute_node_depths()[nodes].cumsum())
        passed = _structure.trace_paths(self.parents, np.ascontiguousarray(nodes), starts[1:])
        as_array = get_config()["sparse_interface"] == "sparray"
        return (sparse.csr_array if as_array else sparse.csr_matrix)(
            (np.ones_like(passed), passed, starts), (len(nodes), self.node_count)
        )
