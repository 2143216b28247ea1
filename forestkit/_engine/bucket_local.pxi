# For a local criterion: sums of statistics that are restated before each batch of nodes.

import numpy as np

cimport cython
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy


@cython.final
cdef class LocalBucketer(PanelBucketer):
    cdef object localiser, original_array

    def __init__(self, Source source, Scorer scorer, limits, localiser):
        super().__init__(source, scorer, limits, localiser.local)
        self.localiser, self.restates, self.max_batch = localiser, True, PYTHON_BATCH

    def load(self, statistics, weight, double min_weight=0):
        self.localiser.begin(statistics, weight)
        super().load(self.localiser.local, weight, min_weight)
        self.original_array, self.n_originals = statistics.values, len(statistics.values)
        self.originals = <double*>address(statistics.values, np.float64)

    def keyed_among(self, statistics):
        return statistics

    cdef int search(self, Node* nodes, size_t start, size_t stop) except -1 nogil:
        with gil:
            self.restate(nodes, start, stop)
        return CountBucketer.search(self, nodes, start, stop)

    cdef int restate(self, const Node* nodes, size_t start, size_t stop) except -1:
        cdef Py_ssize_t[::1] starts = np.zeros(stop - start + 1, np.intp)
        cdef size_t i
        for i in range(stop - start):
            starts[i + 1] = starts[i] + nodes[start + i].count
        cdef uint32_t[::1] rows = np.empty(starts[stop - start], np.uint32)
        for i in range(stop - start):
            self.select_rows(start + i)
            memcpy(&rows[starts[i]], self.rows, 4 * self.n)
        self.localiser.restate(np.asarray(rows, np.intp), np.asarray(starts[:stop - start]))
        return 0

    cdef object describe(self, const int32_t* node_ids, size_t n):
        return self.localiser.describe(copy_out(node_ids, n, INT32))
