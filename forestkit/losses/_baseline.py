"""Finds a loss's best constant score from its gradient alone."""

from collections.abc import Callable

import numpy as np

from forestkit._typing import Floats

_MAX_SWEEPS = 50


def _downhill_root(slope: Callable[[float], float], start: float) -> float:
    """Where the slope changes sign, or vanishes if it never does."""
    from scipy.optimize import brentq

    direction = -np.sign(slope(start))
    near, step = start, 1.0
    while direction != 0 and np.isfinite(far := start + direction * step):
        if not slope(far) * direction < 0:
            return float(brentq(slope, near, far, xtol=1e-300, maxiter=3000))
        near, step = far, 2 * step
    return start


def best_constant(
    gradient: Callable[[Floats], Floats], n_outputs: int, n_rows: int, weight: Floats | None
) -> Floats:
    """Zero the mean gradient of one output after another, until none moves."""
    scores = np.zeros(n_outputs)

    def slope(score: float) -> float:
        scores[output] = score
        raw = np.repeat(scores[:, np.newaxis], n_rows, axis=1)
        gradients = np.atleast_2d(gradient(raw[0] if n_outputs == 1 else raw))
        # Far from the answer an exponential overflows, which still tells the direction.
        return float(np.nan_to_num(np.average(gradients[output], weights=weight)))

    with np.errstate(all="ignore"):
        for _ in range(_MAX_SWEEPS):
            before = scores.copy()
            for output in range(n_outputs):
                scores[output] = _downhill_root(slope, before[output])
            if n_outputs == 1 or np.allclose(scores, before, rtol=1e-12, atol=0):
                break
    return scores
