"""The built-in losses. They use forestkit's own exp and log, which agree on every machine."""

import numpy as np

from forestkit._typing import Array, Floats
from forestkit.losses._contract import PointwiseLoss
from forestkit.losses._links import kernels


def _log_shares(y: Array, weight: Floats | None) -> Floats:
    """Finite even for a class without weight."""
    totals = np.bincount(y.astype(np.intp), weight, minlength=2)
    return kernels.log(np.maximum(totals / totals.sum(), np.finfo(np.float64).eps))


class SquaredError(PointwiseLoss):
    """Half the squared error. Predictions estimate the mean."""

    task = "regression"
    exact_curvature = True

    def loss(self, y: Array, raw: Floats, **columns: Array) -> Floats:
        return (raw - y) ** 2 / 2

    def gradient(self, y: Array, raw: Floats, **columns: Array) -> tuple[Floats, float]:
        return raw - y, 1.0

    def baseline(self, y: Array, weight: Floats | None, **columns: Array) -> float:
        return float(np.average(y, weights=weight))


class LogLoss(PointwiseLoss):
    """The negative log-likelihood of the class: one raw score for two classes, else one each."""

    link = "logit"
    task = "classification"
    exact_curvature = True

    def n_outputs(self, y: Array) -> int:
        return int(y.max()) + 1 if y.max() > 1 else 1

    def loss(self, y: Array, raw: Floats, **columns: Array) -> Floats:
        scores = np.stack([np.zeros_like(raw), raw]) if raw.ndim == 1 else raw
        scores = scores - scores.max(axis=0)
        own = scores[y.astype(np.intp), np.arange(len(y))]
        return kernels.log(kernels.exp(scores).sum(axis=0)) - own

    def gradient(self, y: Array, raw: Floats, **columns: Array) -> tuple[Floats, Floats]:
        return kernels.log_loss_gradient(y, raw)

    def baseline(self, y: Array, weight: Floats | None, **columns: Array) -> Floats | float:
        logs = _log_shares(y, weight)
        return logs[1] - logs[0] if len(logs) == 2 else logs - logs.mean()


class Exponential(PointwiseLoss):
    """AdaBoost's loss, for two classes."""

    link = "half_logit"
    task = "classification"
    exact_curvature = True

    def n_outputs(self, y: Array) -> int:
        if y.max() > 1:
            raise ValueError(
                f"The loss 'exponential' takes 2 classes, but y has {y.max() + 1:.0f}."
            )
        return 1

    def loss(self, y: Array, raw: Floats, **columns: Array) -> Floats:
        return kernels.exp((1 - 2 * y) * raw)

    def gradient(self, y: Array, raw: Floats, **columns: Array) -> tuple[Floats, Floats]:
        sign = 1 - 2 * y
        curvature = kernels.exp(sign * raw)
        return sign * curvature, curvature

    def baseline(self, y: Array, weight: Floats | None, **columns: Array) -> float:
        logs = _log_shares(y, weight)
        return (logs[1] - logs[0]) / 2
