# Running sums from a table with a bucket for each code, where codes are dense.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from forestkit._native.quad cimport (
    f64x2, f64x4, first_of_pairs, join_pairs, keep_where_positive, make_f64x2, make_f64x4,
)

cdef enum:
    TABLE_DOUBLES = 1 << 17
    MAX_COPIED_KEYS = 256
    SPARE_KEYS = 16  # beyond one for each row, and counting still beats sorting


cdef inline void read_keys(
    const uint8_t* codes, const uint32_t* rows, const uint32_t* keys, uint32_t low, size_t* own
) noexcept nogil:
    """Of a few rows, ahead of their adds: that runs a quarter faster than taking turns."""
    cdef size_t j
    for j in range(COPIES):
        own[j] = keys[j] - low if codes == NULL else codes[rows[j]]


cdef class CountBucketer(RunBucketer):
    cdef double* table
    cdef uint32_t* counts  # of a wide node's buckets, in two copies
    cdef size_t plane_stride  # of a narrow node's

    def __init__(self, Source source, Scorer scorer, limits, statistics):
        super().__init__(source, scorer, limits, statistics)
        # Clearing a table of full size would be a tenth of a small fit.
        cdef size_t n_keys = min(source.n_rows + SPARE_KEYS + 4, <size_t>TABLE_DOUBLES // 4)
        cdef size_t size = min(n_keys * 2 * self.full_width, <size_t>TABLE_DOUBLES)
        self.counts = <uint32_t*>self.arena.take(2 * 4 * n_keys)
        self.table = <double*>self.arena.take(
            8 * (size + self.full_width + 4 * COPIES * MAX_COPIED_KEYS)
        )

    cdef inline void fill_table(
        self, const uint8_t* codes, uint32_t low, size_t n_keys
    ) noexcept nogil:
        """Add each row of a wide node to the bucket of its code, or of its key for NULL."""
        cdef size_t width = self.width, size = n_keys * width, n = self.n, i, j, key, output
        cdef size_t step = size if n >= COPIES * size <= TABLE_DOUBLES else 0
        cdef const uint32_t* keys = self.keys
        cdef const uint32_t* rows = self.rows
        cdef const double* weights = self.weights
        cdef const uint32_t* quantities = self.quantities
        cdef uint32_t* counts = self.counts
        cdef size_t[COPIES] own
        cdef double* table = self.table
        for i from 0 <= i < n - n % COPIES by COPIES:
            read_keys(codes, rows + i, keys + i, low, own)
            for j in range(COPIES):
                counts[2 * own[j] + j % 2] += 1
                table[j * step + own[j] * width + quantities[i + j]] += weights[i + j]
        for i in range(n - n % COPIES, n):
            key = keys[i] - low if codes == NULL else codes[rows[i]]
            counts[2 * key] += 1
            table[i % COPIES * step + key * width + quantities[i]] += weights[i]
        for output in range(1, self.n_outputs):
            for i in range(n):
                key = keys[i] - low if codes == NULL else codes[rows[i]]
                table[i % COPIES * step + key * width + quantities[output * n + i]] += weights[i]
        fold_copies(table, step)

    cdef inline void fill_planes(
        self, const uint8_t* codes, uint32_t low, size_t n_keys
    ) noexcept nogil:
        """The same for a narrow node. A bucket holds a pair, and a count twice."""
        cdef size_t n = self.n, plane, i, j, key
        cdef const f64x2* pairs = self.node_pairs
        cdef const uint32_t* keys = self.keys
        cdef const uint32_t* rows = self.rows
        cdef f64x4* table = <f64x4*>self.table
        cdef f64x2 one = make_f64x2(1, 1)
        cdef size_t step = n_keys if n_keys <= MAX_COPIED_KEYS and n >= 4 * COPIES * n_keys else 0
        cdef size_t n_in_turns = n - n % COPIES
        cdef size_t[COPIES] own
        self.plane_stride = n_keys + 4
        for plane in range(self.n_planes):
            for i from 0 <= i < n_in_turns by COPIES:
                read_keys(codes, rows + i, keys + i, low, own)
                for j in range(COPIES):
                    table[j * step + own[j]] += join_pairs(pairs[i + j], one)
            for i in range(n_in_turns, n):
                key = keys[i] - low if codes == NULL else codes[rows[i]]
                table[key] += join_pairs(pairs[i], one)
            fold_copies(<double*>table, 4 * step)
            pairs, table = pairs + n, table + self.plane_stride

    cdef inline bint fits_table(self, size_t n_keys) noexcept nogil:
        return (n_keys + 4) * (4 * self.n_planes if self.is_narrow else self.width) <= TABLE_DOUBLES

    cdef inline size_t count_of(self, size_t bucket) noexcept nogil:
        if self.is_narrow:
            return <Py_ssize_t>self.table[4 * bucket + 2]
        return self.counts[2 * bucket] + self.counts[2 * bucket + 1]

    cdef int search_feature(self, const Node* node, size_t f) except -1 nogil:
        """Where a node has a row for each code, those are counted as they are read."""
        cdef const Feature* feature = &self.source.features[f]
        cdef size_t low = 0, high = count_codes(feature) - 1
        if (
            self.n < high or feature.code_size > 1 or feature.rows != NULL
            or feature.splits_on_sets or self.random_thresholds or not self.fits_table(high + 1)
        ):
            return RowBucketer.search_feature(self, node, f)
        self.count_work(self.n + 16)
        if self.is_narrow:
            self.fill_planes(<uint8_t*>feature.codes, 0, high + 1)
        else:
            self.fill_table(<uint8_t*>feature.codes, 0, high + 1)
        while not self.count_of(low):
            low += 1
        while not self.count_of(high):
            high -= 1
        self.offer_table(make_tag(f, 0), low, high, high == feature.missing_code)
        return low < high

    cdef int bucket(self, size_t feature, KeyRange span, uint32_t missing_key) except -1 nogil:
        cdef size_t n_keys = <size_t>span.high - span.low + 1
        if n_keys > self.n + SPARE_KEYS or not self.fits_table(n_keys):
            return RowBucketer.bucket(self, feature, span, missing_key)
        if self.is_narrow:
            self.fill_planes(NULL, span.low, n_keys)
        else:
            self.fill_table(NULL, span.low, n_keys)
        return self.offer_table(
            make_tag(feature, span.low), 0, n_keys - 1, span.high == missing_key
        )

    cdef int offer_table(
        self, uint64_t tag, size_t first, size_t last, bint last_is_missing
    ) except -1 nogil:
        """Offer the cuts between these buckets, and leave the table empty."""
        cdef double* missing = self.missing if last_is_missing else NULL
        cdef size_t plane
        if missing != NULL:
            # The next cuts are offered with these rows on either side, so earlier ones go first.
            self.drain(NULL)
            missing[COUNT] = self.count_of(last)
            if not self.is_narrow:
                self.drain_bucket(self.table + last * self.width, missing, False)
            for plane in range(self.n_planes if self.is_narrow else 0):
                self.spread_pair(
                    (<f64x2*>self.table)[2 * (plane * self.plane_stride + last)], plane, missing
                )
        if not self.is_narrow:
            self.count_wide(tag, first, last, missing)
        elif self.hot != NULL:
            self.count_narrow(<f64x4*>self.table, tag, first, last, missing, True)
        else:
            self.count_narrow(<f64x4*>self.table, tag, first, last, missing, False)
        return 0 if missing == NULL else self.drain(missing)

    cdef void count_planes(
        self, size_t start, size_t stop, bint continues, double* sums
    ) noexcept nogil:
        """Run over the buckets of the planes after the first."""
        cdef const f64x2* halves
        cdef f64x2 running
        cdef size_t plane, i
        for plane in range(1, self.n_planes):
            halves = <f64x2*>self.table + 2 * plane * self.plane_stride
            running = self.plane_totals[plane] if continues else make_f64x2(0, 0)
            for i from start <= i < stop by 4:
                write_plane(sums + i - start, plane, run_pairs(
                    &running, halves[2 * i], halves[2 * i + 2], halves[2 * i + 4], halves[2 * i + 6]
                ))
            self.plane_totals[plane] = running

    cdef inline int count_narrow(
        self, f64x4* table, uint64_t tag, size_t first, size_t last, const double* missing,
        bint classes,
    ) except -1 nogil:
        """A slot for every key. The buckets are left empty."""
        cdef f64x2* halves = <f64x2*>(table + first)
        cdef f64x2 running = make_f64x2(0, 0), reached = running
        cdef f64x4 own
        cdef size_t i = first, j, stop
        cdef bint has_planes = not classes and self.n_planes > 1
        cdef double* sums
        cdef uint64_t* tags
        cdef Quads quads, counts
        while i < last:
            stop = i + self.take_slots(round_up(last - i, 4), missing, &sums, &tags)
            if has_planes:
                self.count_planes(i, stop, i > first, sums)
            while i < stop:
                quads = run_pairs(&running, halves[0], halves[2], halves[4], halves[6])
                counts = run_pairs(&reached, halves[1], halves[3], halves[5], halves[7])
                own = first_of_pairs(
                    join_pairs(halves[1], halves[5]), join_pairs(halves[3], halves[7])
                )
                write_quads(sums, keep_where_positive(counts.first, own), quads, classes)
                for j in range(4):
                    tags[j], table[i + j] = tag + i + j, make_f64x4(0, 0, 0, 0)
                halves, sums, tags, i = halves + 8, sums + 4, tags + 4, i + 4
        table[last] = make_f64x4(0, 0, 0, 0)
        if has_planes:
            memset(table, 0, sizeof(f64x4) * self.n_planes * self.plane_stride)
        return 0

    cdef int count_wide(
        self, uint64_t tag, size_t first, size_t last, const double* missing
    ) except -1 nogil:
        cdef size_t count = 0, i
        for i in range(first, last):
            if self.counts[2 * i] | self.counts[2 * i + 1]:
                self.drain_bucket(self.table + i * self.width, self.running, i > first)
                count += self.count_of(i)
                self.running[COUNT] = <Py_ssize_t>count
                self.append_running(tag + i, missing)
        memset(self.table + last * self.width, 0, 8 * self.width)
        memset(self.counts + 2 * first, 0, 2 * 4 * (last - first + 1))
        return 0
