"""The passes over all rows that boosting makes around each tree."""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport uint32_t

from forestkit._native._team cimport Team
from forestkit._native.quad cimport absolute4, f64x2, f64x4, make_f64x2, make_f64x4, sum_lanes
from forestkit._native.vector cimport (
    LANES, f64v, less, load_some, mask_bits, minimum, splat, store_some,
)

cnp.import_array()

# Floating-point sums run over chunks of a fixed size, so that threads do not change their order.
cdef enum:
    CHUNK_ROWS = 8192
    N_TALLIES = 4


cdef inline void* data(cnp.ndarray array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef inline void store_output(
    const double* gradient, const double* curvature, size_t curvature_step, const double* weight,
    size_t n, double* descent_out, double* curvature_out, double* measures,
) noexcept nogil:
    cdef f64x4 descents = make_f64x4(0, 0, 0, 0), curvatures = descents, weights = descents + 1.0
    cdef f64v least = splat(0), g, h = splat(curvature[0])
    cdef size_t i, whole = n - n % 4
    for i from 0 <= i < n by LANES:
        if curvature_step:
            h = load_some(curvature + i, n - i, 0)
        g, least = load_some(gradient + i, n - i, 0), minimum(least, h)
        store_some(descent_out + i, n - i, -g)
        store_some(curvature_out + i, n - i, h)
    for i in range(0, whole, 4):
        if weight != NULL:
            weights = (<f64x4*>(weight + i))[0]
        descents += absolute4((<f64x4*>(descent_out + i))[0]) * weights
        curvatures += (<f64x4*>(curvature_out + i))[0] * weights
    measures[0], measures[1] = sum_lanes(descents), sum_lanes(curvatures)
    measures[2] = mask_bits(less(least, splat(0))) != 0
    for i in range(whole, n):
        measures[0] += fabs(descent_out[i]) * (1 if weight == NULL else weight[i])
        measures[1] += curvature_out[i] * (1 if weight == NULL else weight[i])


def store_gradients(
    cnp.ndarray gradient, cnp.ndarray curvature, cnp.ndarray weight, size_t start,
    cnp.ndarray descents, cnp.ndarray curvatures, cnp.ndarray measures,
):
    """Copy a loss's results for the rows from `start` on, and measure them for each output.

    The measures are the weighted sums of |gradient| and of curvature, and whether a curvature
    is negative. Arrays are contiguous doubles; `curvature` may be a single number.
    """
    cdef size_t n_outputs = cnp.PyArray_DIM(descents, 0), n_rows = cnp.PyArray_DIM(descents, 1), k
    cdef size_t n = cnp.PyArray_SIZE(gradient) // n_outputs
    cdef bint constant = cnp.PyArray_SIZE(curvature) == 1
    cdef const double* g = <double*>data(gradient)
    cdef const double* h = <double*>data(curvature)
    cdef const double* w = NULL if weight is None else <double*>data(weight) + start
    cdef double* g_out = <double*>data(descents) + start
    cdef double* h_out = <double*>data(curvatures) + start
    cdef double* measure = <double*>data(measures)
    with nogil:
        for k in range(n_outputs):
            if constant:
                store_output(g, h, 0, w, n, g_out, h_out, measure)
            else:
                store_output(g, h + k * n, 1, w, n, g_out, h_out, measure)
            g, g_out, h_out, measure = g + n, g_out + n_rows, h_out + n_rows, measure + 3


cdef struct LeafSums:
    const uint32_t* leaf_of_row
    const double* descent
    const double* curvature
    const double* weight
    size_t n_rows, chunk_rows, n_labels, n_chunks, n_tasks
    double* tallies


cdef int sum_chunks(void* context, size_t task) except -1 nogil:
    cdef LeafSums job = (<LeafSums*>context)[0]
    cdef size_t chunk, i
    cdef f64x2* tallies
    cdef f64x2 row
    for chunk in range(job.n_chunks * task // job.n_tasks, job.n_chunks * (task + 1) // job.n_tasks):
        tallies = <f64x2*>job.tallies + chunk * job.n_labels * N_TALLIES
        for i in range(chunk * job.chunk_rows, min((chunk + 1) * job.chunk_rows, job.n_rows)):
            row = make_f64x2(job.curvature[i], job.descent[i])
            if job.weight != NULL:
                row *= job.weight[i]
            # Neighbours often share a leaf, and taking turns keeps them from waiting on each other.
            tallies[<size_t>job.leaf_of_row[i] * N_TALLIES + i % N_TALLIES] += row
    return 0


def sum_leaves(
    cnp.ndarray leaf_of_row, size_t n_leaves, cnp.ndarray descent, cnp.ndarray curvature,
    cnp.ndarray weight, Team team,
):
    """Each leaf's weighted curvature and descent at full precision: (2, n_leaves)."""
    cdef size_t n_rows = len(leaf_of_row), chunk_rows = max(<size_t>CHUNK_ROWS, 128 * n_leaves)
    cdef size_t n_chunks = (n_rows + chunk_rows - 1) // chunk_rows, chunk, leaf, i
    tallies, result = np.zeros(n_chunks * 2 * n_leaves * N_TALLIES * 2), np.zeros((2, n_leaves))
    cdef LeafSums job = LeafSums(
        <uint32_t*>data(leaf_of_row), <double*>data(descent), <double*>data(curvature),
        <double*>data(weight), n_rows, chunk_rows, 2 * n_leaves, n_chunks, min(n_chunks, team.size),
        <double*>data(tallies),
    )
    cdef double* sums = <double*>data(result)
    cdef const double* tally
    with nogil:
        team.run(sum_chunks, &job, job.n_tasks)
        for chunk in range(n_chunks):
            for leaf in range(n_leaves):
                tally = job.tallies + (chunk * job.n_labels + leaf) * N_TALLIES * 2
                for i in range(N_TALLIES):
                    sums[leaf] += tally[2 * i]
                    sums[n_leaves + leaf] += tally[2 * i + 1]
    return result


cdef struct Update:
    const uint32_t* leaf_of_row
    const double* values
    double* raw
    size_t n_rows, n_tasks


cdef int update_rows(void* context, size_t task) except -1 nogil:
    cdef Update job = (<Update*>context)[0]
    cdef size_t i
    for i in range(job.n_rows * task // job.n_tasks, job.n_rows * (task + 1) // job.n_tasks):
        job.raw[i] += job.values[job.leaf_of_row[i]]
    return 0


def add_leaf_values(cnp.ndarray leaf_of_row, cnp.ndarray values, cnp.ndarray raw, Team team):
    """Add to each row's raw score the value of its leaf, whether or not it helped grow the tree."""
    twice = np.concatenate((values, values))
    cdef Update job = Update(
        <uint32_t*>data(leaf_of_row), <double*>data(twice), <double*>data(raw), len(raw), team.size
    )
    with nogil:
        team.run(update_rows, &job, job.n_tasks)
