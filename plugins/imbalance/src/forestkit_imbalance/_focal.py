from numbers import Real

import numpy as np
from numpy.typing import NDArray

from forestkit.losses import PointwiseLoss

Floats = NDArray[np.float64]


class Focal(PointwiseLoss):
    """Log loss that discounts easy rows: `-(1 - p)**gamma * log(p)`, `p` being the true class's.

    It is not convex, so the curvature is the second derivative clipped at zero.

    Parameters
    ----------
    gamma : float, default=2.0
        How sharply easy rows are discounted. Zero gives log loss.
    """

    link = "logit"
    task = "classification"

    def __init__(self, gamma: float = 2.0) -> None:
        self.gamma = gamma

    def n_outputs(self, y: Floats) -> int:
        if not isinstance(self.gamma, Real) or not 0 <= float(self.gamma) < np.inf:
            raise ValueError(f"gamma must be a finite number, 0 or more, got {self.gamma!r}.")
        return int(y.max()) + 1 if y.max() > 1 else 1

    def loss(self, y: Floats, raw: Floats, **columns: Floats) -> Floats:
        log_p = _log_probability(y, raw)
        return -((-np.expm1(log_p)) ** self.gamma) * log_p

    def gradient(self, y: Floats, raw: Floats, **columns: Floats) -> tuple[Floats, Floats]:
        gamma, log_p = self.gamma, _log_probability(y, raw)
        p, q = np.exp(log_p), -np.expm1(log_p)
        # The first derivative of log(p) in each raw score, and minus the second.
        if raw.ndim == 1:
            rise, bend = (2.0 * y - 1) * q, p * q
        else:
            shares = np.exp(raw - raw.max(axis=0))
            shares /= shares.sum(axis=0)
            rise, bend = np.equal.outer(np.arange(len(raw)), y) - shares, shares * (1 - shares)
        # The same of the loss in log(p). Where q is zero, so are rise and bend.
        safe_q = np.maximum(q, 1e-100)
        discount, ratio = q**gamma, p * log_p / safe_q
        first = discount * (gamma * ratio - 1)
        second = discount * gamma * p * (log_p + 2 - (gamma - 1) * ratio) / safe_q
        return first * rise, np.maximum(second * rise**2 - first * bend, 0)


def _log_probability(y: Floats, raw: Floats) -> Floats:
    """Of each row's own class."""
    if raw.ndim == 1:
        margin = (2.0 * y - 1) * raw
        return np.minimum(margin, 0) - np.log1p(np.exp(-np.abs(margin)))
    shifted = raw - raw.max(axis=0)
    return shifted[y.astype(np.intp), np.arange(len(y))] - np.log(np.exp(shifted).sum(axis=0))
