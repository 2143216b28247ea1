# The same codes for the columns of a CSC matrix, from its entries alone.

from libc.float cimport DBL_MIN


def find_sparse_bounds(
    const Py_ssize_t[::1] starts, const uint32_t[::1] rows, const floating[::1] data,
    const double[::1] weight, size_t max_bins,
):
    """All columns' bounds in one array, and where each column's begin. Weightless rows aside."""
    cdef size_t n_columns = len(starts) - 1, room = np.diff(starts).max() + 1, n, i, j
    cdef size_t n_weighty = np.count_nonzero(weight)
    cdef double total = np.sum(weight), listed
    cdef Py_ssize_t[::1] firsts = np.zeros(n_columns + 1, np.intp)
    cdef double[::1] bounds = np.empty(len(data) + n_columns)
    cdef cnp.ndarray work = np.empty((5, room)), unsorted = work[0], order
    cdef double* values = <double*>cnp.PyArray_DATA(work)
    cdef double* weights = values + room
    cdef double* column = values + 2 * room
    cdef const Py_ssize_t* places
    for j in range(n_columns):
        n, listed = 0, 0
        for i in range(starts[j], starts[j + 1]):
            values[n], weights[n] = data[i], weight[rows[i]]
            listed += weights[n]
            n += weights[n] > 0
        if n < n_weighty:
            values[n], weights[n], n = 0, max(total - listed, DBL_MIN), n + 1
        column[0], column[room] = values[0], weights[0]
        if n > 1:
            order = unsorted[:n].argsort()
            places = <Py_ssize_t*>cnp.PyArray_DATA(order)
            for i in range(n):
                column[i], column[room + i] = values[places[i]], weights[places[i]]
        firsts[j + 1] = firsts[j] + bound_codes(
            column, column + room, n, max_bins, &bounds[firsts[j]], column + 2 * room
        )
    return np.array(bounds[:firsts[n_columns]]), np.asarray(firsts)


def encode_sparse(
    const Py_ssize_t[::1] starts, const uint32_t[::1] rows, const floating[::1] data,
    const double[::1] bounds, const Py_ssize_t[::1] firsts,
):
    """Each entry's code, each column's code for zero, and whether each has gaps."""
    cdef size_t n_columns = len(starts) - 1, start, n, j
    cdef uint32_t[::1] codes = np.empty(len(rows) + 1, np.uint32)
    cdef uint32_t[::1] zero_codes = np.empty(n_columns, np.uint32)
    cdef uint8_t[::1] has_missing = np.empty(n_columns, np.uint8)
    cdef double[::1] tile = np.zeros(TILE_ROWS)
    cdef double* values = &tile[0]
    cdef uint32_t[TILE_ROWS] ranks
    cdef Column column
    with nogil:
        for j in range(n_columns):
            column = Column(&bounds[firsts[j]], firsts[j + 1] - firsts[j], 4, NULL, False)
            values[0] = 0
            count_below(column.bounds, column.n_codes - 1, values, 1, ranks)
            zero_codes[j] = ranks[0]
            for start from <size_t>starts[j] <= start < <size_t>starts[j + 1] by TILE_ROWS:
                n = min(starts[j + 1] - start, <size_t>TILE_ROWS)
                read_column(&data[start], sizeof(floating), n, values)
                count_below(column.bounds, column.n_codes - 1, values, n, ranks)
                write_codes(&column, values, ranks, n, &codes[start])
            has_missing[j] = column.has_missing
    return np.asarray(codes)[:len(rows)], np.asarray(zero_codes), np.asarray(has_missing)
