"""A fitted model and some rows, in the forms that every inspection needs."""

import copy
import dataclasses
import weakref
from collections.abc import Callable
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from forestkit._data.schema import Schema
from forestkit._data.table import ArrayTable, ColumnTable, SparseTable, Table
from forestkit._native import isa
from forestkit._native.threads import Team, thread_count
from forestkit._parameters import N_JOBS, check_arguments
from forestkit._typing import Array, Floats, Integers
from forestkit.boosting._booster import Booster
from forestkit.boosting._rows import check_offset
from forestkit.cascade import CascadeClassifier
from forestkit.tree._model import TreeModel

if TYPE_CHECKING:
    from forestkit.inspection import _kernels as kernels
else:
    kernels = isa.load("forestkit.inspection._kernels")

Made = TypeVar("Made")


def schema_of(model: Any) -> Schema:
    """Also checks that this is a fitted tree model."""
    if not isinstance(model, TreeModel):
        raise TypeError(
            f"This needs one of forestkit's tree models, and got {type(model).__name__}. Of a "
            "pipeline, a search or a stack, pass the fitted tree model that it holds."
        )
    model._fitted_ensemble()
    return model._schema


def column_names(model: Any, given: Any = None) -> list[str]:
    """Those given, or else the dataframe's, or else x0, x1 and so on."""
    schema = schema_of(model)
    names = [*(_own_names(model) if given is None else map(str, given))]
    if len(names) != schema.n_columns:
        raise ValueError(f"feature_names has {len(names)} names, for {schema.n_columns} columns.")
    return names


def column_index(schema: Schema, feature: Any) -> int:
    """An integer is a position, and anything else a name."""
    if isinstance(feature, Integral):
        if 0 <= int(feature) < schema.n_columns:
            return int(feature)
    elif feature in (schema.labels or ()):
        return (schema.labels or []).index(feature)
    raise ValueError(
        f"{feature!r} is neither the name of a column of X, nor an index below {schema.n_columns}."
    )


def column_indices(schema: Schema, features: Any) -> list[int]:
    """Of one feature, or of several."""
    listed = [features] if isinstance(features, str | Integral) else features
    return [column_index(schema, feature) for feature in listed]


def derive(schema: Schema, columns: dict[int, Floats]) -> dict[int, Floats]:
    """These columns, and every feature that is looked up from them alone."""
    lookups = tuple(each for each in schema.lookups if columns.keys() >= set(each.columns))
    if not lookups:
        return columns
    follows = np.isin(schema.origins[schema.n_columns :], list(columns)).all(axis=1)
    features = [*columns, *(schema.n_columns + np.flatnonzero(follows)).tolist()]
    renumbered = tuple(
        each._replace(columns=(features.index(each.columns[0]), features.index(each.columns[1])))
        for each in lookups
    )
    block = np.empty((len(features), len(columns[features[0]])))
    block[: len(columns)] = list(columns.values())
    dataclasses.replace(schema, n_columns=len(columns), lookups=renumbered).look_up(block.T)
    return dict(zip(features, block, strict=True))


def kept(make: Callable[[Any], Made]) -> Callable[[Any], Made]:
    """Remember what a function makes of a fitted model, until that has other trees or is gone."""
    made: weakref.WeakKeyDictionary[Any, tuple[Any, Made]] = weakref.WeakKeyDictionary()

    def get(model: Any) -> Made:
        if model not in made or made[model][0] is not model._ensemble:
            made[model] = model._ensemble, make(model)
        return made[model][1]

    return get


@kept
def trees_of(model: Any) -> "kernels.Trees":
    return kernels.Trees(model._ensemble)


@kept
def _own_names(model: Any) -> list[str]:
    schema = model._schema
    return [*map(str, schema.labels or (f"x{i}" for i in range(schema.n_columns)))]


class Subject:
    def __init__(self, model: Any, X: Any, n_jobs: int | None, offset: Any = None) -> None:
        check_arguments(n_jobs=(n_jobs, N_JOBS))
        self.model, self.schema = model, schema_of(model)
        self.ensemble = model._ensemble
        self.n_outputs = len(self.ensemble.baseline)
        self.n_threads = thread_count(model.n_jobs if n_jobs is None else n_jobs)
        self.trees = trees_of(model)
        table = model._read_features(X)
        self.table = table if isinstance(table, Table) else ArrayTable(table)
        self.n_rows = len(self.table)
        if isinstance(self.table, SparseTable):
            self._used_entries = self.table.matrix[:, self.trees.used].tocsr()
        self.is_sum = not isinstance(model, CascadeClassifier)
        """A cascade's rows may leave before the last tree."""
        self.offset_column: int | None = getattr(model, "_offset_column", None)
        self.offset = np.zeros((self.n_rows, 1))
        """What was given beside X, and adds to the raw scores as `offset_column` does."""
        if isinstance(model, Booster):
            model._offset(self.table, offset)  # for its checks
        elif offset is not None:
            raise ValueError(f"{type(model).__name__} takes no offset.")
        if offset is not None:
            self.offset = check_offset(offset, self.n_rows, self.n_outputs, "offset").T

    def read(self, rows: slice) -> Floats:
        """The features that the trees use: (n_rows, n_used)."""
        if isinstance(self.table, SparseTable):
            return self._used_entries[rows].toarray().astype(np.float64, copy=False)
        if isinstance(self.table, ColumnTable):
            n_derived = self.schema.n_features - self.schema.n_columns
            block = self.table.read(rows, slice(None), n_derived)
            self.schema.look_up(block)
        else:
            block = self.table.read(rows, slice(None))
        return block[:, self.trees.used].astype(np.float64, copy=False)

    def columns(self, rows: slice) -> Array:
        """All columns of X."""
        if isinstance(self.table, SparseTable):
            return self.table.matrix[rows].toarray()
        return self.table.read(rows, slice(self.schema.n_columns))

    @cached_property
    def _by_column(self) -> Any:
        assert isinstance(self.table, SparseTable)
        return self.table.matrix.tocsc()

    def column(self, index: int) -> Floats:
        if isinstance(self.table, SparseTable):
            values: Array = self._by_column[:, index : index + 1].toarray()
        else:
            values = self.table.read(slice(None), slice(index, index + 1))
        return values.ravel().astype(np.float64)

    @cached_property
    def origins(self) -> Integers:
        """The two columns of each used feature."""
        return self.schema.origins[self.trees.used]

    def whole_offset(self, order: Integers | slice = slice(None)) -> Floats:
        """`offset`, plus the offset column with its rows in that order."""
        if self.offset_column is None:
            return self.offset
        return self.offset + self.column(self.offset_column)[order, np.newaxis]

    def blocks(self, height: int) -> list[slice]:
        """Of at most that many rows."""
        return [slice(i, min(i + height, self.n_rows)) for i in range(0, self.n_rows, height)]

    def team(self, n_tasks: int) -> Team:
        return Team(min(self.n_threads, n_tasks))

    def answering(self, X: Any, scores: Floats) -> Any:
        """A copy of the model that takes these for its raw scores on X, offsets included.

        Its own methods then turn them into classes or probabilities, and any scorer can call it.
        """

        def check(given: Any) -> None:
            if given is not X:
                raise ValueError("The scorer must predict from the very X that it is given.")

        stand_in = copy.copy(self.model)
        stand_in._read_features, stand_in._scores_of = check, lambda _: scores.copy()
        stand_in._offset = lambda *_: None
        return stand_in
