"""Codes each feature once per fit, so that the engine never compares floats."""

from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from forestkit._native import isa
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats, Integers

if TYPE_CHECKING:
    from forestkit._data import _coder
else:
    _coder = isa.load("forestkit._data._coder")

# Work is cut into tasks whose values, or whose bounds, fit a core's cache.
_VALUES_PER_TASK = 1 << 16
_BOUNDS_PER_TASK = 1 << 15
_COLUMNS_PER_TASK = 32
_ROWS_PER_TASK = 1 << 17


class CodedFeatures(NamedTuple):
    """A value's code is the number of its feature's bounds below it; NaN's is `len(bounds)`."""

    codes: list[Array]
    bounds: list[Floats]
    """The distinct values if exact; else each bin's upper edge, the last being infinite."""
    has_missing: Array
    exact: bool


def code_exactly(X: Array, team: Team) -> CodedFeatures:
    """Give each distinct value its own code."""
    return _encode(X, _find_bounds(X, slice(None), None, 0, team), True, team)


def code_in_bins(
    X: Array, rows: Integers | slice, weight: Floats | None, max_bins: int, team: Team
) -> CodedFeatures:
    """Code all of X by bins that hold equal shares of the weight of `rows`."""
    bounds = _find_bounds(X, rows, None if weight is None else weight[rows], max_bins, team)
    return _encode(X, bounds, False, team)


def _find_bounds(
    X: Array, rows: Integers | slice, weight: Floats | None, max_bins: int, team: Team
) -> list[Floats]:
    sample = X[rows]
    width = max(1, _VALUES_PER_TASK // len(sample))
    starts = range(0, X.shape[1], width)
    found: list[list[Floats]] = [[] for _ in starts]

    def find(task: int) -> None:
        # Two copies beat one: the first reads along the rows, and the second stays in the cache.
        columns = sample[:, starts[task] : starts[task] + width].copy(order="K").T.copy()
        weights = None if weight is None else weight[columns.argsort(kind="stable")]
        columns.sort()
        found[task] = _coder.find_bounds(columns, weights, max_bins)

    team.each(find, len(starts))
    return [bounds for group in found for bounds in group]


def _column_groups(bounds: list[Floats]) -> Iterator[slice]:
    start = n_bounds = 0
    for stop, column in enumerate(bounds, 1):
        n_bounds += len(column)
        if n_bounds >= _BOUNDS_PER_TASK or stop - start == _COLUMNS_PER_TASK or stop == len(bounds):
            yield slice(start, stop)
            start, n_bounds = stop, 0


def _empty_columns(n_rows: int, dtypes: list[np.dtype]) -> list[Array]:
    """In one allocation, which NumPy puts on huge pages: deep nodes read all over it."""
    stride = -(-n_rows // 64) * 64
    ends = list(accumulate(stride * dtype.itemsize for dtype in dtypes))
    memory = np.empty(ends[-1], np.uint8)
    return [
        np.ndarray(n_rows, dtype, memory, end - stride * dtype.itemsize)
        for dtype, end in zip(dtypes, ends, strict=True)
    ]


def _encode(X: Array, bounds: list[Floats], exact: bool, team: Team) -> CodedFeatures:
    n_rows = len(X)
    codes = _empty_columns(n_rows, [np.min_scalar_type(len(column)) for column in bounds])
    has_missing = np.zeros(len(bounds), np.uint8)
    height = min(_ROWS_PER_TASK, -(-n_rows // team.size))
    tasks = [(group, row) for group in _column_groups(bounds) for row in range(0, n_rows, height)]

    def encode(task: int) -> None:
        group, row = tasks[task]
        gaps = _coder.encode(X[row : row + height, group], bounds[group], codes[group], row)
        has_missing[group][gaps] = True

    team.each(encode, len(tasks))
    return CodedFeatures(codes, bounds, has_missing, exact)
