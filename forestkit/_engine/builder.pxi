# The one builder: which node to split next, and when to stop.

import numpy as np

from forestkit._engine.records import SPLIT, Draft

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove

from forestkit._engine.split cimport LEFT, MASK_LEVELS, MISSING, RIGHT, Split
from forestkit._native._team cimport Team

# Looking ahead, a lower share wastes more splits, and a higher one takes more searches.
cdef double NEAR_ENOUGH = 0.9


@cython.final
cdef class Builder:
    """Grows one tree after another, reusing its memory. Each thread needs its own."""

    cdef readonly Bucketer bucketer
    cdef size_t max_depth, max_leaves, min_count
    cdef bint best_first, shallow_first, is_symmetric, looks_ahead
    cdef const int8_t* monotone
    cdef double min_gain, weakest_gain
    cdef Growable node_memory, ready_memory, draft_memory, level_memory
    cdef Node* nodes
    cdef int32_t* ready  # the nodes that have a split: a heap if best-first, else a stack
    cdef size_t n_nodes, n_ready
    # The finished tree.
    cdef size_t n_splits, n_levels
    cdef Split* splits
    cdef double* gains
    cdef int32_t* split_ids
    cdef int32_t* leaf_ids
    cdef int32_t* leaf_counts

    def __init__(self, Bucketer bucketer, Team team):
        """`team` is the fit's, through which interrupts arrive."""
        limits = bucketer.limits
        self.bucketer, bucketer.team, self.level_memory = bucketer, team, Growable()
        self.max_depth, self.max_leaves = limits.max_depth, limits.max_leaf_nodes
        self.min_count = max(limits.min_samples_split, 2 * limits.min_samples_leaf)
        self.best_first = self.max_leaves < bucketer.source.n_all_rows
        self.looks_ahead = self.best_first and bucketer.is_remote
        self.shallow_first = limits.grow_policy == "depthwise"
        self.is_symmetric = limits.grow_policy == "symmetric"
        self.monotone = <int8_t*>address(limits.monotone, np.int8)
        self.node_memory, self.ready_memory, self.draft_memory = Growable(), Growable(), Growable()

    @property
    def leaf_of_row(self):
        """For the last tree. Inactive rows, if carried, have their leaf plus the leaf count."""
        return copy_out(self.bucketer.leaf_of_row, self.bucketer.source.n_rows, INT32)

    def grow(self, uint64_t key, active, double min_gain, double leaf_cost, bint carries=False):
        """Grow on the rows that `active` marks. Prune subtrees that gain less than they cost.

        With `carries`, the other rows ride along as passengers.
        """
        cdef const uint8_t* marks = <uint8_t*>address(active, np.bool_)
        with nogil:
            self.grow_nodes(key, marks, carries, min_gain, leaf_cost)
        return self.draft()

    cdef int grow_nodes(
        self, uint64_t key, const uint8_t* active, bint carries, double min_gain, double leaf_cost
    ) except -1 nogil:
        self.min_gain, self.bucketer.carries = min_gain, carries and active != NULL
        self.bucketer.begin(active)
        self.n_nodes = self.n_ready = self.bucketer.n_levels = 0
        self.reserve(1)
        self.add_node(key, -1, 0, self.bucketer.count_root(active), -INFINITY, INFINITY)
        if self.is_symmetric:
            self.expand_by_levels()
        elif self.looks_ahead:
            self.expand_ahead()
        else:
            self.expand()
        if leaf_cost > 0:
            self.prune(leaf_cost)
        self.number_in_preorder()
        self.write_splits()
        return self.bucketer.label(self.leaf_ids, self.n_splits + 1)

    cdef int reserve(self, size_t n_nodes) except -1 nogil:
        self.nodes = <Node*>self.node_memory.reserve(n_nodes * sizeof(Node))
        self.ready = <int32_t*>self.ready_memory.reserve(n_nodes * sizeof(int32_t))
        return 0

    cdef int expand_by_levels(self) except -1 nogil:
        """All nodes of a level get one cut. Those where it is barred wait for the next level's."""
        cdef size_t n_open = self.nodes[0].wanted, level = 0, n_next, i, node_id, child, first_new
        cdef uint64_t key = self.nodes[0].key
        self.bucketer.search(self.nodes, 0, 1)
        self.ready[0] = 0
        while n_open:
            self.bucketer.search_level(self.nodes, self.ready, n_open)
            self.reserve(self.n_nodes + 3 * n_open)
            # A level shares its key, and so draws the same features.
            level, key, n_next = level + 1, draw(key, CHILD, LEFT), n_open
            first_new = self.n_nodes
            for i in range(n_open):
                if self.is_worth_splitting(&self.nodes[self.ready[i]]):
                    self.split(self.ready[i])
                    for child in range(self.n_nodes - 2, self.n_nodes):
                        self.nodes[child].key, self.ready[n_next] = key, child
                        self.nodes[child].wanted &= level < self.max_depth
                        n_next += self.nodes[child].wanted
                if self.n_nodes - first_new == 2 * self.bucketer.max_batch or i + 1 == n_open:
                    self.search_children(first_new)
                    first_new = self.n_nodes
            for i in range(n_open if level < self.max_depth else 0):
                node_id = self.ready[i]
                if not self.nodes[node_id].left:
                    self.nodes[node_id].key, self.nodes[node_id].best.gain = key, -1
                    self.bucketer.search_again(self.nodes, node_id)
                    self.ready[n_next], n_next = node_id, n_next + 1
            memmove(self.ready, self.ready + n_open, 4 * (n_next - n_open))
            n_open = n_next - n_open
        for i in range(self.n_nodes):
            self.retire(&self.nodes[i])
        return 0

    cdef int search_children(self, size_t first_new) except -1 nogil:
        cdef size_t node_id
        if first_new < self.n_nodes:
            self.bucketer.search(self.nodes, first_new, self.n_nodes)
        for node_id from first_new <= node_id < self.n_nodes by 2:
            self.retire(&self.nodes[self.nodes[node_id].parent])
        return 0

    cdef inline bint is_worth_splitting(self, const Node* node) noexcept nogil:
        return node.best.gain >= 0 and level_of(node.best.gain) >= level_of(self.min_gain)

    cdef int expand(self) except -1 nogil:
        cdef size_t first_new = 0, node_id, n_splits
        while first_new < self.n_nodes:
            self.bucketer.search(self.nodes, first_new, self.n_nodes)
            for node_id in range(self.n_nodes, first_new, -1):
                self.file(node_id - 1)
            first_new = self.n_nodes
            n_splits = min(self.n_ready, 1 if self.best_first else self.bucketer.max_batch)
            self.reserve(self.n_nodes + 2 * n_splits)
            for _ in range(n_splits if self.has_room() else 0):
                self.split(self.pop())
        while self.n_ready:
            self.retire(&self.nodes[self.pop()])
        return 0

    cdef int expand_ahead(self) except -1 nogil:
        """The best-first tree in few searches: make the splits that it may want, and undo the rest.

        That is sound, as a node's best split depends on its ancestors alone.
        """
        cdef size_t first_new = 0, node_id
        self.bucketer.search(self.nodes, 0, 1)
        while first_new < self.n_nodes:
            first_new = self.n_nodes
            self.rehearse()
            self.search_children(first_new)
        while self.n_ready:
            self.nodes[self.pop()].left = 0
        for node_id in range(self.n_nodes):
            self.retire(&self.nodes[node_id])
        return 0

    cdef int rehearse(self) except -1 nogil:
        """Go best-first through the known nodes, and split leaves on the way.

        Leaves that gain less than the last tree's weakest split wait, while others gain more.
        """
        cdef size_t n_born = 1, n_leaves = 1, first_new = self.n_nodes, node_id, child
        cdef double least = INFINITY, bar = 0
        self.n_ready = 0
        if self.is_worth_splitting(&self.nodes[0]):
            self.push(0)
        while self.n_ready and n_leaves < self.max_leaves:
            node_id, n_leaves = self.pop(), n_leaves + 1
            least = min(least, self.nodes[node_id].best.gain)
            if self.nodes[node_id].left:
                for child in range(self.nodes[node_id].left, self.nodes[node_id].left + 2):
                    self.nodes[child].birth, n_born = n_born, n_born + 1
                    if self.is_worth_splitting(&self.nodes[child]):
                        self.push(child)
            elif least >= bar:
                if first_new == self.n_nodes and least >= self.weakest_gain * NEAR_ENOUGH:
                    bar = self.weakest_gain * NEAR_ENOUGH
                self.reserve(self.n_nodes + 2)
                self.split(node_id)
        if first_new == self.n_nodes:
            self.weakest_gain = least if n_leaves == self.max_leaves else 0
        return 0

    cdef inline bint has_room(self) noexcept nogil:
        return (self.n_nodes + 1) // 2 < self.max_leaves

    cdef inline void add_node(
        self, uint64_t key, int32_t parent, uint32_t depth, size_t count, double lower, double upper
    ) noexcept nogil:
        cdef Node* node = &self.nodes[self.n_nodes]
        node.key, node.parent, node.depth, node.count = key, parent, depth, count
        node.lower, node.upper, node.birth = lower, upper, self.n_nodes
        node.left, node.n_levels, node.state, node.best.gain = 0, 0, NULL, -1
        self.n_nodes += 1
        # With the sibling that follows, this is one more leaf.
        node.wanted = (
            depth < self.max_depth and count >= self.min_count
            and (self.looks_ahead or self.n_nodes // 2 + 1 < self.max_leaves)
        )

    cdef inline void retire(self, Node* node) noexcept nogil:
        if node.state != NULL:
            self.bucketer.retire(node)
            node.state = NULL

    cdef inline void file(self, size_t node_id) noexcept nogil:
        """Queue a searched node for splitting, or leave it a leaf."""
        cdef Node* node = &self.nodes[node_id]
        if node.depth:
            self.retire(&self.nodes[node.parent])
        if self.is_worth_splitting(node):
            self.push(node_id)
        else:
            self.retire(node)

    cdef int split(self, size_t node_id) except -1 nogil:
        cdef Node* node = &self.nodes[node_id]
        cdef int direction = (
            self.monotone[feature_of(node.best.tag)] if self.monotone != NULL else 0
        )
        cdef double middle = node.best.left_value / 2 + node.best.right_value / 2
        node.left = self.n_nodes
        cdef size_t n_left = self.bucketer.divide(node, node_id)
        self.add_node(
            draw(node.key, CHILD, LEFT), node_id, node.depth + 1, n_left,
            middle if direction < 0 else node.lower, middle if direction > 0 else node.upper,
        )
        self.add_node(
            draw(node.key, CHILD, RIGHT), node_id, node.depth + 1, node.count - n_left,
            middle if direction > 0 else node.lower, middle if direction < 0 else node.upper,
        )
        return 0

    cdef inline bint precedes(self, int32_t a, int32_t b) noexcept nogil:
        if self.shallow_first and self.nodes[a].depth != self.nodes[b].depth:
            return self.nodes[a].depth < self.nodes[b].depth
        if level_of(self.nodes[a].best.gain) == level_of(self.nodes[b].best.gain):
            return self.nodes[a].birth < self.nodes[b].birth
        return self.nodes[a].best.gain > self.nodes[b].best.gain

    cdef inline void push(self, int32_t node_id) noexcept nogil:
        cdef size_t at = self.n_ready
        while self.best_first and at and self.precedes(node_id, self.ready[(at - 1) // 2]):
            self.ready[at], at = self.ready[(at - 1) // 2], (at - 1) // 2
        self.ready[at] = node_id
        self.n_ready += 1

    cdef inline int32_t pop(self) noexcept nogil:
        self.n_ready -= 1
        cdef int32_t first = self.ready[0], last = self.ready[self.n_ready]
        cdef size_t at = 0, child = 1
        if not self.best_first:
            return last
        while child < self.n_ready:
            if child + 1 < self.n_ready and self.precedes(self.ready[child + 1], self.ready[child]):
                child += 1
            if self.precedes(last, self.ready[child]):
                break
            self.ready[at] = self.ready[child]
            at, child = child, 2 * child + 1
        self.ready[at] = last
        return first

    cdef void prune(self, double leaf_cost) noexcept nogil:
        """Minimal cost-complexity pruning. A node's weight is reused for its subtree's net gain."""
        cdef Node* node
        cdef size_t i
        for i in range(self.n_nodes, 0, -1):
            node = &self.nodes[i - 1]
            node.weight = 0
            if node.left:
                node.weight = (
                    node.best.gain + self.nodes[node.left].weight + self.nodes[node.left + 1].weight
                )
                if level_of(node.weight) <= level_of(leaf_cost):
                    node.left = 0
                node.weight = node.weight - leaf_cost if node.left else 0

    cdef int number_in_preorder(self) except -1 nogil:
        """List the nodes in an order that growth has no say in. `parent` takes their numbers."""
        cdef size_t room = self.n_nodes // 2 + 1, n_splits = 0, n_leaves = 0, n_open = 1
        cdef Node* node
        self.splits = <Split*>self.draft_memory.reserve(room * (sizeof(Split) + 8 + 3 * 4))
        self.gains = <double*>(self.splits + room)
        self.leaf_counts = <int32_t*>(self.gains + room)
        self.split_ids, self.leaf_ids = self.leaf_counts + room, self.leaf_counts + 2 * room
        self.ready[0] = 0
        while n_open:
            n_open -= 1
            node = &self.nodes[self.ready[n_open]]
            if node.left:
                self.split_ids[n_splits], node.parent = self.ready[n_open], n_splits
                self.ready[n_open], self.ready[n_open + 1] = node.left + 1, node.left
                n_splits, n_open = n_splits + 1, n_open + 2
            else:
                self.leaf_ids[n_leaves], node.parent = self.ready[n_open], ~<int32_t>n_leaves
                self.leaf_counts[n_leaves] = node.count
                n_leaves += 1
        self.n_splits = n_splits
        return 0

    cdef int write_splits(self) except -1 nogil:
        cdef const Node* node
        cdef Split* split
        cdef int32_t child
        cdef size_t i, side
        self.n_levels = 0
        for i in range(self.n_splits):
            node, split = &self.nodes[self.split_ids[i]], &self.splits[i]
            split.feature = self.bucketer.source.features[feature_of(node.best.tag)].column
            self.gains[i] = node.best.gain
            for side in range(2):
                child = self.nodes[node.left + side].parent
                split.child[side] = child if child < 0 else child - <int32_t>i
            if node.n_levels:
                self.write_set(self.bucketer.levels_of(node), node.n_levels, split)
            else:
                split.threshold = self.bucketer.threshold_of(node)
                split.child[MISSING] = split.child[LEFT if node.missing_left else RIGHT]
        return 0

    cdef int write_set(self, const uint32_t* codes, size_t n, Split* split) except -1 nogil:
        cdef uint32_t* listed
        cdef size_t i
        split.child[MISSING], split.threshold = 0, 0
        if codes[n - 1] < MASK_LEVELS:
            for i in range(n):
                split.threshold += <uint64_t>1 << codes[i]
            return 0
        listed = <uint32_t*>self.level_memory.reserve(4 * (self.n_levels + 1 + n)) + self.n_levels
        listed[0], split.threshold = n, -1.0 - self.n_levels
        memcpy(listed + 1, codes, 4 * n)
        self.n_levels += 1 + n
        return 0

    cdef object draft(self):
        cdef size_t n = self.n_splits
        return Draft(
            copy_out(self.splits, n, SPLIT), copy_out(self.gains, n, FLOAT64),
            copy_out(self.leaf_counts, n + 1, INT32),
            copy_out(self.level_memory.data, self.n_levels, UINT32) if self.n_levels else None,
            None if self.monotone == NULL else self.leaf_bounds(),
            self.bucketer.describe(self.split_ids, n), self.bucketer.describe(self.leaf_ids, n + 1),
        )

    cdef object leaf_bounds(self):
        cdef double[:, ::1] bounds = np.empty((2, self.n_splits + 1))
        cdef size_t i
        for i in range(self.n_splits + 1):
            bounds[0, i] = self.nodes[self.leaf_ids[i]].lower
            bounds[1, i] = self.nodes[self.leaf_ids[i]].upper
        return np.asarray(bounds)
