# Reading sparse features: by row, and within a node.

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from forestkit._native.quad cimport bytes_within, make_u32x8, pick, u32x8
from forestkit._native.vector cimport popcount

cdef enum:
    ENTRIES_PER_SEARCH = 32  # testing so many entries costs as much as searching for one row
    ENTRIES_PER_TRIAL = 16  # and marking so many, as trying one feature in vain
    TESTED_EIGHTS = 64


cdef inline uint32_t search_code(const Feature* feature, uint32_t row) noexcept nogil:
    """Of a sparse feature that lists some row."""
    cdef size_t at = 0, remaining = feature.n_listed, half
    while remaining > 1:
        half = remaining // 2
        at += half & -<size_t>(feature.rows[at + half] <= row)
        remaining -= half
    return code_at(feature, at) if feature.rows[at] == row else feature.common_code


cdef inline size_t find_marked(
    const uint8_t* marks, const uint32_t* listed, size_t n, uint32_t* rows, uint32_t* places
) noexcept nogil:
    """Write the listed rows that are marked, and their places, a little past the end of both."""
    cdef uint8_t[TESTED_EIGHTS] found
    cdef u32x8 eight_places = make_u32x8(0, 1, 2, 3, 4, 5, 6, 7)
    cdef size_t n_found = 0, start, n_eights, i
    for start from 0 <= start < n // 8 by TESTED_EIGHTS:
        n_eights = min(n // 8 - start, <size_t>TESTED_EIGHTS)
        for i in range(n_eights):
            found[i] = bytes_within(marks, listed + 8 * (start + i), True, True)
        for i in range(n_eights):
            (<u32x8*>(rows + n_found))[0] = pick((<u32x8*>listed)[start + i], SET_LANES[found[i]])
            (<u32x8*>(places + n_found))[0] = pick(eight_places, SET_LANES[found[i]])
            n_found += popcount(found[i])
            eight_places += <uint32_t>8
    for i in range(n - n % 8, n):
        rows[n_found], places[n_found] = listed[i], i
        n_found += marks[listed[i]]
    return n_found


@cython.final
cdef class RowLists:
    """For each row, a number for each sparse feature that lists it."""

    cdef Arena arena
    cdef size_t* starts
    cdef uint32_t* numbers

    cdef int fill(
        self, size_t n_rows, const Feature* features, size_t n_features, const uint32_t* firsts
    ) except -1:
        """The number is the feature's first plus the row's code; without `firsts`, its index."""
        self.arena = Arena()
        cdef size_t* ends = <size_t*>self.arena.take(8 * (n_rows + 2))
        cdef const Feature* feature
        cdef size_t f, i, row
        for f in range(n_features):
            for i in range(features[f].n_listed if features[f].rows != NULL else 0):
                ends[features[f].rows[i] + 2] += 1
        for row in range(n_rows):
            ends[row + 2] += ends[row + 1]
        self.starts, self.numbers = ends, <uint32_t*>self.arena.take(4 * ends[n_rows + 1])
        for f in range(n_features):
            feature = &features[f]
            for i in range(feature.n_listed if feature.rows != NULL else 0):
                row = feature.rows[i] + 1
                self.numbers[ends[row]] = f if firsts == NULL else firsts[f] + code_at(feature, i)
                ends[row] += 1
        return 0


@cython.final
cdef class Picker:
    """Finds which entries of sparse features belong to a node."""

    cdef Arena arena
    cdef RowLists row_lists
    cdef size_t n_bit_bytes, max_rows_marked
    cdef uint8_t* sparse_bits
    cdef uint8_t* absent_bits
    cdef uint8_t* marks  # by row: whether the node holds it, once a feature has asked
    cdef const uint32_t* node_rows
    cdef size_t n
    cdef bint is_marked
    cdef uint32_t* rows  # those picked

    def __init__(self, Source source, limits):
        cdef size_t f
        self.arena, self.n_bit_bytes = Arena(), (source.n_features + 7) // 8
        self.row_lists = source.row_lists
        if self.row_lists is None:
            self.row_lists = RowLists()
            self.row_lists.fill(source.n_rows, source.features, source.n_features, NULL)
            source.row_lists = self.row_lists
        self.max_rows_marked = max(
            8, limits.max_features * ENTRIES_PER_TRIAL * source.n_rows
            // (self.row_lists.starts[source.n_rows] + 1)
        )
        self.sparse_bits = <uint8_t*>self.arena.take(self.n_bit_bytes)
        self.absent_bits = <uint8_t*>self.arena.take(self.n_bit_bytes)
        self.marks = <uint8_t*>self.arena.take(source.n_rows)
        self.rows = <uint32_t*>self.arena.take(4 * source.n_rows)
        for f in range(source.n_features):
            self.sparse_bits[f >> 3] |= (source.features[f].rows != NULL) << (f & 7)

    cdef inline void begin(self, const uint32_t* rows, size_t n) noexcept nogil:
        """The last node's rows must still lie where they did, in any order."""
        if self.is_marked:
            self.mark(False)
        self.node_rows, self.n = rows, n

    cdef void mark_absent(self, uint8_t* constant) noexcept nogil:
        """Set the bits of the features that list none of the node's rows, if it has few."""
        cdef const size_t* starts = self.row_lists.starts
        cdef const uint32_t* listed = self.row_lists.numbers
        cdef uint8_t* absent = self.absent_bits
        cdef size_t n_bytes = self.n_bit_bytes, i, j
        if self.n > self.max_rows_marked:
            return
        memcpy(absent, self.sparse_bits, n_bytes)
        for i in range(self.n):
            for j in range(starts[self.node_rows[i]], starts[self.node_rows[i] + 1]):
                absent[listed[j] >> 3] &= ~(1 << (listed[j] & 7))
        for i in range(n_bytes):
            constant[i] |= absent[i]

    cdef size_t pick(self, const Feature* feature, uint32_t* keys) noexcept nogil:
        """Write the node's listed rows, rising, and their codes; return how many there are."""
        cdef uint32_t* rows = self.rows
        cdef size_t n_picked = 0, i
        if feature.n_listed > ENTRIES_PER_SEARCH * self.n:
            for i in range(self.n):
                rows[n_picked] = self.node_rows[i]
                keys[n_picked] = search_code(feature, self.node_rows[i])
                n_picked += keys[n_picked] != feature.common_code
            return n_picked
        if not self.is_marked:
            self.mark(True)
        n_picked = find_marked(self.marks, feature.rows, feature.n_listed, rows, keys)
        keys[n_picked] = keys[n_picked + 1] = keys[n_picked + 2] = 0
        gather_keys(feature, keys, n_picked, keys)
        return n_picked

    cdef void mark(self, bint is_marked) noexcept nogil:
        cdef uint8_t* marks = self.marks
        cdef const uint32_t* rows = self.node_rows
        cdef size_t i
        for i in range(self.n):
            marks[rows[i]] = is_marked
        self.is_marked = is_marked

    cdef void fill_in(self, size_t n_picked, uint32_t common_code, uint32_t* keys) noexcept nogil:
        """Turn the picked rows' keys into those of all the node's rows."""
        cdef size_t i
        for i in range(self.n, 0, -1):
            if n_picked and self.rows[n_picked - 1] == self.node_rows[i - 1]:
                n_picked -= 1
                keys[i - 1] = keys[n_picked]
            else:
                keys[i - 1] = common_code
