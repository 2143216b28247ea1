"""A column along one side of a picture, whether it holds numbers, dates or categories."""

from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from forestkit._data.values import DATES
from forestkit._parameters import check_arguments, integer
from forestkit._typing import Array, Floats
from forestkit.inspection._grid import as_given, default_axis
from forestkit.inspection._subject import Subject, column_names, schema_of
from forestkit.plot._style import as_text

MAX_CATEGORIES = 30


def grid_of(subject: Subject, column: int, resolution: int = 2) -> Floats:
    """The commonest categories, or steps over a little more than the whole range."""
    check_arguments(grid_resolution=(resolution, [integer(2)]))
    grid = default_axis(subject.schema, column, subject.column(column), MAX_CATEGORIES, (0, 1))
    if column in subject.schema.categories:
        return grid
    margin = 0.04 * (grid[-1] - grid[0]) or 1
    return np.linspace(grid[0] - margin, grid[-1] + margin, resolution)


class Side:
    """Lays a column's grid along an axis, and labels that."""

    def __init__(self, model: Any, column: int, grid: Floats, axis: Axis, names: Any) -> None:
        self.schema, self.column, self.grid = schema_of(model), column, grid
        self.is_categorical = column in self.schema.categories
        axis.set_label_text(as_text(column_names(model, names)[column]))
        self.places = np.arange(len(grid)) if self.is_categorical else self.place(grid)
        if self.is_categorical:
            labels = [as_text(name, 20) for name in as_given(self.schema, column, grid)]
            is_crowded = axis is axis.axes.xaxis and sum(map(len, labels)) > 30
            slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            axis.set_ticks(self.places, labels, **slant if is_crowded else {})
        elif self.places.dtype.kind == "M":
            dates = AutoDateLocator(minticks=3, maxticks=7)
            axis.set(major_locator=dates, major_formatter=ConciseDateFormatter(dates))

    def place(self, values: Floats) -> Array:
        """Categories are scattered about their places, and durations are in seconds."""
        if not self.is_categorical:
            is_date = self.schema.kinds.get(self.column) == DATES
            return as_given(self.schema, self.column, values) if is_date else values
        places = np.where(np.isin(values, self.grid), self.grid.searchsorted(values), np.nan)
        return places + np.random.default_rng(self.column).uniform(-0.3, 0.3, len(values))
