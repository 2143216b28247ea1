# Running sums along rows that are sorted by their codes.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from forestkit._native.quad cimport (
    f64x2, f64x4, first_of_pairs, join_pairs, keep_where_changes, make_f64x2, make_f64x4,
    second_of_pairs, store_tags,
)

cdef struct Quads:
    f64x4 first, second


cdef inline Quads run_pairs(f64x2* running, f64x2 a, f64x2 b, f64x2 c, f64x2 d) noexcept nogil:
    """Continue a running sum over four pairs, of which only the last add waits for the previous."""
    cdef f64x2 ab = a + b, before = running[0]
    running[0] = before + (ab + (c + d))
    cdef f64x4 even = join_pairs(before + a, before + (ab + c))
    cdef f64x4 odd = join_pairs(before + ab, running[0])
    return Quads(first_of_pairs(even, odd), second_of_pairs(even, odd))


cdef inline void write_quads(double* sums, f64x4 counts, Quads quads, bint classes) noexcept nogil:
    (<f64x4*>(sums + COUNT * CUT_STRIDE))[0] = counts
    sums += WEIGHT * CUT_STRIDE
    if classes:
        (<f64x4*>sums)[0] = quads.first + quads.second
        sums += CUT_STRIDE
    (<f64x4*>sums)[0] = quads.first
    (<f64x4*>(sums + CUT_STRIDE))[0] = quads.second


cdef inline void write_plane(double* sums, size_t plane, Quads quads) noexcept nogil:
    (<f64x4*>(sums + (WEIGHT + 2 * plane) * CUT_STRIDE))[0] = quads.first
    (<f64x4*>(sums + (WEIGHT + 2 * plane + 1) * CUT_STRIDE))[0] = quads.second


cdef class RunBucketer(SumBucketer):
    cdef f64x2* plane_totals  # how far each plane has run, between blocks of cuts
    cdef const uint32_t* zeros
    cdef double* missing

    def __init__(self, Source source, Scorer scorer, limits, statistics):
        super().__init__(source, scorer, limits, statistics)
        self.plane_totals = <f64x2*>self.arena.take(sizeof(f64x2) * self.n_planes)
        self.zeros = <uint32_t*>self.arena.take(4 * source.n_rows)
        self.missing = <double*>self.arena.take(8 * (self.full_width + 1))

    cdef int bucket_sorted(
        self, size_t feature, Sorted order, uint32_t missing_key
    ) except -1 nogil:
        cdef size_t n_missing = count_last(order.keys, self.n, missing_key)
        cdef const double* missing = NULL
        if n_missing:
            missing = self.begin_missing(order.rows + self.n - n_missing, n_missing)
        if not self.is_narrow:
            self.run_wide(make_tag(feature, 0), order, missing)
        elif self.hot != NULL:
            self.run_narrow(make_tag(feature, 0), order, missing, True)
        else:
            self.run_narrow(make_tag(feature, 0), order, missing, False)
        return 0 if missing == NULL else self.drain(missing)

    cdef const double* begin_missing(self, const uint32_t* rows, size_t n) except NULL nogil:
        """The next cuts are offered with these rows on either side, so earlier ones go first."""
        self.drain(NULL)
        memset(self.missing, 0, 8 * self.width)
        self.add_rows(rows, self.zeros, n, self.missing)
        return self.missing

    cdef inline int run_narrow(
        self, uint64_t tag, Sorted order, const double* missing, bint classes
    ) except -1 nogil:
        """A slot for every row. Those past the end count too many rows for the scan to allow."""
        cdef const f64x2* pairs = self.pairs
        cdef const uint32_t* rows = order.rows
        cdef f64x2 running = make_f64x2(0, 0)
        cdef f64x4 counts = make_f64x4(1, 2, 3, 4)
        cdef size_t i = 0, stop
        cdef double* sums
        cdef uint64_t* tags
        cdef Quads quads
        while i < self.n - 1:
            stop = i + self.take_slots(round_up(self.n - 1 - i, 4), missing, &sums, &tags)
            if not classes and self.n_planes > 1:
                self.run_planes(rows, i, stop, sums)
            while i < stop:
                quads = run_pairs(
                    &running, pairs[rows[i]], pairs[rows[i + 1]],
                    pairs[rows[i + 2]], pairs[rows[i + 3]]
                )
                write_quads(sums, keep_where_changes(counts, order.keys + i), quads, classes)
                store_tags(tags, order.keys + i, tag)
                counts, sums, tags, i = counts + 4.0, sums + 4, tags + 4, i + 4
        return 0

    cdef void run_planes(
        self, const uint32_t* rows, size_t start, size_t stop, double* sums
    ) noexcept nogil:
        """The same for the planes after the first."""
        cdef const f64x2* pairs
        cdef f64x2 running
        cdef size_t plane, i
        for plane in range(1, self.n_planes):
            pairs = self.pairs + plane * self.source.n_rows
            running = self.plane_totals[plane] if start else make_f64x2(0, 0)
            for i from start <= i < stop by 4:
                write_plane(sums + i - start, plane, run_pairs(
                    &running, pairs[rows[i]], pairs[rows[i + 1]],
                    pairs[rows[i + 2]], pairs[rows[i + 3]]
                ))
            self.plane_totals[plane] = running

    cdef int run_wide(self, uint64_t tag, Sorted order, const double* missing) except -1 nogil:
        cdef double* running = self.running
        cdef double weight = 0
        cdef size_t i
        memset(running, 0, 8 * self.width)
        for i in range(self.n - 1):
            weight += self.weight[order.rows[i]]
            self.add_classes(running, order.rows[i])
            if order.keys[i] != order.keys[i + 1]:
                running[COUNT], running[WEIGHT] = <Py_ssize_t>i + 1, weight
                self.append_running(tag + order.keys[i], missing)
        return 0
