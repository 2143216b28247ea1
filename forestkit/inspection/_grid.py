"""The values at which a column is tried, as the trees read them and as users write them."""

from typing import Any

import numpy as np

from forestkit._data.column import Column
from forestkit._data.schema import Schema
from forestkit._data.values import DATES, DURATIONS
from forestkit._typing import Array, Floats

_TIME_TYPES = {DATES: "datetime64[us]", DURATIONS: "timedelta64[us]"}


def default_axis(
    schema: Schema, column: int, values: Floats, resolution: int, percentiles: tuple[float, float]
) -> Floats:
    values = values[np.isfinite(values)]
    if not len(values):
        raise ValueError(f"{schema.name(column)} has no finite or known value to make a grid of.")
    distinct, counts = np.unique(values, return_counts=True)
    if column in schema.categories:
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:resolution]])
    if len(distinct) < resolution:
        return distinct
    low, high = np.quantile(values, percentiles)
    # A column that is nearly all one value, as sparse ones are, gets its whole range.
    if low == high:
        low, high = distinct[0], distinct[-1]
    return np.linspace(low, high, resolution)


def as_read(schema: Schema, column: int, given: Any) -> Floats:
    if np.ndim(given) != 1 or not len(given):
        raise ValueError(f"custom_values for {schema.name(column)} must be a list of values.")
    values = given if isinstance(given, np.ndarray) else np.fromiter(given, object)
    return schema.reader(column, Column(values))(slice(None)).astype(np.float64)


def as_given(schema: Schema, column: int, numbers: Floats) -> Array:
    """Categories by name, and dates and durations as such."""
    if column in schema.categories:
        names = np.fromiter([*schema.categories[column], np.nan], object)
        return names[np.nan_to_num(numbers, nan=-1).astype(np.intp)]
    if column in schema.kinds:
        return (numbers * 1e6).round().astype(_TIME_TYPES[schema.kinds[column]])
    return numbers
