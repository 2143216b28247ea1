# Which rows each node holds.
#
# Rows are dealt once into shards, one a thread, and never leave theirs: partitioning needs no
# merging, and a row's data stays in one core's cache. Passengers are rows that choose no split but
# want to know their leaf, such as those a booster left out of its sample.

import numpy as np

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from forestkit._native._team cimport Team

cdef enum:
    MIN_ROWS_TO_SHARE = 512
    PREFETCH_ROWS = 16  # how far past a span its readers may look

cdef struct Span:
    uint32_t start, stop


cdef inline size_t partition_rows(
    const Code* codes, uint32_t first_right, uint32_t n_right_codes, uint32_t* rows, size_t n,
    uint32_t* spare,
) noexcept nogil:
    """Stable, and without branches: each row is written to both sides, and one side advances."""
    cdef size_t i, n_right = 0
    cdef uint32_t row
    for i in range(n):
        row = rows[i]
        rows[i - n_right] = row
        spare[n_right] = row
        n_right += <uint32_t>(codes[row] - first_right) < n_right_codes
    memcpy(rows + n - n_right, spare, 4 * n_right)
    return n - n_right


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
        self.rows = <uint32_t*>self.arena.take(4 * (source.n_rows + PREFETCH_ROWS))
        self.spare = <uint32_t*>self.arena.take(4 * source.n_rows)
        self.leaf_array = np.zeros(source.n_rows, np.uint32)
        self.leaf_of_row = <uint32_t*>address(self.leaf_array, np.uint32)

    cdef int reserve(self, size_t n_nodes) except -1 nogil:
        self.spans = <Span*>self.span_memory.reserve(n_nodes * self.n_sets * sizeof(Span))
        return 0

    cdef inline Span span(self, size_t node_id, size_t row_set) noexcept nogil:
        return self.spans[node_id * self.n_sets + row_set]

    cdef Py_ssize_t fill_root(self, const uint8_t* active, bint carry_others) except -1 nogil:
        """Take the rows marked active, or all for NULL, and return how many those are."""
        cdef size_t shard, start, stop, row, n, n_active = 0
        cdef uint32_t* rows = self.rows
        carry_others = carry_others and active != NULL
        self.n_sets = self.n_shards * (2 if carry_others else 1)
        self.reserve(1)
        for shard in range(self.n_shards):
            start = self.source.n_rows * shard // self.n_shards
            stop = self.source.n_rows * (shard + 1) // self.n_shards
            for row in range(start, stop):
                rows[row] = row
            n = stop - start
            if active != NULL:
                n = partition_rows(active, 0, 1, rows + start, n, self.spare + start)
            self.spans[shard] = Span(start, start + n)
            if carry_others:
                self.spans[self.n_shards + shard] = Span(start + n, stop)
            n_active += n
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
        cdef uint32_t first = self.node.cut + 1
        cdef uint32_t n_codes = feature.missing_code + (not self.node.missing_left) - first
        cdef size_t row_set = shard, n
        cdef uint32_t* rows
        cdef uint32_t* spare
        cdef Span span
        while row_set < self.n_sets:
            span = self.span(self.node_id, row_set)
            rows, spare, n = self.rows + span.start, self.spare + span.start, span.stop - span.start
            if feature.code_size == 1:
                n = partition_rows(<uint8_t*>feature.codes, first, n_codes, rows, n, spare)
            elif feature.code_size == 2:
                n = partition_rows(<uint16_t*>feature.codes, first, n_codes, rows, n, spare)
            else:
                n = partition_rows(<uint32_t*>feature.codes, first, n_codes, rows, n, spare)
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
