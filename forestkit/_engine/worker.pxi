# One thread's part in the histograms of a tree.
#
# Workers that share the rows each add up their own, for all features, and then sum everyone's
# results for their own portion of the features. Otherwise each keeps all rows, and adds up its
# portion alone. Either way it scans that portion, and reports its best candidates.

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t

# How a node gets its histogram.
cdef enum Method:
    SKIP, ADD_UP, SUBTRACT, KEEP

cdef struct Assignment:
    Method method
    uint32_t node_id
    char* block  # to SUBTRACT from, it arrives with the parent's histogram

# What all workers are to do next: part the rows of a split, if any, and see to up to two nodes.
cdef struct Order:
    Node* nodes
    Cut cut
    Assignment[2] assignments
    const uint8_t* active  # for the root
    bint is_root, carries

# What the workers' tasks are given.
cdef struct Crew:
    Order order
    void** workers
    const int32_t* leaves
    size_t n_leaves
    uint32_t* leaf_of_row


@cython.final
cdef class Worker:
    cdef char[CACHE_LINE] _before  # keeps other threads' writes out of its cache lines
    cdef Plan plan
    cdef Arena arena
    cdef FixedPoint fixed_point
    cdef RowSet row_set
    cdef Accumulator accumulator
    cdef HistogramReader reader
    cdef size_t index
    cdef Portion portion
    cdef char* partials  # two blocks for each worker, when they share the rows
    cdef Finding* findings
    cdef char[CACHE_LINE] _after

    def __init__(self, Plan plan, size_t index, Scorer scorer, limits, FixedPoint fixed_point):
        cdef size_t n_rows = plan.source.n_rows
        self.plan, self.index, self.portion = plan, index, plan.portions[index]
        self.arena, self.fixed_point = Arena(), fixed_point
        cdef size_t n_shards = plan.n_workers if plan.by_rows else 1, shard = index % n_shards
        self.row_set = RowSet(
            plan.source, n_rows * shard // n_shards, n_rows * (shard + 1) // n_shards
        )
        self.accumulator = Accumulator(plan.layouts[index], fixed_point)
        self.reader = HistogramReader(plan, index, scorer, limits, fixed_point)
        self.findings = <Finding*>self.arena.take(2 * sizeof(Finding))

    cdef inline bint owns_rows(self) noexcept nogil:
        """Whether this is the worker that speaks for its rows, where several hold the same."""
        return self.plan.by_rows or self.index == 0

    cdef inline Histogram* own(self, char* block) noexcept nogil:
        return <Histogram*>(block + self.portion.offset)

    cdef inline char* partial(self, size_t worker, size_t side) noexcept nogil:
        return self.partials + (2 * worker + side) * self.plan.block_bytes

    cdef int add_up(self, const Order* order) except -1 nogil:
        cdef const Assignment* assignment
        cdef size_t side, other
        cdef Span span
        if order.is_root:
            self.row_set.fill_root(order.active, order.carries and self.owns_rows())
            if self.reader.feature_draw.in_tree != NULL:
                self.reader.feature_draw.begin_tree(order.nodes[0].key)
                self.accumulator.choose(self.reader.feature_draw.in_tree)
            if self.plan.by_rows:
                self.fixed_point.pack(self.row_set.first_row, self.row_set.stop_row)
        else:
            self.row_set.divide(&order.cut)
        for side in range(2):
            assignment = &order.assignments[side]
            if assignment.method != SKIP:
                prefetch_lines(&order.nodes[assignment.node_id], sizeof(Node))
            if assignment.method != ADD_UP:
                continue
            span = self.row_set.span(assignment.node_id)
            self.accumulator.add_rows(self.row_set.rows + span.start, span.stop - span.start)
            if not self.plan.by_rows:
                self.write(&self.portion, assignment.block)
            for other in range(self.plan.n_workers if self.plan.by_rows else 0):
                self.write(
                    &self.plan.portions[other],
                    assignment.block if other == self.index else self.partial(self.index, side),
                )
        return 0

    cdef inline void write(self, const Portion* portion, char* block) noexcept nogil:
        cdef Histogram* histogram = <Histogram*>(block + portion.offset)
        histogram.n_slots = portion.n_slots
        self.accumulator.write(
            portion.first_feature, portion.stop_feature, self.plan.first_slots, histogram
        )

    cdef int finish(self, const Order* order) except -1 nogil:
        cdef const Assignment* assignments = &order.assignments[0]
        cdef size_t side, other
        for side in range(2):
            for other in range(self.plan.n_workers if self.plan.by_rows else 0):
                if assignments[side].method == ADD_UP and other != self.index:
                    combine(
                        self.own(assignments[side].block), self.own(self.partial(other, side)), 1
                    )
        for side in range(2):
            if assignments[side].method == SUBTRACT:
                combine(
                    self.own(assignments[side].block), self.own(assignments[1 - side].block), -1
                )
        for side in range(2):
            self.findings[side].best.gain = -1
            if assignments[side].method != SKIP and order.nodes[assignments[side].node_id].wanted:
                self.reader.offer(
                    order.nodes, assignments[side].node_id, self.own(assignments[side].block),
                    &self.findings[side],
                )
        self.reader.scan.flush()
        for side in range(2):
            if self.findings[side].best.gain >= 0:
                self.reader.locate(self.own(assignments[side].block), &self.findings[side])
        return 0
