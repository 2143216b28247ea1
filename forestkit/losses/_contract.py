"""What a loss is.

Raw scores have the shape (n_rows,), or (n_outputs, n_rows) if there are more. So has y.
"""

from typing import NamedTuple, Protocol, Self

import numpy as np

from forestkit._plugin import Columns, Plugin, PluginError, overrides, take
from forestkit._typing import Array, Floats, Integers
from forestkit.losses._leaves import Leaves
from forestkit.losses._links import INVERSE_LINKS, PROBABILITY_LINKS
from forestkit.losses._minimise import best_constants


class Objective(Protocol):
    """A loss bound to a set of rows.

    To use the fit's threads, also define `threaded_gradient(raw, each)`, where
    `each(function, n_tasks)` shares out the calls `function(0)`, `function(1)` and so on.
    """

    def baseline(self) -> Floats | float:
        """The constant raw score that boosting starts from."""

    def gradient(self, raw: Floats) -> tuple[Floats, Floats | float]:
        """Each row's gradient and curvature, per unit of its weight."""

    def loss(self, raw: Floats) -> float:
        """The weighted mean loss."""


class Loss(Plugin):
    """The general form of a loss, which may couple rows. Most subclass `PointwiseLoss` instead."""

    link = "identity"
    """`"identity"`, `"log"`, `"logit"` (softmax for several outputs), `"half_logit"`,
    `"each_logit"` (a sigmoid for each output) or `"sorted"` (each row's outputs in rising order).
    """

    exact_gradient = True
    """False if the gradient only points downhill, as it must for a loss that moves in jumps."""

    exact_curvature = False
    """Whether the curvature is the second derivative, which `check_loss` then verifies."""

    def n_outputs(self, y: Array) -> int:
        """How many raw scores a row has. This is the place to refuse a y or a parameter."""
        return 1

    def adapt(
        self, y: Array, weight: Floats | None, offset: Floats | None, /, **columns: Array
    ) -> Self:
        """The loss that a fit is to use: itself, or a copy with parameters chosen from the data."""
        return self

    def inverse_link(self, raw: Floats) -> Floats:
        """Turn raw scores into predictions."""
        return INVERSE_LINKS[self.link](raw)

    def gives_probabilities(self) -> bool:
        """Whether `inverse_link` gives class probabilities; a classifier's own link is taken to."""
        return self.task != "regression" and (
            self.link in PROBABILITY_LINKS or overrides(self, Loss, "inverse_link")
        )

    def curvature_scale(self, y: Array, weight: Floats | None, **columns: Array) -> Floats | float:
        """A typical row's curvature, for each output, if the units of y take that far from one.

        `l2_regularization` then counts in such rows, and does not swamp the output.
        """
        return 1.0

    def bind(self, y: Array, weight: Floats | None, **columns: Array) -> Objective:
        """Prepare the loss for these rows. `weight` is None where all rows weigh the same."""
        raise NotImplementedError(f"{type(self).__name__} must define bind().")


class PointwiseLoss(Loss):
    """A sum over rows. Override `loss` and `gradient`; the engine applies the weights.

    Both are called on chunks of rows, from several threads at once. Classes arrive as 0 to K - 1.
    """

    def n_outputs(self, y: Array) -> int:
        return len(y) if y.ndim > 1 else 1

    def loss(self, y: Array, raw: Floats, **columns: Array) -> Floats:
        """The loss of each row; or of each output and row, to be added up."""
        raise NotImplementedError(f"{type(self).__name__} must define loss().")

    def gradient(self, y: Array, raw: Floats, **columns: Array) -> tuple[Floats, Floats | float]:
        """The gradient and curvature of each row. Curvature is any non-negative step scale."""
        raise NotImplementedError(f"{type(self).__name__} must define gradient().")

    def baseline(self, y: Array, weight: Floats | None, **columns: Array) -> Floats | float:
        """The best constant raw score; by default found from `gradient`."""
        rows = slice(None) if weight is None else weight > 0
        weight = np.ones(y.shape[-1]) if weight is None else weight[rows]
        n_outputs, whole = self.n_outputs(y), np.zeros(1, np.intp)
        y, columns = y[..., rows], take(columns, rows)
        return best_raw_scores(self, n_outputs, y, weight, whole, columns).ravel()

    def leaf_value(self, y: Array, raw: Floats, weight: Floats | None, **columns: Array) -> float:
        """The best step for one leaf's rows. Unless overridden, leaves take a Newton step."""
        raise NotImplementedError

    def leaf_values(self, y: Array, raw: Floats, leaves: Leaves, **columns: Array) -> Floats:
        """The best steps for all leaves of a tree, from all rows. By default, from `leaf_value`."""
        if y.ndim > 1:
            y, raw = leaves.own(y), leaves.own(raw)
        steps = [
            self.leaf_value(
                y[rows],
                raw[..., rows],
                None if leaves.weight is None else leaves.weight[rows],
                **take(columns, rows),
            )
            for rows in leaves.rows()
        ]
        if any(np.size(step) != 1 for step in steps):
            raise PluginError(f"{self!r}.leaf_value() must give each leaf one number.")
        return np.array(steps, np.float64).ravel()

    def bind(self, y: Array, weight: Floats | None, **columns: Array) -> Objective:
        return _PointwiseObjective(self, y, weight, columns)


def has_line_search(loss: Loss) -> bool:
    return isinstance(loss, PointwiseLoss) and overrides(
        loss, PointwiseLoss, "leaf_value", "leaf_values"
    )


def checked_steps(
    loss: PointwiseLoss, y: Array, raw: Floats, leaves: Leaves, columns: Columns
) -> Floats:
    """What the loss's line search returns, as doubles of our own."""
    owner = next(c for c in type(loss).__mro__ if {"leaf_value", "leaf_values"} & set(vars(c)))
    # A subclass's `leaf_value` is not hidden by the `leaf_values` of its parent.
    search = type(loss).leaf_values if "leaf_values" in vars(owner) else PointwiseLoss.leaf_values
    steps = np.array(search(loss, y, raw, leaves, **columns), np.float64)
    if steps.shape != (leaves.count,):
        raise PluginError(f"{loss!r}.leaf_values() must give each leaf one number.")
    return steps


def best_raw_scores(
    loss: PointwiseLoss,
    n_outputs: int,
    y: Array,
    weight: Floats,
    starts: Integers,
    columns: Columns,
) -> Floats:
    """For each run of rows that begins at `starts`: (n_outputs, n_runs)."""

    def gradient(rows: Integers | slice, scores: Floats) -> tuple[Floats, Floats]:
        raw = scores[0] if n_outputs == 1 else scores
        result = loss.gradient(y[..., rows], raw, **take(columns, rows))
        slopes, curvatures = checked_gradient(loss, result, raw)
        return np.atleast_2d(slopes), np.broadcast_to(curvatures, scores.shape)

    return best_constants(gradient, n_outputs, weight, starts)


def checked_gradient(loss: Loss, result: object, raw: Floats) -> tuple[Floats, Floats]:
    """What `gradient` returned for `raw`, as contiguous doubles."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise PluginError(f"{loss!r}.gradient() must return (gradient, curvature).")
    gradient = np.asarray(result[0], np.float64, order="C")
    curvature = np.asarray(result[1], np.float64, order="C")
    if gradient.shape != raw.shape or curvature.shape not in (raw.shape, ()):
        raise PluginError(
            f"{loss!r}.gradient() returned the shapes {gradient.shape} and {curvature.shape}, "
            f"for raw scores of the shape {raw.shape}."
        )
    return gradient, curvature


class _PointwiseObjective(NamedTuple):
    pointwise: PointwiseLoss
    y: Array
    weight: Floats | None
    columns: Columns

    def baseline(self) -> Floats | float:
        return self.pointwise.baseline(self.y, self.weight, **self.columns)

    def gradient(self, raw: Floats) -> tuple[Floats, Floats | float]:
        return self.pointwise.gradient(self.y, raw, **self.columns)

    def loss(self, raw: Floats) -> float:
        each = np.asarray(self.pointwise.loss(self.y, raw, **self.columns))
        if self.weight is None:
            return float(each.sum() / raw.shape[-1])
        return float((each * self.weight).sum() / self.weight.sum())
