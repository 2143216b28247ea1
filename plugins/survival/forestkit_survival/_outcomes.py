"""Checks of times and events."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]


def check_outcomes(time: ArrayLike, event: ArrayLike) -> tuple[Floats, Floats]:
    """Both as vectors of doubles."""
    times, events = np.asarray(time, np.float64), np.asarray(event)
    if times.ndim != 1 or events.shape != times.shape:
        raise ValueError(
            f"Each row needs one time and one event, got the shapes {times.shape} and "
            f"{events.shape}."
        )
    if len(bad := times[~(np.isfinite(times) & (times >= 0))]):
        raise ValueError(f"Survival times must be finite and not negative, got {bad[0]}.")
    if bad_events := [value for value in set(events.tolist()) if value not in {0, 1}]:
        raise ValueError(
            "event must be 1 or True where the event was observed, and 0 or False where the row "
            f"is censored, got {bad_events[0]!r}."
        )
    if not events.any():
        raise ValueError("Every row is censored: event must be 1 for at least one.")
    return times, events.astype(np.float64)
