"""Runs an ensemble over a table, in blocks that are small enough to convert."""

import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from forestkit._data.schema import Schema
from forestkit._data.table import ArrayTable, ColumnTable, SparseTable, Table, float_type
from forestkit._engine import predict
from forestkit._engine.records import SparseRows
from forestkit._native.threads import Team, thread_count
from forestkit._typing import Array, Floats, Integers
from forestkit.tree._tree import Tree

Method = Callable[..., Array]
"""Such as `Ensemble.predict`: from an ensemble, a matrix and `n_jobs` to a result for each row."""

_VALUES_PER_BLOCK = 1_000_000
_ENTRIES_PER_BLOCK = 1 << 18
_MIN_BLOCK_ROWS = 1000
_MIN_SPARSE_ROWS = 64
# So many trees share a reading of the features, and their leaves are held at once.
_TREES_AT_ONCE = 16


def run(
    method: Method,
    ensemble: "predict.Ensemble",
    schema: Schema,
    table: Table | Array,
    n_jobs: int | None,
    *by_row: Sequence[Any],
) -> Array:
    """The method also gets its block's part of each sequence in `by_row`."""
    if not isinstance(table, Table):
        return method(ensemble, table, n_jobs, *by_row)
    if isinstance(table, ArrayTable) and ensemble.accepts(table.array):
        return method(ensemble, table.array, n_jobs, *by_row)
    read: Callable[[slice], Array | SparseRows]
    if not isinstance(table, SparseTable):
        read = _dense_reader(table, schema)
        height = max(_VALUES_PER_BLOCK // ensemble.n_features, _MIN_BLOCK_ROWS)
    elif method in (predict.Ensemble.predict, predict.Ensemble.find_leaves):
        ensemble, slots = _narrowed(ensemble)
        read = partial(_sparse_rows, table.matrix.tocsr(), slots)
        height = max(_ENTRIES_PER_BLOCK * len(table) // (table.matrix.nnz + 1), _MIN_SPARSE_ROWS)
    else:
        ensemble, slots = _narrowed(ensemble)
        read = _spreading_reader(table, slots, ensemble.n_features)
        height = max(_VALUES_PER_BLOCK // ensemble.n_features, _MIN_SPARSE_ROWS)
    n_blocks = -(-len(table) // height)
    if n_blocks == 1:
        return method(ensemble, read(slice(0, len(table))), n_jobs, *by_row)
    n_threads = thread_count(n_jobs)
    n_blocks = min(-(-n_blocks // n_threads) * n_threads, len(table))
    first = method(ensemble, read(slice(0, 1)), 1, *(each[:1] for each in by_row))
    result = np.empty((len(table), *first.shape[1:]), first.dtype)

    def run_block(i: int) -> None:
        rows = slice(len(table) * i // n_blocks, len(table) * (i + 1) // n_blocks)
        result[rows] = method(ensemble, read(rows), 1, *(each[rows] for each in by_row))

    with Team(n_threads) as team:
        team.each(run_block, n_blocks)
    return result


def leaves_by_tree(
    trees: list[Tree], schema: Schema, features: Table | Array, n_jobs: int | None
) -> Iterator[Integers]:
    """Each row's leaf, counted from the left, in one tree after another."""
    for start in range(0, len(trees), _TREES_AT_ONCE):
        some = trees[start : start + _TREES_AT_ONCE]
        ensemble = predict.Ensemble(some, np.zeros(some[0].values.shape[1]), schema.n_features)
        yield from run(predict.Ensemble.find_leaves, ensemble, schema, features, n_jobs).T


def add_tree(scores: Floats, output: int, tree: Tree, leaves: Integers) -> int:
    """Add its values to the rows of `scores` from that output on. Return the next tree's output."""
    stop = output + tree.values.shape[1]
    rows = leaves if tree.value_of_leaf is None else tree.value_of_leaf.take(leaves)
    scores[output:stop] += tree.values.T.take(rows, axis=1)
    return stop % len(scores)


def prepared(schema: Schema, table: Table | Array) -> Table | Array:
    """Converted once and for all, for rows that many small ensembles are to predict."""
    if isinstance(table, ArrayTable | ColumnTable):
        return _dense_reader(table, schema)(slice(None))
    return table


def _dense_reader(table: Table, schema: Schema) -> Callable[[slice], Array]:
    def read(rows: slice) -> Array:
        if not isinstance(table, ColumnTable):
            return table.read(rows, slice(None))
        block = table.read(rows, slice(None), schema.n_features - schema.n_columns)
        schema.look_up(block)
        return block

    return read


def _sparse_rows(matrix: Any, slots: Integers, rows: slice) -> SparseRows:
    starts = matrix.indptr[rows.start : rows.stop + 1].astype(np.intp)
    entries = slice(starts[0], starts[-1])
    values = np.require(matrix.data[entries], np.float64, ["A", "C"])
    return SparseRows(starts - starts[0], slots.take(matrix.indices[entries]), values)


def _spreading_reader(table: SparseTable, slots: Integers, width: int) -> Callable[[slice], Array]:
    """Each thread keeps a block of zeros, and takes out the entries that it last put in."""
    matrix, own = table.matrix.tocsr(), threading.local()

    def read(rows: slice) -> Array:
        starts, height = matrix.indptr[rows.start : rows.stop + 1], rows.stop - rows.start
        if len(getattr(own, "cells", ())) < height * width:
            own.cells = np.zeros((height + 1) * width, float_type(matrix.dtype))
        else:
            own.cells[own.filled] = 0
        entries = slice(starts[0], starts[-1])
        # Column by column: rows that go down a long branch together read the same cache lines.
        own.filled = np.repeat(np.arange(height), np.diff(starts))
        own.filled += slots.take(matrix.indices[entries]) * np.intp(height)
        own.cells[own.filled] = matrix.data[entries]
        return own.cells[: height * width].reshape(width, height).T

    return read


def renumbered(trees: list[Tree], places: Integers, n_features: int) -> list[Tree]:
    """Copies that read each feature from its new place."""
    copies = [
        dataclasses.replace(tree, n_features=n_features, splits=tree.splits.copy())
        for tree in trees
    ]
    for tree in copies:
        tree.splits["feature"] = places[tree.splits["feature"]]
    return copies


def _narrowed(ensemble: "predict.Ensemble") -> tuple["predict.Ensemble", Integers]:
    """The same model on the columns that it uses, and each column's place; others go last."""
    if ensemble.narrowed is None:
        is_used = np.zeros(ensemble.n_features, bool)
        for tree in ensemble.trees:
            is_used[tree.splits["feature"]] = True
        width = int(is_used.sum()) + 1
        slots = np.where(is_used, is_used.cumsum() - 1, width - 1).astype(np.int32)
        trees = renumbered(ensemble.trees, slots, width)
        narrow = predict.Ensemble(trees, ensemble.baseline, width, ensemble.divisor)
        ensemble.narrowed = narrow, slots
    return ensemble.narrowed
