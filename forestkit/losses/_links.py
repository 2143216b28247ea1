"""The standard links, by name, from raw scores to predictions."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from forestkit._native import isa
from forestkit._typing import Floats

if TYPE_CHECKING:
    from forestkit.losses import _kernels as kernels
else:
    kernels = isa.load("forestkit.losses._kernels")

__all__ = ["INVERSE_LINKS", "PROBABILITY_LINKS", "kernels"]

INVERSE_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda raw: raw,
    "log": kernels.exp,
    "logit": lambda raw: kernels.sigmoid(raw) if raw.ndim == 1 else kernels.softmax(raw),
    "half_logit": lambda raw: kernels.sigmoid(2 * raw),
    "each_logit": kernels.sigmoid,
    "sorted": lambda raw: np.sort(raw, axis=0) if raw.ndim > 1 else raw,
}
PROBABILITY_LINKS = {"logit", "half_logit", "each_logit"}
