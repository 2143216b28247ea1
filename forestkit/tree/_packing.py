"""Lossless shrinking of a tree's arrays, for pickles."""

import numpy as np

from forestkit._typing import Array


def _narrowest(array: Array) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.uint16, np.uint32, np.float32):
            if np.dtype(dtype).itemsize < array.itemsize and (array.astype(dtype) == array).all():
                return array.astype(dtype)
    return np.ascontiguousarray(array)


def pack(array: Array) -> tuple[str, Array, Array | None]:
    """Its dtype, and either narrow values or distinct ones with an index, whichever is less."""
    narrow = _narrowest(array)
    if narrow.itemsize > 2 and array.size > 256:
        distinct, index = np.unique(narrow, return_inverse=True)
        index = index.astype(np.min_scalar_type(len(distinct)))
        if distinct.nbytes + index.nbytes < narrow.nbytes:
            return array.dtype.name, distinct, index
    return array.dtype.name, narrow, None


def unpack(dtype: str, values: Array, index: Array | None) -> Array:
    return np.array(values if index is None else values[index], dtype, order="C")
