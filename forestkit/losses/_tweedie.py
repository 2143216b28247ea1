"""The losses for counts and amounts, whose variance is a power of their mean."""

import math

import numpy as np

from forestkit._parameters import between, check_parameters
from forestkit._typing import Array, Floats
from forestkit.losses._contract import PointwiseLoss
from forestkit.losses._links import kernels

_TWEEDIE = kernels.Family.TWEEDIE


class _Deviance(PointwiseLoss):
    """Half the deviance, under a log link.

    The gradient is an expected term less an observed one, and the best step is the log of the ratio
    of their sums. With their mean as the curvature, the Newton step matches that log to second
    order and stays within ±2. With the second derivative, one large y could make it any size.
    """

    link = "log"
    task = "regression"
    power: float

    def n_outputs(self, y: Array) -> int:
        check_parameters(self, {"power": [between(1, math.inf, "[)")]})
        if y.min() < 0 or (y.min() == 0 and self.power >= 2):
            domain = "above 0" if self.power >= 2 else "of 0 or more"
            raise ValueError(f"The loss {self._name()} needs y {domain}, but y has {y.min():g}.")
        return super().n_outputs(y)

    def loss(self, y: Array, raw: Floats, **columns: Array) -> Floats:
        return kernels.regression_loss(_TWEEDIE, y, raw, self.power)

    def gradient(self, y: Array, raw: Floats, **columns: Array) -> tuple[Floats, Floats]:
        return kernels.regression_gradient(_TWEEDIE, y, raw, self.power)

    def curvature_scale(self, y: Array, weight: Floats | None, **columns: Array) -> Floats:
        # Where most of y is zero, the evidence in a leaf is counted in rows that are not.
        scale = kernels.exp((2 - self.power) * self._log_mean(y, weight))
        return scale / np.average(y > 0, axis=-1, weights=weight)

    def baseline(self, y: Array, weight: Floats | None, **columns: Array) -> Floats:
        return self._log_mean(y, weight)

    def _log_mean(self, y: Array, weight: Floats | None) -> Floats:
        mean = np.average(y, axis=-1, weights=weight)
        if not np.all(mean > 0):
            raise ValueError(f"The loss {self._name()} needs some y above 0, but y has only zeros.")
        return kernels.log(mean)

    def _name(self) -> str:
        return repr(type(self).__name__.lower())


class Poisson(_Deviance):
    """For counts and rates: y of 0 or more. Predictions estimate the mean."""

    power = 1.0


class Gamma(_Deviance):
    """For amounts whose errors are relative: y above 0. Predictions estimate the mean."""

    power = 2.0


class Tweedie(_Deviance):
    """For amounts that are often exactly zero. Predictions estimate the mean.

    Parameters
    ----------
    power : float, default=1.5
        The variance grows as this power of the mean: 1 is Poisson, 2 gamma and 3 inverse Gaussian.
        From 2 on, y must be above 0.
    """

    def __init__(self, power: float = 1.5) -> None:
        self.power = power
