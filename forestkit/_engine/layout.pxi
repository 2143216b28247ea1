# Byte codes arranged row by row, the way histograms read them.
#
# Most features are dense: a byte in each row. Where many features have one code in nearly all rows,
# they are sparse: a row lists its other codes only, and the common one is found by subtraction.

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from forestkit._native._team cimport Team

cdef enum:
    # Not a power of two: features that use few codes would all compete for the same cache sets.
    DENSE_STRIDE = 264
    SAMPLED_ROWS = 512
    LAYOUT_TILE = 1024
    MIN_ADDS_SAVED = 12  # a row's list ends in a mispredicted branch, which costs about so many

cdef struct Placement:
    uint32_t first_cell  # where its buckets start in an accumulator
    uint32_t n_codes  # the missing code included, if it occurs
    int common_code  # -1 if dense


@cython.final
cdef class Layout:
    cdef Source source
    cdef Arena arena
    cdef Placement* placements
    cdef size_t n_cells, n_dense, row_bytes
    cdef readonly double adds_per_row
    cdef const uint8_t** dense_columns
    cdef uint8_t* dense
    cdef size_t* sparse_starts  # NULL if no feature is sparse
    cdef uint32_t* sparse_cells

    def __init__(self, Source source, Team team):
        self.source, self.arena = source, Arena()
        self.placements = <Placement*>self.arena.take(source.n_features * sizeof(Placement))
        self.dense_columns = <const uint8_t**>self.arena.take(source.n_features * sizeof(void*))
        with nogil:
            self.place_features()
            # No row should straddle two cache lines if it can fit one.
            self.row_bytes = round_up(self.n_dense, 8 if self.n_dense <= 8 else 16)
            self.dense = <uint8_t*>self.arena.take(source.n_rows * self.row_bytes)
            team.run(transpose_tile, <void*>self, (source.n_rows + LAYOUT_TILE - 1) // LAYOUT_TILE)
            self.adds_per_row = self.n_dense
            if self.n_dense < source.n_features:
                self.list_sparse_codes()

    cdef void place_features(self) noexcept nogil:
        cdef size_t n_rows = self.source.n_rows, step = max(1, n_rows // SAMPLED_ROWS), f, i
        cdef size_t n_sampled = (n_rows + step - 1) // step
        cdef uint32_t[256] counts
        cdef const Feature* feature
        cdef Placement* placement
        cdef double other_share, adds_saved = 0
        for f in range(self.source.n_features):
            feature, placement = &self.source.features[f], &self.placements[f]
            placement.n_codes = feature.missing_code + feature.has_missing
            memset(counts, 0, 4 * placement.n_codes)
            for i in range(n_sampled):
                counts[(<uint8_t*>feature.codes)[i * step]] += 1
            for i in range(placement.n_codes):
                if counts[i] > counts[placement.common_code]:
                    placement.common_code = i
            other_share = 1 - <double>counts[placement.common_code] / n_sampled
            if other_share < 0.3:
                adds_saved += 1 - 2 * other_share
            else:
                placement.common_code = -1
        for f in range(self.source.n_features):
            if adds_saved < MIN_ADDS_SAVED or self.placements[f].common_code < 0:
                self.placements[f].common_code = -1
                self.placements[f].first_cell = self.n_dense * DENSE_STRIDE
                self.dense_columns[self.n_dense] = <uint8_t*>self.source.features[f].codes
                self.n_dense += 1
        self.n_cells = self.n_dense * DENSE_STRIDE
        for f in range(self.source.n_features):
            if self.placements[f].common_code >= 0:
                self.placements[f].first_cell = self.n_cells
                self.n_cells += self.placements[f].n_codes

    cdef void transpose_tile(self, size_t tile) noexcept nogil:
        cdef size_t start = tile * LAYOUT_TILE, stop = min(start + LAYOUT_TILE, self.source.n_rows)
        cdef size_t row_bytes = self.row_bytes, j, row
        cdef const uint8_t* column
        cdef uint8_t* dense = self.dense
        for j in range(self.n_dense):
            column = self.dense_columns[j]
            for row in range(start, stop):
                dense[row * row_bytes + j] = column[row]

    cdef int list_sparse_codes(self) except -1 nogil:
        cdef size_t n_rows = self.source.n_rows, f, row
        cdef size_t* ends = <size_t*>self.arena.take(8 * (n_rows + 2))
        cdef const uint8_t* column
        cdef Placement placement
        for f in range(self.source.n_features):
            column, placement = <uint8_t*>self.source.features[f].codes, self.placements[f]
            for row in range(n_rows if placement.common_code >= 0 else 0):
                ends[row + 2] += column[row] != placement.common_code
        for row in range(n_rows):
            ends[row + 2] += ends[row + 1]
        self.adds_per_row += <double>ends[n_rows + 1] / n_rows
        cdef uint32_t* cells = <uint32_t*>self.arena.take(4 * ends[n_rows + 1])
        for f in range(self.source.n_features):
            column, placement = <uint8_t*>self.source.features[f].codes, self.placements[f]
            for row in range(n_rows if placement.common_code >= 0 else 0):
                if column[row] != placement.common_code:
                    cells[ends[row + 1]] = placement.first_cell + column[row]
                    ends[row + 1] += 1
        self.sparse_starts, self.sparse_cells = ends, cells
        return 0


cdef int transpose_tile(void* layout, size_t tile) except -1 nogil:
    (<Layout>layout).transpose_tile(tile)
    return 0
