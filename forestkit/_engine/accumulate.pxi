# Adds rows into buckets: where boosting spends most of its time.

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from forestkit._native.vector cimport (
    LANES, as_bits, lane_bits, load, prefetch, splat, store, to_integer, u64v,
)

cdef enum:
    BLOCK_ROWS = 2048  # enough to pay for bringing a group's buckets into the first-level cache
    MAX_GROUP = 14  # features whose buckets fit that cache together
    MAX_CHOSEN = 4  # columns whose addresses fit the registers


# One pass over a block of rows, for a group of columns.
cdef struct Pass:
    uint64_t* cells
    const uint8_t* codes
    size_t row_bytes, n
    const uint32_t* rows
    const uint64_t* amounts
    # What to fetch into the cache meanwhile.
    const uint8_t* wanted
    size_t wanted_bytes
    const uint32_t* wanted_rows


cdef inline void add_group(Pass p, size_t width) noexcept nogil:
    cdef const uint8_t* row
    cdef uint64_t amount
    cdef uint32_t word = 0
    cdef size_t i, j
    for i in range(p.n):
        prefetch(p.wanted + p.wanted_rows[i] * p.wanted_bytes)
        row, amount = p.codes + p.rows[i] * p.row_bytes, p.amounts[i]
        for j in range(width):
            # Memory ports are the limit, so codes are read four at a time.
            if j % 4 == 0:
                memcpy(&word, row + j, 4)
            p.cells[j * DENSE_STRIDE + (word >> 8 * (j % 4) & 255)] += amount


cdef inline void add_one_of_four_widths(Pass p, size_t width, size_t least) noexcept nogil:
    """A constant width unrolls the loop over columns."""
    if width == least:
        add_group(p, least)
    elif width == least + 1:
        add_group(p, least + 1)
    elif width == least + 2:
        add_group(p, least + 2)
    else:
        add_group(p, least + 3)


cdef inline void add_chosen(Pass p, const uint32_t* columns, size_t width) noexcept nogil:
    """The same for columns that do not lie side by side."""
    cdef size_t[MAX_CHOSEN] offsets
    cdef uint64_t* cells[MAX_CHOSEN]
    cdef const uint8_t* row
    cdef uint64_t amount
    cdef size_t i, j
    for j in range(width):
        offsets[j], cells[j] = columns[j], p.cells + columns[j] * DENSE_STRIDE
    for i in range(p.n):
        prefetch(p.codes + offsets[0] + p.rows[i + LIST_PADDING] * p.row_bytes)
        row, amount = p.codes + p.rows[i] * p.row_bytes, p.amounts[i]
        for j in range(width):
            cells[j][row[offsets[j]]] += amount


cdef inline void run_feature(
    uint64_t* cells, Placement placement, uint64_t total, uint64_t* slots
) noexcept nogil:
    """Move one feature's buckets into running sums. Its last slot is never written."""
    cdef size_t n = placement.n_codes, code = 0, i
    cdef uint64_t reached = 0
    if n == 2:
        slots[0] = total - cells[1] if placement.common_code == 0 else cells[0]
        cells[0] = cells[1] = 0
        return
    if placement.common_code >= 0:
        for i in range(n):
            total -= cells[i]
        cells[placement.common_code] = total
    while code + 4 < n:
        for i in range(4):
            reached += cells[code + i]
            slots[code + i] = reached
        for i in range(4):
            cells[code + i] = 0
        code += 4
    for i in range(code, n - 1):
        reached += cells[i]
        slots[i], cells[i] = reached, 0
    cells[n - 1] = 0


@cython.final
cdef class Accumulator:
    """Packed cells, and three wide planes that take over before those can overflow.

    Whoever reads cells or planes leaves them zero.
    """

    cdef char[CACHE_LINE] _before  # keeps other threads' writes out of its cache lines
    cdef Layout layout
    cdef FixedPoint fixed_point
    cdef Arena arena
    cdef uint64_t* cells
    cdef uint64_t* planes  # count, curvature, descent
    cdef uint64_t* amounts
    cdef uint32_t* chosen  # the columns that a tree needs
    cdef size_t n_chosen
    cdef uint8_t* is_skipped  # by feature
    cdef Integers total  # of all rows added
    cdef int64_t magnitude  # the sum of their descents' sizes
    cdef Integers load  # the magnitudes in the cells
    cdef char[CACHE_LINE] _after

    def __init__(self, Layout layout, FixedPoint fixed_point):
        self.layout, self.fixed_point, self.arena = layout, fixed_point, Arena()
        self.cells = <uint64_t*>self.arena.take(8 * layout.n_cells)
        self.planes = <uint64_t*>self.arena.take(3 * 8 * layout.n_cells)
        self.amounts = <uint64_t*>self.arena.take(8 * BLOCK_ROWS)
        self.chosen = <uint32_t*>self.arena.take(4 * layout.n_columns)
        self.is_skipped = <uint8_t*>self.arena.take(layout.source.n_features)
        self.n_chosen = layout.n_columns

    cdef void choose(self, const uint8_t* is_needed) noexcept nogil:
        """Leave out the columns that hold no needed feature. What they give is then nonsense."""
        cdef const Column* column
        cdef size_t j, k
        cdef bint is_chosen
        self.n_chosen = 0
        for j in range(self.layout.n_columns):
            column = &self.layout.columns[j]
            is_chosen = column.n_features == 0
            for k in range(column.n_features):
                is_chosen |= is_needed[column.features[k]]
            for k in range(column.n_features):
                self.is_skipped[column.features[k]] = not is_chosen
            self.chosen[self.n_chosen] = j
            self.n_chosen += is_chosen

    cdef void add_rows(self, const uint32_t* rows, size_t n) noexcept nogil:
        cdef size_t start = 0, n_gathered = 0, n_more
        self.total = self.load = Integers(0, 0, 0)
        self.magnitude = 0
        while start < n:
            n_more = min(n - start - n_gathered, <size_t>SAFE_ROWS)
            n_more = self.gather(rows + start + n_gathered, n_more, self.amounts + n_gathered)
            n_gathered += n_more
            if not n_more or n_gathered == BLOCK_ROWS or start + n_gathered == n:
                self.add_block(rows + start, n_gathered, n - start - n_gathered)
                start, n_gathered = start + n_gathered, 0
            if not n_more:
                self.unbundle()
                self.spill(self.layout.first_feature, self.layout.stop_feature)
                self.load = Integers(0, 0, 0)
        self.unbundle()

    cdef inline size_t gather(
        self, const uint32_t* rows, size_t n, uint64_t* amounts
    ) noexcept nogil:
        """Fetch the rows' packed amounts and return n, or 0 if the cells have no room for them."""
        cdef const uint64_t* packed = self.fixed_point.packed
        cdef u64v lane_sums = to_integer(splat(0)), lane_sizes = lane_sums, amount, sign
        cdef uint64_t packed_sum = 0, magnitude = 0
        cdef size_t i
        if rows[n - 1] - rows[0] == n - 1:
            memcpy(amounts, packed + rows[0], 8 * n)
        else:
            for i in range(0, n, 4):
                amounts[i], amounts[i + 1] = packed[rows[i]], packed[rows[i + 1]]
                amounts[i + 2], amounts[i + 3] = packed[rows[i + 2]], packed[rows[i + 3]]
        store(amounts + n, splat(0))
        for i from 0 <= i < n by LANES:
            amount = as_bits(load(amounts + i))
            sign = amount >> 63
            lane_sums += amount
            lane_sizes += ((amount ^ -sign) >> DESCENT_SHIFT) + sign
        for i in range(LANES):
            packed_sum += lane_bits(lane_sums, i)
            magnitude += lane_bits(lane_sizes, i)
        cdef Integers sums = unpack(packed_sum)
        if not self.admit(sums, magnitude):
            return 0
        for i in range(n if <size_t>sums.count < n else 0):
            if not amounts[i]:
                amounts[i] = self.add_heavy(rows[i])
        return n

    cdef inline bint admit(self, Integers sums, int64_t magnitude) noexcept nogil:
        """Count some rows in, if the cells have room for them."""
        cdef Integers load = plus(self.load, Integers(sums.count, sums.curvature, magnitude))
        if not fits_packed(load):
            return False
        self.load = load
        self.total = plus(self.total, sums)
        self.magnitude += magnitude
        return True

    cdef void add_block(self, const uint32_t* rows, size_t n, size_t n_following) noexcept nogil:
        cdef size_t n_columns = self.layout.n_columns, group, first, width
        cdef size_t n_groups = (n_columns + MAX_GROUP - 1) // MAX_GROUP
        cdef Pass p
        p.row_bytes, p.n, p.rows, p.amounts = self.layout.row_bytes, n, rows, self.amounts
        if self.n_chosen < n_columns:
            p.cells, p.codes, n_groups = self.cells, self.layout.dense, 0
            for first from 0 <= first < self.n_chosen by MAX_CHOSEN:
                width = self.n_chosen - first
                if width == 1:
                    add_chosen(p, self.chosen + first, 1)
                elif width == 2:
                    add_chosen(p, self.chosen + first, 2)
                elif width == 3:
                    add_chosen(p, self.chosen + first, 3)
                else:
                    add_chosen(p, self.chosen + first, MAX_CHOSEN)
        for group in range(n_groups):
            first = n_columns * group // n_groups
            width = n_columns * (group + 1) // n_groups - first
            p.cells, p.codes = self.cells + first * DENSE_STRIDE, self.layout.dense + first
            p.wanted, p.wanted_bytes, p.wanted_rows = p.codes, p.row_bytes, rows + LIST_PADDING
            if group == 1 and n_following >= n:
                # These codes came with the first group's, so the next block's amounts can come now.
                p.wanted = <uint8_t*>self.fixed_point.packed
                p.wanted_bytes = 8
                p.wanted_rows = rows + n
            if width <= 4:
                add_one_of_four_widths(p, width, 1)
            elif width <= 8:
                add_one_of_four_widths(p, width, 5)
            elif width <= 12:
                add_one_of_four_widths(p, width, 9)
            elif width == 13:
                add_group(p, 13)
            else:
                add_group(p, MAX_GROUP)
        if self.layout.lists is not None:
            self.add_sparse(rows, n)

    cdef void add_sparse(self, const uint32_t* rows, size_t n) noexcept nogil:
        cdef const size_t* starts = self.layout.lists.starts
        cdef const uint32_t* listed = self.layout.lists.numbers
        cdef uint64_t* cells = self.cells
        cdef uint64_t amount
        cdef size_t i, j, k, stop
        for i in range(n):
            amount, j, stop = self.amounts[i], starts[rows[i]], starts[rows[i] + 1]
            while j + 4 <= stop:
                for k in range(4):
                    cells[listed[j + k]] += amount
                j += 4
            for j in range(j, stop):
                cells[listed[j]] += amount

    cdef uint64_t add_heavy(self, size_t row) noexcept nogil:
        """Return the row packed, if the cells have room after all; else add it to the planes."""
        cdef Integers sums = self.fixed_point.heavy_row(row)
        cdef const Column* column
        cdef size_t j, k, f, code
        if self.admit(sums, llabs(sums.descent)):
            return pack(sums)
        self.total, self.magnitude = plus(self.total, sums), self.magnitude + llabs(sums.descent)
        for j in range(self.layout.n_columns):
            column = &self.layout.columns[j]
            if column.n_features == 0:
                code = self.layout.dense[row * self.layout.row_bytes + j]
                self.add_wide(j * DENSE_STRIDE + code, sums)
            for k in range(column.n_features):
                f = column.features[k]
                if not self.is_skipped[f]:
                    code = code_at(&self.layout.source.features[f], row)
                    self.add_wide(self.layout.placements[f].first_cell + code, sums)
        if self.layout.lists is not None:
            for k in range(self.layout.lists.starts[row], self.layout.lists.starts[row + 1]):
                self.add_wide(self.layout.lists.numbers[k], sums)
        return 0

    cdef inline void add_wide(self, size_t cell, Integers sums) noexcept nogil:
        self.planes[cell] += sums.count
        self.planes[self.layout.n_cells + cell] += sums.curvature
        self.planes[2 * self.layout.n_cells + cell] += sums.descent

    cdef void unbundle(self) noexcept nogil:
        """Sum each bundle's cells by its first digit, fold that digit away, and go on."""
        cdef Column column
        cdef Placement placement
        cdef uint64_t* cells
        cdef uint64_t* own
        cdef uint64_t* part
        cdef uint64_t total
        cdef size_t j, k, size, code, i
        for j in range(self.layout.n_columns):
            column, cells = self.layout.columns[j], self.cells + j * DENSE_STRIDE
            if column.n_features <= 1 or self.is_skipped[column.features[0]]:
                continue
            size = column.n_codes
            for k in range(column.n_features - 1):
                placement = self.layout.placements[column.features[k]]
                own, size = self.cells + placement.first_cell, <uint32_t>size // placement.n_codes
                total = 0
                for i in range(size):
                    total += cells[i]
                own[0] = total
                for code in range(1, placement.n_codes):
                    part, total = cells + code * size, 0
                    for i in range(size):
                        total += part[i]
                        cells[i] += part[i]
                    own[code] = total
            placement = self.layout.placements[column.features[column.n_features - 1]]
            memcpy(self.cells + placement.first_cell, cells, 8 * size)
            memset(cells, 0, 8 * column.n_codes)

    cdef void spill(self, size_t first, size_t stop) noexcept nogil:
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

    cdef void write(
        self, size_t first, size_t stop, const size_t* first_slots, Histogram* histogram
    ) noexcept nogil:
        """Move some features' buckets into a histogram."""
        cdef const Placement* placements = self.layout.placements
        cdef uint64_t[HISTOGRAM_WIDTH] totals = [
            self.total.count, self.total.curvature, self.total.descent
        ]
        cdef uint64_t* cells = self.planes
        cdef uint64_t* slots = histogram.planes
        cdef size_t plane, f
        histogram.total, histogram.magnitude = self.total, self.magnitude
        histogram.is_packed = can_pack(histogram)
        if histogram.is_packed:
            cells, totals[0] = self.cells, pack(self.total)
        else:
            self.spill(first, stop)
        for plane in range(1 if histogram.is_packed else <size_t>HISTOGRAM_WIDTH):
            for f in range(first, stop):
                if not self.is_skipped[f]:
                    run_feature(
                        cells + placements[f].first_cell, placements[f], totals[plane],
                        slots + first_slots[f],
                    )
            cells, slots = cells + self.layout.n_cells, slots + histogram.n_slots
