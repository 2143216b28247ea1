"""Survival curves from the leaves of a fitted forest or tree."""

from typing import Any, NamedTuple

import numpy as np
from forestkit import DecisionTreeRegressor, ExtraTreesRegressor, RandomForestRegressor
from numpy.typing import ArrayLike
from scipy import sparse

from forestkit_survival._outcomes import Array, Floats, check_outcomes

Model = DecisionTreeRegressor | ExtraTreesRegressor | RandomForestRegressor

# Curves are made in batches of about this many points, which bounds the temporaries.
_POINTS_PER_BATCH = 2**20


def _same_tree(first: Any, second: Any) -> bool:
    """After a pickle they are equal, though no longer one object."""
    return first is second or all(
        np.array_equal(getattr(first, name), getattr(second, name), equal_nan=True)
        for name in ("feature", "threshold", "weighted_n_node_samples")
    )


class _Jumps(NamedTuple):
    """Where the curves of leaves change: by leaf, and within a leaf by time."""

    n_by_node: Array
    time_index: Array
    hazard_rise: Floats
    survival_fall: Floats


class SurvivalCurves:
    """Each leaf's Kaplan-Meier and Nelson-Aalen curves, averaged over a model's trees.

    Only the curves' jumps are stored: at most one for each tree and observed event.

    Parameters
    ----------
    model : RandomForestRegressor, ExtraTreesRegressor or DecisionTreeRegressor
        Fitted. After fitting it again, make new curves.
    X, time, event, sample_weight : array-like
        What the model was fitted on, in the same order.

    Attributes
    ----------
    times : ndarray
        The distinct event times, rising: where curves are evaluated by default.
    """

    def __init__(
        self,
        model: Model,
        X: ArrayLike,
        time: ArrayLike,
        event: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"SurvivalCurves needs a regression forest or tree, got {model!r}.")
        time, event = check_outcomes(time, event)
        weight = np.ones(len(time)) if sample_weight is None else np.asarray(sample_weight, float)
        self.model = model
        leaves = self._leaves(X)
        if len(leaves) != len(time) or weight.shape != time.shape:
            raise ValueError("X, time, event and sample_weight must have the same number of rows.")
        self.times = np.unique(time[(event > 0) & (weight > 0)])
        self._trees = self._current_trees()
        # A bootstrap draws rows in proportion to their weight, so its counts replace that.
        bags = getattr(model, "bootstrap", False) and getattr(model, "estimators_samples_", None)
        by_time = time.argsort(kind="stable")
        parts = []
        for i, tree in enumerate(self._trees):
            leaf = leaves[:, i]
            weight = np.bincount(bags[i], minlength=len(time)).astype(float) if bags else weight
            _check_leaves(tree, leaf, weight)
            rows = by_time[weight[by_time] > 0]
            rows = rows[leaf[rows].argsort(kind="stable")]
            parts.append(self._jumps_of(tree, leaf[rows], time[rows], event[rows], weight[rows]))
        self._jumps = _Jumps(*map(np.concatenate, zip(*parts, strict=True)))

    def survival(self, X: ArrayLike, times: ArrayLike | None = None) -> Floats:
        """The chance of no event up to and including each time: (n_rows, n_times)."""
        curves = self._accumulate(self._jumps.survival_fall, X, times)
        return np.subtract(1, curves, out=curves).clip(0, out=curves)

    def cumulative_hazard(self, X: ArrayLike, times: ArrayLike | None = None) -> Floats:
        """The hazard up to and including each time: (n_rows, n_times)."""
        return self._accumulate(self._jumps.hazard_rise, X, times)

    def _current_trees(self) -> list[Any]:
        return [member.tree_ for member in getattr(self.model, "estimators_", [self.model])]

    def _leaves(self, X: ArrayLike) -> Array:
        leaves = self.model.apply(X)
        return leaves.reshape(len(leaves), -1)

    def _jumps_of(
        self, tree: Any, leaf: Array, time: Floats, event: Floats, weight: Floats
    ) -> _Jumps:
        """From rows in order of leaf and then time."""
        starts = np.flatnonzero(np.append(True, (np.diff(leaf) > 0) | (np.diff(time) > 0)))
        leaf, time = leaf[starts], time[starts]
        died, leaving = np.add.reduceat(weight * event, starts), np.add.reduceat(weight, starts)
        at_risk = _accumulate_runs(np.add, leaving[::-1], leaf[::-1])[::-1]
        jumps = died > 0
        leaf, time, hazard = leaf[jumps], time[jumps], died[jumps] / at_risk[jumps]
        after = _accumulate_runs(np.multiply, 1 - hazard, leaf)
        before = np.where(np.diff(leaf, prepend=-1) > 0, 1, np.roll(after, 1))
        time_index = self.times.searchsorted(time).astype(np.int32)
        n_by_node = np.bincount(leaf, minlength=tree.node_count)
        return _Jumps(n_by_node, time_index, hazard, before * hazard)

    def _accumulate(self, sizes: Floats, X: ArrayLike, times: ArrayLike | None) -> Floats:
        wanted = self.times if times is None else np.atleast_1d(np.asarray(times, np.float64))
        if wanted.ndim != 1 or np.isnan(wanted).any():
            raise ValueError("times must be a number or a vector, without NaN.")
        trees = self._current_trees()
        if len(trees) != len(self._trees) or not all(map(_same_tree, trees, self._trees)):
            raise ValueError("The model has changed since these curves were made. Make new ones.")
        grid, positions = np.unique(wanted, return_inverse=True)
        # A jump counts from the first wanted time that is not before it; the last column is none.
        columns = grid.searchsorted(self.times)[self._jumps.time_index]
        starts = np.append(0, self._jumps.n_by_node.cumsum())
        by_node = sparse.csr_array((sizes, columns, starts), (len(starts) - 1, len(grid) + 1))
        nodes = self._leaves(X) + np.cumsum([0, *(tree.node_count for tree in self._trees[:-1])])
        n_rows, n_trees = nodes.shape
        curves = np.empty((n_rows, len(wanted)))
        batch = max(1, _POINTS_PER_BATCH // (len(grid) + 1))
        for start in range(0, n_rows, batch):
            part = nodes[start : start + batch]
            reached = sparse.csr_array(
                (np.ones(part.size), part.ravel(), np.arange(len(part) + 1) * n_trees),
                (len(part), by_node.shape[0]),
            )
            totals = (reached @ by_node).toarray().cumsum(axis=1)
            curves[start : start + batch] = totals[:, positions] / n_trees
        return curves


def _check_leaves(tree: Any, leaf: Array, weight: Floats) -> None:
    expected = np.where(tree.children_left < 0, tree.weighted_n_node_samples, 0)
    if len(weight) != len(leaf) or not np.allclose(
        np.bincount(leaf, weight, tree.node_count), expected, rtol=1e-6, atol=0
    ):
        raise ValueError(
            "SurvivalCurves needs the rows and weights that the model was fitted on, in the same "
            "order. These fill its leaves differently."
        )


def _accumulate_runs(operation: np.ufunc, values: Floats, run: Array) -> Floats:
    """Running sums or products that start afresh in each run, so that no run rounds another."""
    values, reach = values.copy(), 1
    while len(later := np.flatnonzero(run[reach:] == run[:-reach]) + reach):
        values[later] = operation(values[later], values[later - reach])
        reach *= 2
    return values
