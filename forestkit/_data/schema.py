"""What a fit knows of its columns, by which it reads any later data."""

import dataclasses
import math
from collections import Counter
from functools import cached_property
from operator import countOf
from typing import Any, NamedTuple

import numpy as np

from forestkit._data import _lookups
from forestkit._data.column import Column, Reader
from forestkit._data.limits import check_limit
from forestkit._data.values import (
    CATEGORIES,
    NUMBERS,
    as_keys,
    as_numbers,
    in_order,
    is_missing,
    kind_of,
)
from forestkit._typing import Array, Floats, Integers

_PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.int16, np.int8}
_WHOLE_FLOATS = 2.0**53
_MOST_SINGLES, _SHARE_OF_SINGLES = 32, 0.25


class Lookup(NamedTuple):
    """Features that are a function of one categorical column, or of two.

    A key is a category's index, or `first * (n_levels[1] + 1) + second`. A missing or unseen
    category has the index `n_levels`, and a key that is not listed has values of zero.
    """

    columns: tuple[int, int]
    """The same twice, for one column."""
    n_levels: tuple[int, int]
    keys: Integers
    values: Array
    """float32, (n_keys, n_values): the number of training rows, and then target statistics."""


@dataclasses.dataclass(eq=False)
class Schema:
    """Trees number the user's columns first, and then the values of each lookup in turn."""

    n_columns: int
    labels: list[Any] | None = None
    """A dataframe's, of any type."""
    kinds: dict[int, str] = dataclasses.field(default_factory=dict)
    """Of the columns that hold something other than numbers."""
    categories: dict[int, list[Any]] = dataclasses.field(default_factory=dict)
    lookups: tuple[Lookup, ...] = ()
    absent_is_missing: bool = False
    """Whether the model came from a library that reads a sparse matrix's absent entries so."""
    underscores_spaces: bool = False
    """Whether it came from one that records a label's spaces as underscores."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @cached_property
    def n_features(self) -> int:
        return self.n_columns + sum(lookup.values.shape[1] for lookup in self.lookups)

    @cached_property
    def unlabelled(self) -> "Schema":
        """For an ensemble's members, which take columns by position."""
        return dataclasses.replace(self, labels=None)

    @cached_property
    def origins(self) -> Integers:
        """The two columns that each feature comes from, which mostly are one: (n_features, 2)."""
        derived = [lookup.columns for lookup in self.lookups for _ in lookup.values.T]
        own = np.arange(self.n_columns).repeat(2)
        return np.concatenate([own, np.ravel(derived).astype(np.intp)]).reshape(-1, 2)

    def by_column(self, by_feature: Floats) -> Floats:
        """Share each feature's amount equally between its columns."""
        return np.bincount(self.origins.ravel(), by_feature.repeat(2) / 2).astype(np.float64)

    def name(self, column: int) -> str:
        return f"Column {column if self.labels is None else self.labels[column]!r} of X"

    def has_labels(self, labels: list[Any]) -> bool:
        if self.underscores_spaces and labels != self.labels:
            labels = [str(label).replace(" ", "_") for label in labels]
        return labels == self.labels

    def learn(self, index: int, column: Column, is_named: bool) -> Counter[Any]:
        """Return how many rows each category has."""
        # With neither a type nor a value, it has no categories, and any later value is unseen.
        kind = CATEGORIES if is_named else column.kind or CATEGORIES
        if kind != NUMBERS:
            self.kinds[index] = kind
        if kind != CATEGORIES:
            return Counter()
        counts = column.levels.counts()
        self.keep_categories(index, counts)
        return counts

    def keep_categories(self, index: int, counts: Counter[Any]) -> None:
        """In a column that is much like an id, a category of a single row counts as unseen.

        A held-out row would otherwise have a place in their order, as no new row of its kind will,
        and validation would reward splits that are of no use afterwards.
        """
        check_limit(self.name(index), len(counts), "categories")
        n_single = countOf(counts.values(), 1)
        fewest = 2 if n_single > max(_MOST_SINGLES, _SHARE_OF_SINGLES * counts.total()) else 1
        self.categories[index] = in_order(value for value, n in counts.items() if n >= fewest)

    @cached_property
    def _code_of(self) -> dict[int, dict[Any, float]]:
        return {
            index: dict(zip(as_keys(values), map(float, range(len(values))), strict=True))
            for index, values in self.categories.items()
        }

    def reader(self, index: int, column: Column) -> Reader:
        expected = self.kinds.get(index, NUMBERS)
        if column.numeric_kind == expected:
            return column.read
        levels = column.levels
        if expected == CATEGORIES:
            return levels.reader(self._codes(index, levels.values))
        found = column.numeric_kind or kind_of(levels.values)
        if levels.values and found != expected:
            raise self._changed(index, found, levels.values[0], expected)
        return levels.reader(as_numbers(levels.values, expected))

    def _codes(self, index: int, values: list[Any]) -> list[float]:
        code_of, known, keys = self._code_of[index], self.categories[index], as_keys(values)
        # None is known, and their type is another: "7" for 7, or codes in place of text.
        if keys and known and code_of.keys().isdisjoint(keys):
            found, expected = kind_of(keys), kind_of(code_of)
            if found != expected and not any(kind_of([key]) == found for key in code_of):
                raise self._changed(index, found, values[0], kind_of(known))
        return [code_of.get(key, math.nan) for key in keys]

    def _changed(
        self, index: int, found: str | None, example: Any, expected: str | None
    ) -> Exception:
        return ValueError(
            f"{self.name(index)} holds {found}, such as {example!r}, but it held {expected} "
            "in the fit. Give it the type that it had then; read_csv takes a dtype for that."
        )

    def read_row(self, values: Any) -> Floats | None:
        """A short way for one row of numbers and known categories. None leaves it to `reader`."""
        row = []
        for index, value in enumerate(values):
            if index not in self.kinds:
                number = value if type(value) in _PLAIN_NUMBERS else None
            elif isinstance(value, float) and abs(value) >= _WHOLE_FLOATS:
                # pandas gives a row one type, and so may have rounded one ID to another.
                return None
            elif index in self.categories and type(value).__hash__ is not None:
                number = self._code_of[index].get(value)
                if number is None and type(value) is type(next(iter(self._code_of[index]), None)):
                    number = math.nan
            else:
                return None
            if number is None and not is_missing(value):
                return None
            row.append(math.nan if number is None else number)
        block = np.array([row + [0] * (self.n_features - self.n_columns)], np.float64)
        self.look_up(block)
        return block

    @cached_property
    def _lookup_reader(self) -> _lookups.Reader:
        return _lookups.Reader(self.lookups)

    def look_up(self, block: Floats) -> None:
        """Fill a block's last columns from its first."""
        if self.lookups:
            self._lookup_reader.fill(block, self.n_columns)
