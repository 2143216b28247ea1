# Evaluating every split of small trees, on many rows at once.
#
# Rows are coded as bytes against the model's own thresholds. Each split then picks, by a byte
# compare and a blend, between the leaves that its two subtrees reached. That is more comparisons
# than a walk makes, but a vector does dozens of them in a cycle. Past 256 leaves, their numbers
# wrap, and a second pass over the few splits that decide the high byte makes that good.

import numpy as np

from forestkit._engine.records import MISSING as MISSING_CHILD
from forestkit._engine.records import SPLIT

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint8_t, uint32_t, uintptr_t
from libc.string cimport memset

from forestkit._engine.split cimport LEFT, MISSING, RIGHT, Split, is_on_set, side_of
from forestkit._native.search cimport count_below, read_column
from forestkit._native.vector cimport (
    VECTOR_BYTES, blend_u8, is_zero_u8, less_i8, look_up_u8, splat_u8, u8v,
)

cdef enum:
    SWEPT_ROWS = 256
    MAX_SWEPT_SPLITS = 4095
    BAND_THRESHOLDS = 254  # the codes of a byte, less one, leaving another for missing values
    SWEPT_LEVELS = 127  # the bits of sixteen bytes, less one for all other values
    TREES_AT_ONCE = 4

# Scratch memory is a stack of planes, each a byte for every row: one of zeros, the leaves of a few
# trees, two for each band, with missing values last and first, and the results of subtrees.
# A band of categories has instead which byte of a set holds each row's bit, and that bit.
cdef enum:
    ZERO_PLANE = 0
    LEAF_PLANES = 1
    BAND_PLANES = LEAF_PLANES + 2 * TREES_AT_ONCE

# As many of a feature's thresholds as a byte can tell apart; none for its categories.
cdef struct Band:
    const double* thresholds
    size_t n_thresholds, feature

# Where a split looks. Its set is numbered from one; zero stands for a threshold.
cdef struct Place:
    uint32_t band, code, set_number

cdef struct Subtree:
    size_t first, last  # of its leaves' numbers, shifted down to the byte in hand
    size_t plane

cdef struct Step:
    uint32_t codes, left, right, result  # byte offsets of planes
    uint8_t last_left_code  # signed, as the planes are
    uint8_t right_offset
    uint32_t set_number


cdef inline size_t bytes_per_leaf(const TreeView* tree) noexcept nogil:
    return 1 + (tree.n_splits > 255)


cdef inline size_t leaf_plane(size_t tree, size_t byte) noexcept nogil:
    return LEAF_PLANES + byte * TREES_AT_ONCE + tree % TREES_AT_ONCE


cdef inline void take_step(Step step, const uint8_t* sets, uint8_t* planes) noexcept nogil:
    cdef u8v* result = <u8v*>(planes + step.result)
    cdef const u8v* codes = <u8v*>(planes + step.codes)
    cdef const u8v* left = <u8v*>(planes + step.left)
    cdef const u8v* right = <u8v*>(planes + step.right)
    cdef u8v last_left = splat_u8(step.last_left_code), offset = splat_u8(step.right_offset)
    cdef size_t v, n = SWEPT_ROWS // VECTOR_BYTES
    cdef u8v bits
    if step.set_number:
        for v in range(n):
            bits = look_up_u8(sets + 16 * <size_t>step.set_number, codes[v]) & codes[n + v]
            result[v] = blend_u8(is_zero_u8(bits), right[v] + offset, left[v])
    else:
        for v in range(n):
            result[v] = blend_u8(less_i8(last_left, codes[v]), right[v] + offset, left[v])


@cython.final
cdef class Sweep:
    cdef list arrays
    cdef Band* bands
    cdef Step* steps
    cdef uint8_t* sets
    cdef size_t* first_steps
    cdef size_t n_bands, n_trees, n_steps, n_planes

    cdef int prepare(self, list trees, const TreeView* views) except -1:
        splits = np.frombuffer(b"".join([tree.splits.tobytes() for tree in trees]), SPLIT)
        # A complex number sorts by its real part first.
        on_set = splits["child"][:, MISSING_CHILD] == 0
        keys = (2 * splits["feature"].astype(np.intp) + on_set).astype(np.complex128)
        keys.imag = np.where(on_set, 0, splits["threshold"])
        distinct, threshold_of_split = np.unique(keys, return_inverse=True)
        features, thresholds = distinct.real.astype(np.intp), distinct.imag.copy()
        codes = (np.arange(len(features)) - features.searchsorted(features)) % BAND_THRESHOLDS
        band_starts = np.append(np.flatnonzero(codes == 0), len(codes))
        band_of_split = (np.cumsum(codes == 0) - 1)[threshold_of_split]
        self.n_bands, self.n_trees = len(band_starts) - 1, len(trees)
        self.n_planes, self.arrays = BAND_PLANES + 2 * self.n_bands, [thresholds]
        self.bands = <Band*>self.allocate(self.n_bands * sizeof(Band))
        self.steps = <Step*>self.allocate(2 * len(splits) * sizeof(Step))
        self.first_steps = <size_t*>self.allocate((self.n_trees + 1) * sizeof(size_t))
        for band, (start, stop) in enumerate(zip(band_starts.tolist(), band_starts[1:].tolist())):
            self.bands[band] = Band(
                <double*>cnp.PyArray_DATA(thresholds) + <size_t>start,
                0 if features[start] % 2 else stop - start, features[start] // 2,
            )
        self.sets = <uint8_t*>self.allocate(16 * (1 + on_set.sum()))
        places = np.column_stack(
            [band_of_split, codes[threshold_of_split], on_set.cumsum() * on_set]
        ).astype(np.uint32, order="C")
        self.write_steps(views, <Place*>cnp.PyArray_DATA(places))
        return 0

    cdef void* allocate(self, size_t n_bytes) except NULL:
        array = np.zeros(n_bytes + 1, np.uint8)
        self.arrays.append(array)
        return cnp.PyArray_DATA(array)

    cdef void write_steps(self, const TreeView* trees, const Place* places) noexcept:
        cdef size_t t, byte
        for t in range(self.n_trees):
            for byte in range(bytes_per_leaf(&trees[t]) if trees[t].n_splits else 0):
                self.write_subtree(&trees[t], places, 0, 8 * byte, BAND_PLANES + 2 * self.n_bands)
                self.steps[self.n_steps - 1].result = leaf_plane(t, byte) * SWEPT_ROWS
            self.first_steps[t + 1], places = self.n_steps, places + trees[t].n_splits

    cdef Subtree write_subtree(
        self, const TreeView* tree, const Place* places, size_t i, int shift, size_t free_plane
    ) noexcept:
        """The steps that leave in the free plane one byte of each row's leaf, less the first's."""
        cdef const Split* split = &tree.splits[i]
        cdef Subtree[2] sides
        cdef size_t side, code, plane = free_plane
        cdef int child
        for side in range(2):
            child = split.child[side]
            if child < 0:
                sides[side] = Subtree(~child >> shift, ~child >> shift, ZERO_PLANE)
            else:
                sides[side] = self.write_subtree(tree, places, i + child, shift, plane)
                plane += sides[side].plane != ZERO_PLANE
        if sides[LEFT].first == sides[RIGHT].last:
            return sides[LEFT]
        for code in range(SWEPT_LEVELS if is_on_set(split) else 0):
            self.sets[16 * places[i].set_number + code // 8] |= (
                side_of(split, tree.levels, code) == LEFT
            ) << code % 8
        cdef bint missing_left = split.child[MISSING] == split.child[LEFT]
        self.steps[self.n_steps] = Step(
            (BAND_PLANES + 2 * places[i].band + missing_left) * SWEPT_ROWS,
            sides[LEFT].plane * SWEPT_ROWS, sides[RIGHT].plane * SWEPT_ROWS,
            free_plane * SWEPT_ROWS, (places[i].code + missing_left) ^ 128,
            sides[RIGHT].first - sides[LEFT].first, places[i].set_number,
        )
        self.n_steps, self.n_planes = self.n_steps + 1, max(self.n_planes, free_plane + 1)
        return Subtree(sides[LEFT].first, sides[RIGHT].last, free_plane)

    cdef inline size_t scratch_bytes(self) noexcept nogil:
        return (self.n_planes + 1) * SWEPT_ROWS

    cdef void code_rows(
        self, const Matrix* X, size_t start, size_t n, uint8_t* planes
    ) noexcept nogil:
        cdef double[SWEPT_ROWS] values
        cdef uint32_t[SWEPT_ROWS] counts
        cdef const char* column
        cdef uint8_t* plane = planes + BAND_PLANES * SWEPT_ROWS
        cdef uint8_t code
        cdef size_t b, i
        memset(values, 0, sizeof(values))
        memset(counts, 0, sizeof(counts))
        for b in range(self.n_bands):
            column = X.data + <Py_ssize_t>start * X.row_stride
            column += <Py_ssize_t>self.bands[b].feature * X.column_stride
            if X.is_double:
                read_column(<const double*>column, X.row_stride, n, values)
            else:
                read_column(<const float*>column, X.row_stride, n, values)
            if self.bands[b].n_thresholds:
                count_below(self.bands[b].thresholds, self.bands[b].n_thresholds, values, n, counts)
                for i in range(SWEPT_ROWS):
                    code = (counts[i] if values[i] == values[i] else 255) ^ 128
                    # Adding one wraps the missing code around, from the last place to the first.
                    plane[i], plane[SWEPT_ROWS + i] = code, code + 1
            else:
                for i in range(SWEPT_ROWS):
                    counts[i] = <int>max(values[i] if values[i] < SWEPT_LEVELS else SWEPT_LEVELS, 0)
                for i in range(SWEPT_ROWS):
                    plane[i], plane[SWEPT_ROWS + i] = counts[i] >> 3, 1 << (counts[i] & 7)
            plane += 2 * SWEPT_ROWS

    cdef void add_trees(
        self, const TreeView* trees, const Matrix* X, size_t start, size_t n, double* scores,
        size_t n_outputs, char* scratch,
    ) noexcept nogil:
        cdef uint8_t* planes = <uint8_t*>(scratch + (-<uintptr_t>scratch) % 64)
        cdef const Step* steps = self.steps
        cdef size_t first, stop, t, s
        memset(planes, 0, SWEPT_ROWS)
        self.code_rows(X, start, n, planes)
        for first from 0 <= first < self.n_trees by TREES_AT_ONCE:
            stop = min(first + TREES_AT_ONCE, self.n_trees)
            for t in range(first, stop):
                if not trees[t].n_splits:
                    memset(planes + leaf_plane(t, 0) * SWEPT_ROWS, 0, SWEPT_ROWS)
            for s in range(self.first_steps[first], self.first_steps[stop]):
                take_step(steps[s], self.sets, planes)
            add_leaves(trees + first, stop - first, planes, n, scores, n_outputs)


cdef inline void add_leaves(
    const TreeView* trees, size_t n_trees, const uint8_t* planes, size_t n, double* scores,
    size_t n_outputs,
) noexcept nogil:
    cdef const double* values[TREES_AT_ONCE]
    cdef const uint8_t* low = planes + leaf_plane(0, 0) * SWEPT_ROWS
    cdef const uint8_t* high = planes + leaf_plane(0, 1) * SWEPT_ROWS
    cdef uint32_t[SWEPT_ROWS] leaves
    cdef bint plain = n_trees == TREES_AT_ONCE and n_outputs == 1
    cdef double score
    cdef size_t t, i
    for t in range(n_trees):
        values[t] = trees[t].values
        plain &= trees[t].value_of_leaf == NULL and bytes_per_leaf(&trees[t]) == 1
    if plain:
        for i in range(n):
            score = scores[i]
            for t in range(TREES_AT_ONCE):
                score += values[t][low[t * SWEPT_ROWS + i]]
            scores[i] = score
        return
    for t in range(n_trees):
        if bytes_per_leaf(&trees[t]) == 1:
            add_values(&trees[t], low + t * SWEPT_ROWS, n, scores, n_outputs)
            continue
        for i in range(SWEPT_ROWS):
            leaves[i] = high[t * SWEPT_ROWS + i] << 8 | low[t * SWEPT_ROWS + i]
        add_values(&trees[t], &leaves[0], n, scores, n_outputs)
