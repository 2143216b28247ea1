# A tree whose rows are elsewhere. The builder grows it from the sums that a feed brings, and each
# shard of the rows makes its share of those.
#
# An order is (cut, nodes): part the rows by the cut, unless that is None, and add up those nodes.

import numpy as np

cimport cython
from libc.stdint cimport UINT32_MAX, int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from forestkit._native.quad cimport f64x4


cdef inline size_t bytes_in_use(const Histogram* histogram) noexcept nogil:
    cdef size_t n_planes = 1 if histogram.is_packed else HISTOGRAM_WIDTH
    return sizeof(Histogram) + 8 * (n_planes * histogram.n_slots - 1)


@cython.final
cdef class ShardBucketer(HistogramBucketer):
    """Carries out orders. Its plan has all features in the first portion, as the builder's has."""

    cdef uint64_t key
    cdef object active

    def begin_tree(self, uint64_t key, active, descent, curvature, scales):
        self.load(descent, curvature, 0, 0)
        self.fixed_point.set_scales(scales)
        self.key, self.active, self.carries = key, active, active is not None
        self.open_root(<uint8_t*>address(active, np.bool_))

    def carry_out(self, list orders):
        """Return the histograms, one after the other."""
        cdef Order* order = &self.crew.order
        cdef size_t n_nodes = 1, n_asked = 0, n_bytes = 0, side
        for cut, node_ids in orders:
            n_nodes, n_asked = max(n_nodes, cut[1] + 2 if cut else 0), n_asked + len(node_ids)
        # No node is wanted, so the workers scan nothing.
        cdef Arena scratch = Arena()
        order.nodes = <Node*>scratch.take(n_nodes * sizeof(Node))
        order.nodes[0].key = self.key
        reply = np.empty(n_asked * self.plan.block_bytes, np.uint8)
        cdef char* written = <char*>address(reply, np.uint8)
        cdef const Histogram* histogram
        for cut, node_ids in orders:
            order.is_root = cut is None
            if cut is not None:
                order.cut = Cut(
                    cut[0], cut[1], cut[2], cut[3], cut[4],
                    <uint32_t*>address(cut[5], np.uint32), len(cut[5]),
                )
            for side in range(2):
                order.assignments[side] = (
                    Assignment(ADD_UP, node_ids[side], <char*>self.blocks.take())
                    if side < len(node_ids) else Assignment(SKIP, 0, NULL)
                )
            with nogil:
                self.work_on_order()
            for side in range(len(node_ids)):
                histogram = (<Worker>self.crew.workers[0]).own(order.assignments[side].block)
                memcpy(written + n_bytes, histogram, bytes_in_use(histogram))
                n_bytes += bytes_in_use(histogram)
                self.blocks.give(order.assignments[side].block)
        return reply[:n_bytes]

    def label_rows(self, const int32_t[::1] leaves):
        with nogil:
            self.label(&leaves[0], leaves.shape[0])


@cython.final
cdef class FedBucketer(HistogramBucketer):
    """Searches a whole batch of nodes for one call of its feed. Its own rows count for nothing."""

    cdef object feed
    cdef list cuts
    cdef Growable assignment_memory

    def __init__(self, feed, *arguments):
        """`feed` has `begin(scales)`, `carry_out(orders)` for a list of replies, and `label`."""
        super().__init__(*arguments)
        self.feed, self.assignment_memory, self.max_batch = feed, Growable(), UINT32_MAX
        self.is_remote = True
        if self.min_kept_rows:
            self.min_kept_rows = self.plan.n_slots / <double>self.source.n_features

    cdef Py_ssize_t count_root(self, const uint8_t* active) except -1 nogil:
        with gil:
            return self.feed.n_sampled

    cdef int begin(self, const uint8_t* active) except -1 nogil:
        self.fixed_point.choose_units(self.mean_magnitudes[0], self.mean_magnitudes[1])
        with gil:
            self.cuts = [None]
            self.feed.begin(self.fixed_point.scales())
        return 0

    cdef Py_ssize_t divide(self, Node* node, size_t node_id) except -1 nogil:
        cdef Cut cut = self.cut_of(node, node_id)
        with gil:
            self.cuts.append((
                cut.node_id, cut.left_id, cut.feature, cut.last_left_code, cut.missing_left,
                copy_out(cut.levels, cut.n_levels, UINT32),
            ))
        return node.n_left

    cdef int search(self, Node* nodes, size_t start, size_t stop) except -1 nogil:
        if start == 0:
            (<Worker>self.crew.workers[0]).reader.feature_draw.begin_tree(nodes[0].key)
        cdef size_t n_orders = (stop - start + 1) // 2, i
        cdef Assignment* assignments = <Assignment*>self.assignment_memory.reserve(
            2 * n_orders * sizeof(Assignment)
        )
        for i in range(n_orders):
            self.assign(nodes, start + 2 * i, min(start + 2 * i + 2, stop), assignments + 2 * i)
        with gil:
            self.fetch(assignments, n_orders)
        self.crew.order.nodes = nodes
        for i in range(n_orders):
            memcpy(self.crew.order.assignments, assignments + 2 * i, 2 * sizeof(Assignment))
            finish(self.crew, 0)
            self.settle_pair(nodes, start + 2 * i, min(start + 2 * i + 2, stop))
        return 0

    cdef int fetch(self, const Assignment* assignments, size_t n_orders) except -1:
        cdef const char* read
        cdef Histogram* histogram
        cdef size_t i, side
        orders = [
            (self.cuts[i], [
                assignments[2 * i + side].node_id for side in range(2)
                if assignments[2 * i + side].method == ADD_UP
            ])
            for i in range(n_orders)
        ]
        self.cuts = []
        for shard, reply in enumerate(self.feed.carry_out(orders)):
            read = <char*>address(reply, np.uint8)
            for i in range(2 * n_orders):
                if assignments[i].method == ADD_UP:
                    histogram = (<Worker>self.crew.workers[0]).own(assignments[i].block)
                    if shard == 0:
                        memcpy(histogram, read, bytes_in_use(<Histogram*>read))
                    else:
                        combine(histogram, <Histogram*>read, 1)
                    read += bytes_in_use(<Histogram*>read)
        return 0

    cdef int label(self, const int32_t* leaves, size_t n_leaves) except -1 nogil:
        with gil:
            self.feed.label(copy_out(leaves, n_leaves, INT32))
        return 0


@cython.final
cdef class FedLeafRows(LeafRows):
    """The bucketer's feed also has `sums` and `add_values`, as a shard's `LeafRows` has."""

    cdef object feed, fed_sums

    def __init__(self, FedBucketer bucketer, *arguments):
        super().__init__(bucketer, *arguments)
        self.feed = bucketer.feed

    cdef const f64x4* add_up(self, size_t output, size_t n_leaves) except NULL nogil:
        with gil:
            self.fed_sums = self.feed.sums(output, n_leaves)
            return <f64x4*>address(self.fed_sums, np.float64)

    cdef int step(self, size_t output, const double* values, size_t n_leaves) except -1 nogil:
        with gil:
            self.feed.add_values(output, copy_out(values, n_leaves, FLOAT64))
        return 0
