# Rows that a node had to sort by a feature stay in that order, through the partitions below it.
#
# That costs a little for each such feature at each split, where sorting again costs many times as
# much but only for the features that a node draws.

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from forestkit._native.vector cimport lowest_bit

cdef enum:
    MAX_FEATURES_PER_DRAWN = 7
    ROWS_PER_UNDRAWN = 14  # what keeping a list costs beyond its rows, in rows sorted


@cython.final
cdef class SortedLists:
    """A list for each feature, in which a node's rows have the same span as in its RowSet."""

    cdef Arena arena
    cdef Sorted* lists
    cdef Sorted spare
    cdef uint8_t* goes_right
    cdef size_t n_rows, n_features
    cdef size_t min_rows  # smaller nodes sort for themselves

    def __init__(self, Source source, limits):
        self.arena, self.n_rows, self.n_features = Arena(), source.n_rows, source.n_features
        per_drawn = source.n_features / <double>limits.max_features
        self.min_rows = max(2, int(ROWS_PER_UNDRAWN * (per_drawn - 1)))
        if limits.random_thresholds or source.has_sparse or per_drawn > MAX_FEATURES_PER_DRAWN:
            self.min_rows = source.n_rows
        self.lists = <Sorted*>self.arena.take(source.n_features * sizeof(Sorted))
        self.goes_right = <uint8_t*>self.arena.take(source.n_rows)
        self.allocate(&self.spare)

    cdef int allocate(self, Sorted* rows) except -1 nogil:
        cdef size_t stride = round_up(self.n_rows + LIST_PADDING, 32) + 16
        rows.keys = <uint32_t*>self.arena.take(2 * 4 * stride)
        rows.rows = rows.keys + stride
        return 0

    cdef inline bint serves(self, size_t n_rows) noexcept nogil:
        return n_rows > self.min_rows

    cdef inline Sorted of_node(self, size_t f, size_t start) noexcept nogil:
        return Sorted(self.lists[f].keys + start, self.lists[f].rows + start)

    cdef int keep(self, size_t f, size_t start, Sorted order, size_t n) except -1 nogil:
        if self.lists[f].keys == NULL:
            self.allocate(&self.lists[f])
        memcpy(self.lists[f].keys + start, order.keys, 4 * n)
        memcpy(self.lists[f].rows + start, order.rows, 4 * n)
        return 0

    cdef void divide(
        self, const uint32_t* rows, size_t start, size_t n_left, size_t n, const uint8_t* kept
    ) noexcept nogil:
        """Follow a partition of `rows`, in the features whose bit is set."""
        cdef uint8_t* goes_right = self.goes_right
        cdef bint is_marked = False
        cdef unsigned bits
        cdef size_t byte, i
        for byte in range((self.n_features + 7) // 8):
            bits = kept[byte]
            if bits and not is_marked:
                is_marked = True
                for i in range(n_left):
                    goes_right[rows[i]] = False
                for i in range(n_left, n):
                    goes_right[rows[i]] = True
            while bits:
                partition_rows(
                    goes_right, 1, 1, self.of_node(8 * byte + lowest_bit(bits), start), n,
                    self.spare, True, NULL,
                )
                bits &= bits - 1
