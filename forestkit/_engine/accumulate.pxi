# Adds one shard's rows into buckets: where boosting spends most of its time.

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy

from forestkit._native.vector cimport prefetch

cdef enum:
    BLOCK_ROWS = 2048  # enough to pay for bringing a group's buckets into the first-level cache
    MAX_GROUP = 14  # features whose buckets fit that cache together


cdef inline void add_group(
    uint64_t* cells, const uint8_t* codes, size_t row_bytes, const uint32_t* rows,
    const uint64_t* amounts, size_t n, size_t width,
) noexcept nogil:
    cdef const uint8_t* row
    cdef uint64_t amount
    cdef uint32_t word = 0
    cdef size_t i, j
    for i in range(n):
        prefetch(codes + rows[i + PREFETCH_ROWS] * row_bytes)
        row, amount = codes + rows[i] * row_bytes, amounts[i]
        for j in range(width):
            # Memory ports are the limit, so codes are read four at a time.
            if j % 4 == 0:
                memcpy(&word, row + j, 4)
            cells[j * DENSE_STRIDE + (word >> 8 * (j % 4) & 255)] += amount


cdef inline void add_group_of_up_to_4(
    uint64_t* cells, const uint8_t* codes, size_t row_bytes, const uint32_t* rows,
    const uint64_t* amounts, size_t n, size_t width, size_t least,
) noexcept nogil:
    """A constant width unrolls the loop over features."""
    if width == least:
        add_group(cells, codes, row_bytes, rows, amounts, n, least)
    elif width == least + 1:
        add_group(cells, codes, row_bytes, rows, amounts, n, least + 1)
    elif width == least + 2:
        add_group(cells, codes, row_bytes, rows, amounts, n, least + 2)
    else:
        add_group(cells, codes, row_bytes, rows, amounts, n, least + 3)


@cython.final
cdef class Accumulator:
    """Packed cells, and three wide planes that take over before those can overflow.

    Whoever reads cells or planes leaves them zero.
    """

    cdef Layout layout
    cdef FixedPoint fixed_point
    cdef Arena arena
    cdef uint64_t* cells
    cdef uint64_t* planes  # count, curvature, descent
    cdef uint64_t* amounts
    cdef Integers total  # of all rows added
    cdef Integers load  # the magnitudes in the cells
    cdef bint has_spilled

    def __init__(self, Layout layout, FixedPoint fixed_point):
        self.layout, self.fixed_point, self.arena = layout, fixed_point, Arena()
        self.cells = <uint64_t*>self.arena.take(8 * layout.n_cells)
        self.planes = <uint64_t*>self.arena.take(3 * 8 * layout.n_cells)
        self.amounts = <uint64_t*>self.arena.take(8 * BLOCK_ROWS)

    cdef void add_rows(self, const uint32_t* rows, size_t n) noexcept nogil:
        cdef size_t start = 0, n_gathered = 0, n_more, i
        cdef const uint64_t* packed = self.fixed_point.packed
        cdef const uint32_t* more
        cdef uint64_t* amounts
        cdef uint64_t amount, packed_sum
        cdef int64_t magnitude
        cdef Integers sums, load
        self.total = self.load = Integers(0, 0, 0)
        self.has_spilled = False
        while start + n_gathered < n:
            more, amounts = rows + start + n_gathered, self.amounts + n_gathered
            n_more = min(n - start - n_gathered, <size_t>SAFE_ROWS)
            packed_sum = magnitude = 0
            for i in range(n_more):
                amount = packed[more[i]]
                amounts[i] = amount
                packed_sum += amount
                magnitude += llabs(<int64_t>amount >> DESCENT_SHIFT)
            sums = unpack(packed_sum)
            load = plus(self.load, Integers(sums.count, sums.curvature, magnitude))
            if fits_packed(load):
                self.total, self.load = plus(self.total, sums), load
                n_gathered += n_more
                for i in range(n_more if <size_t>sums.count < n_more else 0):
                    if not amounts[i]:
                        self.add_heavy(more[i])
            if not fits_packed(load) or n_gathered == BLOCK_ROWS or start + n_gathered == n:
                self.add_block(rows + start, n_gathered)
                start, n_gathered = start + n_gathered, 0
            if not fits_packed(load):
                self.spill()

    cdef void add_block(self, const uint32_t* rows, size_t n) noexcept nogil:
        cdef size_t n_dense = self.layout.n_dense, row_bytes = self.layout.row_bytes
        cdef size_t n_groups = (n_dense + MAX_GROUP - 1) // MAX_GROUP, group, first, width, i, j
        cdef const size_t* starts = self.layout.sparse_starts
        cdef const uint32_t* sparse_cells = self.layout.sparse_cells
        cdef const uint64_t* amounts = self.amounts
        cdef const uint8_t* codes
        cdef uint64_t* cells
        cdef uint64_t amount
        for group in range(n_groups):
            first = n_dense * group // n_groups
            width = n_dense * (group + 1) // n_groups - first
            cells, codes = self.cells + first * DENSE_STRIDE, self.layout.dense + first
            if width <= 2:
                add_group(cells, codes, row_bytes, rows, amounts, n, width)
            elif width <= 6:
                add_group_of_up_to_4(cells, codes, row_bytes, rows, amounts, n, width, 3)
            elif width <= 10:
                add_group_of_up_to_4(cells, codes, row_bytes, rows, amounts, n, width, 7)
            else:
                add_group_of_up_to_4(cells, codes, row_bytes, rows, amounts, n, width, 11)
        cells = self.cells
        for i in range(n if starts != NULL else 0):
            amount = amounts[i]
            for j in range(starts[rows[i]], starts[rows[i] + 1]):
                cells[sparse_cells[j]] += amount

    cdef inline void add_to_planes(self, size_t cell, Integers sums) noexcept nogil:
        self.planes[cell] += sums.count
        self.planes[self.layout.n_cells + cell] += sums.curvature
        self.planes[2 * self.layout.n_cells + cell] += sums.descent

    cdef void add_heavy(self, size_t row) noexcept nogil:
        cdef Integers sums = self.fixed_point.heavy_row(row)
        cdef const uint8_t* codes = self.layout.dense + row * self.layout.row_bytes
        cdef size_t j
        self.total, self.has_spilled = plus(self.total, sums), True
        for j in range(self.layout.n_dense):
            self.add_to_planes(j * DENSE_STRIDE + codes[j], sums)
        if self.layout.sparse_starts != NULL:
            for j in range(self.layout.sparse_starts[row], self.layout.sparse_starts[row + 1]):
                self.add_to_planes(self.layout.sparse_cells[j], sums)

    cdef void spill(self) noexcept nogil:
        self.spill_features(0, self.layout.source.n_features)
        self.load, self.has_spilled = Integers(0, 0, 0), True

    cdef void spill_features(self, size_t first, size_t stop) noexcept nogil:
        cdef uint64_t* cells = self.cells
        cdef uint64_t* counts = self.planes
        cdef uint64_t* curvatures = counts + self.layout.n_cells
        cdef uint64_t* descents = curvatures + self.layout.n_cells
        cdef Placement placement
        cdef Integers sums
        cdef size_t f, cell
        for f in range(first, stop):
            placement = self.layout.placements[f]
            for cell in range(placement.first_cell, placement.first_cell + placement.n_codes):
                sums, cells[cell] = unpack(cells[cell]), 0
                counts[cell] += sums.count
                curvatures[cell] += sums.curvature
                descents[cell] += sums.descent
