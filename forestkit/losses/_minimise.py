"""Finds the best constant raw scores of groups of rows, from a loss's gradients alone."""

from collections.abc import Callable

import numpy as np

from forestkit._typing import Floats, Integers

Gradient = Callable[[Integers | slice, Floats], tuple[Floats, Floats]]
"""From some of the rows, and their raw scores as (n_outputs, n_rows), to arrays of that shape."""

_MAX_STEPS = 250
_MAX_SWEEPS = 50
_MAX_SECANTS = 60
_TOLERANCE = 1e-13
_FADED = 1e-15
# Until the slope changes sign, each step may be this many times the last.
_GROWTH = 8


def best_constants(gradient: Gradient, n_outputs: int, weight: Floats, starts: Integers) -> Floats:
    """Groups are the runs of rows that begin at `starts`. Returns (n_outputs, n_groups)."""
    scores = np.zeros((n_outputs, len(starts)))
    sizes = np.diff(starts, append=len(weight))
    with np.errstate(all="ignore"):
        for _ in range(1 if n_outputs == 1 else _MAX_SWEEPS):
            before = scores.copy()
            for output in range(n_outputs):
                _zero_slopes(gradient, scores, output, weight, sizes)
            if np.allclose(scores, before, rtol=1e-12, atol=0):
                break
    return scores


def shifted(raw: Floats, constants: Floats) -> Floats:
    """Add a constant to each output."""
    result = raw + (constants[:, np.newaxis] if raw.ndim > 1 else constants)
    result.flags.writeable = False
    return result


def best_shift(
    gradient: Callable[[Floats], tuple[Floats, Floats | float]],
    raw: Floats,
    start: Floats,
    weight: Floats | None,
) -> Floats:
    """The best constants to add to `raw`, from a good guess.

    Newton steps in all outputs at once, with their length corrected by the last one's secant, take
    a few passes over the rows. Where they fail, `best_constants` takes over.
    """

    def derivatives(constants: Floats) -> tuple[Floats, Floats]:
        slopes, curvatures = gradient(shifted(raw, constants))
        return np.atleast_2d(slopes), np.atleast_2d(np.broadcast_to(curvatures, raw.shape))

    def mean(rows: Floats) -> Floats:
        return np.average(rows, axis=1, weights=weight)

    precision = np.spacing(np.abs(start) + mean(np.abs(np.atleast_2d(raw))))
    at, step, last_slope = start, np.zeros_like(start), np.zeros_like(start)
    with np.errstate(all="ignore"):
        for _ in range(_MAX_SECANTS):
            slopes, curvatures = derivatives(at)
            slope, curvature = mean(slopes), mean(curvatures)
            if not np.isfinite(newton := slope / curvature).all():
                break
            solved = np.abs(slope) <= _TOLERANCE * mean(np.abs(slopes))
            if np.all(solved | (np.abs(newton) <= precision)):
                return at
            bend = (step * (slope - last_slope)).sum()
            stretch = (step * step * curvature).sum() / bend if bend > 0 else 1
            step = -newton * min(stretch, _GROWTH)
            at, last_slope = at + step, slope
    weight = np.ones(raw.shape[-1]) if weight is None else weight
    whole = np.zeros(1, np.intp)
    found = best_constants(
        lambda _, more: derivatives(start + more[:, 0]), len(start), weight, whole
    )
    return start + found.ravel()


def _zero_slopes(
    gradient: Gradient, scores: Floats, output: int, weight: Floats, sizes: Integers
) -> None:
    """Newton's method in one output, for all groups at once, with bisection where it strays."""
    groups = np.arange(len(sizes))
    rows: Integers | slice = slice(None)
    low, high = np.full(len(sizes), -np.inf), np.full(len(sizes), np.inf)
    last_step = last_newton = np.full(len(sizes), np.nan)
    for _ in range(_MAX_STEPS):
        at, starts = scores[output, groups], sizes.cumsum() - sizes
        slopes, curvatures = gradient(rows, np.repeat(scores[:, groups], sizes, axis=1))
        slopes = slopes[output] * weight[rows]
        slope, scale = np.add.reduceat(slopes, starts), np.add.reduceat(np.abs(slopes), starts)
        newton = -slope / np.add.reduceat(curvatures[output] * weight[rows], starts)
        # An overflow to NaN means that the last step went too far.
        rising = np.where(np.isnan(slope), last_step > 0, slope > 0)
        low, high = np.where(rising, low, at), np.where(rising, at, high)

        # At a kink Newton's steps do not shrink, and would only waste every other turn.
        shrinking = ~(np.abs(newton) > np.fmin(np.abs(last_step), np.abs(last_newton)) / 2)
        converging = shrinking & (low < at + newton) & (at + newton < high)
        reach = np.fmax(_GROWTH * np.abs(last_step), 1 + np.abs(at)) * np.where(rising, -1, 1)
        bounded = np.isfinite(high - low)
        step = np.where(
            converging & (bounded | (np.abs(newton) <= np.abs(reach))),
            newton,
            np.where(bounded, (low + high) / 2 - at, reach),
        )
        solved = (np.abs(slope) <= _TOLERANCE * scale) & np.isfinite(scale)
        precision = 2 * np.spacing(np.abs(at))
        arrived = (last_step == last_newton) & (newton != 0) & (np.abs(newton) <= precision)
        stuck = arrived | (np.abs(step) <= precision)
        # A slope and a curvature that fade together have no root ahead, as for a class alone.
        faded = (np.abs(slope) < _FADED * np.add.reduceat(weight[rows], starts)) & (
            np.abs(newton) > 1e-3
        )
        going = ~(solved | stuck | faded)
        scores[output, groups[going]] += step[going]
        if not going.any():
            return
        if not going.all():
            kept = np.repeat(going, sizes)
            rows = np.flatnonzero(kept) if isinstance(rows, slice) else rows[kept]
        groups, sizes, last_step = groups[going], sizes[going], step[going]
        low, high, last_newton = low[going], high[going], newton[going]
