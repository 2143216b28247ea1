"""A fitted model's methods on a collection, partition by partition."""

import copy
import pickle
from itertools import pairwise
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pandas as pd

from forestkit._data.schema import Schema
from forestkit._typing import Array
from forestkit.dask._partitions import check_collection, is_frame, whole_rows


def predict_lazily(model: Any, name: str, X: Any, arguments: dict[str, Any]) -> Any:
    """A collection of X's kind, or a list of them where the local `model` gives a list."""
    check_collection(X, "X")
    offset = arguments.pop("offset", None)
    example = getattr(_probe(model), name)(np.zeros((1, model._schema.n_features)), **arguments)
    if model.n_jobs is None:
        # Dask has a task for each of its threads.
        model.n_jobs = 1
    empty = _as_one(example)[:0]
    sent = cloudpickle.dumps((model, name, arguments, empty))
    shared = dask.delayed(pickle.loads, pure=False)(sent)
    joined = (_over_frames if is_frame(X) else _over_blocks)(X, offset, shared, empty)
    if not isinstance(example, list):
        return joined
    ends = np.cumsum([0, *(each.shape[1] for each in example)]).tolist()
    return [_columns(joined, start, stop) for start, stop in pairwise(ends)]


def _columns(joined: Any, start: int, stop: int) -> Any:
    if not is_frame(joined):
        return joined[:, start:stop]
    return joined[list(range(start, stop))].rename(columns={j: j - start for j in joined.columns})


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
        if offset.shape[0] == X.shape[0]:
            offset = offset.rechunk({0: X.chunks[0]})
        elif offset.numblocks[0] != X.numblocks[0]:
            raise ValueError(
                f"offset has {offset.shape[0]} rows and X has {X.shape[0]}. Where a length is "
                "unknown (nan), call compute_chunk_sizes(), or give both the same partitions."
            )
    return da.blockwise(
        _predict, axes, X, "ij", offset, "ik"[: np.ndim(offset)] or None, shared, None,
        new_axes=dict(zip(axes[1:], empty.shape[1:], strict=True)),
        concatenate=True, align_arrays=False, meta=empty,
    )  # fmt: skip


def _over_frames(X: Any, offset: Any, shared: Any, empty: Array) -> Any:
    """Dask may join small partitions, so only a frame can be sure to line up with X's source."""
    if np.ndim(offset) and not (is_frame(offset) and offset.npartitions == X.npartitions):
        raise TypeError("For a Dask dataframe, offset must be a number, or columns of that frame.")
    if empty.ndim > 2:
        return X.map_partitions(_predict, offset, shared, meta=empty, enforce_metadata=False)
    meta = _as_frame(empty, X._meta.index)
    return X.map_partitions(_predict_frame, offset, shared, meta=meta, enforce_metadata=False)


def _predict_frame(X: Any, offset: Any, shared: Any) -> Any:
    return _as_frame(_predict(X, offset, shared), X.index)


def _as_frame(result: Array, index: Any) -> Any:
    # pandas would infer a type for labels, and another where a partition is empty.
    dtype = object if result.dtype.kind in "OSU" else None
    return (pd.Series if result.ndim == 1 else pd.DataFrame)(result, index, dtype=dtype)


def _as_one(result: Any) -> Array:
    return np.hstack(result) if isinstance(result, list) else result


def _predict(X: Any, offset: Any, shared: tuple[Any, str, dict[str, Any], Array]) -> Array:
    model, name, arguments, empty = shared
    if not X.shape[0]:
        return empty
    arguments = arguments if offset is None else arguments | {"offset": offset}
    return _as_one(getattr(model, name)(X, **arguments))
