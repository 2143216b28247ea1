"""A Dask collection as a table, whose rows stay in their partitions."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask import is_dask_collection
from dask.sizeof import sizeof
from dask.utils import is_dataframe_like, is_series_like
from distributed import Future
from scipy import sparse

from forestkit._data.features import learn_features, read_features
from forestkit._data.inputs import as_array
from forestkit._data.limits import check_limit
from forestkit._data.schema import Schema
from forestkit._data.table import SparseTable, Table
from forestkit._data.values import CATEGORIES
from forestkit._typing import Array, Integers
from forestkit.dask._tasks import Tasks, Travelling, check_workers

Counts = dict[int, Counter[Any]]


@sizeof.register(Table)
def _size_of_table(table: Table) -> int:
    """Enough for Dask to bring a task to its table, and not the table to the task."""
    return 8 * (
        table.matrix.nnz if isinstance(table, SparseTable) else len(table) * table.n_features
    )


def whole_rows(array: Any) -> Any:
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def is_frame(given: Any) -> bool:
    """A Dask dataframe or series, told without the slow import of `dask.dataframe`."""
    return is_dask_collection(given) and (is_dataframe_like(given) or is_series_like(given))


def check_collection(given: Any, name: str) -> None:
    if not (is_frame(given) or (isinstance(given, da.Array) and given.ndim)):
        raise TypeError(f"{name} must be a Dask array or dataframe of rows, got {given!r}.")


def _length(partition: Any) -> int:
    return int(partition.shape[0])


class ShardedTable(Table):
    """Reading brings rows to the client, so a fit reads a sample, or one column."""

    def __init__(self, tasks: Tasks, X: Any, others: Iterable[Any]) -> None:
        """`others` are the fit's other per-row arguments. Nothing is computed before `learn`."""
        self.tasks, self.client, self.collection, self.others = tasks, tasks.client, X, list(others)
        self.tables: list[Future] = []
        self.computed: dict[int, list[Future]] = {}
        """The partitions of each collection, by its id."""

    def submit(self, call: Callable[..., Any], *inputs: Sequence[Any]) -> list[Future]:
        """A task for each partition."""
        return [self.tasks.submit(call, *each) for each in zip(*inputs, strict=True)]

    def gather(self, call: Callable[..., Any], *inputs: Sequence[Any]) -> list[Any]:
        return self.client.gather(self.submit(call, *inputs))

    def learn(self, estimator: Any) -> Schema:
        """As `learn_features` does, for all partitions together."""
        check_workers(self.client, estimator)
        self._compute()
        first_row = self.tasks.submit(partial(_take, np.zeros(1, np.intp)), self.partitions[0])
        self.is_sparse = isinstance(learn_features(estimator, first_row.result())[1], SparseTable)
        travelling = Travelling(estimator)
        schema = _merged(self.gather(partial(_schema_of, travelling), self.partitions))
        self.tables = self.submit(partial(_table_of, travelling, schema), self.partitions)
        self.n_features = schema.n_columns
        return schema

    def _compute(self) -> None:
        X, everything = self.collection, [self.collection, *self.others]
        arrays = {id(a): whole_rows(a) for a in everything if isinstance(a, da.Array) and a.ndim}
        frames = {id(each): each for each in everything if is_frame(each)}
        # Dask cannot put both kinds in one graph.
        for alike in filter(None, (arrays, frames)):
            found = self.tasks.partitions(list(alike.values()))
            self.computed.update(zip(alike, found, strict=True))
        partitions, lengths = self._pieces(X, "X")
        self.partitions = [each for each, n in zip(partitions, lengths, strict=True) if n]
        ends = np.cumsum([0, *filter(None, lengths)]).tolist()
        self.runs = [range(*pair) for pair in pairwise(ends)]
        """The positions of each partition's rows."""
        self.n_rows = ends[-1]
        if not self.n_rows:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        check_limit("X", self.n_rows, "rows")
        if isinstance(X, da.Array):
            # Splitters ask for its length.
            self.collection = da.Array(X.dask, X.name, (tuple(lengths), *X.chunks[1:]), meta=X)

    def _pieces(self, given: Any, name: str) -> tuple[list[Any], list[int]]:
        if is_dask_collection(given):
            check_collection(given, name)
            return self.computed[id(given)], self.gather(_length, self.computed[id(given)])
        pieces = np.split(np.atleast_1d(as_array(given)), [run.start for run in self.runs[1:]])
        return pieces, [len(piece) for piece in pieces]

    def release(self) -> None:
        """Dask then frees the raw rows, and keeps the way to make them again."""
        self.partitions, self.tables, self.computed = [], [], {}

    def in_memory(self, given: Any, name: str) -> Any:
        """Another per-row argument, brought to the client."""
        if not is_dask_collection(given):
            return given
        return np.concatenate(self.client.gather(self.aligned(given, name)))

    def aligned(self, given: Any, name: str) -> list[Any]:
        """Another per-row argument, cut where X is cut. None and numbers go to all partitions."""
        if given is None or np.isscalar(given):
            return [given] * len(self.runs)
        pieces, lengths = self._pieces(given, name)
        if sum(lengths) != self.n_rows:
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: {[self.n_rows, sum(lengths)]}."
            )
        ends, aligned = np.cumsum([0, *lengths]), []
        for run in self.runs:
            first = int(ends.searchsorted(run.start, "right")) - 1
            own = pieces[first : ends.searchsorted(run.stop)]
            rows = slice(run.start - int(ends[first]), run.stop - int(ends[first]))
            aligned.append(self.tasks.submit(partial(_cut, rows), *own))
        return aligned

    def within(self, rows: slice | Integers) -> list[Any]:
        """Rising positions, or all, as each partition's own rows."""
        if isinstance(rows, slice):
            return [rows] * len(self.runs)
        parts = np.split(rows, rows.searchsorted([run.start for run in self.runs[1:]]))
        return [part - run.start for part, run in zip(parts, self.runs, strict=True)]

    def block(self, rows: slice | Integers, columns: slice) -> Future:
        """What `read` gives, on a worker. It stays sparse if X is."""
        reads = zip(self.within(rows), self.tables, strict=True)
        parts = [self.tasks.submit(partial(_read, own, columns), table) for own, table in reads]
        return self.tasks.submit(_stacked, *parts)

    def read(self, rows: slice | Integers, columns: slice) -> Array:
        return self.block(rows, columns).result()

    def take_given(self, positions: Integers) -> Any:
        takes = zip(self.within(positions), self.partitions, strict=True)
        parts = self.client.gather([self.tasks.submit(partial(_take, own), X) for own, X in takes])
        return pd.concat(parts) if is_frame(self.collection) else np.concatenate(parts)


def _take(rows: Integers, partition: Any) -> Any:
    if sparse.issparse(partition):
        return partition.tocsr()[rows]
    return getattr(partition, "iloc", partition)[rows]


def _cut(rows: slice, *pieces: Any) -> Array:
    # An empty partition may have any type, which would spoil the others'.
    return np.concatenate([as_array(piece) for piece in pieces if len(piece)])[rows]


def _read(rows: slice | Integers, columns: slice, table: Table) -> Any:
    if isinstance(table, SparseTable):
        return table.matrix[:, columns][rows]
    return table.read(rows, columns)


def _stacked(*blocks: Any) -> Any:
    return sparse.vstack(blocks, "csc") if sparse.issparse(blocks[0]) else np.concatenate(blocks)


def _schema_of(estimator: Any, partition: Any) -> tuple[Schema, Counts]:
    counts: Counts = {}
    return dataclasses.replace(
        learn_features(estimator, partition, counts)[0], categories={}
    ), counts


def _table_of(estimator: Any, schema: Schema, partition: Any) -> Any:
    return read_features(estimator, schema, partition, as_table=True)


def _merged(found: list[tuple[Schema, Counts]]) -> Schema:
    """Where kinds disagree, the partitions that differ from this fail when they are read."""
    merged = dataclasses.replace(found[0][0], kinds={}, categories={})
    for column in sorted({column for schema, _ in found for column in schema.kinds}):
        # A column of nothing but gaps counts as categories for want of a type.
        kinds = [
            schema.kinds.get(column)
            for schema, counts in found
            if schema.kinds.get(column) != CATEGORIES or counts[column]
        ]
        if kind := next(filter(None, kinds), None if kinds else CATEGORIES):
            merged.kinds[column] = kind
        if kind == CATEGORIES:
            total: Counter[Any] = Counter()
            for _, counts in found:
                total.update(counts.get(column))
            merged.keep_categories(column, total)
    return merged
