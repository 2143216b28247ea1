# The weighted quantile of each leaf's values, by selection: group the rows, then narrow each group.

import numpy as np

cimport cython
from libc.math cimport INFINITY, NAN, frexp, ldexp
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from forestkit._native._team cimport Team
from forestkit._native.vector cimport (
    LANES, bit_length, compress, f64v, lane, less, load, mask_bits, popcount, select, splat, store,
    u64v,
)

cdef enum:
    PADDING = 8  # after each leaf, for whole vectors
    MIN_ROWS_PER_TASK = 4096

# A cumulative weight this close to the level, as a share, meets it.
cdef double TIE = 1e-12

cdef struct Run:
    double* values
    double* weights  # NULL where all are one
    size_t n
    double total


cdef inline Run with_whole_weights(Run run) noexcept nogil:
    """Round the weights to integers, whose sums are the same in any order."""
    cdef double largest = 0, scale
    cdef int exponent
    cdef size_t i
    for i in range(run.n):
        largest = max(largest, run.weights[i])
    frexp(largest, &exponent)
    scale, run.total = ldexp(1, min(52 - bit_length(run.n) - exponent, 1000)), 0
    for i in range(run.n):
        run.weights[i] = (run.weights[i] * scale + 2.0**52) - 2.0**52
        run.total += run.weights[i]
    return run


cdef inline void append(
    Run* run, f64v* totals, u64v wanted, f64v values, f64v weights, bint weighted
) noexcept nogil:
    cdef unsigned bits = mask_bits(wanted)
    store(run.values + run.n, compress(values, bits))
    if weighted:
        store(run.weights + run.n, compress(weights, bits))
        totals[0] += select(wanted, weights, splat(0))
    run.n += popcount(bits)


cdef inline void divide(Run* run, Run* above, double pivot, bint weighted) noexcept nogil:
    """Keep the values below the pivot, and move those above it."""
    cdef Run low = Run(run.values, run.weights, 0, 0), high = Run(above.values, above.weights, 0, 0)
    cdef f64v low_totals = splat(0), high_totals = splat(0), values, weights = splat(1)
    cdef size_t i, n = run.n
    store(low.values + n, splat(NAN))
    for i from 0 <= i < n by LANES:
        values = load(low.values + i)
        if weighted:
            weights = load(low.weights + i)
        append(&low, &low_totals, less(values, splat(pivot)), values, weights, weighted)
        append(&high, &high_totals, less(splat(pivot), values), values, weights, weighted)
    for i in range(LANES):
        low.total += lane(low_totals, i)
        high.total += lane(high_totals, i)
    if not weighted:
        low.total, high.total = low.n, high.n
    run[0], above[0] = low, high


cdef inline double draw_pivot(const Run* run, uint64_t* state) noexcept nogil:
    cdef double[3] drawn
    cdef size_t i
    for i in range(3):
        state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
        drawn[i] = run.values[(state[0] >> 32) * run.n >> 32]
    return max(min(drawn[0], drawn[1]), min(max(drawn[0], drawn[1]), drawn[2]))


cdef inline double quantile_of(Run run, Run spare, double level, bint weighted) noexcept nogil:
    """Where the level falls exactly between two values, their middle."""
    cdef double wanted = level * run.total, slack = TIE * run.total, next_up = INFINITY
    cdef double pivot = NAN, up_to_pivot
    cdef uint64_t state = 0
    cdef size_t i
    while run.n:
        pivot, up_to_pivot = draw_pivot(&run, &state), run.total
        divide(&run, &spare, pivot, weighted)
        up_to_pivot -= spare.total
        if run.n and run.total >= wanted - slack:
            next_up = pivot
        elif spare.n and up_to_pivot < wanted - slack:
            run, spare, wanted = spare, run, wanted - up_to_pivot
        elif up_to_pivot > wanted + slack:
            break
        else:
            for i in range(spare.n):
                next_up = min(next_up, spare.values[i])
            return pivot / 2 + next_up / 2 if next_up < INFINITY else pivot
    return pivot


@cython.final
cdef class Selection:
    cdef list arrays
    cdef const double* values
    cdef const double* weight
    cdef const uint32_t* leaf_of_row
    cdef size_t n_rows, n_leaves, n_tasks, n_slots, room
    cdef double level
    cdef size_t* cursors  # for each task and leaf, where its next row goes
    cdef size_t* starts
    cdef double* grouped
    cdef double* results

    cdef void* hold(self, cnp.ndarray array):
        self.arrays.append(array)
        return cnp.PyArray_DATA(array)

    cdef inline void visit_rows(self, size_t task, bint move) noexcept nogil:
        """Count a task's rows, or move them. Those in no leaf go after the last."""
        cdef size_t* cursors = self.cursors + task * self.n_slots
        cdef const uint32_t* leaf_of_row = self.leaf_of_row
        cdef const double* values = self.values
        cdef const double* weight = self.weight
        cdef double* grouped = self.grouped
        cdef size_t i, at, leaf, n_leaves = self.n_leaves, room = self.room
        for i in range(
            self.n_rows * task // self.n_tasks, self.n_rows * (task + 1) // self.n_tasks
        ):
            leaf = min(<size_t>leaf_of_row[i], n_leaves)
            at = cursors[leaf]
            cursors[leaf] = at + 1
            if move:
                grouped[at] = values[i]
                if weight != NULL:
                    grouped[2 * room + at] = weight[i]

    cdef void place_leaves(self) noexcept nogil:
        cdef size_t leaf, task, at = 0
        cdef size_t* cursor
        for leaf in range(self.n_leaves + 1):
            self.starts[leaf] = at
            for task in range(self.n_tasks):
                cursor = self.cursors + task * self.n_slots + leaf
                cursor[0], at = at, at + cursor[0]
            at += PADDING

    cdef void select_leaf(self, size_t leaf) noexcept nogil:
        cdef size_t n = self.starts[leaf + 1] - self.starts[leaf] - PADDING
        cdef double* values = self.grouped + self.starts[leaf]
        cdef Run run = Run(values, NULL, n, n), spare = Run(values + self.room, NULL, 0, 0)
        if self.weight == NULL or not n:
            self.results[leaf] = quantile_of(run, spare, self.level, False) if n else 0
        else:
            run.weights, spare.weights = values + 2 * self.room, values + 3 * self.room
            self.results[leaf] = quantile_of(with_whole_weights(run), spare, self.level, True)


cdef int count_rows(void* selection, size_t task) except -1 nogil:
    (<Selection>selection).visit_rows(task, False)
    return 0


cdef int move_rows(void* selection, size_t task) except -1 nogil:
    (<Selection>selection).visit_rows(task, True)
    return 0


cdef int select_leaves(void* selection, size_t task) except -1 nogil:
    """A task takes the leaves whose middles lie in its share of the rows."""
    cdef const size_t* starts = (<Selection>selection).starts
    cdef size_t n_leaves = (<Selection>selection).n_leaves, leaf
    cdef size_t n_tasks = (<Selection>selection).n_tasks
    for leaf in range(n_leaves):
        if (starts[leaf] + starts[leaf + 1]) * n_tasks // (2 * starts[n_leaves]) == task:
            (<Selection>selection).select_leaf(leaf)
    return 0


def leaf_quantiles(values, weight, leaf_of_row, size_t n_leaves, double level, Team team):
    """Rows in leaves must have weight. A leaf without rows gets zero."""
    cdef Selection job = Selection()
    results, shape = np.empty(n_leaves), (len(leaf_of_row),)
    if np.shape(values) != shape or weight is not None and np.shape(weight) != shape:
        raise ValueError(f"Need one value for each of {shape[0]} rows, got {np.shape(values)}.")
    job.arrays, job.level, job.n_rows, job.n_leaves = [], level, shape[0], n_leaves
    job.n_tasks = max(1, min(team.size, job.n_rows // MIN_ROWS_PER_TASK))
    job.n_slots, job.room = n_leaves + 2 * PADDING, job.n_rows + PADDING * (n_leaves + 1)
    job.values = <double*>job.hold(as_doubles(values))
    job.weight = NULL if weight is None else <double*>job.hold(as_doubles(weight))
    job.leaf_of_row = <uint32_t*>job.hold(as_integers(leaf_of_row))
    job.cursors = <size_t*>job.hold(np.empty((job.n_tasks + 1) * job.n_slots, np.uintp))
    job.starts = job.cursors + job.n_tasks * job.n_slots
    job.grouped = <double*>job.hold(np.empty(job.room * (2 if weight is None else 4)))
    job.results = data(results)
    with nogil:
        memset(job.cursors, 0, job.n_tasks * job.n_slots * sizeof(size_t))
        team.run(count_rows, <void*>job, job.n_tasks)
        job.place_leaves()
        team.run(move_rows, <void*>job, job.n_tasks)
        team.run(select_leaves, <void*>job, job.n_tasks)
    return results
