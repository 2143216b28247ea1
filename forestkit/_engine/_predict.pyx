# build: each instruction set
"""Prediction for any collection of trees."""

import numpy as np

from forestkit import _engine
from forestkit._native.threads import thread_count

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint8_t, uint32_t
from libc.stdlib cimport free, labs, malloc

from forestkit._engine.split cimport Split, is_on_set
from forestkit._engine.tree_view cimport TreeView, view_of
from forestkit._native._team cimport Team

cnp.import_array()

cdef struct Matrix:
    const char* data
    size_t n_rows
    Py_ssize_t row_stride, column_stride
    bint is_double
    const uint32_t* picked  # the rows to walk, if not the first n_rows

ctypedef fused Leaf:
    uint8_t
    uint32_t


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
include "sweep.pxi"

cdef enum:
    MIN_SWEPT_ROWS = 48
    WORK_PER_THREAD = 50_000  # walks of a row down a tree that pay for starting a thread
    WORK_PER_TASK = 1 << 22  # and that may pass before Ctrl-C is noticed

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
    cdef size_t n_trees, n_outputs, tree_bytes
    cdef TreeView* views
    cdef Sweep sweep
    cdef bint can_sweep

    def __init__(self, trees, baseline, size_t n_features, double divisor=1):
        cdef TreeView* view
        cdef size_t first_output = 0
        self.trees, self.n_trees = list(trees), len(trees)
        self.baseline, self.n_outputs = np.array(baseline, np.float64), len(baseline)
        self.n_features, self.divisor, self.can_sweep = n_features, divisor, len(trees) > 0
        self.views = <TreeView*>malloc((self.n_trees + 1) * sizeof(TreeView))
        if self.views == NULL:
            raise MemoryError
        for t, tree in enumerate(self.trees):
            view = &self.views[t]
            view[0] = view_of(tree, first_output)
            self.note_sets(view)
            if first_output + view.n_values > self.n_outputs or tree.n_features > n_features:
                raise ValueError("The trees differ in their features or outputs.")
            first_output = (first_output + view.n_values) % self.n_outputs
            self.tree_bytes = max(self.tree_bytes, view.n_splits * sizeof(Split))
            self.can_sweep &= view.n_splits <= MAX_SWEPT_SPLITS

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
        """Scores, of shape (n_rows, n_outputs)."""
        return self.run(X, n_jobs, self.n_outputs, cnp.NPY_DOUBLE)

    def sum_unseen(self, X, n_jobs, bags, size_t first_bit):
        """Undivided scores, to which a tree adds only where its row of `bags` lacks the bit."""
        if bags.shape[0] != self.n_trees or 8 * bags.shape[1] < first_bit + len(X):
            raise ValueError("The bags do not match the trees and rows.")
        return self.run(X, n_jobs, self.n_outputs, cnp.NPY_DOUBLE, bags, first_bit)

    def find_leaves(self, X, n_jobs=1):
        """Each row's leaf in each tree, counted from the left: (n_rows, n_trees)."""
        return self.run(X, n_jobs, self.n_trees, cnp.NPY_INTP)

    cdef cnp.ndarray run(
        self, X, n_jobs, size_t width, int result_type, cnp.ndarray bags=None, size_t first_bit=0
    ):
        if not self.accepts(X):
            raise ValueError(f"X must be a float matrix with {self.n_features} columns.")
        cdef size_t n_rows = cnp.PyArray_DIM(X, 0), n_threads, n_tasks
        cdef size_t work = n_rows * self.n_trees
        cdef cnp.npy_intp[2] shape = [n_rows, width]
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(2, shape, result_type, 0)
        cdef Job job = Job(<void*>self, NULL, NULL, Matrix(
            cnp.PyArray_BYTES(X), n_rows, cnp.PyArray_STRIDE(X, 0), cnp.PyArray_STRIDE(X, 1),
            cnp.PyArray_TYPE(X) == cnp.NPY_DOUBLE, NULL,
        ), n_rows, NULL, NULL, NULL, 0, first_bit)
        cdef Team team
        cdef Sweep sweep
        if bags is not None:
            job.bags, job.bag_bytes = <uint8_t*>cnp.PyArray_DATA(bags), cnp.PyArray_STRIDE(bags, 0)
        if result_type == cnp.NPY_DOUBLE:
            job.scores = <double*>cnp.PyArray_DATA(result)
        else:
            job.leaves = <cnp.npy_intp*>cnp.PyArray_DATA(result)
        if work <= 8 * WALK_LANES and n_rows < MIN_SWEPT_ROWS:
            # Over in microseconds: not worth a team, or letting go of the GIL.
            self.run_rows(&job, 0, n_rows)
            return result
        if job.scores != NULL and bags is None and self.can_sweep and n_rows >= MIN_SWEPT_ROWS:
            if self.sweep is None:
                sweep = Sweep()
                sweep.prepare(self.trees, self.views)
                # Another thread may have got there first, and be using its own.
                if self.sweep is None:
                    self.sweep = sweep
            job.sweep, work = <void*>self.sweep, work // 10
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

    cdef void walk_rows(self, const Job* job, size_t start, size_t stop) noexcept nogil:
        """Few rows go down many trees at once, and many rows down one tree after another."""
        cdef uint32_t[WALK_LANES] leaves
        cdef size_t step = max(WALK_LANES // (stop - start), <size_t>1), first, n_trees, row, t, i
        cdef Matrix X = job.X
        for first from 0 <= first < self.n_trees by step:
            n_trees = min(step, self.n_trees - first)
            for row from start <= row < stop by WALK_LANES:
                X.data = job.X.data + <Py_ssize_t>row * X.row_stride
                X.n_rows = min(stop - row, <size_t>WALK_LANES)
                walk(self.views + first, n_trees, &X, leaves)
                for t in range(n_trees):
                    if job.scores != NULL:
                        add_values(
                            &self.views[first + t], leaves + t * X.n_rows, X.n_rows,
                            job.scores + row * self.n_outputs, self.n_outputs,
                        )
                    else:
                        for i in range(X.n_rows):
                            job.leaves[(row + i) * self.n_trees + first + t] = (
                                leaves[t * X.n_rows + i]
                            )

    cdef void walk_unseen(self, const Job* job, size_t start, size_t stop) noexcept nogil:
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
                walk(self.views + t, 1, &X, leaves)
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
        cdef char* scratch = NULL
        cdef double* scores = NULL
        if job.sweep != NULL:
            step, scratch = SWEPT_ROWS, <char*>malloc((<Sweep>job.sweep).scratch_bytes())
            if scratch == NULL:
                with gil:
                    raise MemoryError
        while start < stop:
            n = min(stop - start, step)
            if job.scores != NULL:
                scores = job.scores + start * self.n_outputs
                self.begin_scores(scores, n)
            if job.bags != NULL:
                self.walk_unseen(job, start, start + n)
            elif job.sweep == NULL:
                self.walk_rows(job, start, start + n)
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
