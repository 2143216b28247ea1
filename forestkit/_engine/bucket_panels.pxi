# Bucketing four features at once, where each has only a few cuts to offer.
#
# A panel holds a node's codes of four features, row by row, and one pass adds up the rows at or
# below a pivot in each. That serves random thresholds, features of few codes, and nodes of few
# rows, which are most nodes: there it is the loops' ends that cost time, and not their bodies.

from libc.stdint cimport INT32_MAX, UINT32_MAX, int32_t, uint8_t, uint32_t, uint64_t

from forestkit._native.quad cimport (
    as_doubles, at_most4, f64x2, f64x4, i32x4, i64x4, keep_where, lane4, least4, make_f64x4,
    make_i32x4, make_i64x4, most4, widen, word_at,
)
from forestkit._native.vector cimport prefetch

cdef enum:
    # Against the other ways, a pass is free this often, and also for so many rows in all.
    FREE_PASSES = 2
    FREE_ROWS = 128
    MAX_PIVOT_ROWS = 12  # up to here, even a pass for each row pays
    MAX_ROWS_LOOKED_UP = 16  # fewer look-ups than a search takes
    MANY_CODES = 1 << 30


cdef inline f64x4 splat4(double x) noexcept nogil:
    return make_f64x4(x, x, x, x)


cdef inline i32x4 splat_keys(int32_t x) noexcept nogil:
    return make_i32x4(x, x, x, x)


cdef class PanelBucketer(CountBucketer):
    cdef uint32_t* n_codes  # of each feature, as far as the choice of a panel goes
    cdef uint32_t* waiting
    cdef f64x4* tallies
    cdef bint fits_bytes
    # The panel in hand.
    cdef i32x4* panel
    cdef const Feature* lanes[4]
    cdef i32x4 low, high

    def __init__(self, Source source, Scorer scorer, limits, statistics):
        super().__init__(source, scorer, limits, statistics)
        cdef const Feature* feature
        self.n_codes = <uint32_t*>self.arena.take(4 * source.n_features)
        self.waiting = <uint32_t*>self.arena.take(4 * source.n_features)
        self.tallies = <f64x4*>self.arena.take(sizeof(f64x4) * COPIES * self.full_width)
        self.panel = <i32x4*>self.arena.take(sizeof(i32x4) * source.n_rows)
        self.sorted_lists.min_rows = max(self.sorted_lists.min_rows, <size_t>MAX_PIVOT_ROWS)
        self.fits_bytes = source.fits_bytes
        for f in range(source.n_features):
            feature = &source.features[f]
            self.n_codes[f] = MANY_CODES if feature.has_missing else feature.missing_code
            if feature.rows != NULL or feature.splits_on_sets or not feature.missing_code:
                self.n_codes[f] = UINT32_MAX

    cdef int search_listed(self, Node* node, uint32_t* features, size_t n) except -1 nogil:
        cdef uint32_t most_codes = MANY_CODES, f
        cdef size_t n_waiting = 0, n_others = 0, i
        cdef bint varies = False
        if not self.random_thresholds and self.n > MAX_PIVOT_ROWS:
            most_codes = 1 + FREE_PASSES + FREE_ROWS // <uint32_t>self.n
        for i in range(n):
            f = self.waiting[n_waiting] = features[n_others] = features[i]
            n_waiting += self.n_codes[f] <= most_codes
            n_others += self.n_codes[f] > most_codes
        # A lone feature would leave three lanes idle.
        if n_waiting % 4 == 1 and self.n > FREE_ROWS:
            n_waiting, features[n_others] = n_waiting - 1, self.waiting[n_waiting - 1]
            n_others += 1
        for i from 0 <= i < n_waiting by 4:
            varies |= self.search_panel(
                node, self.waiting + i, min(n_waiting - i, <size_t>4), features, &n_others
            )
        return varies | RowBucketer.search_listed(self, node, features, n_others)

    cdef inline int search_panel(
        self, Node* node, const uint32_t* features, size_t n, uint32_t* others, size_t* n_others
    ) except -1 nogil:
        """Say whether a feature varies. Those with missing values here are added to the others."""
        cdef uint8_t* constant = <uint8_t*>node.state
        cdef uint32_t[4] own
        cdef int32_t[4] is_live
        cdef int32_t n_gaps = 0, low, high
        cdef bint has_missing
        cdef size_t i
        for i in range(4):
            own[i] = features[min(i, n - 1)]
            self.lanes[i] = &self.source.features[own[i]]
        self.gather_panel()
        self.count_work(4 * self.n + 16)
        for i in range(4):
            low, high = lane4(self.low, i), lane4(self.high, i)
            has_missing = high == self.lanes[i].missing_code
            constant[own[i] >> 3] |= (low == high) << (own[i] & 7)
            others[n_others[0]] = own[i]
            n_others[0] += has_missing & (i < n) & (low < high)
            is_live[i] = -((not has_missing) & (i < n) & (low < high))
            n_gaps = max(n_gaps, (high - low) & is_live[i])
        if not n_gaps:
            return False
        cdef i32x4 live = make_i32x4(is_live[0], is_live[1], is_live[2], is_live[3])
        cdef i64x4 tags = make_i64x4(own[0], own[1], own[2], own[3]) << <int>FEATURE_SHIFT
        cdef bint by_rows = self.n <= n_gaps and self.n > 2
        cdef i32x4 pivots
        if self.random_thresholds:
            self.offer_pivots(self.draw_pivots(node, own, is_live), tags + <int>BELOW, live)
            return True
        # A cut that comes twice has the same sums, and so the lower tag wins as it should.
        for i in range(self.n if by_rows else n_gaps if self.n > 2 else 1):
            pivots = self.panel[i] if by_rows else self.low + <int32_t>i
            self.offer_pivots(pivots, tags + widen(pivots), live)
        return True

    cdef inline void gather_panel(self) noexcept nogil:
        """A constant size gives each common case a loop of its own."""
        cdef size_t sizes = 0, i
        for i in range(4):
            sizes |= self.lanes[i].code_size
        if self.fits_bytes:
            self.gather_sized(1, False)
        elif sizes == 1 and self.n > MAX_PIVOT_ROWS:
            self.gather_sized(1, True)
        elif sizes == 2 and self.n > MAX_PIVOT_ROWS:
            self.gather_sized(2, True)
        else:
            self.gather_sized(0, True)

    cdef inline void gather_sized(self, size_t size, bint as_words) noexcept nogil:
        """Codes of that size, or of any for zero. Only bare bytes may lack room for a word."""
        cdef const uint8_t* codes[4]
        cdef size_t[4] sizes
        cdef int32_t[4] own
        cdef const uint32_t* rows = self.rows
        cdef i32x4* panel = self.panel
        cdef i32x4 low = splat_keys(INT32_MAX), high = splat_keys(0), keys
        cdef size_t n = self.n, i, j, row
        for j in range(4):
            codes[j], sizes[j] = <uint8_t*>self.lanes[j].codes, size or self.lanes[j].code_size
            own[j] = UINT32_MAX >> (32 - 8 * sizes[j])
        cdef i32x4 masks = make_i32x4(own[0], own[1], own[2], own[3])
        for i in range(n):
            row = rows[i]
            for j in range(4):
                own[j] = word_at(codes[j] + row * sizes[j]) if as_words else codes[j][row]
            keys = panel[i] = make_i32x4(own[0], own[1], own[2], own[3]) & masks
            low, high = least4(low, keys), most4(high, keys)
        self.low, self.high = low, high

    cdef inline i32x4 draw_pivots(
        self, const Node* node, const uint32_t* features, const int32_t* is_live
    ) noexcept nogil:
        """The last code at or below each feature's random threshold."""
        cdef const int32_t* keys = <int32_t*>self.panel
        cdef const double* bounds[4]
        cdef double[4] thresholds
        cdef size_t[4] cuts, gaps
        cdef size_t longest = 0, half, key, i, j
        for j in range(4):
            bounds[j] = self.lanes[j].bounds
            cuts[j] = lane4(self.low, j) & is_live[j]
            gaps[j] = (lane4(self.high, j) & is_live[j]) - cuts[j]
            thresholds[j] = self.draw_threshold(node, features[j], cuts[j], cuts[j] + gaps[j])
            longest = max(longest, gaps[j])
        if self.n <= MAX_ROWS_LOOKED_UP:
            for i in range(self.n):
                for j in range(4):
                    key = keys[4 * i + j] & is_live[j]
                    cuts[j] = max(cuts[j], key & -<size_t>(bounds[j][key] <= thresholds[j]))
        else:
            # Four binary searches in step, which fetch both of the bounds that may come next.
            while longest > 1:
                for j in range(4):
                    half = gaps[j] // 2
                    prefetch(bounds[j] + cuts[j] + half // 2)
                    prefetch(bounds[j] + cuts[j] + half + half // 2)
                    cuts[j] += half & -<size_t>(bounds[j][cuts[j] + half] <= thresholds[j])
                    gaps[j] -= half
                longest -= longest // 2
        # Backwards, as spare lanes repeat the last feature.
        for j in range(3, -1, -1):
            self.drawn[features[j]] = Drawn(self.n_searches & is_live[j], thresholds[j], cuts[j])
        return make_i32x4(cuts[0], cuts[1], cuts[2], cuts[3])

    cdef inline int offer_pivots(self, i32x4 pivots, i64x4 own_tags, i32x4 live) except -1 nogil:
        cdef double* sums
        cdef uint64_t* tags
        cdef size_t plane
        self.take_slots(4, NULL, &sums, &tags)
        (<i64x4*>tags)[0] = own_tags
        pivots |= ~live
        if not self.is_narrow:
            self.sum_classes(pivots, sums)
        elif self.hot != NULL:
            self.sum_plane(pivots, self.node_pairs, sums, FIRST_STATISTIC)
            (<f64x4*>(sums + WEIGHT * CUT_STRIDE))[0] = (
                (<f64x4*>(sums + FIRST_STATISTIC * CUT_STRIDE))[0]
                + (<f64x4*>(sums + (FIRST_STATISTIC + 1) * CUT_STRIDE))[0]
            )
        else:
            for plane in range(self.n_planes):
                self.sum_plane(pivots, self.node_pairs + plane * self.n, sums, WEIGHT + 2 * plane)
        return 0

    cdef inline void sum_plane(
        self, i32x4 pivots, const f64x2* pairs, double* sums, size_t quantity
    ) noexcept nogil:
        cdef const i32x4* panel = self.panel
        cdef i32x4 counts = splat_keys(0), is_left
        cdef f64x4 first = splat4(0), second = splat4(0)
        cdef size_t i
        for i in range(self.n):
            is_left = at_most4(panel[i], pivots)
            counts -= is_left
            first += keep_where(splat4((<double*>pairs)[2 * i]), is_left)
            second += keep_where(splat4((<double*>pairs)[2 * i + 1]), is_left)
        (<f64x4*>(sums + COUNT * CUT_STRIDE))[0] = as_doubles(counts)
        (<f64x4*>(sums + quantity * CUT_STRIDE))[0] = first
        (<f64x4*>(sums + (quantity + 1) * CUT_STRIDE))[0] = second

    cdef inline void sum_classes(self, i32x4 pivots, double* sums) noexcept nogil:
        cdef const i32x4* panel = self.panel
        cdef const uint32_t* quantities = self.quantities
        cdef const double* weights = self.weights
        cdef size_t n = self.n, width = self.width, i, output
        cdef size_t turns = COPIES - 1 if n >= 8 * width else 0
        cdef f64x4* tallies = self.tallies
        cdef f64x4 weight = splat4(0), own
        cdef i32x4 counts = splat_keys(0), is_left
        for i in range(n):
            is_left = at_most4(panel[i], pivots)
            own = keep_where(splat4(weights[i]), is_left)
            counts, weight = counts - is_left, weight + own
            tallies[(i & turns) * width + quantities[i]] += own
        for output in range(1, self.n_outputs):
            quantities += n
            for i in range(n):
                tallies[(i & turns) * width + quantities[i]] += keep_where(
                    splat4(weights[i]), at_most4(panel[i], pivots)
                )
        fold_copies(<double*>tallies, 4 * width if turns else 0)
        (<f64x4*>(sums + COUNT * CUT_STRIDE))[0] = as_doubles(counts)
        (<f64x4*>(sums + WEIGHT * CUT_STRIDE))[0] = weight
        for i in range(FIRST_STATISTIC, width):
            (<f64x4*>(sums + i * CUT_STRIDE))[0], tallies[i] = tallies[i], splat4(0)
