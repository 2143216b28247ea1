# Bucketing by histograms, for criteria on the sums of boosting's descent and curvature.
#
# The smaller of two siblings is added up from its rows, and the larger is its parent less that.

import numpy as np

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from forestkit._native._team cimport Team


cdef class HistogramBucketer(Bucketer):
    """A node's state is its histogram, for as long as subtracting from it would pay."""

    cdef Plan plan
    cdef FixedPoint fixed_point
    cdef list workers
    cdef object arrays
    cdef Pool blocks
    cdef Crew* crew
    cdef double min_kept_rows
    cdef double[2] mean_magnitudes

    def __init__(
        self, Plan plan, Scorer scorer, limits, weight, bint needs_curvature, Team team,
        weighing=None,
    ):
        """Unless `needs_curvature`, as under a penalty, a side of a split may have none."""
        super().__init__(plan.source, scorer, limits)
        cdef size_t n_workers = plan.n_workers, i
        cdef Scan scan
        cdef char* partials = <char*>self.arena.take(
            2 * n_workers * plan.by_rows * plan.block_bytes
        )
        self.plan, self.team, self.blocks = plan, team, Pool(plan.block_bytes)
        self.fixed_point = FixedPoint(plan.source.n_rows, weight, weighing)
        self.workers = [Worker(plan, i, scorer, limits, self.fixed_point) for i in range(n_workers)]
        self.crew = <Crew*>self.arena.take(sizeof(Crew))
        self.crew.workers = <void**>self.arena.take(n_workers * sizeof(void*))
        # Once a tree has its leaves, its packed rows are of no more use.
        self.crew.leaf_of_row = self.leaf_of_row = <uint32_t*>self.fixed_point.packed
        for i in range(n_workers):
            self.crew.workers[i] = <void*>self.workers[i]
            (<Worker>self.workers[i]).partials = partials
            scan = (<Worker>self.workers[i]).reader.scan
            scan.min_weight = max(scan.min_weight * needs_curvature, limits.min_curvature)
        self.min_kept_rows = 0 if limits.grow_policy == "symmetric" else plan.min_kept_rows

    def load(self, descent, curvature, double mean_descent, double mean_curvature):
        """Set the next tree's unweighted statistics, and their weighted mean magnitudes."""
        self.arrays = descent, curvature
        self.fixed_point.descent = <double*>address(descent, np.float64)
        self.fixed_point.curvature = <double*>address(curvature, np.float64)
        self.mean_magnitudes[0], self.mean_magnitudes[1] = mean_descent, mean_curvature

    cdef int begin(self, const uint8_t* active) except -1 nogil:
        self.fixed_point.choose_units(self.mean_magnitudes[0], self.mean_magnitudes[1])
        return self.open_root(active)

    cdef int open_root(self, const uint8_t* active) except -1 nogil:
        if not self.plan.by_rows:
            self.fixed_point.pack(0, self.source.n_rows)
        self.crew.order.is_root, self.crew.order.active = True, active
        self.crew.order.carries = self.carries
        return 0

    cdef Py_ssize_t divide(self, Node* node, size_t node_id) except -1 nogil:
        """The workers do it as they start on the children, which saves them a meeting."""
        self.crew.order.is_root, self.crew.order.cut = False, self.cut_of(node, node_id)
        self.count_work(<size_t>(node.count * self.plan.adds_per_row / 8) + self.plan.n_slots)
        return node.n_left

    cdef int search(self, Node* nodes, size_t start, size_t stop) except -1 nogil:
        self.crew.order.nodes = nodes
        self.assign(nodes, start, stop, &self.crew.order.assignments[0])
        self.work_on_order()
        return self.settle_pair(nodes, start, stop)

    cdef int assign(
        self, Node* nodes, size_t start, size_t stop, Assignment* assignments
    ) except -1 nogil:
        """How the root, or each of two siblings, is to get its histogram."""
        cdef size_t n = stop - start
        cdef size_t larger = n == 2 and nodes[start + 1].count > nodes[start].count
        cdef Node* parent = &nodes[nodes[start].parent] if start else NULL
        cdef bint subtracts = start and parent.state != NULL and nodes[start + larger].wanted
        cdef size_t side
        for side in range(2):
            assignments[side] = Assignment(SKIP, start + side, NULL)
            if subtracts and side == larger:
                assignments[side].method = SUBTRACT
                nodes[start + side].state, parent.state = parent.state, NULL
            elif side < n and (subtracts or nodes[start + side].wanted):
                assignments[side].method, nodes[start + side].state = ADD_UP, self.blocks.take()
            if side < n:
                assignments[side].block = <char*>nodes[start + side].state
        return 0

    cdef int work_on_order(self) except -1 nogil:
        if not self.plan.by_rows:
            return self.team.run(add_up_and_finish, self.crew, self.plan.n_workers)
        self.team.run(add_up, self.crew, self.plan.n_workers)
        return self.team.run(finish, self.crew, self.plan.n_workers)

    cdef int settle_pair(self, Node* nodes, size_t start, size_t stop) except -1 nogil:
        cdef size_t side
        for side in range(stop - start):
            self.settle(&nodes[start + side], side)
        return 0

    cdef int settle(self, Node* node, size_t side) except -1 nogil:
        cdef const Finding* winner = NULL
        cdef const Finding* finding
        cdef size_t i
        for i in range(self.plan.n_workers):
            finding = &(<Worker>self.crew.workers[i]).findings[side]
            if (
                finding.best.gain >= 0
                and beats(finding.best.gain, finding.best.tag, &node.best, node.key)
            ):
                winner, node.best = finding, finding.best
        if winner != NULL:
            self.accept(node, winner)
        # This also bounds the memory of all histograms by a multiple of the data's.
        if node.state != NULL and node.count < self.min_kept_rows:
            self.retire(node)
            node.state = NULL
        return 0

    cdef int accept(self, Node* node, const Finding* finding) except -1 nogil:
        node.best, node.weight, node.n_left = finding.best, finding.weight, finding.n_left
        if finding.n_levels:
            memcpy(self.room_for_levels(finding.n_levels), finding.levels, 4 * finding.n_levels)
            self.keep_levels(node, finding.n_levels)
        else:
            self.place_threshold(node, finding.next_code, finding.has_missing)
        return 0

    cdef int search_level(self, Node* nodes, const int32_t* node_ids, size_t n) except -1 nogil:
        """The workers have tallied these nodes' gains while they searched them."""
        cdef Candidate best = Candidate(-1, 0, 0, 0, 0)
        cdef size_t owner = 0, i
        cdef Finding finding
        cdef Node* node
        for i in range(self.plan.n_workers):
            (<Worker>self.crew.workers[i]).reader.take_tallies(nodes[node_ids[0]].key, &best)
        while feature_of(best.tag) >= self.plan.portions[owner].stop_feature:
            owner += 1
        for i in range(n if best.gain > 0 else 0):
            node = &nodes[node_ids[i]]
            (<Worker>self.crew.workers[owner]).reader.try_cut(
                nodes, node_ids[i], (<Worker>self.crew.workers[owner]).own(<char*>node.state),
                best.tag, &finding,
            )
            if finding.best.gain >= 0:
                self.accept(node, &finding)
        return 0

    cdef int search_again(self, Node* nodes, size_t node_id) except -1 nogil:
        self.crew.order.nodes = nodes
        self.crew.order.assignments[0] = Assignment(KEEP, node_id, <char*>nodes[node_id].state)
        self.crew.order.assignments[1].method = SKIP
        return self.team.run(finish, self.crew, self.plan.n_workers)

    cdef void retire(self, Node* node) noexcept nogil:
        self.blocks.give(node.state)

    cdef int label(self, const int32_t* leaves, size_t n_leaves) except -1 nogil:
        self.crew.leaves, self.crew.n_leaves = leaves, n_leaves
        return self.team.run(label, self.crew, self.plan.n_workers if self.plan.by_rows else 1)


cdef int add_up(void* crew, size_t i) except -1 nogil:
    return (<Worker>(<Crew*>crew).workers[i]).add_up(&(<Crew*>crew).order)


cdef int finish(void* crew, size_t i) except -1 nogil:
    return (<Worker>(<Crew*>crew).workers[i]).finish(&(<Crew*>crew).order)


cdef int add_up_and_finish(void* crew, size_t i) except -1 nogil:
    prefetch_lines(crew, sizeof(Crew))
    add_up(crew, i)
    return finish(crew, i)


cdef int label(void* context, size_t i) except -1 nogil:
    cdef const Crew* crew = <Crew*>context
    (<Worker>crew.workers[i]).row_set.label(crew.leaves, crew.n_leaves, crew.leaf_of_row)
    return 0
