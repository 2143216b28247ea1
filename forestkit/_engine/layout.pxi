# Byte codes arranged row by row, so that histograms take as few adds as can be.
#
# A dense column holds one feature, or a bundle of several that have few codes, as the digits of one
# number. Where many features have one code in nearly all rows they are sparse instead: a row lists
# its other codes only, and the common one is found by subtraction.

import math

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from forestkit._native._team cimport Team

cdef enum:
    # Not a power of two: columns that use few codes would all compete for the same cache sets.
    DENSE_STRIDE = 264
    SAMPLED_ROWS = 256
    LAYOUT_TILE = 1024
    MIN_ADDS_SAVED = 12  # a row's list ends in a mispredicted branch, which costs about so many

cdef struct Placement:
    uint32_t first_cell  # where its buckets start in an accumulator
    uint32_t n_codes  # the missing code included, if it occurs
    int common_code  # -1 unless sparse

cdef struct Column:
    const uint32_t* features  # the most significant digit first
    size_t n_features, n_codes


def bundle(dict n_codes, list features, size_t most_codes):
    """Group features into columns of at most `most_codes`, unless one alone has more."""
    columns, size = [], most_codes + 1
    for f in sorted(features, key=n_codes.__getitem__):
        size *= n_codes[f]
        if size > most_codes:
            columns.append([])
            size = n_codes[f]
        columns[len(columns) - 1].append(f)
    return columns


@cython.final
cdef class Layout:
    cdef Source source
    cdef Arena arena
    cdef Placement* placements
    cdef Column* columns
    cdef size_t first_feature, stop_feature, n_cells, n_columns, row_bytes
    cdef readonly double adds_per_row
    cdef uint8_t* dense
    cdef size_t* sparse_starts  # NULL if no feature is sparse
    cdef uint32_t* sparse_cells

    def __init__(self, Source source, features, size_t node_rows, Team team):
        """For a range of the features. `node_rows` is how many rows a typical node adds up."""
        self.source, self.arena = source, Arena()
        self.first_feature, self.stop_feature = features.start, features.stop
        self.placements = <Placement*>self.arena.take(source.n_features * sizeof(Placement))
        # Each node pays for taking a bundle apart, so it should have more rows than that has codes.
        most_codes = min(max(node_rows, 16), 256)
        n_codes, sparse = self.survey(most_codes)
        dense = [f for f in features if f not in sparse]
        self.place(bundle(n_codes, dense, most_codes), sparse)
        # No row should straddle two cache lines if it can fit one.
        self.row_bytes = round_up(self.n_columns, 8 if self.n_columns <= 8 else 16)
        self.dense = <uint8_t*>self.arena.take(source.n_rows * self.row_bytes)
        self.adds_per_row = self.n_columns
        with nogil:
            team.run(transpose_tile, <void*>self, (source.n_rows + LAYOUT_TILE - 1) // LAYOUT_TILE)
        if sparse:
            self.list_sparse_codes()

    cdef tuple survey(self, size_t most_codes):
        """Each feature's number of codes, and the common code of those that are best sparse."""
        cdef size_t n_rows = self.source.n_rows, step = max(1, n_rows // SAMPLED_ROWS), f, i
        cdef size_t n_sampled = (n_rows + step - 1) // step, common, n
        cdef uint32_t[256] counts
        cdef const Feature* feature
        cdef double saving, savings = 0
        n_codes, sparse = {}, {}
        for f in range(self.first_feature, self.stop_feature):
            feature = &self.source.features[f]
            n, common = count_codes(feature), 0
            memset(counts, 0, 4 * n)
            for i in range(n_sampled):
                counts[(<uint8_t*>feature.codes)[i * step]] += 1
            for i in range(n):
                common = i if counts[i] > counts[common] else common
            self.placements[f] = Placement(0, n, -1)
            n_codes[f] = n
            # In adds: its share of a column, less its entries in the lists, which are slower.
            saving = min(1, 1.5 * math.log(n, most_codes))
            saving -= 2.0 * (n_sampled - counts[common]) / n_sampled
            if saving > 0:
                sparse[f], savings = common, savings + saving
        return n_codes, sparse if savings >= MIN_ADDS_SAVED else {}

    cdef int place(self, list columns, dict sparse) except -1:
        """A feature alone in its column is summed there; the others get cells of their own."""
        cdef uint32_t* members = <uint32_t*>self.arena.take(4 * self.source.n_features)
        cdef size_t f = 0
        self.n_columns, self.n_cells = len(columns), len(columns) * DENSE_STRIDE
        self.columns = <Column*>self.arena.take(self.n_columns * sizeof(Column))
        alone = set()
        for j, features in enumerate(columns):
            self.columns[j] = Column(members, len(features), 1)
            for f in features:
                members[0], members = f, members + 1
                self.columns[j].n_codes *= self.placements[f].n_codes
            if len(features) == 1:
                self.placements[f].first_cell = j * DENSE_STRIDE
                alone.add(f)
        for f in range(self.first_feature, self.stop_feature):
            self.placements[f].common_code = sparse.get(f, -1)
            if f not in alone:
                self.placements[f].first_cell = self.n_cells
                self.n_cells += self.placements[f].n_codes
        return 0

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

    cdef int list_sparse_codes(self) except -1:
        cdef size_t n_rows = self.source.n_rows, f, row, start, n_found, i
        cdef size_t* ends = <size_t*>self.arena.take(8 * (n_rows + 2))
        cdef uint32_t[LAYOUT_TILE] found
        cdef const uint8_t* codes
        cdef Placement placement
        for f in range(self.first_feature, self.stop_feature):
            codes, placement = <uint8_t*>self.source.features[f].codes, self.placements[f]
            for row in range(n_rows if placement.common_code >= 0 else 0):
                ends[row + 2] += codes[row] != placement.common_code
        for row in range(n_rows):
            ends[row + 2] += ends[row + 1]
        self.adds_per_row += <double>ends[n_rows + 1] / n_rows
        cdef uint32_t* cells = <uint32_t*>self.arena.take(4 * ends[n_rows + 1])
        for start from 0 <= start < n_rows by LAYOUT_TILE:
            for f in range(self.first_feature, self.stop_feature):
                codes, placement = <uint8_t*>self.source.features[f].codes, self.placements[f]
                n_found = 0
                for row in range(
                    start, min(start + LAYOUT_TILE, n_rows) if placement.common_code >= 0 else 0
                ):
                    found[n_found] = row
                    n_found += codes[row] != placement.common_code
                for i in range(n_found):
                    cells[ends[found[i] + 1]] = placement.first_cell + codes[found[i]]
                    ends[found[i] + 1] += 1
        self.sparse_starts, self.sparse_cells = ends, cells
        return 0


cdef int transpose_tile(void* layout, size_t tile) except -1 nogil:
    (<Layout>layout).transpose_tile(tile)
    return 0
