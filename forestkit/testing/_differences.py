"""Holds a loss's derivatives to finite differences."""

from collections.abc import Callable

import numpy as np

from forestkit._typing import Floats
from forestkit.testing._failures import Fault, magnitude

# One of these is clear of both rounding and the nearest kink, whatever the loss's scale.
_STEPS = (1e-4, 1e-6, 1e-2, 1e-8, 1.0)

Index = tuple[int, ...]


def check_derivative(
    claimed: Floats,
    function: Callable[[Floats, Index], float],
    raw: Floats,
    unit: Floats,
    fault: str,
) -> None:
    """`claimed[i]` must be the slope of `function(raw, i)` in `raw[i]`, of scale `unit[i]`."""

    def slope(index: Index, step: float) -> float:
        above, below = raw.copy(), raw.copy()
        above[index] += step * unit[index]
        below[index] -= step * unit[index]
        with np.errstate(all="ignore"):
            rise = function(above, index) - function(below, index)
            return rise / (above[index] - below[index])

    for index in np.ndindex(raw.shape):
        slack = 1e-5 * abs(claimed[index]) + 1e-7 * magnitude(claimed[index[:-1]])
        if not any(abs(slope(index, step) - claimed[index]) <= slack for step in _STEPS):
            output = f" of output {index[0]}" if raw.ndim > 1 else ""
            raise Fault(
                f"{fault} (At the raw score {raw[index]:.6g}{output}, it gives "
                f"{claimed[index]:.6g}, and finite differences {slope(index, _STEPS[0]):.6g}.)"
            )
