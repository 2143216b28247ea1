"""Codes each feature once per fit, so that the engine never compares floats."""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from forestkit._data.table import ArrayTable, SparseTable, Table, float_type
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
_CONVERTED_PER_TASK = 1 << 18
# Each block of a CSR matrix's columns takes a pass over all of it.
_MAX_SPARSE_BLOCKS = 16
_ENTRIES_PER_BLOCK = 1 << 18


class CodedFeatures(NamedTuple):
    """A value's code is the number of its feature's bounds below it; NaN's is `len(bounds)`."""

    codes: list[Array]
    bounds: list[Floats]
    """The distinct values if exact; else each bin's upper edge, the last being infinite."""
    has_missing: Array
    exact: bool
    is_categorical: Array
    """Whether to split on sets of its codes."""

    @property
    def n_rows(self) -> int:
        return len(self.codes[0])


class SparseFeatures(NamedTuple):
    """The same for sparse columns, which list the rows whose code is not that of zero."""

    n_rows: int
    starts: Integers
    rows: Integers
    codes: Integers
    zero_codes: Integers
    bound_starts: Integers
    bounds: Floats
    has_missing: Array
    exact: bool


Parts = list[CodedFeatures] | list[SparseFeatures]


class Binning(NamedTuple):
    """Bins that hold equal shares of the weight of some rows."""

    max_bins: int
    rows: Integers | slice = slice(None)
    weight: Floats | None = None


def code_features(
    table: Table, categories: Mapping[int, list], binning: Binning | None, team: Team
) -> Parts:
    """Without binning, each distinct value has its own code. Categories always do."""
    exact, binning = binning is None, binning or Binning(0)
    if isinstance(table, SparseTable):
        return _code_sparse(table, binning, team)
    # Sets name categories by their codes, so those that these rows lack keep theirs.
    levels = {j: np.arange(max(len(each), 1), dtype=np.float64) for j, each in categories.items()}
    if exact:
        codes, bounds, has_missing = _rank(table, levels, team)
    else:
        bounds = _find_bounds(table, binning, team)
        for column, indices in levels.items():
            bounds[column] = np.append(indices[1:] - 0.5, np.inf)
        codes, has_missing = encode_by(table, bounds, team)
    is_categorical = np.zeros(table.n_features, bool)
    is_categorical[list(levels)] = True
    return [CodedFeatures(codes, bounds, has_missing, exact, is_categorical)]


def _map_columns(
    function: Callable[[Array], list[Any]], table: Table, rows: Integers | slice, team: Team
) -> list[Any]:
    """The function gets a copy of some columns, one in each row, and has a result for each."""
    width = max(1, _VALUES_PER_TASK // len(table))

    def run(start: int) -> list[Any]:
        return function(_coder.transpose(table.read(rows, slice(start, start + width))))

    return [each for group in team.map(run, range(0, table.n_features, width)) for each in group]


def _rank(
    table: Table, levels: dict[int, Floats], team: Team
) -> tuple[list[Array], list[Floats], Array]:
    ranks, bounds, gaps = map(
        list, zip(*_map_columns(_coder.rank, table, slice(None), team), strict=True)
    )
    for column, indices in levels.items():
        # Missing values come last, as does the infinite bound of a column that has no others.
        code_of_rank = np.append(bounds[column], np.inf).clip(max=len(indices))
        ranks[column] = code_of_rank.astype(np.min_scalar_type(len(indices))).take(ranks[column])
        bounds[column] = indices
    codes = empty_columns(len(table), [each.dtype for each in ranks])
    for own in reversed(codes):
        own[:] = ranks.pop()
    return codes, bounds, np.array(gaps, np.uint8)


def _find_bounds(table: Table, binning: Binning, team: Team) -> list[Floats]:
    max_bins, rows, weight = binning
    weight = None if weight is None else weight[rows]
    if isinstance(table, ArrayTable):
        table, rows = ArrayTable(table.array[rows]), slice(None)

    def find(columns: Array) -> list[Floats]:
        weights = None if weight is None else weight[columns.argsort(kind="stable")]
        columns.sort()
        return _coder.find_bounds(columns, weights, max_bins)

    return _map_columns(find, table, rows, team)


def _column_groups(bounds: list[Floats], width: int) -> Iterator[slice]:
    start = n_bounds = 0
    for stop, column in enumerate(bounds, 1):
        n_bounds += len(column)
        if n_bounds >= _BOUNDS_PER_TASK or stop - start == width or stop == len(bounds):
            yield slice(start, stop)
            start, n_bounds = stop, 0


def empty_columns(n_rows: int, dtypes: list[np.dtype]) -> list[Array]:
    """In one allocation, which NumPy puts on huge pages: deep nodes read all over it."""
    stride = -(-n_rows // 64) * 64
    ends = list(accumulate(stride * dtype.itemsize for dtype in dtypes))
    memory = np.empty(ends[-1] + 3, np.uint8)  # the engine may read any code as a word
    return [
        np.ndarray(n_rows, dtype, memory, end - stride * dtype.itemsize)
        for dtype, end in zip(dtypes, ends, strict=True)
    ]


def encode_by(table: Table, bounds: list[Floats], team: Team) -> tuple[list[Array], Array]:
    n_rows = len(table)
    codes = empty_columns(n_rows, [np.min_scalar_type(len(column)) for column in bounds])
    has_missing = np.zeros(len(bounds), np.uint8)
    height, width = min(_ROWS_PER_TASK, -(-n_rows // team.size)), _COLUMNS_PER_TASK
    if not isinstance(table, ArrayTable):
        width = max(1, _CONVERTED_PER_TASK // height)
    elif table.array.dtype != float_type(table.array.dtype):
        height = min(height, _CONVERTED_PER_TASK // width)
    groups = _column_groups(bounds, width)
    tasks = [(group, row) for group in groups for row in range(0, n_rows, height)]

    def encode(task: int) -> None:
        group, row = tasks[task]
        block = table.read(slice(row, row + height), group)
        has_missing[group][_coder.encode(block, bounds[group], codes[group], row)] = True

    team.each(encode, len(tasks))
    return codes, has_missing


def _code_sparse(table: SparseTable, binning: Binning, team: Team) -> list[SparseFeatures]:
    """A block of columns at a time, so that the values are never all copied at once."""
    weight = np.zeros(len(table))
    weight[binning.rows] = 1 if binning.weight is None else binning.weight[binning.rows]
    n_blocks = min(1 + table.matrix.nnz // _ENTRIES_PER_BLOCK, _MAX_SPARSE_BLOCKS, table.n_features)
    ends = list(pairwise(table.n_features * i // n_blocks for i in range(n_blocks + 1)))

    def code(columns: tuple[int, int]) -> SparseFeatures:
        block = table.matrix[:, slice(*columns)].tocsc()
        starts, rows = block.indptr.astype(np.intp), block.indices.astype(np.uint32)
        entries = starts, rows, block.data.astype(float_type(block.dtype), copy=False)
        bounds, bound_starts = _coder.find_sparse_bounds(*entries, weight, binning.max_bins)
        codes, zero_codes, has_missing = _coder.encode_sparse(*entries, bounds, bound_starts)
        kept = np.flatnonzero(codes != zero_codes.repeat(np.diff(starts)))
        codes = codes[kept].astype(np.min_scalar_type(np.diff(bound_starts).max()))
        return SparseFeatures(
            len(table), kept.searchsorted(starts), rows[kept], codes, zero_codes, bound_starts,
            bounds, has_missing, not binning.max_bins,
        )  # fmt: skip

    return team.map(code, ends)
