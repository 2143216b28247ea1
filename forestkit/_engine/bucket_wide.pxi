# Buckets for shallow trees on very many features, such as those of an image.
#
# Histograms of them all would not fit any cache, and would seldom be subtracted. So each feature is
# bucketed and scanned at once, and threads share a node's features.

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from forestkit._native.quad cimport f64x2, f64x4, join_pairs, make_f64x2
from forestkit._native.vector cimport prefetch

cdef enum:
    ABREAST = 4  # features that are counted in one pass over the rows


@cython.final
cdef class WideBucketer(CountBucketer):
    """Has a partner like itself for each further thread of the team."""

    cdef list partners
    cdef void** members
    cdef uint32_t* listed
    cdef size_t n_listed, table_stride
    cdef bint is_plain  # whether all codes are bytes, of numbers without gaps
    cdef Node* node
    cdef Candidate best

    def __init__(self, Source source, Scorer scorer, limits, statistics):
        if source.has_sparse:
            raise ValueError("Wide buckets need dense features.")
        super().__init__(source, scorer, limits, statistics)
        self.sorted_lists.min_rows = source.n_rows
        self.is_plain = not (source.has_sets or limits.random_thresholds or self.n_planes > 1)
        cdef size_t f
        for f in range(source.n_features):
            self.is_plain &= source.features[f].code_size == 1
            self.is_plain &= not source.features[f].has_missing
            self.table_stride = max(self.table_stride, count_codes(&source.features[f]) + 4)

    def load(self, statistics, weight, double min_weight=0):
        """Only after a builder has brought the team."""
        cdef WideBucketer member
        if self.partners is None:
            self.partners = [
                WideBucketer(self.source, self.scorer, self.limits, statistics)
                for _ in range(self.team.size - 1)
            ]
            self.members = <void**>self.arena.take(self.team.size * sizeof(void*))
        for i, member in enumerate([self, *self.partners]):
            self.members[i], member.team = <void*>member, self.team
            CountBucketer.load(member, statistics, weight, min_weight)

    cdef int search_listed(self, Node* node, uint32_t* features, size_t n) except -1 nogil:
        cdef size_t i
        cdef Candidate* best
        self.node, self.listed, self.n_listed = node, features, n
        self.team.run(search_share, <void*>self, self.team.size)
        for i in range(self.team.size):
            best = &(<WideBucketer>self.members[i]).best
            if best.gain >= 0 and beats(best.gain, best.tag, &node.best, node.key):
                node.best = best[0]
        return True

    cdef int search_share(self, WideBucketer leader, size_t start, size_t stop) except -1 nogil:
        cdef size_t i
        self.sorted_bits, self.best.gain = <uint8_t*>leader.node.state + self.n_bit_bytes, -1
        if self is not leader:
            self.rows, self.start, self.n = leader.rows, leader.start, leader.n
            self.load_node(leader.node, 0)
        self.scan.open(leader.node, &self.best, self.totals, self.width)
        if self.is_plain and self.is_narrow:
            for i from start <= i < stop by ABREAST:
                self.count_abreast(leader.listed + i, stop - i)
                self.count_work(ABREAST * self.n)
        else:
            for i in range(start, stop):
                self.search_feature(leader.node, leader.listed[i])
        self.drain(NULL)
        return self.scan.flush()

    cdef inline int count_abreast(self, const uint32_t* features, size_t n_left) except -1 nogil:
        """Past the end of the list its last feature is repeated, and then ignored."""
        cdef const Feature* source = self.source.features
        cdef const uint8_t* codes[ABREAST]
        cdef const uint8_t* following[ABREAST]
        cdef f64x4* tables[ABREAST]
        cdef const uint32_t* rows = self.rows
        cdef const f64x2* pairs = self.node_pairs
        cdef f64x4 amount
        cdef size_t n = self.n, start, i, j, row
        for j in range(ABREAST):
            codes[j] = <uint8_t*>source[features[min(j, n_left - 1)]].codes
            following[j] = <uint8_t*>source[features[min(j + ABREAST, n_left - 1)]].codes
            tables[j] = <f64x4*>self.table + j * self.table_stride
        for start from 0 <= start < n by CACHE_LINE // 2:
            for j in range(ABREAST):
                prefetch(following[j] + rows[start])
            for i in range(start, min(start + CACHE_LINE // 2, n)):
                row, amount = rows[i], join_pairs(pairs[i], make_f64x2(1, 1))
                for j in range(ABREAST):
                    tables[j][codes[j][row]] += amount
        for j in range(ABREAST):
            if j < n_left:
                self.count_narrow(
                    tables[j], make_tag(features[j], 0), 0, source[features[j]].missing_code - 1,
                    NULL, self.hot != NULL,
                )
            else:
                memset(tables[j], 0, self.table_stride * sizeof(f64x4))
        return 0


cdef int search_share(void* leader, size_t task) except -1 nogil:
    cdef size_t n = (<WideBucketer>leader).n_listed, n_tasks = (<WideBucketer>leader).team.size
    return (<WideBucketer>(<WideBucketer>leader).members[task]).search_share(
        <WideBucketer>leader, n * task // n_tasks, n * (task + 1) // n_tasks
    )
