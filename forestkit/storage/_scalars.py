"""Single values that JSON has no type for, as among labels, categories and parameters."""

import datetime
import math
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np


def _pandas(name: str) -> Callable[..., Any]:
    def make(*arguments: Any) -> Any:
        import pandas as pd

        return getattr(pd, name)(*arguments)

    return make


def _numpy(dtype: str, data: str) -> Any:
    (value,) = np.frombuffer(bytes.fromhex(data), dtype)
    return value


def _random_state(words: list[int], *others: Any) -> np.random.RandomState:
    position, has_gauss, gauss = others
    if not 0 <= position <= len(words) == 624:
        raise ValueError("no such state of a RandomState")
    state = np.random.RandomState()
    state.set_state(("MT19937", np.array(words, np.uint32), position, has_gauss, gauss))
    return state


MAKERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "bytes": bytes.fromhex,
    "decimal": Decimal,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "timedelta": datetime.timedelta,
    "range": range,
    "tuple": lambda *items: items,
    "numpy": _numpy,
    "random_state": _random_state,
    **{name: _pandas(name) for name in ("Interval", "Period", "Timestamp", "Timedelta")},
}


def arguments_of(value: Any) -> tuple[str, list[Any]] | None:
    """The maker that gives an equal value, and what to call it with."""
    kind = type(value)
    if kind is float:
        return None if math.isfinite(value) else ("float", [repr(value)])
    if kind in (datetime.date, datetime.time, datetime.datetime):
        return kind.__name__, [value.isoformat()]
    if kind is datetime.timedelta:
        return "timedelta", [value.days, value.seconds, value.microseconds]
    if kind is bytes:
        return "bytes", [value.hex()]
    if kind is Decimal:
        return "decimal", [str(value)]
    if kind is range:
        return "range", [value.start, value.stop, value.step]
    if kind is tuple:
        return "tuple", list(value)
    if isinstance(value, np.generic):
        array = np.array(value)
        return "numpy", [array.dtype.str, array.tobytes().hex()]
    if (
        kind is np.random.RandomState
        and (state := value.get_state(False))["bit_generator"] == "MT19937"
    ):
        words, position = state["state"]["key"].tolist(), state["state"]["pos"]
        return "random_state", [words, position, state["has_gauss"], state["gauss"]]
    if kind is getattr(sys.modules.get("pandas"), kind.__name__, None):
        if kind.__name__ == "Interval":
            return "Interval", [value.left, value.right, value.closed]
        if kind.__name__ == "Period":
            return "Period", [str(value.start_time), value.freqstr]
        if kind.__name__ in ("Timestamp", "Timedelta"):
            return kind.__name__, [value.isoformat()]
    return None
