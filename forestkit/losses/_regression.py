"""The losses of a residual. Each column of y is an output."""

import copy
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import numpy as np

from forestkit._parameters import NON_NEGATIVE, POSITIVE, Rule, between, check_parameters, one_of
from forestkit._typing import Array, Floats
from forestkit.losses._contract import PointwiseLoss
from forestkit.losses._leaves import Leaves
from forestkit.losses._links import kernels
from forestkit.losses._minimise import best_shift

Numbers = float | Sequence[float]
L = TypeVar("L", bound=PointwiseLoss)

_PINBALL, _HUBER = kernels.Family.PINBALL, kernels.Family.HUBER
_LEVEL = between(0, 1, "()")


def _lists(rule: Rule, value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
    return is_list and len(value) > 0 and all(map(rule.accepts, value))


def _quantiles(y: Array, weight: Floats | None, levels: Sequence[float] = (0.5,)) -> Floats:
    """For each row of y, or each level."""
    whole = Leaves.single(y.shape[-1], weight)
    return np.ravel([whole.quantile(row, level) for row in np.atleast_2d(y) for level in levels])


def _spreads(y: Array, weight: Floats | None) -> Floats:
    """The typical distance from the median, of the rows that are not at it."""
    spreads = []
    for row in np.atleast_2d(y):
        distance = np.abs(row - _quantiles(row, weight))
        apart = (distance > 0) * (1.0 if weight is None else weight)
        spreads.append(_quantiles(distance, apart)[0] if apart.any() else 1.0)
    return np.array(spreads)


def _width_rules(number: Rule, n_outputs: int) -> list[Rule]:
    each = Rule(lambda x: _lists(number, x) and len(x) == n_outputs, "one such for each output")
    return [one_of("auto"), number, each]


def _with_width(
    loss: L, name: str, share: float, y: Array, weight: Floats | None, offset: Floats | None
) -> L:
    """Settle a parameter in the units of y, if it is "auto", at this share of their spread."""
    if not isinstance(getattr(loss, name), str):
        return loss
    adapted, spreads = copy.copy(loss), _spreads(y if offset is None else y - offset, weight)
    setattr(adapted, name, (share * spreads).squeeze().tolist())
    return adapted


class SquaredError(PointwiseLoss):
    """Half the squared error. Predictions estimate the mean."""

    task = "regression"
    exact_curvature = True

    def loss(self, y: Array, raw: Floats, **columns: Array) -> Floats:
        return (raw - y) ** 2 / 2

    def gradient(self, y: Array, raw: Floats, **columns: Array) -> tuple[Floats, float]:
        return raw - y, 1.0

    def baseline(self, y: Array, weight: Floats | None, **columns: Array) -> Floats | float:
        return np.average(y, axis=-1, weights=weight)


class Quantile(PointwiseLoss):
    """The pinball loss. Predictions estimate a quantile, or several that never cross.

    Parameters
    ----------
    level : float or list of float, default=0.5
        The share of y that is to lie below the prediction. Several must rise, and get an output
        each.
    smoothing : float, list of float or "auto", default="auto"
        The residual at which the gradient has half its size. It guides the splits only. With 0,
        rows that are all but met look like those far off, which costs accuracy and can stall a fit.
        "auto" is 1/16 of the median distance of y, less any offset, from its median.
    """

    task = "regression"

    def __init__(self, level: Numbers = 0.5, smoothing: Numbers | str = "auto") -> None:
        self.level = level
        self.smoothing = smoothing

    @property
    def link(self) -> str:  # type: ignore[override]
        return "sorted" if np.size(self.level) > 1 else "identity"

    @property
    def exact_gradient(self) -> bool:  # type: ignore[override]
        return not np.any(self._smoothing())

    def n_outputs(self, y: Array) -> int:
        rising = Rule(
            lambda x: _lists(_LEVEL, x) and bool(np.all(np.diff(x) > 0)), "a rising list of those"
        )
        check_parameters(self, {"level": [_LEVEL, rising]})
        if np.size(self.level) > 1 and y.ndim > 1:
            raise ValueError(f"{self!r} has several levels, and so takes one column of y.")
        n_outputs = np.size(self.level) * super().n_outputs(y)
        check_parameters(self, {"smoothing": _width_rules(NON_NEGATIVE, n_outputs)})
        return n_outputs

    def adapt(
        self, y: Array, weight: Floats | None, offset: Floats | None, /, **columns: Array
    ) -> Self:
        return _with_width(self, "smoothing", 1 / 16, y, weight, offset)

    def _smoothing(self) -> Numbers:
        return 0.0 if isinstance(self.smoothing, str) else self.smoothing

    def loss(self, y: Array, raw: Floats, **columns: Array) -> Floats:
        return kernels.regression_loss(_PINBALL, y, raw, self.level)

    def gradient(self, y: Array, raw: Floats, **columns: Array) -> tuple[Floats, float]:
        return kernels.regression_gradient(_PINBALL, y, raw, self.level, self._smoothing())[0], 1.0

    def baseline(self, y: Array, weight: Floats | None, **columns: Array) -> Floats:
        return _quantiles(y, weight, np.ravel(self.level).tolist())

    def leaf_values(self, y: Array, raw: Floats, leaves: Leaves, **columns: Array) -> Floats:
        level = np.ravel(self.level).take(leaves.output, mode="clip")
        return leaves.quantile(leaves.own(y) - leaves.own(raw), level)


class AbsoluteError(Quantile):
    """The absolute error. Predictions estimate the median. See `Quantile` for `smoothing`."""

    level = 0.5

    def __init__(self, smoothing: Numbers | str = "auto") -> None:
        self.smoothing = smoothing

    def loss(self, y: Array, raw: Floats, **columns: Array) -> Floats:
        return np.abs(raw - y)

    def gradient(self, y: Array, raw: Floats, **columns: Array) -> tuple[Floats, float]:
        return 2 * super().gradient(y, raw, **columns)[0], 1.0


class Huber(PointwiseLoss):
    """Half the squared error up to `delta`, and linear beyond, so that outliers count for less.

    A row's curvature is that of the parabola which touches its loss from above. A step is thus a
    weighted mean of residuals, which never overshoots and needs no line search.

    Parameters
    ----------
    delta : float, list of float or "auto", default="auto"
        In the units of y; a list has one for each output. "auto" is the median distance of y,
        less any offset, from its median.
    """

    task = "regression"

    def __init__(self, delta: Numbers | str = "auto") -> None:
        self.delta = delta

    def n_outputs(self, y: Array) -> int:
        n_outputs = super().n_outputs(y)
        check_parameters(self, {"delta": _width_rules(POSITIVE, n_outputs)})
        return n_outputs

    def adapt(
        self, y: Array, weight: Floats | None, offset: Floats | None, /, **columns: Array
    ) -> Self:
        return _with_width(self, "delta", 1, y, weight, offset)

    def _delta(self) -> Floats:
        if isinstance(self.delta, str):
            raise ValueError("Only boosting chooses Huber's delta: give it as Huber(delta=...).")
        return np.asarray(self.delta, np.float64)

    def loss(self, y: Array, raw: Floats, **columns: Array) -> Floats:
        return kernels.regression_loss(_HUBER, y, raw, self._delta())

    def gradient(self, y: Array, raw: Floats, **columns: Array) -> tuple[Floats, Floats]:
        return kernels.regression_gradient(_HUBER, y, raw, self._delta())

    def curvature_scale(self, y: Array, weight: Floats | None, **columns: Array) -> Floats:
        return np.minimum(1, self._delta() / _spreads(y, weight))

    def baseline(self, y: Array, weight: Floats | None, **columns: Array) -> Floats:
        medians, objective = _quantiles(y, weight), self.bind(y, weight, **columns)
        return best_shift(objective.gradient, np.zeros(y.shape), medians, weight)
