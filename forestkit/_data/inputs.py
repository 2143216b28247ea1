"""Checks of the targets, weights and other per-row arrays that `fit` takes."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from narwhals.dependencies import is_pyarrow_chunked_array, is_pyarrow_table
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array, column_or_1d, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from forestkit._data.column import Column
from forestkit._data.limits import check_limit
from forestkit._data.values import NUMBERS, in_order, is_missing, kind_of
from forestkit._plugin import Columns
from forestkit._typing import Array, Floats, Integers

# Gains multiply several weights and targets, which must neither overflow nor vanish.
_WEIGHT_RANGE = (1e-50, 1e50)
_LARGEST_TARGET = 1e70


def as_array(given: Any) -> Array:
    """As `np.asarray`, which would put other values in the place of some missing ones."""
    if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
        gap = np.nan if given.dtype.kind in "biuf" else np.array(None)
        return np.where(given.mask, gap, given.data)
    if is_pyarrow_table(given) and given.num_columns:
        return np.column_stack([*map(as_array, given.columns)])
    array = np.asarray(given.combine_chunks() if is_pyarrow_chunked_array(given) else given)
    if isinstance(given, list | tuple) and array.dtype.kind in "SU":
        # NumPy turns numbers and NaN into text, where any value is text.
        objects = np.array(given, object)
        return array if all(isinstance(each, str | bytes) for each in objects.flat) else objects
    return array


def check_target(estimator: BaseEstimator, y: Any, n_rows: int, multi_output: bool) -> Array:
    """y with one row for each output."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    if sparse.issparse(y):
        raise ValueError("y is sparse; pass it as a dense array.")
    target = as_array(y)
    if target.dtype.kind == "c":
        raise ValueError("Complex data not supported, as y.")
    if target.ndim != 1 and not (multi_output and target.ndim == 2 and target.size):
        target = column_or_1d(target, warn=True)
    if len(target) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: [{n_rows}, {len(target)}]."
        )
    by_output = np.ascontiguousarray(target.reshape(n_rows, -1).T)
    if is_classifier(estimator):
        return by_output
    try:
        if by_output.dtype == object and any(map(is_missing, by_output.flat)):
            raise ValueError("Input y contains missing values.")
        if by_output.dtype.kind in "mM":
            raise ValueError(f"its type is {by_output.dtype}.")
        by_output = check_array(by_output, dtype=np.float64, input_name="y")
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold finite numbers for regression: {error}") from error
    if max(by_output.max(), -by_output.min()) > _LARGEST_TARGET:
        raise ValueError(f"y has values beyond ±{_LARGEST_TARGET}; rescale it.")
    return by_output


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    try:
        sample_weight = as_array(sample_weight)
        if sample_weight.dtype.kind != "c":
            sample_weight = sample_weight.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from error
    if sample_weight.ndim == 0:
        sample_weight = np.full(n_rows, sample_weight)
    weight = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, allow_nd=True, input_name="sample_weight"
    )
    if weight.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"sample_weight has the shape {weight.shape}, but X has {n_rows} rows.")
    if weight.min() < 0:
        raise ValueError("sample_weight has negative values.")
    if weight.max() == 0:
        raise ValueError("sample_weight must give at least one row a weight above zero.")
    if not _WEIGHT_RANGE[0] <= weight.max() <= _WEIGHT_RANGE[1]:
        raise ValueError(f"The largest sample_weight must lie within {_WEIGHT_RANGE}; rescale it.")
    return np.require(weight.ravel(), requirements=["A", "C", "E"])


def encode_classes(y: Array) -> tuple[list[Array], Integers]:
    """Each output's sorted classes, of the type given, and y as indices into them."""
    classes, codes = zip(*map(_encode_labels, y), strict=True)
    return list(classes), codes[0][np.newaxis] if len(y) == 1 else np.stack(codes)


def _encode_labels(labels: Array) -> tuple[Array, Integers]:
    if labels.dtype == object:
        levels = Column(labels).levels
        values = in_order(levels.values)
        classes = np.fromiter(values, object, len(values))
        index_of = {value: index for index, value in enumerate(values)}
        codes = levels.reader([index_of[value] for value in levels.values])(slice(None))
        has_missing = np.isnan(codes).any()
        numbers = classes.astype(np.float64) if kind_of(values) == NUMBERS else None
    else:
        classes = np.unique(labels)
        is_coded = labels.dtype in (np.int32, np.int64) and np.array_equal(
            classes, range(len(classes))
        )
        codes = labels if is_coded else classes.searchsorted(labels)
        has_missing = classes[-1] != classes[-1]
        numbers = classes if classes.dtype.kind == "f" else None
    if has_missing:
        raise ValueError("Input y contains NaN or another missing value.")
    if numbers is not None and not np.isfinite(numbers).all():
        raise ValueError("Input y contains infinity.")
    check_limit("y", len(classes), "classes")
    if numbers is not None and (numbers % 1).any():
        raise ValueError(
            "Unknown label type: continuous. y holds fractions, which suit a regressor; to use "
            "them as classes, pass them as strings."
        )
    if len(labels) > 20 and len(classes) > len(labels) / 2:
        # For its warning that this looks like regression.
        check_classification_targets(codes)
    return classes, codes if codes is labels else codes.astype(np.int32)


def with_class_weights(
    weight: Floats | None,
    class_weight: Any,
    classes: list[Array],
    codes: Integers,
    by_weight: bool = True,
) -> Floats | None:
    """The rows' weights times their classes'. "balanced" counts weight, or else rows."""
    if class_weight is None:
        return weight
    factors = weigh_classes(class_weight, classes, codes, weight if by_weight else None)
    return check_weights(factors if weight is None else factors * weight, len(factors))


def weigh_classes(
    class_weight: Any, classes: list[Array], codes: Integers, balance_by: Floats | None
) -> Floats:
    """Each row's class weight, multiplied over the outputs."""
    by_output = class_weight if isinstance(class_weight, list) else [class_weight]
    if isinstance(class_weight, str):
        by_output *= len(classes)
    elif not all(
        isinstance(rule, dict) and all(isinstance(factor, Real) for factor in rule.values())
        for rule in by_output
    ):
        raise ValueError(f"class_weight must map classes to numbers, got {class_weight!r}.")
    if len(by_output) != len(classes):
        raise ValueError(f"class_weight needs one dict for each of y's {len(classes)} outputs.")
    weight = np.ones(codes.shape[1])
    for rule, names, code in zip(by_output, classes, codes, strict=True):
        if isinstance(rule, str):
            totals = np.bincount(code, balance_by, len(names))
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)
        else:
            factors = compute_class_weight(rule, classes=names, y=names)
        weight *= factors[code]
    if not (weight.min() >= 0 and 0 < weight.max() < np.inf):
        raise ValueError("class_weight must be finite, not negative, and not all zero.")
    return weight


def check_columns(given: dict[str, ArrayLike], needed: Collection[str], n_rows: int) -> Columns:
    """The extra per-row arrays that plugins declare, as read-only arrays."""
    if unknown := sorted(set(given) - set(needed)):
        raise ValueError(
            f"fit() got {unknown}, which its criterion or loss does not take; the columns that "
            f"they declare are {sorted(needed)}."
            + " Boosting takes validation rows as X_val and y_val."
            * ("eval_set" in unknown)
        )
    if missing := sorted(name for name in needed if given.get(name) is None):
        raise ValueError(
            f"The criterion or loss needs {missing}: pass fit(X, y, {missing[0]}=...)."
        )
    columns = {name: as_array(column).copy() for name, column in given.items()}
    for name, column in columns.items():
        if column.shape[:1] != (n_rows,):
            raise ValueError(f"{name} has the shape {column.shape}, but X has {n_rows} rows.")
        column.flags.writeable = False
    return columns
