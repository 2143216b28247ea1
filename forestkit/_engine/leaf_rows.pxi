# Boosting's two passes over the rows of a tree's leaves: add up their gradients, and take a step.
#
# Each term is cut into a coarse and a fine part, both whole multiples of a unit so large that their
# sums never round. Any threads and machines, taking the rows in any order, then get the same bits.

import numpy as np

cimport cython
from libc.math cimport ldexp
from libc.stdint cimport uint32_t
from libc.string cimport memset

from forestkit._native._team cimport Team
from forestkit._native.quad cimport f64x2, f64x4, join_pairs, make_f64x2

cdef enum:
    N_TALLIES = 4
    HEADROOM_BITS = 3  # GOSS scales gradients up after they were measured


cdef class LeafRows:
    """A leaf's sums are the coarse curvature and descent, and then the fine ones."""

    cdef object arrays
    cdef Team team
    cdef Growable tally_memory
    cdef const uint32_t* leaf_of_row
    cdef const double* weight
    cdef const double* descents
    cdef const double* curvatures
    cdef const double* sizes
    cdef double* raws
    cdef size_t n_rows, n_tasks
    cdef int row_bits
    # The pass in hand.
    cdef size_t output, n_leaves
    cdef const double* values

    def __init__(self, Bucketer bucketer, gradients, Team team, size_t n_tasks):
        """`gradients` keeps its arrays, and in `sizes` their weighted magnitudes over all rows."""
        self.arrays, self.team, self.n_tasks = (bucketer, gradients), team, n_tasks
        self.leaf_of_row, self.n_rows = bucketer.leaf_of_row, bucketer.source.n_rows
        self.weight = <double*>address(gradients.weight, np.float64)
        self.descents = <double*>address(gradients.descent, np.float64)
        self.curvatures = <double*>address(gradients.curvature, np.float64)
        self.sizes = <double*>address(gradients.sizes, np.float64)
        self.raws = <double*>address(gradients.raw, np.float64)
        self.row_bits = int(bucketer.source.n_all_rows).bit_length()
        self.tally_memory = Growable()

    def sums(self, size_t output, size_t n_leaves):
        cdef const f64x4* sums
        with nogil:
            sums = self.add_up(output, n_leaves)
        return copy_out(sums, 4 * n_leaves, FLOAT64)

    def add_values(self, size_t output, const double[::1] values):
        cdef double[::1] twice = np.tile(values, 2)
        with nogil:
            self.step(output, &twice[0], values.shape[0])

    cdef const f64x4* add_up(self, size_t output, size_t n_leaves) except NULL nogil:
        self.output, self.n_leaves = output, n_leaves
        cdef size_t stride = self.tallies_per_task(), task, leaf
        cdef f64x4* tallies = <f64x4*>self.tally_memory.reserve(
            self.n_tasks * stride * sizeof(f64x4)
        )
        self.team.run(add_up_leaves, <void*>self, self.n_tasks)
        for task in range(1, self.n_tasks):
            for leaf in range(n_leaves):
                tallies[leaf] += tallies[task * stride + leaf]
        return tallies

    cdef int step(self, size_t output, const double* values, size_t n_leaves) except -1 nogil:
        """The values stand twice in a row, the second time for passengers."""
        self.output, self.values = output, values
        return self.team.run(step_rows, <void*>self, self.n_tasks)

    cdef inline size_t tallies_per_task(self) noexcept nogil:
        """Passengers have tallies too, which nobody reads."""
        return 2 * self.n_leaves * N_TALLIES + 4

    @cython.final
    cdef void add_up_task(self, size_t task) noexcept nogil:
        cdef f64x4* tallies = <f64x4*>self.tally_memory.data + task * self.tallies_per_task()
        cdef const double* descent = self.descents + self.output * self.n_rows
        cdef const double* curvature = self.curvatures + self.output * self.n_rows
        cdef const double* weight = self.weight
        cdef const uint32_t* leaf_of_row = self.leaf_of_row
        # Adding one of these, and taking it off again, rounds to its last place.
        cdef f64x2 coarse = make_f64x2(
            ldexp(1.5, exponent_of(self.sizes[2 * self.output + 1]) + HEADROOM_BITS),
            ldexp(1.5, exponent_of(self.sizes[2 * self.output]) + HEADROOM_BITS),
        )
        cdef f64x2 fine = coarse * ldexp(1, self.row_bits - 52), row, high
        cdef const f64x4* own
        cdef size_t i
        memset(tallies, 0, self.tallies_per_task() * sizeof(f64x4))
        for i in range(
            self.n_rows * task // self.n_tasks, self.n_rows * (task + 1) // self.n_tasks
        ):
            row = make_f64x2(curvature[i], descent[i])
            if weight != NULL:
                row *= weight[i]
            high = row + coarse - coarse
            # Neighbours often share a leaf, and taking turns keeps them from waiting on each other.
            tallies[<size_t>leaf_of_row[i] * N_TALLIES + i % N_TALLIES] += join_pairs(
                high, row - high + fine - fine
            )
        for i in range(self.n_leaves):
            own = tallies + i * N_TALLIES
            tallies[i] = (own[0] + own[1]) + (own[2] + own[3])

    @cython.final
    cdef void step_task(self, size_t task) noexcept nogil:
        cdef const uint32_t* leaf_of_row = self.leaf_of_row
        cdef const double* values = self.values
        cdef double* raw = self.raws + self.output * self.n_rows
        cdef size_t i
        for i in range(
            self.n_rows * task // self.n_tasks, self.n_rows * (task + 1) // self.n_tasks
        ):
            raw[i] += values[leaf_of_row[i]]


cdef int add_up_leaves(void* rows, size_t task) except -1 nogil:
    (<LeafRows>rows).add_up_task(task)
    return 0


cdef int step_rows(void* rows, size_t task) except -1 nogil:
    (<LeafRows>rows).step_task(task)
    return 0
