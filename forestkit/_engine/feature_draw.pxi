# Which features a node may split on.

import numpy as np

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset


cdef inline bint has_bit(const uint8_t* bits, size_t feature) noexcept nogil:
    return bits[feature >> 3] >> (feature & 7) & 1


@cython.final
cdef class FeatureDraw:
    """Deals the features that a node's branch allows, in an order that its key decides."""

    cdef object limits
    cdef Arena arena
    cdef size_t n_features, max_features, n_dealt
    cdef size_t n_tree_features  # those that the tree drew, which lead the deck
    cdef uint8_t* in_tree  # NULL if that is all
    cdef uint64_t key
    cdef uint32_t* deck
    cdef uint32_t* swaps
    cdef uint8_t* allowed  # NULL without interaction constraints
    cdef const int32_t* group_starts
    cdef const int32_t* group_features
    cdef const int32_t* feature_starts
    cdef const int32_t* feature_groups

    def __init__(self, size_t n_features, limits):
        self.limits, self.arena = limits, Arena()
        self.n_features, self.max_features = n_features, limits.max_features
        self.deck = <uint32_t*>self.arena.take(4 * n_features)
        self.swaps = <uint32_t*>self.arena.take(4 * n_features)
        for f in range(n_features):
            self.deck[f] = f
        self.n_tree_features = limits.max_tree_features or n_features
        if self.n_tree_features < n_features:
            self.in_tree = <uint8_t*>self.arena.take(n_features)
        if limits.interactions is not None:
            self.allowed = <uint8_t*>self.arena.take(n_features)
            self.group_starts = <int32_t*>address(limits.interactions.group_starts, np.int32)
            self.group_features = <int32_t*>address(limits.interactions.group_features, np.int32)
            self.feature_starts = <int32_t*>address(limits.interactions.feature_starts, np.int32)
            self.feature_groups = <int32_t*>address(limits.interactions.feature_groups, np.int32)

    cdef inline bint deals_all(self) noexcept nogil:
        return self.max_features == self.n_features and self.allowed == NULL

    cdef void begin_tree(self, uint64_t key) noexcept nogil:
        cdef size_t n = 0, f
        if self.in_tree == NULL:
            return
        for f in range(self.n_features):
            self.in_tree[f] = (
                (draw(key, TREE_FEATURE, f) >> 32) * (self.n_features - f) >> 32
                < self.n_tree_features - n
            )
            self.deck[n] = f
            n += self.in_tree[f]
        self.n_dealt = 0

    cdef inline void begin(self, const Node* nodes, const Node* node) noexcept nogil:
        cdef size_t i, swapped
        # Undoing the last node's swaps costs no more than making them did.
        if self.max_features < self.n_tree_features:
            for i in range(self.n_dealt, 0, -1):
                swapped = self.swaps[i - 1]
                self.deck[i - 1], self.deck[swapped] = self.deck[swapped], self.deck[i - 1]
        self.key, self.n_dealt = node.key, 0
        if self.allowed != NULL:
            self.find_allowed(nodes, node)

    cdef inline Py_ssize_t deal(self) noexcept nogil:
        """The next feature, or -1."""
        cdef size_t i, swapped
        while self.n_dealt < self.n_tree_features:
            i = self.n_dealt
            self.n_dealt += 1
            if self.max_features < self.n_tree_features:
                swapped = i + (
                    (draw(self.key, FEATURE, i) >> 32) * (self.n_tree_features - i) >> 32
                )
                self.deck[i], self.deck[swapped] = self.deck[swapped], self.deck[i]
                self.swaps[i] = swapped
            if self.allowed == NULL or self.allowed[self.deck[i]]:
                return self.deck[i]
        return -1

    cdef inline size_t deal_useful(
        self, size_t wanted, const uint8_t* useless, uint32_t* features
    ) noexcept nogil:
        """Deal so many, and on until one's bit is not set. List those, and return their number."""
        cdef size_t n = 0, n_dealt = 0, first, bit
        cdef Py_ssize_t f
        if self.deals_all():
            for first from self.n_dealt <= first < self.n_features by 8:
                for bit in range(8 if useless[first // 8] != 255 else 0):
                    features[n] = first + bit
                    n += ~useless[first // 8] >> bit & (first + bit < self.n_features)
            self.n_dealt = self.n_features
        while n_dealt < wanted or not n:
            f = self.deal()
            if f < 0:
                break
            features[n], n, n_dealt = f, n + (not has_bit(useless, f)), n_dealt + 1
        return n

    cdef void find_allowed(self, const Node* nodes, const Node* node) noexcept nogil:
        """Allow the members of each group that holds all the features split on above."""
        cdef int32_t i, j, group, ancestor
        memset(self.allowed, node.depth == 0, self.n_features)
        if node.depth == 0:
            return
        cdef size_t last = feature_of(nodes[node.parent].best.tag)
        for i in range(self.feature_starts[last], self.feature_starts[last + 1]):
            group, ancestor = self.feature_groups[i], node.parent
            while ancestor >= 0 and self.holds(group, feature_of(nodes[ancestor].best.tag)):
                ancestor = nodes[ancestor].parent
            if ancestor < 0:
                for j in range(self.group_starts[group], self.group_starts[group + 1]):
                    self.allowed[self.group_features[j]] = True

    cdef bint holds(self, int32_t group, int32_t feature) noexcept nogil:
        cdef int32_t j
        for j in range(self.group_starts[group], self.group_starts[group + 1]):
            if self.group_features[j] == feature:
                return True
        return False
