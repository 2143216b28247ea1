# Boosting's step around a tree: grow it, give its leaves their values, and update the raw scores.
#
# It is one call without the GIL, so that threads with a small tree each do not queue for that.

import numpy as np

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

from forestkit.criteria.kernel cimport FK_PADDING, fk_sums


@cython.final
cdef class Stepper:
    cdef readonly Builder builder
    cdef LeafRows rows
    cdef Scorer step
    cdef Growable leaf_memory
    cdef double learning_rate, min_gain, max_step
    # The tree in hand.
    cdef size_t n_leaves
    cdef double* leaf_weights
    cdef double* values

    def __init__(self, Builder builder, LeafRows rows, Scorer step, double learning_rate):
        """`step.value` turns a leaf's sums into its step."""
        self.builder, self.rows, self.step, self.learning_rate = builder, rows, step, learning_rate
        # A split must gain something, and nothing less can be told from zero.
        self.min_gain = max(builder.bucketer.limits.min_gain, 1e-300)
        self.max_step, self.leaf_memory = builder.bucketer.limits.max_step, Growable()

    def add_tree(self, uint64_t key, active, size_t output, fit_leaves=None):
        """Return the draft, and its leaves' curvatures and values; None if one is not finite.

        `fit_leaves(leaf_of_row, n_leaves)`, if given, replaces the step.
        """
        cdef const uint8_t* marks = <uint8_t*>address(active, np.bool_)
        cdef bint is_finite
        cdef double[::1] fitted
        cdef size_t leaf
        with nogil:
            self.builder.grow_nodes(key, marks, True, self.min_gain, 0)
            self.take_steps(output)
            if fit_leaves is not None:
                with gil:
                    fitted = fit_leaves(self.builder.leaf_of_row, self.n_leaves)
                    for leaf in range(self.n_leaves):
                        self.values[leaf] = fitted[leaf]
            is_finite = self.finish(output)
        if not is_finite:
            return None
        return (
            self.builder.draft(), copy_out(self.leaf_weights, self.n_leaves, FLOAT64),
            copy_out(self.values, self.n_leaves, FLOAT64),
        )

    def add_output(self, size_t output):
        """Give the last tree's leaves values for one more output, and return them as above."""
        cdef bint is_finite
        with nogil:
            self.take_steps(output)
            is_finite = self.finish(output)
        return copy_out(self.values, self.n_leaves, FLOAT64) if is_finite else None

    cdef int finish(self, size_t output) except -1 nogil:
        if not self.shrink():
            return False
        self.rows.step(output, self.values, self.n_leaves)
        return True

    cdef int take_steps(self, size_t output) except -1 nogil:
        """From sums at full precision, whatever the histograms had."""
        cdef size_t n_leaves = self.builder.n_splits + 1, stride = round_up(n_leaves, FK_PADDING)
        cdef const double* parts = <double*>self.rows.add_up(output, n_leaves)
        cdef size_t leaf
        self.n_leaves = n_leaves
        self.leaf_weights = <double*>self.leaf_memory.reserve(4 * 8 * stride)
        self.values = self.leaf_weights + 2 * stride
        memset(self.leaf_weights, 0, 2 * 8 * stride)
        for leaf in range(n_leaves):
            self.leaf_weights[leaf] = parts[4 * leaf] + parts[4 * leaf + 2]
            self.leaf_weights[stride + leaf] = parts[4 * leaf + 1] + parts[4 * leaf + 3]
        cdef fk_sums sums = fk_sums(
            n_leaves, 1, stride, self.leaf_weights, self.leaf_weights + stride
        )
        self.step.value(&sums, self.values)
        for leaf in range(n_leaves):
            if self.leaf_weights[leaf] == 0 and not isfinite(self.values[leaf]):
                self.values[leaf] = 0
        return 0

    cdef bint shrink(self) noexcept nogil:
        cdef const Node* node
        cdef size_t leaf
        cdef double value
        for leaf in range(self.n_leaves):
            if not isfinite(self.values[leaf] * self.learning_rate):
                return False
            node = &self.builder.nodes[self.builder.leaf_ids[leaf]]
            value = min(max(self.values[leaf], node.lower), node.upper)
            self.values[leaf] = min(max(value, -self.max_step), self.max_step) * self.learning_rate
        memcpy(self.values + self.n_leaves, self.values, 8 * self.n_leaves)
        return True
