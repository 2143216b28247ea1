"""One column of the user's data, read as numbers or as levels, and never changed."""

import itertools
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from forestkit._data.values import DATES, DURATIONS, NUMBERS, is_missing, kind_of, seconds
from forestkit._typing import Array, Floats, Integers

Reader = Callable[[slice], Array]
"""Gives some rows of a column as real numbers, with NaN where one is missing."""

_KIND_OF_DTYPE = dict.fromkeys("biuf", NUMBERS) | {"M": DATES, "m": DURATIONS}


class Levels(NamedTuple):
    """A column as codes. A negative code is missing, and so is one that `used` lacks."""

    codes: Integers
    used: Integers
    values: list[Any]
    """Of the codes used."""

    def counts(self) -> Counter[Any]:
        """How many rows have each value."""
        by_code = np.bincount(self.codes.astype(np.intp) + 1, minlength=1)[1:]
        counts = by_code[self.used].tolist()
        by_value = Counter(dict(zip(self.values, counts, strict=True)))
        if len(by_value) < len(counts):
            # Several codes share a value.
            by_value.clear()
            for value, count in zip(self.values, counts, strict=True):
                by_value[value] += count
        return by_value

    def reader(self, numbers: Any) -> Reader:
        """For a number in place of each value."""
        by_code: Floats = np.full(int(self.codes.max()) + 2, np.nan)
        by_code[self.used] = numbers
        codes = self.codes
        return lambda rows: by_code.take(codes[rows])


def levels_of(codes: Integers, values_of: Callable[[Integers], list[Any]]) -> Levels:
    """`values_of` is asked for those codes alone that occur."""
    occurs = np.zeros(int(codes.max()) + 2, bool)
    occurs[codes] = True
    used = np.flatnonzero(occurs[:-1])
    values = values_of(used)
    if set(map(type, values)) - {str, int}:
        present = [not is_missing(value) for value in values]
        used, values = used[present], list(itertools.compress(values, present))
    if codes.dtype.kind == "i":
        codes = codes.astype(np.min_scalar_type(-len(occurs)), copy=False)
    return Levels(codes, used, values)


class Column:
    """Of a NumPy array."""

    def __init__(self, values: Any) -> None:
        self.values = values

    @cached_property
    def kind(self) -> str | None:
        """None if it holds nothing but missing values, of no particular type."""
        return self.numeric_kind or kind_of(self.levels.values)

    @cached_property
    def numeric_kind(self) -> str | None:
        """Its kind, if its type is one that `read` takes."""
        return _KIND_OF_DTYPE.get(self.values.dtype.kind)

    def read(self, rows: slice) -> Array:
        return self.values[rows] if self.numeric_kind == NUMBERS else seconds(self.values[rows])

    @cached_property
    def levels(self) -> Levels:
        if self.numeric_kind in (DATES, DURATIONS):
            return Column(self.read(slice(None))).levels
        return self._factorise()

    def _factorise(self) -> Levels:
        if self.values.dtype.kind in "cV":
            raise TypeError(f"its type {self.values.dtype} is not supported")
        if self.numeric_kind:
            distinct = np.unique(self.values)
            return levels_of(distinct.searchsorted(self.values), lambda _: distinct.tolist())
        values = self.values.tolist()
        code_of = dict(zip(dict.fromkeys(values), itertools.count()))
        codes = np.fromiter(map(code_of.__getitem__, values), np.intp, len(values))
        return levels_of(codes, lambda _: list(code_of))
