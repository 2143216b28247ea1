"""A Dask collection as a table, whose rows stay in their partitions."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask import is_dask_collection
from dask.sizeof import sizeof
from distributed import Client, Future
from scipy import sparse

from forestkit._data.features import learn_features, read_features
from forestkit._data.inputs import as_array
from forestkit._data.limits import check_limit
from forestkit._data.schema import Schema
from forestkit._data.table import SparseTable, Table
from forestkit._data.values import CATEGORIES
from forestkit._typing import Array, Integers
from forestkit.dask._tasks import Travelling, submit

Counts = dict[int, Counter[Any]]


@sizeof.register(Table)
def _size_of_table(table: Table) -> int:
    """Enough for Dask to bring a task to its table, and not the table to the task."""
    return 8 * (
        table.matrix.nnz if isinstance(table, SparseTable) else len(table) * table.n_features
    )


def whole_rows(array: Any) -> Any:
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def _delayed_partitions(collection: Any, name: str) -> list[Any]:
    if isinstance(collection, dd.DataFrame | dd.Series):
        return collection.to_delayed()
    if not isinstance(collection, da.Array) or not collection.ndim:
        raise TypeError(f"{name} must be a Dask array or dataframe of rows, got {collection!r}.")
    return list(whole_rows(collection).to_delayed().ravel())


def _length(partition: Any) -> int:
    return int(partition.shape[0])


class ShardedTable(Table):
    """Reading brings rows to the client, so a fit reads a sample, or one column."""

    def __init__(self, client: Client, X: Any) -> None:
        self.client, self.collection = client, X
        partitions, lengths = self._computed(X, "X")
        self.partitions = [each for each, n in zip(partitions, lengths, strict=True) if n]
        ends = np.cumsum([0, *filter(None, lengths)]).tolist()
        self.runs = [range(*pair) for pair in pairwise(ends)]
        """The positions of each partition's rows."""
        self.n_rows = ends[-1]
        if not self.n_rows:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        check_limit("X", self.n_rows, "rows")
        self.tables: list[Future] = []

    def _computed(self, collection: Any, name: str) -> tuple[list[Future], list[int]]:
        partitions = self.client.compute(_delayed_partitions(collection, name))
        return partitions, self.gather(_length, partitions)

    def submit(self, call: Callable[..., Any], *inputs: Sequence[Any]) -> list[Future]:
        """A task for each partition."""
        return [submit(self.client, call, *each) for each in zip(*inputs, strict=True)]

    def gather(self, call: Callable[..., Any], *inputs: Sequence[Any]) -> list[Any]:
        return self.client.gather(self.submit(call, *inputs))

    def learn(self, estimator: Any) -> Schema:
        """As `learn_features` does, for all partitions together."""
        first_row = submit(self.client, partial(_take, np.zeros(1, np.intp)), self.partitions[0])
        self.is_sparse = isinstance(learn_features(estimator, first_row.result())[1], SparseTable)
        travelling = Travelling(estimator)
        schema = _merged(self.gather(partial(_schema_of, travelling), self.partitions))
        self.tables = self.submit(partial(_table_of, travelling, schema), self.partitions)
        self.n_features = schema.n_columns
        return schema

    def release(self) -> None:
        """Dask then frees the raw rows, and keeps the way to make them again."""
        self.partitions, self.tables = [], []

    def aligned(self, given: Any, name: str) -> list[Any]:
        """Another per-row argument, cut where X is cut. None and numbers go to all partitions."""
        if given is None or np.isscalar(given):
            return [given] * len(self.runs)
        if is_dask_collection(given):
            pieces, lengths = self._computed(given, name)
        else:
            array = np.atleast_1d(as_array(given))
            cuts = [run.start for run in self.runs[1:]]
            pieces = np.split(array, cuts)
            lengths = [len(piece) for piece in pieces]
        if sum(lengths) != self.n_rows:
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: {[self.n_rows, sum(lengths)]}."
            )
        ends, aligned = np.cumsum([0, *lengths]), []
        for run in self.runs:
            first = int(ends.searchsorted(run.start, "right")) - 1
            own = pieces[first : ends.searchsorted(run.stop)]
            rows = slice(run.start - int(ends[first]), run.stop - int(ends[first]))
            aligned.append(submit(self.client, partial(_cut, rows), *own))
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
        parts = [submit(self.client, partial(_read, own, columns), table) for own, table in reads]
        return submit(self.client, _stacked, *parts)

    def read(self, rows: slice | Integers, columns: slice) -> Array:
        return self.block(rows, columns).result()

    def take_given(self, positions: Integers) -> Any:
        takes = zip(self.within(positions), self.partitions, strict=True)
        parts = self.client.gather(
            [submit(self.client, partial(_take, own), X) for own, X in takes]
        )
        return (
            np.concatenate(parts)
            if isinstance(self.collection, da.Array)
            else dd.methods.concat(parts)
        )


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
