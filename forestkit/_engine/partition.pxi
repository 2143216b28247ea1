# Which rows each node holds.
#
# Passengers are rows that choose no split but want to know their leaf, such as those that a booster
# left out of its sample.

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from forestkit._native.quad cimport bytes_within, make_u32x8, pick, run_within, u32x8, values_within
from forestkit._native.vector cimport popcount

cdef enum:
    DEALT_EIGHTS = 64
    LIST_PADDING = 24  # rows after each list, which vectors and prefetches may reach

cdef struct Span:
    uint32_t start, stop

# How a node's rows go to its children.
cdef struct Cut:
    uint32_t node_id, left_id, feature, last_left_code
    bint missing_left
    const uint32_t* levels  # that go left instead, if any
    size_t n_levels


cdef inline size_t deal_rows(
    const Code* codes, uint32_t first, uint32_t last, Sorted source, size_t n, Sorted left,
    Sorted right, bint has_keys, const uint8_t* recode,
) noexcept nogil:
    """Send rows with a code in [first, last] right, and any keys with them; say how many went left.

    Codes first pass through the table `recode`, unless that is NULL.
    Eight at a time, in order and without branches, and so writing a little past each side's end.
    """
    cdef size_t n_left = 0, n_right = 0, start, n_eights, i
    cdef uint8_t[DEALT_EIGHTS] marks
    cdef unsigned goes_left, goes_right
    cdef const uint32_t* rows
    cdef u32x8 eight
    cdef bint is_run
    for start from 0 <= start < n by 8 * DEALT_EIGHTS:
        n_eights = min((n - start + 7) // 8, <size_t>DEALT_EIGHTS)
        # Rows without keys are in rising order, and at the root they have no gaps.
        is_run = not has_keys and start + 8 * n_eights <= n and (
            source.rows[start + 8 * n_eights - 1] - source.rows[start] == 8 * n_eights - 1
        )
        # Two loops with short chains of dependence run faster than one with a long chain.
        for i in range(n_eights):
            rows = source.rows + start + 8 * i
            if recode != NULL:
                marks[i] = values_within(make_u32x8(
                    recode[codes[rows[0]]], recode[codes[rows[1]]], recode[codes[rows[2]]],
                    recode[codes[rows[3]]], recode[codes[rows[4]]], recode[codes[rows[5]]],
                    recode[codes[rows[6]]], recode[codes[rows[7]]],
                ), first, last)
            elif Code is uint8_t:
                if is_run:
                    marks[i] = run_within(codes + rows[0], first, last)
                else:
                    marks[i] = bytes_within(codes, rows, first, last)
            else:
                marks[i] = values_within(make_u32x8(
                    codes[rows[0]], codes[rows[1]], codes[rows[2]], codes[rows[3]],
                    codes[rows[4]], codes[rows[5]], codes[rows[6]], codes[rows[7]],
                ), first, last)
        if start + 8 * n_eights > n:
            # Rows past the end go right, behind all the others.
            marks[(n - start) // 8 % DEALT_EIGHTS] |= 255 << n % 8
        for i in range(n_eights):
            goes_right, goes_left = marks[i], marks[i] ^ 255
            eight = (<u32x8*>(source.rows + start))[i]
            (<u32x8*>(left.rows + n_left))[0] = pick(eight, SET_LANES[goes_left])
            (<u32x8*>(right.rows + n_right))[0] = pick(eight, SET_LANES[goes_right])
            if has_keys:
                eight = (<u32x8*>(source.keys + start))[i]
                (<u32x8*>(left.keys + n_left))[0] = pick(eight, SET_LANES[goes_left])
                (<u32x8*>(right.keys + n_right))[0] = pick(eight, SET_LANES[goes_right])
            n_left, n_right = n_left + popcount(goes_left), n_right + 8 - popcount(goes_left)
    return n_left


cdef inline void copy_back(
    uint32_t* target, const uint32_t* source, size_t n, u32x8 following
) noexcept nogil:
    cdef size_t i
    for i in range(0, n, 8):
        (<u32x8*>(target + i))[0] = (<u32x8*>(source + i))[0]
    (<u32x8*>(target + n))[0] = following


cdef inline size_t partition_rows(
    const Code* codes, uint32_t first, uint32_t last, Sorted span, size_t n, Sorted spare,
    bint has_keys, const uint8_t* recode,
) noexcept nogil:
    """deal_rows in place. What follows the span is overwritten for a moment."""
    cdef u32x8 next_rows = (<u32x8*>(span.rows + n))[0], next_keys = next_rows
    if has_keys:
        next_keys = (<u32x8*>(span.keys + n))[0]
    cdef size_t n_left = deal_rows(codes, first, last, span, n, span, spare, has_keys, recode)
    copy_back(span.rows + n_left, spare.rows, n - n_left, next_rows)
    if has_keys:
        copy_back(span.keys + n_left, spare.keys, n - n_left, next_keys)
    return n_left


@cython.final
cdef class RowSet:
    """A range of the rows, in an order that keeps each node's together and rising."""

    cdef Source source
    cdef Arena arena
    cdef Growable span_memory
    cdef size_t first_row, stop_row
    cdef size_t n_kinds  # 2 with passengers
    cdef uint32_t* rows
    cdef uint32_t* spare
    cdef uint8_t* marks  # by row or by level, and zero between splits
    cdef Span* spans  # by node, and then by kind

    def __init__(self, Source source, size_t first_row, size_t stop_row):
        self.source, self.first_row, self.stop_row = source, first_row, stop_row
        self.arena, self.span_memory = Arena(), Growable()
        self.rows = <uint32_t*>self.arena.take(4 * (stop_row - first_row + LIST_PADDING))
        self.spare = <uint32_t*>self.arena.take(4 * (stop_row - first_row + LIST_PADDING))
        if source.has_sparse or source.has_sets:
            self.marks = <uint8_t*>self.arena.take(max(source.n_rows, source.n_codes.max() + 1))

    cdef inline Span span(self, size_t node_id) noexcept nogil:
        return self.spans[2 * node_id]

    cdef int fill_root(self, const uint8_t* active, bint carries_others) except -1 nogil:
        """Take the rows that are marked active, or all for NULL."""
        cdef uint32_t n = self.stop_row - self.first_row, n_active = n, first = self.first_row, i
        cdef uint32_t* rows = self.rows
        self.spans = <Span*>self.span_memory.reserve(2 * sizeof(Span))
        self.n_kinds = 1 + (carries_others and active != NULL)
        for i in range(n):
            rows[i] = first + i
        if active != NULL:
            n_active = partition_rows(
                active, 0, 0, Sorted(NULL, rows), n, Sorted(NULL, self.spare), False, NULL
            )
        self.spans[0], self.spans[1] = Span(0, n_active), Span(n_active, n)
        return 0

    cdef int divide(self, const Cut* cut) except -1 nogil:
        cdef const Feature* feature = &self.source.features[cut.feature]
        # The missing code is the last, so the codes that go right are one range either way.
        cdef uint32_t first = cut.last_left_code + 1, last = feature.missing_code - cut.missing_left
        cdef size_t kind, n, i
        cdef Span span
        if 2 * (<size_t>cut.left_id + 2) * sizeof(Span) > self.span_memory.n_bytes:
            self.spans = <Span*>self.span_memory.reserve(
                2 * (<size_t>cut.left_id + 2) * sizeof(Span)
            )
        for i in range(cut.n_levels):
            self.marks[cut.levels[i]] = True
        for kind in range(self.n_kinds):
            span = self.spans[2 * <size_t>cut.node_id + kind]
            if cut.n_levels:
                n = self.part(feature, 0, 0, span, self.marks)
            elif feature.rows == NULL:
                n = self.part(feature, first, last, span, NULL)
            else:
                n = self.part_sparse(feature, first, last, span)
            self.spans[2 * <size_t>cut.left_id + kind] = Span(span.start, span.start + n)
            self.spans[2 * <size_t>cut.left_id + 2 + kind] = Span(span.start + n, span.stop)
        for i in range(cut.n_levels):
            self.marks[cut.levels[i]] = False
        return 0

    cdef inline size_t part(
        self, const Feature* feature, uint32_t first, uint32_t last, Span span,
        const uint8_t* recode,
    ) noexcept nogil:
        cdef Sorted rows = Sorted(NULL, self.rows + span.start), spare = Sorted(NULL, self.spare)
        cdef const void* codes = feature.codes
        cdef size_t n = span.stop - span.start
        if feature.code_size == 1:
            return partition_rows(<uint8_t*>codes, first, last, rows, n, spare, False, recode)
        if feature.code_size == 2:
            return partition_rows(<uint16_t*>codes, first, last, rows, n, spare, False, recode)
        return partition_rows(<uint32_t*>codes, first, last, rows, n, spare, False, recode)

    cdef size_t part_sparse(
        self, const Feature* feature, uint32_t first, uint32_t last, Span span
    ) noexcept nogil:
        """By marks on the rows that do not go the way of the common code."""
        cdef size_t n = span.stop - span.start, i
        cdef bint searches = feature.n_listed > ENTRIES_PER_SEARCH * n
        cdef bint common_left = not first <= feature.common_code <= last
        cdef const uint32_t* marked = feature.rows
        if searches:
            marked = self.rows + span.start
        cdef size_t n_marked = n if searches else feature.n_listed
        cdef uint32_t code
        for i in range(n_marked):
            code = search_code(feature, marked[i]) if searches else code_at(feature, i)
            self.marks[marked[i]] = (first <= code <= last) == common_left
        n = partition_rows(
            self.marks, common_left, common_left, Sorted(NULL, self.rows + span.start), n,
            Sorted(NULL, self.spare), False, NULL,
        )
        for i in range(n_marked):
            self.marks[marked[i]] = False
        return n

    cdef void label(
        self, const int32_t* leaves, size_t n_leaves, uint32_t* leaf_of_row
    ) noexcept nogil:
        """Note each row's leaf. Passengers get `n_leaves` more, to keep them out of leaf sums."""
        cdef const uint32_t* rows = self.rows
        cdef size_t kind, leaf, i
        cdef Span span
        for kind in range(self.n_kinds):
            for leaf in range(n_leaves):
                span = self.spans[2 * <size_t>leaves[leaf] + kind]
                for i in range(span.start, span.stop):
                    leaf_of_row[rows[i]] = kind * n_leaves + leaf
