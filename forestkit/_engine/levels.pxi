# Puts a node's categories in order, so that a split on a set of them is a cut like any other.
#
# Ordering by the target lets a feature of many levels fit noise perfectly. So there, rare levels
# are pooled with the missing ones, and the rest must differ by more than their own halves do.

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from forestkit.criteria.kernel cimport FK_PADDING, fk_sums

cdef enum:
    MIN_LEVEL_ROWS = 16
    MIN_VARIANCE_RATIO = 3
    POWER_STEPS = 2
    LAST_KEY = (1 << 23) - 1


@cython.final
cdef class Levels(Buckets):
    """A bucket for each level. Its number is the level's code, unless `group` has made them."""

    cdef Scorer scorer
    cdef Arena arena
    cdef Sorter sorter
    cdef Growable key_memory
    cdef uint8_t* is_keyed  # for each of the sums: whether the default key looks at it
    cdef uint32_t* by_code
    cdef uint32_t* turns  # for each of a node's rows, how many before it have its level
    cdef uint32_t* codes
    cdef uint32_t* spare
    cdef bint is_grouped
    cdef uint32_t missing_code
    cdef double* centre
    cdef double* direction

    def __init__(self, Source source, Scorer scorer, size_t max_width):
        cdef size_t n_codes = 0, f
        super().__init__()
        for f in range(source.n_features):
            if source.features[f].splits_on_sets:
                n_codes = max(n_codes, source.features[f].missing_code + 1)
        self.scorer, self.arena, self.sorter = scorer, Arena(), Sorter(n_codes)
        self.key_memory = Growable()
        self.is_keyed = <uint8_t*>self.arena.take(max_width)
        memset(self.is_keyed + FIRST_STATISTIC, True, max_width - FIRST_STATISTIC)
        self.by_code = <uint32_t*>self.arena.take(4 * n_codes)
        self.turns = <uint32_t*>self.arena.take(4 * source.n_rows)
        self.codes = <uint32_t*>self.arena.take(4 * n_codes)
        self.spare = <uint32_t*>self.arena.take(4 * n_codes)
        self.centre = <double*>self.arena.take(8 * max_width)
        self.direction = <double*>self.arena.take(8 * max_width)

    cdef inline int by_codes(self, const Feature* feature, size_t width) except -1 nogil:
        self.is_grouped, self.missing_code = False, feature.missing_code
        return self.begin(feature.missing_code + 1, width)

    cdef void pool(self, double min_rows) noexcept nogil:
        """After `by_codes`: move the levels with fewer rows in with the missing."""
        cdef size_t code, q
        for code in range(self.missing_code):
            for q in range(self.width if self.bucket(code)[COUNT] < min_rows else 0):
                self.bucket(self.missing_code)[q] += self.bucket(code)[q]
                self.bucket(code)[q] = 0

    cdef int group(
        self, const Feature* feature, uint32_t* keys, size_t n, size_t width
    ) except -1 nogil:
        """Replace codes by buckets, two for each common level; say whether there are such."""
        cdef uint32_t* by_code = self.by_code
        cdef uint32_t* turns = self.turns
        cdef uint32_t* seen = self.spare
        cdef size_t n_seen = 0, n_groups = 1, i
        cdef uint32_t code
        for i in range(n):
            code = keys[i]
            turns[i], by_code[code] = by_code[code], by_code[code] + 1
        for i in range(n):
            seen[n_seen], n_seen = keys[i], n_seen + (turns[i] == 0)
        self.is_grouped, self.missing_code = True, feature.missing_code
        self.codes[0] = feature.missing_code
        for i in range(n_seen):
            code = seen[i]
            if by_code[code] >= MIN_LEVEL_ROWS and code != feature.missing_code:
                by_code[code], self.codes[n_groups], n_groups = 2 * n_groups, code, n_groups + 1
            else:
                by_code[code] = i % 2
        for i in range(n if n_groups > 2 else 0):
            keys[i] = by_code[keys[i]] ^ turns[i] & 1
        for i in range(n_seen):
            by_code[seen[i]] = 0
        if n_groups > 2:
            self.begin(2 * n_groups, width)
        return n_groups > 2

    cdef bint join_halves(self) noexcept nogil:
        """After `group`: leave one bucket for each level, and say whether those really differ."""
        cdef double within = 0, between = 0, weight, gap
        cdef const double* a
        cdef const double* b
        cdef size_t i, q
        self.find_centre()
        self.n_buckets //= 2
        for i in range(self.n_buckets):
            a, b = self.bucket(2 * i), self.bucket(2 * i + 1)
            weight = a[WEIGHT] + b[WEIGHT]
            for q in range(self.width if a[WEIGHT] > 0 and b[WEIGHT] > 0 else 0):
                if self.is_keyed[q]:
                    gap = a[q] / a[WEIGHT] - b[q] / b[WEIGHT]
                    within += gap * gap * (a[WEIGHT] / weight * b[WEIGHT])
                    gap = (a[q] + b[q]) / weight - self.centre[q]
                    between += gap * gap * weight
            for q in range(self.width):
                self.bucket(i)[q] = a[q] + b[q]
        return between > MIN_VARIANCE_RATIO * within

    cdef void find_centre(self) noexcept nogil:
        cdef size_t i, q
        memset(self.centre, 0, 8 * self.width)
        for i in range(self.n_buckets):
            for q in range(self.width):
                self.centre[q] += self.bucket(i)[q]
        for q in range(FIRST_STATISTIC, self.width):
            self.centre[q] /= self.centre[WEIGHT]

    cdef int sort(self, size_t n_statistics, const uint64_t* shuffle_key=NULL) except -1 nogil:
        """Fill `order`, at random or by the key. A criterion's own sees the first statistics."""
        cdef size_t n = 0, i
        for i in range(self.n_buckets):
            self.order[n], self.cut_codes[i] = i, i
            n += self.bucket(i)[COUNT] > 0
        self.n_ordered = n
        if n <= 2:
            return 0
        cdef size_t stride = round_up(n, FK_PADDING)
        cdef double* keys = <double*>self.key_memory.reserve(8 * stride * (self.width + 1))
        if shuffle_key != NULL:
            for i in range(n):
                keys[i] = to_unit_interval(derive_key(shuffle_key[0], self.order[i]))
        elif self.scorer.category_key != NULL:
            self.ask_criterion(keys, stride, n_statistics)
        else:
            self.project(keys, stride)
        cdef double low = INFINITY, high = -INFINITY, place
        for i in range(n):
            low, high = min(low, keys[i]), max(high, keys[i])
        cdef double scale = LAST_KEY / max(high - low, 1e-290)
        for i in range(n):
            place = (keys[i] - low) * scale + 0.4
            self.spare[i] = <uint32_t>place if 0 <= place <= LAST_KEY + 1 else 0
        memcpy(
            self.order, self.sorter.sort(self.spare, self.order, n, KeyRange(0, LAST_KEY + 1)).rows,
            4 * n,
        )
        return 0

    cdef int ask_criterion(self, double* keys, size_t stride, size_t n_statistics) except -1 nogil:
        cdef double* sums = keys + stride
        cdef size_t stop = FIRST_STATISTIC + n_statistics, i, q
        for q in range(WEIGHT, stop):
            for i in range(self.n_ordered):
                sums[q * stride + i] = self.bucket(self.order[i])[q]
        cdef fk_sums levels = view(sums, self.n_ordered, stride, FIRST_STATISTIC, stop)
        return self.scorer.check(
            self.scorer.category_key(self.scorer.key_parameters, &levels, keys)
        )

    cdef void project(self, double* keys, size_t stride) noexcept nogil:
        """The levels' means, along the direction in which they vary most."""
        cdef double* weights = keys + stride
        cdef double* means = weights + stride
        cdef size_t n = self.n_ordered, n_keyed = 0, farthest = 0, i, q, _step
        cdef double largest
        cdef const double* bucket
        for q in range(FIRST_STATISTIC, self.width):
            n_keyed += self.is_keyed[q]
        if n_keyed > 1:
            self.find_centre()
        for i in range(n):
            bucket, keys[i], n_keyed = self.bucket(self.order[i]), 0, 0
            weights[i] = max(bucket[WEIGHT], DBL_MIN)
            for q in range(FIRST_STATISTIC, self.width):
                means[n_keyed * stride + i] = bucket[q] / weights[i]
                n_keyed += self.is_keyed[q]
        if n_keyed == 1:
            memcpy(keys, means, 8 * n)
            return
        n_keyed = 0
        for q in range(FIRST_STATISTIC, self.width):
            for i in range(n if self.is_keyed[q] else 0):
                means[n_keyed * stride + i] -= self.centre[q]
                keys[i] += weights[i] * means[n_keyed * stride + i] * means[n_keyed * stride + i]
            n_keyed += self.is_keyed[q]
        for i in range(n):
            farthest = i if level_of(keys[i]) > level_of(keys[farthest]) else farthest
        memset(keys, 0, 8 * n)
        keys[farthest] = 1
        for _step in range(POWER_STEPS + 1):
            largest = DBL_MIN
            for q in range(n_keyed):
                self.direction[q] = 0
                for i in range(n):
                    self.direction[q] += weights[i] * keys[i] * means[q * stride + i]
                largest = max(largest, fabs(self.direction[q]))
            memset(keys, 0, 8 * n)
            for q in range(n_keyed):
                for i in range(n):
                    keys[i] += self.direction[q] / largest * means[q * stride + i]

    cdef size_t take_side(self, size_t last_rank, uint32_t* codes, uint32_t* count) noexcept nogil:
        """Write, rising, the codes on one side of a cut, and count its rows. Return their number.

        The other side has the missing rows, or else more weight: it takes levels not seen here too.
        """
        cdef double[2] weights = [0, 0]
        cdef size_t n = 0, rank
        cdef int other = -1
        for rank in range(self.n_ordered):
            weights[rank > last_rank] += self.bucket(self.order[rank])[WEIGHT]
            if self.code_of(rank) == self.missing_code:
                other = rank > last_rank
        if other < 0:
            other = level_of(weights[0]) <= level_of(weights[1])
        count[0] = 0
        for rank in range(self.n_ordered):
            if (rank > last_rank) != other:
                self.spare[n], n = self.code_of(rank), n + 1
                count[0] += <uint32_t>self.bucket(self.order[rank])[COUNT]
        memcpy(
            codes, self.sorter.sort(self.spare, self.spare, n, KeyRange(0, self.missing_code)).keys,
            4 * n,
        )
        return n

    cdef inline uint32_t code_of(self, size_t rank) noexcept nogil:
        return self.codes[self.order[rank]] if self.is_grouped else self.order[rank]
