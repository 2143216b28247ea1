"""Lossless shrinking of long arrays of numbers."""

import numpy as np

from forestkit._typing import Array


def _narrowest(array: Array) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.uint16, np.uint32, np.float32):
            if np.dtype(dtype).itemsize < array.itemsize:
                narrow = array.astype(dtype)
                # By their bytes, which tell NaN from no number and -0 from 0.
                if narrow.astype(array.dtype).tobytes() == array.tobytes():
                    return narrow
    return array


def pack(array: Array) -> tuple[Array, Array | None]:
    """Either narrow values, or distinct ones with an index, whichever is less."""
    narrow = _narrowest(array)
    if narrow.itemsize > 1 and array.size > 256:
        distinct, index = np.unique(narrow.view(f"u{narrow.itemsize}"), return_inverse=True)
        index = index.astype(np.min_scalar_type(len(distinct)))
        if distinct.nbytes + index.nbytes < narrow.nbytes:
            return distinct.view(narrow.dtype), index
    return narrow, None
