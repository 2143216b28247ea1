# Byte codes arranged row by row, so that histograms take as few adds as can be.
#
# A column holds one feature, or several that have few codes, as the digits of one number. A feature
# with one code in nearly all rows needs only its others added, and that one follows by subtraction.
# Such features share a column where they exclude each other, and otherwise each row lists them.

import math

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memset

from forestkit._native._team cimport Team

cdef enum:
    # Not a power of two: columns that use few codes would all compete for the same cache sets.
    DENSE_STRIDE = 264
    SAMPLED_ROWS = 256
    LAYOUT_TILE = 1024
    MIN_ADDS_SAVED = 12  # a row's list ends in a mispredicted branch, which costs about so many
    ADDS_PER_LISTED = 2

cdef struct Placement:
    uint32_t first_cell  # where its buckets start in an accumulator
    uint32_t n_codes  # the missing code included, if it occurs
    int common_code  # -1 unless that is left to subtraction

cdef struct Column:
    const uint32_t* features  # the most significant digit first; none for an exclusive bundle
    size_t n_features, n_codes


cdef size_t commonest_code(const Feature* feature, size_t n_rows, double* share) noexcept nogil:
    """Of a dense feature, from a sample."""
    cdef size_t step = max(1, n_rows // SAMPLED_ROWS), common = 0, i
    cdef size_t n_sampled = (n_rows + step - 1) // step
    cdef uint32_t[256] counts
    memset(counts, 0, 4 * count_codes(feature))
    for i in range(n_sampled):
        counts[(<uint8_t*>feature.codes)[i * step]] += 1
    for i in range(count_codes(feature)):
        common = i if counts[i] > counts[common] else common
    share[0] = counts[common] / <double>n_sampled
    return common


cdef int list_rows(Feature* feature, size_t n_rows, size_t common, Arena arena) except -1:
    """Make a dense feature sparse."""
    cdef const uint8_t* codes = <uint8_t*>feature.codes
    cdef uint32_t n = 0
    cdef size_t row
    for row in range(n_rows):
        n += codes[row] != <uint8_t>common
    cdef uint32_t* rows = <uint32_t*>arena.take(5 * <size_t>n + 4)
    cdef uint8_t* listed = <uint8_t*>(rows + n + 1)
    feature.codes, feature.rows, feature.n_listed, feature.common_code = listed, rows, n, common
    for row in range(n_rows):
        rows[0] = row
        rows += codes[row] != <uint8_t>common
    for row in range(n):
        listed[row] = codes[feature.rows[row]]
    return 0


@cython.final
cdef class Layout:
    cdef Source source
    cdef Arena arena
    cdef Placement* placements
    cdef Column* columns
    cdef size_t first_feature, stop_feature, n_cells, n_columns, row_bytes
    cdef readonly double adds_per_row
    cdef uint8_t* dense
    cdef RowLists lists  # of cells; None if no feature is listed

    def __init__(self, Source source, features, size_t node_rows, Team team):
        """For a range of the features. `node_rows` is how many rows a typical node adds up."""
        cdef Arena scratch = Arena()
        cdef size_t n_rows = source.n_rows, f
        self.source, self.arena = source, Arena()
        self.first_feature, self.stop_feature = features.start, features.stop
        self.placements = <Placement*>self.arena.take(source.n_features * sizeof(Placement))
        # Copies of our features, which are sparse where that might pay. Others' are blank.
        cdef Feature* views = <Feature*>scratch.take(source.n_features * sizeof(Feature))
        memcpy(
            views + self.first_feature, source.features + self.first_feature,
            len(features) * sizeof(Feature),
        )
        # Each node pays for taking a bundle apart, so it should have more rows than that has codes.
        most_codes = min(max(node_rows, 16), 256)
        n_codes = {f: count_codes(&views[f]) for f in features}
        as_digit = {f: min(1, 1.5 * math.log(n, most_codes)) for f, n in n_codes.items()}
        as_listed = self.survey(views, as_digit, scratch)
        exclusive = [
            members for members in bundle_exclusive(views, source.n_features, n_rows)
            if sum([as_digit[f] if source.features[f].rows == NULL else as_listed[f]
                    for f in members]) > 1
            and sum([as_listed[f] for f in members]) > 1
        ]
        bundled = {f for members in exclusive for f in members}
        listed = set(as_listed) - bundled
        saving = sum([as_digit[f] - as_listed[f] for f in listed])
        if not source.has_sparse and saving < MIN_ADDS_SAVED:
            listed = set()
        digits = [f for f in features if f not in bundled and f not in listed]
        self.place(views, bundle_digits(n_codes, digits, most_codes), exclusive, listed)
        # No row should straddle two cache lines if it can fit one.
        self.row_bytes = round_up(self.n_columns, 8 if self.n_columns <= 8 else 16)
        self.dense = <uint8_t*>self.arena.take(n_rows * self.row_bytes)
        self.adds_per_row = self.n_columns
        with nogil:
            team.run(transpose_tile, <void*>self, (n_rows + LAYOUT_TILE - 1) // LAYOUT_TILE)
        for f in bundled:
            self.write_bundled(&views[f], self.placements[f].first_cell)
        if listed:
            self.make_lists(views, listed, scratch)

    cdef dict survey(self, Feature* views, dict as_digit, Arena scratch):
        """Make those sparse that would take fewer adds a row if listed, and say how many."""
        cdef size_t n_rows = self.source.n_rows, f, common
        cdef double share = 0
        as_listed = {}
        for f in range(self.first_feature, self.stop_feature):
            if views[f].rows == NULL:
                common = commonest_code(&views[f], n_rows, &share)
                if ADDS_PER_LISTED * (1 - share) >= as_digit[f]:
                    continue
                list_rows(&views[f], n_rows, common, scratch)
            as_listed[f] = ADDS_PER_LISTED * <double>views[f].n_listed / n_rows
        return as_listed

    cdef int place(self, const Feature* views, list digits, list exclusive, set listed) except -1:
        """Digits and listed features get cells of their own; others are summed in their column."""
        cdef uint32_t* members = <uint32_t*>self.arena.take(4 * self.source.n_features)
        cdef size_t f = 0, cell
        self.n_columns = len(digits) + len(exclusive)
        self.n_cells = self.n_columns * DENSE_STRIDE
        self.columns = <Column*>self.arena.take(self.n_columns * sizeof(Column))
        for j, features in enumerate(digits):
            self.columns[j] = Column(members, len(features), 1)
            for f in features:
                members[0], members = f, members + 1
                self.columns[j].n_codes *= count_codes(&views[f])
                cell = j * DENSE_STRIDE if len(features) == 1 else self.take_cells(&views[f])
                self.placements[f] = Placement(cell, count_codes(&views[f]), -1)
        for j, features in enumerate(exclusive, len(digits)):
            cell = j * DENSE_STRIDE + 1
            for f in features:
                self.placements[f] = Placement(cell, count_codes(&views[f]), views[f].common_code)
                cell += count_codes(&views[f])
        for f in sorted(listed):
            cell = self.take_cells(&views[f])
            self.placements[f] = Placement(cell, count_codes(&views[f]), views[f].common_code)
        return 0

    cdef inline size_t take_cells(self, const Feature* feature) noexcept:
        self.n_cells += count_codes(feature)
        return self.n_cells - count_codes(feature)

    cdef void transpose_tile(self, size_t tile) noexcept nogil:
        cdef size_t start = tile * LAYOUT_TILE
        cdef size_t n = min(<size_t>LAYOUT_TILE, self.source.n_rows - start)
        cdef size_t row_bytes = self.row_bytes, j, k, f, i
        cdef uint8_t[LAYOUT_TILE] numbers
        cdef uint8_t* dense = self.dense + start * row_bytes
        cdef const uint8_t* codes
        cdef uint8_t radix
        for j in range(self.n_columns):
            memset(numbers, 0, n)
            for k in range(self.columns[j].n_features):
                f = self.columns[j].features[k]
                codes, radix = (
                    <uint8_t*>self.source.features[f].codes + start, self.placements[f].n_codes
                )
                for i in range(n):
                    numbers[i] = numbers[i] * radix + codes[i]
            for i in range(n):
                dense[i * row_bytes + j] = numbers[i]

    cdef void write_bundled(self, const Feature* feature, size_t first_cell) noexcept:
        cdef uint8_t* column = self.dense + first_cell // DENSE_STRIDE
        cdef size_t i
        for i in range(feature.n_listed):
            column[feature.rows[i] * self.row_bytes] = (
                first_cell % DENSE_STRIDE + code_at(feature, i)
            )

    cdef int make_lists(self, Feature* views, set listed, Arena scratch) except -1:
        cdef uint32_t* first_cells = <uint32_t*>scratch.take(4 * self.source.n_features)
        cdef size_t n_rows = self.source.n_rows, f
        for f in range(self.first_feature, self.stop_feature):
            first_cells[f] = self.placements[f].first_cell
            if f not in listed:
                views[f].rows = NULL
        self.lists = RowLists()
        self.lists.fill(n_rows, views, self.source.n_features, first_cells)
        self.adds_per_row += <double>self.lists.starts[n_rows] / n_rows
        return 0


cdef int transpose_tile(void* layout, size_t tile) except -1 nogil:
    (<Layout>layout).transpose_tile(tile)
    return 0
