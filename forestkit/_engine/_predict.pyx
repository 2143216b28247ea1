# build: each instruction set
"""Prediction for any collection of trees."""

import numpy as np

from forestkit import _engine
from forestkit._engine.records import SparseRows
from forestkit._native.threads import thread_count

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.stdlib cimport free, labs, malloc
from libc.string cimport memset

from forestkit._engine.split cimport Split, is_on_set
from forestkit._engine.tree_view cimport TreeView, view_of
from forestkit._native._team cimport Team
from forestkit._native.vector cimport bit_length

cnp.import_array()

cdef struct Matrix:
    const char* data
    size_t n_rows
    Py_ssize_t row_stride, column_stride
    bint is_double
    const uint32_t* picked  # the rows to walk, if not the first n_rows
    const Py_ssize_t* starts  # if not NULL, `data` holds the entries of sparse rows
    const int32_t* features

ctypedef fused Leaf:
    uint8_t
    uint32_t


cdef void* allocate(size_t n_bytes) except NULL nogil:
    cdef void* memory = malloc(n_bytes)
    if memory == NULL:
        with gil:
            raise MemoryError
    return memory


cdef inline void add_values(
    const TreeView* tree, const Leaf* leaves, size_t n, double* scores, size_t n_outputs
) noexcept nogil:
    cdef const double* values = tree.values
    cdef const double* value
    cdef size_t n_values = tree.n_values, i, k
    scores += tree.first_output
    if n_values == 1 and tree.value_of_leaf == NULL:
        for i in range(n):
            scores[i * n_outputs] += values[leaves[i]]
        return
    for i in range(n):
        value = values + n_values * (
            leaves[i] if tree.value_of_leaf == NULL else tree.value_of_leaf[leaves[i]]
        )
        for k in range(n_values):
            scores[i * n_outputs + k] += value[k]


include "set_lanes.pxi"
include "walk.pxi"
include "flock.pxi"
include "sweep.pxi"

cdef enum:
    WORK_PER_THREAD = 50_000  # walks of a row down a tree that pay for starting a thread
    WORK_PER_TASK = 1 << 22  # and that may pass before Ctrl-C is noticed

# Roughly, in cycles. Each route gives the same bits, so these decide only the speed.
cdef enum:
    WALK_STEP_COST = 7  # for one row
    SWEEP_STEP_COST = 13  # for SWEPT_ROWS rows, as are the next two
    BAND_COST = 4 * SWEPT_ROWS  # without the cache misses of wide rows, which a walk has too
    THRESHOLD_COST = 8  # fuller bands take longer to search
    PREPARATION_COST = 400_000
    PREPARATION_COST_PER_SPLIT = 400

cdef struct Job:
    void* ensemble
    void* team
    void* sweep  # NULL to walk
    Matrix X
    size_t task_rows
    double* scores
    cnp.npy_intp* leaves  # set instead of scores
    const uint8_t* bags  # if not NULL: for each tree, a bit for each row that it is to skip
    size_t bag_bytes, first_bit


@cython.final
cdef class Ensemble:
    """Adds up trees, always in their order, so that every route gives the same bits.

    Scores start at `baseline` and end divided by `divisor`. Trees with fewer values than there are
    outputs take the outputs in turn.
    """

    cdef readonly list trees
    cdef readonly cnp.ndarray baseline
    cdef readonly size_t n_features
    cdef readonly double divisor
    cdef public object narrowed  # a cache for those who predict from sparse matrices
    cdef size_t n_trees, n_outputs, tree_bytes, n_splits
    cdef size_t n_levels  # that a row passes in all the trees, if they are balanced
    cdef double forgone  # what a sweep might have saved so far
    cdef TreeView* views
    cdef Sweep sweep
    cdef bint can_sweep

    def __init__(self, trees, baseline, size_t n_features, double divisor=1):
        cdef TreeView* view
        cdef size_t first_output = 0
        self.trees, self.n_trees = list(trees), len(trees)
        self.baseline, self.n_outputs = np.array(baseline, np.float64), len(baseline)
        self.n_features, self.divisor, self.can_sweep = n_features, divisor, len(trees) > 0
        self.views = <TreeView*>allocate((self.n_trees + 1) * sizeof(TreeView))
        for t, tree in enumerate(self.trees):
            view = &self.views[t]
            view[0] = view_of(tree, first_output)
            self.note_sets(view)
            if first_output + view.n_values > self.n_outputs or tree.n_features > n_features:
                raise ValueError("The trees differ in their features or outputs.")
            first_output = (first_output + view.n_values) % self.n_outputs
            self.tree_bytes = max(self.tree_bytes, view.n_splits * sizeof(Split))
            self.can_sweep &= view.n_splits <= MAX_SWEPT_SPLITS
            self.n_splits += view.n_splits
            self.n_levels += bit_length(2 * view.n_splits + 1)

    cdef void note_sets(self, TreeView* tree) noexcept:
        cdef const uint32_t* listed
        cdef size_t i
        for i in range(tree.n_splits if tree.has_sets else 0):
            if is_on_set(&tree.splits[i]) and tree.splits[i].threshold < 0:
                listed = tree.levels + <size_t>(-1 - tree.splits[i].threshold)
                self.can_sweep &= listed[listed[0]] < SWEPT_LEVELS

    def __dealloc__(self):
        free(self.views)

    def __reduce__(self):
        return _engine.restore_ensemble, (self.trees, self.baseline, self.n_features, self.divisor)

    cpdef bint accepts(self, X):
        """Whether X can be read as it is."""
        return (
            cnp.PyArray_CheckExact(X) and cnp.PyArray_NDIM(X) == 2 and cnp.PyArray_DIM(X, 0) > 0
            and <size_t>cnp.PyArray_DIM(X, 1) == self.n_features and cnp.PyArray_ISBEHAVED_RO(X)
            and (cnp.PyArray_TYPE(X) == cnp.NPY_DOUBLE or cnp.PyArray_TYPE(X) == cnp.NPY_FLOAT)
        )

    def predict(self, X, n_jobs=1):
        """Scores, of shape (n_rows, n_outputs). This and `find_leaves` take `SparseRows` too."""
        return self.run(X, n_jobs, self.n_outputs, cnp.NPY_DOUBLE)

    def predict_by(self, X, bint sweeps):
        """The same by one route, however slow, so that tests can hold each to the other."""
        return self.run(X, 1, self.n_outputs, cnp.NPY_DOUBLE, None, 0, sweeps)

    def sum_unseen(self, X, n_jobs, bags, size_t first_bit):
        """Undivided scores, to which a tree adds only where its row of `bags` lacks the bit."""
        if bags.shape[0] != self.n_trees or 8 * bags.shape[1] < first_bit + len(X):
            raise ValueError("The bags do not match the trees and rows.")
        return self.run(X, n_jobs, self.n_outputs, cnp.NPY_DOUBLE, bags, first_bit)

    def find_leaves(self, X, n_jobs=1):
        """Each row's leaf in each tree, counted from the left: (n_rows, n_trees)."""
        return self.run(X, n_jobs, self.n_trees, cnp.NPY_INTP)

    cdef cnp.ndarray run(
        self, X, n_jobs, size_t width, int result_type, cnp.ndarray bags=None, size_t first_bit=0,
        sweeps=None,
    ):
        cdef Matrix matrix = self.matrix_of(X)
        cdef size_t n_rows = matrix.n_rows, n_threads, n_tasks
        cdef size_t work = n_rows * self.n_trees
        cdef cnp.npy_intp[2] shape = [n_rows, width]
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(2, shape, result_type, 0)
        cdef Job job = Job(<void*>self, NULL, NULL, matrix, n_rows, NULL, NULL, NULL, 0, first_bit)
        cdef Team team
        if bags is not None:
            job.bags, job.bag_bytes = <uint8_t*>cnp.PyArray_DATA(bags), cnp.PyArray_STRIDE(bags, 0)
        if result_type == cnp.NPY_DOUBLE:
            job.scores = <double*>cnp.PyArray_DATA(result)
        else:
            job.leaves = <cnp.npy_intp*>cnp.PyArray_DATA(result)
        if job.scores != NULL and bags is None and matrix.starts == NULL and self.can_sweep and (
            self.is_worth_sweeping(n_rows) if sweeps is None else sweeps
        ):
            self.prepare_sweep()
            job.sweep, work = <void*>self.sweep, work // 10
        if work <= 8 * WALK_LANES and job.sweep == NULL:
            # Over in microseconds: not worth a team, or letting go of the GIL.
            self.run_rows(&job, 0, n_rows)
            return result
        n_threads = 1
        if work >= 2 * WORK_PER_THREAD:
            n_threads = min(<size_t>thread_count(n_jobs), work // WORK_PER_THREAD)
        n_tasks = max(n_threads * (1 if job.sweep == NULL else 4), work // WORK_PER_TASK)
        job.task_rows = (n_rows + n_tasks - 1) // n_tasks
        if job.sweep != NULL:
            job.task_rows = (job.task_rows + SWEPT_ROWS - 1) // SWEPT_ROWS * SWEPT_ROWS
        team = Team(n_threads)
        job.team = <void*>team
        with team, nogil:
            team.run(run_task, &job, (n_rows + job.task_rows - 1) // job.task_rows)
        return result

    cdef Matrix matrix_of(self, X) except *:
        cdef const Py_ssize_t[::1] starts
        cdef const int32_t[::1] features
        cdef const double[::1] values
        if self.accepts(X):
            return Matrix(
                cnp.PyArray_BYTES(X), cnp.PyArray_DIM(X, 0), cnp.PyArray_STRIDE(X, 0),
                cnp.PyArray_STRIDE(X, 1), cnp.PyArray_TYPE(X) == cnp.NPY_DOUBLE, NULL, NULL, NULL,
            )
        if not isinstance(X, SparseRows):
            raise ValueError(f"X must be a float matrix with {self.n_features} columns.")
        starts, features, values = X
        return Matrix(
            <char*>&values[0], len(starts) - 1, 0, 0, True, NULL, &starts[0], &features[0]
        )

    cdef int is_worth_sweeping(self, size_t n_rows) except -1:
        """A sweep is prepared once the walks have lost as much time as that takes."""
        cdef double n_blocks = (n_rows + SWEPT_ROWS - 1) // SWEPT_ROWS
        cdef double saving = (
            <double>n_rows * self.n_levels * WALK_STEP_COST
            - n_blocks * self.n_splits * SWEEP_STEP_COST
        )
        if self.sweep is None:
            self.forgone += max(saving, 0)
            if self.forgone < PREPARATION_COST + self.n_splits * PREPARATION_COST_PER_SPLIT:
                return False
            self.prepare_sweep()
        return saving > n_blocks * (self.sweep.n_bands * BAND_COST + self.n_splits * THRESHOLD_COST)

    cdef int prepare_sweep(self) except -1:
        cdef Sweep sweep
        if self.sweep is None:
            sweep = Sweep()
            sweep.prepare(self.trees, self.views)
            # Another thread may have got there first, and be using its own.
            if self.sweep is None:
                self.sweep = sweep
        return 0

    cdef inline void begin_scores(self, double* scores, size_t n_rows) noexcept nogil:
        cdef const double* baseline = <double*>cnp.PyArray_DATA(self.baseline)
        cdef size_t i, k
        for i in range(n_rows):
            for k in range(self.n_outputs):
                scores[i * self.n_outputs + k] = baseline[k]

    cdef inline void end_scores(self, double* scores, size_t n_rows) noexcept nogil:
        cdef size_t i
        for i in range(n_rows * self.n_outputs if self.divisor != 1 else 0):
            scores[i] /= self.divisor

    cdef inline void deliver(
        self, const Job* job, size_t t, const uint32_t* leaves, size_t row, size_t n
    ) noexcept nogil:
        """One tree's leaves for n rows from that one on."""
        cdef size_t i
        if job.scores != NULL:
            add_values(&self.views[t], leaves, n, job.scores + row * self.n_outputs, self.n_outputs)
            return
        for i in range(n):
            job.leaves[(row + i) * self.n_trees + t] = leaves[i]

    cdef void walk_rows(
        self, const Job* job, size_t start, size_t stop, bint* has_gaps
    ) noexcept nogil:
        """Few rows go down many trees at once, and many rows down one tree after another."""
        cdef uint32_t[WALK_LANES] leaves
        cdef size_t step = max(WALK_LANES // (stop - start), <size_t>1), first, n_trees, row, t
        cdef Matrix X = job.X
        for first from 0 <= first < self.n_trees by step:
            n_trees = min(step, self.n_trees - first)
            for row from start <= row < stop by WALK_LANES:
                X.data = job.X.data + <Py_ssize_t>row * X.row_stride
                X.n_rows = min(stop - row, <size_t>WALK_LANES)
                walk(self.views + first, n_trees, &X, leaves, has_gaps)
                for t in range(n_trees):
                    self.deliver(job, first + t, leaves + t * X.n_rows, row, X.n_rows)

    cdef int lead_rows(self, const Job* job, size_t start, size_t stop) except -1 nogil:
        cdef const Py_ssize_t* starts = job.X.starts
        cdef uint32_t[FLOCK_ROWS] leaves
        cdef size_t most_entries = 0, row, n, t
        for row from start <= row < stop by FLOCK_ROWS:
            n = starts[min(row + FLOCK_ROWS, stop)] - starts[row]
            most_entries = max(most_entries, n)
        cdef Listing* listings = <Listing*>allocate(
            self.n_features * sizeof(Listing) + 8 * (most_entries + 1)
        )
        cdef double* values = <double*>(listings + self.n_features)
        memset(listings, 0, self.n_features * sizeof(Listing))
        for row from start <= row < stop by FLOCK_ROWS:
            n = min(stop - row, <size_t>FLOCK_ROWS)
            list_entries(&job.X, row, n, listings, values)
            for t in range(self.n_trees):
                lead(&self.views[t], listings, values, n, leaves)
                self.deliver(job, t, leaves, row, n)
            clear_entries(&job.X, row, n, listings)
        free(listings)
        return 0

    cdef void walk_unseen(
        self, const Job* job, size_t start, size_t stop, bint* has_gaps
    ) noexcept nogil:
        cdef uint32_t[WALK_LANES] leaves, picked
        cdef const uint8_t* bag
        cdef size_t t, row, bit, n, i
        cdef Matrix X = job.X
        X.picked = picked
        for t in range(self.n_trees):
            bag, row = job.bags + t * job.bag_bytes, start
            while row < stop:
                n = 0
                while row < stop and n < WALK_LANES:
                    picked[n], bit, row = row, job.first_bit + row, row + 1
                    n += ~bag[bit // 8] >> bit % 8 & 1
                X.n_rows = n
                walk(self.views + t, 1, &X, leaves, has_gaps)
                for i in range(n):
                    add_values(
                        self.views + t, leaves + i, 1, job.scores + picked[i] * self.n_outputs, 0
                    )

    cdef int run_rows(self, const Job* job, size_t start, size_t stop) except -1 nogil:
        # More rows get more use from a tree while it is in the cache, but they need room there too.
        cdef size_t row_bytes = (
            max(<size_t>labs(job.X.row_stride), 4 * self.n_features) + 8 * self.n_outputs
        )
        cdef size_t step = max(max(<size_t>1 << 18, 4 * self.tree_bytes) // row_bytes, <size_t>64)
        cdef size_t n
        cdef bint has_gaps = False
        cdef char* scratch = NULL
        cdef double* scores = NULL
        if job.sweep != NULL:
            step, scratch = SWEPT_ROWS, <char*>allocate((<Sweep>job.sweep).scratch_bytes())
        elif job.X.starts != NULL:
            step = stop - start
        while start < stop:
            n = min(stop - start, step)
            if job.scores != NULL:
                scores = job.scores + start * self.n_outputs
                self.begin_scores(scores, n)
            if job.X.starts != NULL:
                self.lead_rows(job, start, start + n)
            elif job.bags != NULL:
                self.walk_unseen(job, start, start + n, &has_gaps)
            elif job.sweep == NULL:
                self.walk_rows(job, start, start + n, &has_gaps)
            else:
                (<Sweep>job.sweep).add_trees(
                    self.views, &job.X, start, n, scores, self.n_outputs, scratch
                )
            if job.scores != NULL and job.bags == NULL:
                self.end_scores(scores, n)
            start += n
        free(scratch)
        return 0


cdef int run_task(void* context, size_t task) except -1 nogil:
    cdef const Job* job = <Job*>context
    cdef size_t start = task * job.task_rows
    if job.task_rows * (<Ensemble>job.ensemble).n_trees >= WORK_PER_TASK // 2:
        (<Team>job.team).check_interrupt()
    return (<Ensemble>job.ensemble).run_rows(job, start, min(start + job.task_rows, job.X.n_rows))
