"""Features as numbers, a block at a time, so that no input is converted whole."""

from typing import Any

import numpy as np
from scipy import sparse

from forestkit._data.column import Reader
from forestkit._typing import Array, Integers


def float_type(dtype: np.dtype) -> type:
    """The narrowest that the engine reads, and that loses nothing that float64 would keep."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


class Table:
    """A category's number is its index among its column's, and a missing value's is NaN."""

    n_rows: int
    n_features: int

    def __len__(self) -> int:
        return self.n_rows

    def read(self, rows: slice | Integers, columns: slice) -> Array:
        """A float matrix, which may be a view of the user's."""
        raise NotImplementedError


class ArrayTable(Table):
    def __init__(self, array: Array) -> None:
        self.array = array
        self.n_rows, self.n_features = array.shape

    def read(self, rows: slice | Integers, columns: slice) -> Array:
        return np.require(self.array[rows, columns], float_type(self.array.dtype), ["A", "E"])


class ColumnTable(Table):
    def __init__(self, readers: list[Reader], n_rows: int) -> None:
        self.readers, self.n_rows, self.n_features = readers, n_rows, len(readers)

    def read(self, rows: slice | Integers, columns: slice, n_spare: int = 0) -> Array:
        """With that many more columns, for the caller to fill."""
        readers = self.readers[columns]
        is_run = isinstance(rows, slice)
        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        block = np.empty((len(readers) + n_spare, n_rows))
        for column, read in zip(block, readers, strict=False):
            column[:] = read(rows) if is_run else read(slice(None))[rows]  # type: ignore[arg-type]
        return block.T


class SparseTable(Table):
    """An absent entry is zero. The matrix is CSR or CSC, with sorted indices and no duplicates."""

    def __init__(self, matrix: Any) -> None:
        # A new object, whose checks cannot touch the caller's.
        matrix = (sparse.csc_array if matrix.format == "csc" else sparse.csr_array)(matrix)
        matrix.check_format()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        self.matrix = matrix
        self.n_rows, self.n_features = matrix.shape

    def read(self, rows: slice | Integers, columns: slice) -> Array:
        return self.matrix[rows, columns].toarray().astype(float_type(self.matrix.dtype))
