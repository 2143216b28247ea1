# Boosting's step around a tree: grow it, give its leaves their values, and update the raw scores.
#
# It is one call without the GIL, so that threads with a small tree each do not queue for that.

import numpy as np

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from forestkit._native._team cimport Team
from forestkit._native.quad cimport f64x2, make_f64x2, pair_lane
from forestkit.criteria.kernel cimport FK_PADDING, fk_sums

# Floating-point sums run over chunks that the number of threads has no say in.
cdef enum:
    CHUNK_ROWS = 16384
    N_TALLIES = 4


@cython.final
cdef class Stepper:
    cdef readonly Builder builder
    cdef Scorer step
    cdef Team team
    cdef object weight_array
    cdef Growable tally_memory, leaf_memory
    cdef const double* weight
    cdef const uint32_t* leaf_of_row
    cdef double learning_rate, min_gain, max_step
    cdef size_t n_rows, n_tasks
    # The tree in hand.
    cdef const double* descent
    cdef const double* curvature
    cdef double* raw
    cdef size_t n_leaves, n_chunks
    cdef f64x2* tallies
    cdef double* leaf_weights
    cdef double* values

    def __init__(
        self, Builder builder, Scorer step, double learning_rate, weight, Team team, size_t n_tasks
    ):
        """`step.value` turns a leaf's sums into its step. Passes over rows take `n_tasks`."""
        self.builder, self.step, self.learning_rate = builder, step, learning_rate
        self.team, self.n_tasks = team, n_tasks
        # A split must gain something, and nothing less can be told from zero.
        self.min_gain = max(builder.bucketer.limits.min_gain, 1e-300)
        self.max_step = builder.bucketer.limits.max_step
        self.weight_array, self.weight = weight, <double*>address(weight, np.float64)
        self.leaf_of_row, self.n_rows = builder.bucketer.leaf_of_row, builder.bucketer.source.n_rows
        self.tally_memory, self.leaf_memory = Growable(), Growable()

    def add_tree(self, uint64_t key, active, descent, curvature, raw, fit_leaves=None):
        """Return the draft, and its leaves' curvatures and values; None if one is not finite.

        `fit_leaves(leaf_of_row, n_leaves)`, if given, replaces the step.
        """
        cdef const uint8_t* marks = <uint8_t*>address(active, np.bool_)
        cdef bint is_finite
        cdef double[::1] fitted
        cdef size_t leaf
        self.take_arrays(descent, curvature, raw)
        with nogil:
            self.builder.grow_nodes(key, marks, True, self.min_gain, 0)
            self.take_steps()
            if fit_leaves is not None:
                with gil:
                    fitted = fit_leaves(self.builder.leaf_of_row, self.n_leaves)
                    for leaf in range(self.n_leaves):
                        self.values[leaf] = fitted[leaf]
            is_finite = self.finish()
        if not is_finite:
            return None
        return (
            self.builder.draft(), copy_out(self.leaf_weights, self.n_leaves, FLOAT64),
            copy_out(self.values, self.n_leaves, FLOAT64),
        )

    def add_output(self, descent, curvature, raw):
        """Give the last tree's leaves values for one more output, and return them as above."""
        cdef bint is_finite
        self.take_arrays(descent, curvature, raw)
        with nogil:
            self.take_steps()
            is_finite = self.finish()
        return copy_out(self.values, self.n_leaves, FLOAT64) if is_finite else None

    cdef int take_arrays(self, descent, curvature, raw) except -1:
        self.descent = <double*>address(descent, np.float64)
        self.curvature = <double*>address(curvature, np.float64)
        self.raw = <double*>address(raw, np.float64)
        return 0

    cdef int finish(self) except -1 nogil:
        if not self.shrink():
            return False
        self.team.run(update_scores, <void*>self, self.n_tasks)
        return True

    cdef int take_steps(self) except -1 nogil:
        """From sums at full precision, whatever the histograms had."""
        cdef size_t n_leaves = self.builder.n_splits + 1, stride = round_up(n_leaves, FK_PADDING)
        cdef size_t chunk_rows = max(<size_t>CHUNK_ROWS, 128 * n_leaves), leaf, chunk
        cdef f64x2 total
        self.n_leaves, self.n_chunks = n_leaves, 1
        if self.n_rows > chunk_rows // 2:
            self.n_chunks = round_up((self.n_rows + chunk_rows - 1) // chunk_rows, 2)
        self.tallies = <f64x2*>self.tally_memory.reserve(
            self.n_chunks * self.tallies_per_chunk() * sizeof(f64x2)
        )
        self.leaf_weights = <double*>self.leaf_memory.reserve(4 * 8 * stride)
        self.values = self.leaf_weights + 2 * stride
        memset(self.leaf_weights, 0, 2 * 8 * stride)
        self.team.run(sum_chunks, <void*>self, self.n_tasks)
        for leaf in range(n_leaves):
            total = make_f64x2(0, 0)
            for chunk in range(self.n_chunks):
                total += self.tallies[chunk * self.tallies_per_chunk() + leaf]
            self.leaf_weights[leaf] = pair_lane(total, 0)
            self.leaf_weights[stride + leaf] = pair_lane(total, 1)
        cdef fk_sums sums = fk_sums(
            n_leaves, 1, stride, self.leaf_weights, self.leaf_weights + stride
        )
        self.step.value(&sums, self.values)
        for leaf in range(n_leaves):
            if self.leaf_weights[leaf] == 0 and not isfinite(self.values[leaf]):
                self.values[leaf] = 0
        return 0

    cdef inline size_t tallies_per_chunk(self) noexcept nogil:
        """Passengers have tallies too, which nobody reads."""
        return 2 * self.n_leaves * N_TALLIES + 8

    cdef void sum_chunk(self, size_t chunk) noexcept nogil:
        cdef f64x2* tallies = self.tallies + chunk * self.tallies_per_chunk()
        cdef const double* descent = self.descent
        cdef const double* curvature = self.curvature
        cdef const double* weight = self.weight
        cdef const uint32_t* leaf_of_row = self.leaf_of_row
        cdef const f64x2* own
        cdef f64x2 row
        cdef size_t i
        memset(tallies, 0, self.tallies_per_chunk() * sizeof(f64x2))
        for i in range(
            self.n_rows * chunk // self.n_chunks, self.n_rows * (chunk + 1) // self.n_chunks
        ):
            row = make_f64x2(curvature[i], descent[i])
            if weight != NULL:
                row *= weight[i]
            # Neighbours often share a leaf, and taking turns keeps them from waiting on each other.
            tallies[<size_t>leaf_of_row[i] * N_TALLIES + i % N_TALLIES] += row
        for i in range(self.n_leaves):
            own = tallies + i * N_TALLIES
            tallies[i] = (own[0] + own[1]) + (own[2] + own[3])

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

    cdef void update_scores(self, size_t task) noexcept nogil:
        cdef const uint32_t* leaf_of_row = self.leaf_of_row
        cdef const double* values = self.values
        cdef double* raw = self.raw
        cdef size_t i
        for i in range(
            self.n_rows * task // self.n_tasks, self.n_rows * (task + 1) // self.n_tasks
        ):
            raw[i] += values[leaf_of_row[i]]


cdef int sum_chunks(void* stepper, size_t task) except -1 nogil:
    cdef size_t n_chunks = (<Stepper>stepper).n_chunks, n_tasks = (<Stepper>stepper).n_tasks, chunk
    for chunk in range(n_chunks * task // n_tasks, n_chunks * (task + 1) // n_tasks):
        (<Stepper>stepper).sum_chunk(chunk)
    return 0


cdef int update_scores(void* stepper, size_t task) except -1 nogil:
    (<Stepper>stepper).update_scores(task)
    return 0
