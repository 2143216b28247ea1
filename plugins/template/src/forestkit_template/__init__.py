"""One NumPy criterion, one compiled criterion and one loss. Keep what you need."""

import numpy as np
from numpy.typing import NDArray

from forestkit.criteria import ClassificationCriterion, Kernel
from forestkit.losses import PointwiseLoss

from ._kernel import GINI

__all__ = ["CompiledGini", "PseudoHuber", "Tsallis"]

Floats = NDArray[np.float64]


class Tsallis(ClassificationCriterion):
    """Tsallis's entropy of order `q`: Gini at 2, and Shannon's entropy towards 1."""

    def __init__(self, q: float = 1.5) -> None:
        self.q = q

    def impurity(self, means: Floats) -> Floats:
        if not self.q > 0 or self.q == 1:
            raise ValueError(f"q must be positive and not 1, got {self.q!r}.")
        return (1 - (means**self.q).sum(axis=0)) / (self.q - 1)


class CompiledGini(ClassificationCriterion):
    """Gini impurity. The kernel scores the splits, and is checked against `impurity`."""

    symmetric = True  # so the kernel is spared the classes that a node lacks

    def impurity(self, means: Floats) -> Floats:
        return 1 - (means**2).sum(axis=0)

    def kernel(self) -> Kernel:
        return Kernel(GINI)


class PseudoHuber(PointwiseLoss):
    """Quadratic for errors well under `delta`, and linear for those well over it."""

    task = "regression"

    def __init__(self, delta: float = 1.0) -> None:
        self.delta = delta

    def loss(self, y: Floats, raw: Floats, **columns: Floats) -> Floats:
        return self.delta**2 * (np.hypot(1, (raw - y) / self.delta) - 1)

    def gradient(self, y: Floats, raw: Floats, **columns: Floats) -> tuple[Floats, Floats]:
        # The second derivative, scale**3, fades so fast that steps overshoot. This never does.
        scale = 1 / np.hypot(1, (raw - y) / self.delta)
        return (raw - y) * scale, scale
