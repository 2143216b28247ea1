"""The losses for classes. They use forestkit's own exp and log, which agree on every machine."""

from typing import Self

import numpy as np
from sklearn.base import clone

from forestkit._parameters import BOOLEAN, check_parameters
from forestkit._typing import Array, Floats
from forestkit.losses._contract import PointwiseLoss
from forestkit.losses._links import kernels


def _log_shares(y: Array, weight: Floats | None) -> Floats:
    """Finite even for a class without weight."""
    totals = np.bincount(y.astype(np.intp), weight, minlength=2)
    return kernels.log(np.maximum(totals / totals.sum(), np.finfo(np.float64).eps))


class LogLoss(PointwiseLoss):
    """The negative log-likelihood of the class: one raw score for two classes, else one each.

    Parameters
    ----------
    multi_label : bool, default=False
        Whether each output is a label of its own, with its own sigmoid. A fit sets it from y.
    """

    task = "classification"
    exact_curvature = True
    multi_label = False

    def __init__(self, multi_label: bool = False) -> None:
        self.multi_label = multi_label

    @property
    def link(self) -> str:  # type: ignore[override]
        return "each_logit" if self.multi_label else "logit"

    def n_outputs(self, y: Array) -> int:
        check_parameters(self, {"multi_label": [BOOLEAN]})
        if y.ndim == 1:
            return int(y.max()) + 1 if y.max() > 1 else 1
        if y.max() > 1:
            raise ValueError("The loss 'log_loss' takes several columns of y of 2 classes each.")
        return len(y)

    def adapt(
        self, y: Array, weight: Floats | None, offset: Floats | None, /, **columns: Array
    ) -> Self:
        several = y.ndim > 1
        return self if self.multi_label == several else clone(self).set_params(multi_label=several)

    def loss(self, y: Array, raw: Floats, **columns: Array) -> Floats:
        return kernels.log_loss(y, raw)

    def gradient(self, y: Array, raw: Floats, **columns: Array) -> tuple[Floats, Floats]:
        return kernels.log_loss_gradient(y, raw)

    def baseline(self, y: Array, weight: Floats | None, **columns: Array) -> Floats | float:
        if y.ndim > 1:
            return np.array([self.baseline(labels, weight, **columns) for labels in y])
        logs = _log_shares(y, weight)
        return logs[1] - logs[0] if len(logs) == 2 else logs - logs.mean()


class Exponential(PointwiseLoss):
    """AdaBoost's loss, for two classes."""

    link = "half_logit"
    task = "classification"
    exact_curvature = True

    def n_outputs(self, y: Array) -> int:
        if y.ndim > 1:
            raise ValueError(f"The loss 'exponential' takes one column of y, not {len(y)}.")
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
