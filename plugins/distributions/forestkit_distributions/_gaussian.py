"""The Gaussian likelihood. A row's raw scores are its mean and the log of its deviation."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from forestkit.losses import Loss, Objective, PointwiseLoss

Array = NDArray[Any]
Floats = NDArray[np.float64]

# Where all y are zero, so are their spread and rounding error; this keeps the precision finite.
_LEAST_VARIANCE = 1e-200
_EPSILON = np.finfo(np.float64).eps


class _MeanAndDeviation(Loss):
    task = "regression"

    def n_outputs(self, y: Array) -> int:
        for name, value in self.get_params().items():
            if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
                raise ValueError(f"{name} must be a non-negative number, got {value!r}.")
        return 2

    def inverse_link(self, raw: Floats) -> Floats:
        return np.stack([raw[0], np.exp(raw[1])])


class Gaussian(_MeanAndDeviation):
    """The negative log-likelihood of a normal distribution; predicts its mean and deviation.

    Parameters
    ----------
    min_deviation_ratio : float, default=0.001
        Noise that every y is taken to carry, as a share of the standard deviation of y. Deviations
        settle above it, where otherwise the likelihood of rows that fit exactly has no bound.
    damping : float, default=3.0
        Added to the curvature of the log-deviation, which is otherwise 2 on average. Training
        residuals understate held-out ones, so the deviation should learn slower than the mean.
    """

    def __init__(self, min_deviation_ratio: float = 0.001, damping: float = 3.0) -> None:
        self.min_deviation_ratio = min_deviation_ratio
        self.damping = damping

    def curvature_scale(self, y: Array, weight: Floats | None, **columns: Array) -> Floats:
        return self._in_units_of(y, weight).curvature_scale(y, weight)

    def bind(self, y: Array, weight: Floats | None, **columns: Array) -> Objective:
        return self._in_units_of(y, weight).bind(y, weight)

    def _in_units_of(self, y: Array, weight: Floats | None) -> "PointwiseGaussian":
        variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
        return PointwiseGaussian(self.min_deviation_ratio * math.sqrt(variance), self.damping)


class PointwiseGaussian(_MeanAndDeviation, PointwiseLoss):
    """`Gaussian` with its floor in the units of y. It is pointwise, so `FromLoss` takes it.

    Parameters
    ----------
    min_deviation : float
        Noise that every y is taken to carry: its square is added to each squared residual.
    damping : float, default=3.0
        As for `Gaussian`.
    """

    def __init__(self, min_deviation: float, damping: float = 3.0) -> None:
        self.min_deviation = min_deviation
        self.damping = damping

    def baseline(self, y: Array, weight: Floats | None, **columns: Array) -> Floats:
        mean, variance = self._moments(y, weight)
        return np.array([mean, math.log(variance) / 2])

    def curvature_scale(self, y: Array, weight: Floats | None, **columns: Array) -> Floats:
        return np.array([1 / self._moments(y, weight)[1], 1.0])

    def loss(self, y: Array, raw: Floats, **columns: Array) -> Floats:
        squared_z = self._squared_error(y, raw[0]) * np.exp(-2 * raw[1])
        return raw[1] + (squared_z + math.log(2 * math.pi)) / 2

    def gradient(self, y: Array, raw: Floats, **columns: Array) -> tuple[Floats, Floats]:
        precision = np.exp(-2 * raw[1])
        squared_z = self._squared_error(y, raw[0]) * precision
        # The log-deviation's second derivative, 2 z², vanishes with the residual, and its mean, 2,
        # lets an outlier take a step of any size. With their average no step exceeds 1.
        return (
            np.stack([(raw[0] - y) * precision, 1 - squared_z]),
            np.stack([precision, squared_z + (1 + self.damping)]),
        )

    def _squared_error(self, y: Array, mean: Floats | float) -> Floats:
        """Never zero, as y is known no better than to its last bit."""
        return (y - mean) ** 2 + (_EPSILON * y) ** 2 + (self.min_deviation**2 + _LEAST_VARIANCE)

    def _moments(self, y: Array, weight: Floats | None) -> tuple[float, float]:
        mean = float(np.average(y, weights=weight))
        return mean, float(np.average(self._squared_error(y, mean), weights=weight))


def prediction_interval(prediction: ArrayLike, coverage: float = 0.9) -> tuple[Floats, Floats]:
    """Return the lower and upper ends of the central interval of each row's distribution.

    Parameters
    ----------
    prediction : array-like of shape (n_rows, 2)
        Means and deviations, as `predict` gives them.
    coverage : float, default=0.9
        The probability inside the interval.
    """
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, got {coverage!r}.")
    rows = np.asarray(prediction, np.float64)
    if rows.ndim != 2 or rows.shape[1] != 2:
        raise ValueError(
            "prediction must hold a mean and a deviation for each row, as the loss 'gaussian' "
            f"gives, but has the shape {rows.shape}."
        )
    mean, deviation = rows.T
    if (deviation < 0).any():
        raise ValueError("The second column of prediction holds deviations, but one is negative.")
    reach = -ndtri((1 - coverage) / 2) * deviation
    return mean - reach, mean + reach
