# Which rows each node holds.
#
# Rows are dealt once into shards, one a thread, and never leave theirs: partitioning needs no
# merging, and a row's data stays in one core's cache. Passengers are rows that choose no split but
# want to know their leaf, such as those a booster left out of its sample.

import numpy as np

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from forestkit._native._team cimport Team
from forestkit._native.quad cimport bytes_within, make_u32x8, pick, u32x8, values_within
from forestkit._native.vector cimport popcount

cdef enum:
    MIN_ROWS_TO_SHARE = 512
    DEALT_EIGHTS = 64
    LIST_PADDING = 16  # rows after each list, which vectors and prefetches may reach

cdef struct Span:
    uint32_t start, stop


cdef inline size_t deal_rows(
    const Code* codes, uint32_t first, uint32_t last, Sorted source, size_t n, Sorted left,
    Sorted right, bint has_keys,
) noexcept nogil:
    """Send rows with a code in [first, last] right, and any keys with them; say how many went left.

    Eight at a time, in order and without branches, and so writing a little past each side's end.
    """
    cdef size_t n_left = 0, n_right = 0, start, n_eights, i
    cdef uint8_t[DEALT_EIGHTS] marks
    cdef unsigned goes_left, goes_right
    cdef const uint32_t* rows
    cdef u32x8 eight
    for start from 0 <= start < n by 8 * DEALT_EIGHTS:
        n_eights = min((n - start + 7) // 8, <size_t>DEALT_EIGHTS)
        # Two loops with short chains of dependence run faster than one with a long chain.
        for i in range(n_eights):
            rows = source.rows + start + 8 * i
            if Code is uint8_t:
                marks[i] = bytes_within(codes, rows, first, last)
            else:
                marks[i] = values_within(make_u32x8(
                    codes[rows[0]], codes[rows[1]], codes[rows[2]], codes[rows[3]],
                    codes[rows[4]], codes[rows[5]], codes[rows[6]], codes[rows[7]],
                ), first, last)
        if start + 8 * n_eights > n:
            # Rows past the end go right, behind all the others.
            marks[(n - start) // 8 % DEALT_EIGHTS] |= 255 << n % 8
        for i in range(n_eights):
            goes_right, goes_left = marks[i], marks[i] ^ 255
            eight = (<u32x8*>(source.rows + start))[i]
            (<u32x8*>(left.rows + n_left))[0] = pick(eight, SET_LANES[goes_left])
            (<u32x8*>(right.rows + n_right))[0] = pick(eight, SET_LANES[goes_right])
            if has_keys:
                eight = (<u32x8*>(source.keys + start))[i]
                (<u32x8*>(left.keys + n_left))[0] = pick(eight, SET_LANES[goes_left])
                (<u32x8*>(right.keys + n_right))[0] = pick(eight, SET_LANES[goes_right])
            n_left, n_right = n_left + popcount(goes_left), n_right + 8 - popcount(goes_left)
    return n_left


cdef inline void copy_back(
    uint32_t* target, const uint32_t* source, size_t n, u32x8 following
) noexcept nogil:
    cdef size_t i
    for i in range(0, n, 8):
        (<u32x8*>(target + i))[0] = (<u32x8*>(source + i))[0]
    (<u32x8*>(target + n))[0] = following


cdef inline size_t partition_rows(
    const Code* codes, uint32_t first, uint32_t last, Sorted span, size_t n, Sorted spare,
    bint has_keys,
) noexcept nogil:
    """deal_rows in place. What follows the span is overwritten for a moment."""
    cdef u32x8 next_rows = (<u32x8*>(span.rows + n))[0], next_keys = next_rows
    if has_keys:
        next_keys = (<u32x8*>(span.keys + n))[0]
    cdef size_t n_left = deal_rows(codes, first, last, span, n, span, spare, has_keys)
    copy_back(span.rows + n_left, spare.rows, n - n_left, next_rows)
    if has_keys:
        copy_back(span.keys + n_left, spare.keys, n - n_left, next_keys)
    return n_left


@cython.final
cdef class RowSets:
    cdef Source source
    cdef Team team
    cdef Arena arena
    cdef Growable span_memory
    cdef size_t n_shards, n_sets  # the sets are the shards, and then their passengers if any
    cdef uint32_t* rows
    cdef uint32_t* spare
    cdef Span* spans  # by node, and then by set
    cdef object leaf_array
    cdef uint32_t* leaf_of_row
    # The arguments of the task in hand.
    cdef const Node* node
    cdef const int32_t* leaves
    cdef size_t node_id, n_leaves

    def __init__(self, Source source, Team team):
        self.source, self.team, self.n_shards = source, team, team.size
        self.arena, self.span_memory = Arena(), Growable()
        cdef size_t n_places = source.n_rows + self.n_shards * LIST_PADDING
        self.rows = <uint32_t*>self.arena.take(4 * n_places)
        self.spare = <uint32_t*>self.arena.take(4 * n_places)
        self.leaf_array = np.zeros(source.n_rows, np.uint32)
        self.leaf_of_row = <uint32_t*>address(self.leaf_array, np.uint32)

    cdef int reserve(self, size_t n_nodes) except -1 nogil:
        self.spans = <Span*>self.span_memory.reserve(n_nodes * self.n_sets * sizeof(Span))
        return 0

    cdef inline Span span(self, size_t node_id, size_t row_set) noexcept nogil:
        return self.spans[node_id * self.n_sets + row_set]

    cdef Py_ssize_t fill_root(self, const uint8_t* active, bint carry_others) except -1 nogil:
        """Take the rows marked active, or all for NULL, and return how many those are."""
        cdef size_t shard, first_row, start, n, n_kept, i, n_active = 0
        cdef uint32_t* rows
        carry_others = carry_others and active != NULL
        self.n_sets = self.n_shards * (2 if carry_others else 1)
        self.reserve(1)
        for shard in range(self.n_shards):
            first_row = self.source.n_rows * shard // self.n_shards
            n = n_kept = self.source.n_rows * (shard + 1) // self.n_shards - first_row
            start = first_row + shard * LIST_PADDING
            rows = self.rows + start
            for i in range(n):
                rows[i] = first_row + i
            if active != NULL:
                n_kept = partition_rows(active, 0, 0, Sorted(NULL, rows), n, Sorted(NULL, self.spare), False)
            self.spans[shard] = Span(start, start + n_kept)
            if carry_others:
                self.spans[self.n_shards + shard] = Span(start + n_kept, start + n)
            n_active += n_kept
        return n_active

    cdef Py_ssize_t divide(self, const Node* node, size_t node_id) except -1 nogil:
        """Share a node's rows between its children, and return the left one's count."""
        cdef size_t shard, n_left = 0
        self.node, self.node_id = node, node_id
        if self.n_shards > 1 and node.count >= MIN_ROWS_TO_SHARE:
            self.team.run(divide_shard, <void*>self, self.n_shards)
        else:
            for shard in range(self.n_shards):
                self.divide_shard(shard)
        for shard in range(self.n_shards):
            n_left += self.span(node.left, shard).stop - self.span(node.left, shard).start
        return n_left

    cdef void divide_shard(self, size_t shard) noexcept nogil:
        cdef const Feature* feature = &self.source.features[feature_of(self.node.best.tag)]
        # The missing code is the last, so the codes that go right are one range either way.
        cdef uint32_t first = self.node.cut + 1, last = feature.missing_code - self.node.missing_left
        cdef size_t row_set = shard, n
        cdef Sorted rows, spare = Sorted(NULL, self.spare + self.span(0, shard).start)
        cdef Span span
        while row_set < self.n_sets:
            span = self.span(self.node_id, row_set)
            rows, n = Sorted(NULL, self.rows + span.start), span.stop - span.start
            if feature.code_size == 1:
                n = partition_rows(<uint8_t*>feature.codes, first, last, rows, n, spare, False)
            elif feature.code_size == 2:
                n = partition_rows(<uint16_t*>feature.codes, first, last, rows, n, spare, False)
            else:
                n = partition_rows(<uint32_t*>feature.codes, first, last, rows, n, spare, False)
            self.spans[self.node.left * self.n_sets + row_set] = Span(span.start, span.start + n)
            self.spans[(self.node.left + 1) * self.n_sets + row_set] = Span(span.start + n, span.stop)
            row_set += self.n_shards

    cdef int label(self, const int32_t* leaves, size_t n_leaves) except -1 nogil:
        """Note each row's leaf. Passengers get `n_leaves` more, to keep them out of leaf sums."""
        self.leaves, self.n_leaves = leaves, n_leaves
        return self.team.run(label_shard, <void*>self, self.n_shards)

    cdef void label_shard(self, size_t shard) noexcept nogil:
        cdef uint32_t* leaf_of_row = self.leaf_of_row
        cdef const uint32_t* rows = self.rows
        cdef size_t row_set = shard, leaf, i, first_label = 0
        cdef Span span
        while row_set < self.n_sets:
            for leaf in range(self.n_leaves):
                span = self.span(self.leaves[leaf], row_set)
                for i in range(span.start, span.stop):
                    leaf_of_row[rows[i]] = first_label + leaf
            row_set += self.n_shards
            first_label = self.n_leaves


cdef int divide_shard(void* row_sets, size_t shard) except -1 nogil:
    (<RowSets>row_sets).divide_shard(shard)
    return 0


cdef int label_shard(void* row_sets, size_t shard) except -1 nogil:
    (<RowSets>row_sets).label_shard(shard)
    return 0
