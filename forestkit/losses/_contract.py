"""What a loss is. Raw scores have the shape (n_rows,), or (n_outputs, n_rows) if there are more."""

from typing import NamedTuple, Protocol

import numpy as np

from forestkit._plugin import Plugin, PluginError
from forestkit._typing import Array, Floats
from forestkit.losses._baseline import best_constant
from forestkit.losses._links import INVERSE_LINKS


class Objective(Protocol):
    """A loss bound to a set of rows."""

    def baseline(self) -> Floats | float:
        """The constant raw score that boosting starts from."""

    def gradient(self, raw: Floats) -> tuple[Floats, Floats | float]:
        """Each row's gradient and curvature, per unit of its weight."""

    def loss(self, raw: Floats) -> float:
        """The weighted mean loss."""


class Loss(Plugin):
    """The general form of a loss, which may couple rows. Most subclass `PointwiseLoss` instead."""

    link = "identity"
    """`"identity"`, `"log"`, `"logit"` (softmax for several outputs) or `"half_logit"`."""

    task: str | None = None
    """`"regression"` or `"classification"`, if the loss suits only one."""

    def n_outputs(self, y: Array) -> int:
        """How many raw scores a row has."""
        return 1

    def inverse_link(self, raw: Floats) -> Floats:
        """Turn raw scores into predictions."""
        return INVERSE_LINKS[self.link](raw)

    def bind(self, y: Array, weight: Floats | None) -> Objective:
        """Prepare the loss for these rows. `weight` is None where all rows weigh the same."""
        raise NotImplementedError(f"{type(self).__name__} must define bind().")


class PointwiseLoss(Loss):
    """A sum over rows. Override `loss` and `gradient`; the engine applies the weights.

    Both are called on chunks of rows, from several threads at once. Classes arrive as 0 to K - 1.
    """

    def loss(self, y: Array, raw: Floats) -> Floats:
        """The loss of each row."""
        raise NotImplementedError(f"{type(self).__name__} must define loss().")

    def gradient(self, y: Array, raw: Floats) -> tuple[Floats, Floats | float]:
        """The gradient and curvature of each row. Curvature is any non-negative step scale."""
        raise NotImplementedError(f"{type(self).__name__} must define gradient().")

    def baseline(self, y: Array, weight: Floats | None) -> Floats | float:
        """The best constant raw score; by default found from `gradient`."""
        return best_constant(
            lambda raw: checked_gradient(self, self.gradient(y, raw), raw)[0],
            self.n_outputs(y),
            len(y),
            weight,
        )

    def leaf_value(self, y: Array, raw: Floats, weight: Floats | None) -> float:
        """The best step for one leaf's rows. Unless overridden, leaves take a Newton step."""
        raise NotImplementedError

    def bind(self, y: Array, weight: Floats | None) -> Objective:
        return _PointwiseObjective(self, y, weight)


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

    def baseline(self) -> Floats | float:
        return self.pointwise.baseline(self.y, self.weight)

    def gradient(self, raw: Floats) -> tuple[Floats, Floats | float]:
        return self.pointwise.gradient(self.y, raw)

    def loss(self, raw: Floats) -> float:
        return float(np.average(self.pointwise.loss(self.y, raw), weights=self.weight))
