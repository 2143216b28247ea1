"""From whatever was passed as X to a table."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from forestkit._data.column import Column
from forestkit._data.frames import Frame, frame_of
from forestkit._data.inputs import as_array
from forestkit._data.limits import check_limit
from forestkit._data.schema import Schema
from forestkit._data.table import ArrayTable, ColumnTable, SparseTable, Table
from forestkit._data.values import is_missing
from forestkit._typing import Array, Floats


def learn_features(
    estimator: Any, X: Any, counts: dict[int, Counter[Any]] | None = None
) -> tuple[Schema, Table]:
    """Also records `n_features_in_` and `feature_names_in_` on the estimator.

    `counts` is filled with the number of rows in each column's categories.
    """
    named = estimator.categorical_features
    named = None if isinstance(named, str) and named == "from_dtype" else named
    data = frame_of(X) or _checked_array(estimator, X, named is not None)
    check_limit("X", data.shape[0], "rows")
    check_limit("X", data.shape[1], "features")
    labels = data.labels if isinstance(data, Frame) else None
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise ValueError(f"X has more than one column named {repeated}.")
    validate_data(
        estimator, data.native if isinstance(data, Frame) else data, skip_check_array=True
    )
    schema = Schema(data.shape[1], labels)
    return schema, _table(schema, data, _named_columns(named, schema), counts)


def read_features(
    estimator: BaseEstimator, schema: Schema, X: Any, as_table: bool = False
) -> Table | Floats:
    """Check X against the fit. Unless `as_table`, one row may come back as its features."""
    data = frame_of(X) or _checked_array(estimator, X, bool(schema.kinds))
    if not isinstance(data, Frame):
        validate_data(estimator, data, reset=False, skip_check_array=True)
    elif not schema.has_labels(data.labels):
        if schema.labels is not None:
            _refuse_labels(schema.labels, data.labels)
        validate_data(estimator, data.native, reset=False, skip_check_array=True)
    if (
        not as_table
        and data.shape[0] == 1
        and (isinstance(data, Frame) or (schema.kinds and _holds_codes(data)))
    ):
        row = data.row() if isinstance(data, Frame) else np.ravel(data).tolist()
        if len(row) == schema.n_columns and (features := schema.read_row(row)) is not None:
            return features
    return _table(schema, data, None)


def _holds_codes(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.kind in "fO"


def _checked_array(estimator: BaseEstimator, X: Any, has_any_type: bool) -> Any:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f":
        return X  # as check_array would, in a tenth of a small tree's time
    if sparse.issparse(X):
        if X.ndim != 2 or X.dtype.kind not in "biuf":
            raise ValueError(f"A sparse X must be a matrix of real numbers, got {X!r}.")
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = as_array(X)
    # NumPy would turn a list's numbers into text, where any of its values is text.
    dtype = object if has_any_type and isinstance(X, list | tuple) else None
    return check_array(X, dtype=dtype, ensure_all_finite=False, estimator=estimator, input_name="X")


def _refuse_labels(expected: list[Any], given: list[Any]) -> None:
    """In scikit-learn's words, which its checks look for, and with the names."""
    if isinstance(expected[0], str) != isinstance(given[0] if given else "", str):
        return
    lines = ["The feature names should match those that were passed during fit."]
    differences = {
        "Feature names unseen at fit time:": set(given) - set(expected),
        "Feature names seen at fit time, yet now missing:": set(expected) - set(given),
    }
    if not any(differences.values()):
        moved = {new for old, new in zip(expected, given, strict=False) if old != new}
        heading = "Feature names must be in the same order as they were in fit."
        differences = {heading: moved or set(given[len(expected) :])}
    for heading, labels in differences.items():
        names = [f"- {name}" for name in sorted(map(str, labels))]
        lines += [heading, *names[:10], *["- ..."] * (len(names) > 10)] if names else []
    raise ValueError("\n".join(lines) + "\n")


def _named_columns(named: Any, schema: Schema) -> set[int]:
    """The indices that `categorical_features` gives."""
    if named is None:
        return set()
    if isinstance(named, str) or not np.iterable(named):
        raise ValueError(
            f"categorical_features must be a list of names or indices, or a mask, got {named!r}."
        )
    named, n = list(named), schema.n_columns
    if named and all(isinstance(each, bool | np.bool_) for each in named):
        if len(named) != n:
            raise ValueError(f"categorical_features is a mask of {len(named)}, for {n} features.")
        return set(np.flatnonzero(named).tolist())
    index_of = {label: i for i, label in enumerate(schema.labels or ())}
    indices = [index_of.get(each, n) if isinstance(each, str | tuple) else each for each in named]
    if unknown := [
        each
        for each, i in zip(named, indices, strict=True)
        if not isinstance(i, Integral) or not 0 <= int(i) < n
    ]:
        raise ValueError(f"categorical_features names {unknown}, which are not columns of X.")
    return set(map(int, indices))


def _table(
    schema: Schema, data: Any, named: set[int] | None, counts: dict[int, Counter[Any]] | None = None
) -> Table:
    """With `named`, the schema learns its columns on the way."""
    if 0 in data.shape:
        thing = "sample" if data.shape[0] == 0 else "feature"
        raise ValueError(
            f"X has 0 {thing}(s) (shape={data.shape}) while a minimum of 1 is required."
        )
    if sparse.issparse(data):
        if schema.absent_is_missing:
            raise ValueError(
                "This model was trained to take the absent entries of a sparse X as missing, and "
                "forestkit takes them as zeros. Pass a dense X, with NaN for what is missing."
            )
        if named or schema.kinds:
            raise ValueError("A sparse X cannot hold categorical features or dates.")
        return SparseTable(data)
    is_frame = isinstance(data, Frame)
    if not named and not schema.kinds:
        matrix = data.matrix() if is_frame else data
        if matrix is not None and matrix.dtype.kind in "biuf":
            return ArrayTable(matrix)
    columns = data.columns() if is_frame else [*map(Column, data.T)]
    for index, column in enumerate(columns):
        with _naming(schema, index):
            if not is_frame and index not in (named or ()) and index not in schema.kinds:
                column = columns[index] = _parsed(column)
            if named is not None:
                found = schema.learn(index, column, index in named)
                if counts is not None:
                    counts[index] = found
    readers = []
    for index, column in enumerate(columns):
        with _naming(schema, index):
            readers.append(schema.reader(index, column))
    return ColumnTable(readers, data.shape[0])


def _parsed(column: Column) -> Column:
    """An array has no type of its own for each column, so its text must be numbers."""
    if column.numeric_kind:
        return column
    values: Array = column.values
    if values.dtype == object:
        values = np.where([*map(is_missing, values)], np.nan, values)
    try:
        return Column(values.astype(np.float64))
    except ValueError as error:
        hint = "X must hold numbers only, except in the columns that categorical_features names"
        raise ValueError(f"{hint}: {error}") from error


@contextlib.contextmanager
def _naming(schema: Schema, index: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, NotImplementedError, OverflowError) as error:
        raise TypeError(f"{schema.name(index)} cannot be read: {error}") from error
