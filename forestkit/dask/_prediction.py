"""A fitted model's methods on a collection, partition by partition."""

import copy
import pickle
from itertools import pairwise
from typing import Any

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np

from forestkit._data.schema import Schema
from forestkit._typing import Array
from forestkit.dask._partitions import whole_rows


def predict_lazily(model: Any, name: str, X: Any, arguments: dict[str, Any]) -> Any:
    """A Dask array, or a list of them where the local `model` gives a list."""
    offset = arguments.pop("offset", None)
    example = getattr(_probe(model), name)(np.zeros((1, model._schema.n_features)), **arguments)
    if model.n_jobs is None:
        # Dask has a task for each of its threads.
        model.n_jobs = 1
    empty = _as_one(example)[:0]
    sent = cloudpickle.dumps((model, name, arguments, empty))
    shared = dask.delayed(pickle.loads, pure=False)(sent)
    joined = (_over_blocks if isinstance(X, da.Array) else _over_frames)(X, offset, shared, empty)
    if not isinstance(example, list):
        return joined
    ends = np.cumsum([0, *(each.shape[1] for each in example)]).tolist()
    return [joined[:, start:stop] for start, stop in pairwise(ends)]


def _probe(model: Any) -> Any:
    """A copy that takes any row of plain numbers, to show the shape and type of a result."""
    model._fitted_ensemble()
    probe = copy.copy(model)
    probe._schema = Schema(model._schema.n_features)
    probe._needs_offset, probe._offset_column = False, None
    return probe


def _over_blocks(X: Any, offset: Any, shared: Any, empty: Array) -> Any:
    X, axes = whole_rows(X), "iab"[: empty.ndim]
    if np.ndim(offset):
        offset = whole_rows(da.asarray(offset))
        offset = offset if np.isnan(X.shape[0]) else offset.rechunk({0: X.chunks[0]})
    return da.blockwise(
        _predict, axes, X, "ij", offset, "ik"[: np.ndim(offset)] or None, shared, None,
        new_axes=dict(zip(axes[1:], empty.shape[1:], strict=True)),
        concatenate=True, align_arrays=False, meta=empty,
    )  # fmt: skip


def _over_frames(X: Any, offset: Any, shared: Any, empty: Array) -> Any:
    if not (offset is None or np.isscalar(offset) or isinstance(offset, dd.Series | dd.DataFrame)):
        raise TypeError("For a Dask dataframe, offset must be a number, or columns of that frame.")
    return X.map_partitions(_predict, offset, shared, meta=empty, enforce_metadata=False)


def _as_one(result: Any) -> Array:
    return np.hstack(result) if isinstance(result, list) else result


def _predict(X: Any, offset: Any, shared: tuple[Any, str, dict[str, Any], Array]) -> Array:
    model, name, arguments, empty = shared
    if not X.shape[0]:
        return empty
    arguments = arguments if offset is None else arguments | {"offset": offset}
    return _as_one(getattr(model, name)(X, **arguments))
