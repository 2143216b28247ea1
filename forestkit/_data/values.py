"""What the values in a column are, and the numbers that stand for them."""

import datetime
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from forestkit._typing import Array, Floats

# The kinds of column, as errors name them.
NUMBERS, CATEGORIES, DATES, DURATIONS = "numbers", "categories", "dates", "durations"

_KINDS: dict[str, Any] = {
    DURATIONS: (datetime.timedelta, np.timedelta64, datetime.time),
    DATES: (datetime.date, np.datetime64),
    NUMBERS: (Real, Decimal, np.bool_),
}
_TICKS_PER_SECOND = {unit: 1000**i for i, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs"])}


def is_missing(value: Any) -> bool:
    """None, NaN, NaT or pandas' NA, which does not say whether it equals itself."""
    same = value == value
    return value is None or (not same if isinstance(same, bool | np.bool_) else same is value)


def kind_of(values: Iterable[Any]) -> str | None:
    """Of values that are not missing; None if there are none."""
    kinds = {
        next((kind for kind, bases in _KINDS.items() if issubclass(each, bases)), CATEGORIES)
        for each in set(map(type, values))
    }
    return CATEGORIES if len(kinds) > 1 else next(iter(kinds), None)


def in_order(values: Iterable[Any]) -> list[Any]:
    """Sorted, even where their types do not compare."""
    values = list(values)
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=lambda value: (type(value).__name__, repr(value)))


def seconds(times: Array) -> Floats:
    """Since 1970, or of a duration. The same time gives the same bits in any unit."""
    unit = np.datetime_data(times.dtype)[0]
    unit = unit if unit in _TICKS_PER_SECOND else "s"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    whole, rest = np.divmod(ticks, _TICKS_PER_SECOND[unit])
    return np.where(np.isnat(times), np.nan, whole + rest / _TICKS_PER_SECOND[unit])


def as_numbers(values: list[Any], kind: str) -> Floats:
    if kind == NUMBERS:
        return np.array(values, np.float64)
    return seconds(np.array([*map(_naive, values)], "M8[us]" if kind == DATES else "m8[us]"))


def as_keys(values: list[Any]) -> list[Any]:
    """What categories are matched by: a time is its seconds, whichever type it has."""
    kind = kind_of(values)
    return as_numbers(values, kind).tolist() if kind in (DATES, DURATIONS) else values


def _naive(value: Any) -> Any:
    """In a form that NumPy takes."""
    if isinstance(value, datetime.time):
        day = datetime.datetime.min
        return datetime.datetime.combine(day, value.replace(tzinfo=None)) - day
    if getattr(value, "tzinfo", None):
        return value.astimezone(datetime.UTC).replace(tzinfo=None)
    return value
