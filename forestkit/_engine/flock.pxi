# Taking sparse rows down trees, 64 at a time.
#
# Trees of sparse data are long chains that shed a few rows at each split. A flock follows the way
# that zero goes, and one AND of two masks tells which of its rows list the feature and may stray.

from libc.stdint cimport UINT64_MAX, int32_t, uint32_t, uint64_t

from forestkit._engine.split cimport LEFT, MISSING, Split


cdef extern from * nogil:
    size_t count_rows "__builtin_popcountll"(uint64_t)
    size_t lowest_row "__builtin_ctzll"(uint64_t)

cdef enum:
    FLOCK_ROWS = 64

# The rows that list a feature, as bits, and where their values start. All zero between flocks.
cdef struct Listing:
    uint64_t rows
    size_t start

cdef struct Flock:
    uint64_t members
    const Split* parent
    int32_t child


cdef inline size_t place_of(const Listing* listing, uint64_t row_bit) noexcept nogil:
    return listing.start + count_rows(listing.rows & row_bit - 1)


cdef void list_entries(
    const Matrix* X, size_t first_row, size_t n, Listing* listings, double* values
) noexcept nogil:
    """Turn some rows into columns. `values` needs room for their entries, and one more."""
    cdef const Py_ssize_t* starts = X.starts + first_row
    cdef const int32_t* features = X.features
    cdef const double* entries = <const double*>X.data
    cdef Listing* listing
    cdef size_t n_placed = 1, is_new, i
    cdef Py_ssize_t at
    for i in range(n):
        for at in range(starts[i], starts[i + 1]):
            listings[features[at]].rows |= <uint64_t>1 << i
    for i in range(n):
        for at in range(starts[i], starts[i + 1]):
            listing = &listings[features[at]]
            is_new = -<size_t>(listing.start == 0)
            listing.start |= n_placed & is_new
            n_placed += count_rows(listing.rows) & is_new
            values[place_of(listing, <uint64_t>1 << i)] = entries[at]


cdef void clear_entries(
    const Matrix* X, size_t first_row, size_t n, Listing* listings
) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(X.starts[first_row], X.starts[first_row + n]):
        listings[X.features[at]] = Listing(0, 0)


cdef void lead(
    const TreeView* tree, const Listing* listings, const double* values, size_t n, uint32_t* leaves
) noexcept nogil:
    """Write the leaf of each listed row. The tree has no splits on sets."""
    cdef Flock[FLOCK_ROWS + 1] waiting
    cdef const Split* split
    cdef const Listing* listing
    cdef size_t n_waiting = 1, zero_side
    cdef uint64_t members, listed, strays, bit
    cdef int32_t child
    cdef double x
    waiting[0] = Flock(UINT64_MAX >> (FLOCK_ROWS - n), tree.splits, 0 if tree.n_splits else ~0)
    while n_waiting:
        n_waiting -= 1
        members, split = waiting[n_waiting].members, waiting[n_waiting].parent
        child = waiting[n_waiting].child
        while members and child >= 0:
            split += child
            # A left child is the next split, so this loop need not wait to learn where to go.
            while (
                not listings[split.feature].rows & members and split.threshold >= 0
                and split.child[LEFT] > 0
            ):
                split += 1
            listing, zero_side = &listings[split.feature], split.threshold < 0
            listed, strays, child = listing.rows & members, 0, split.child[zero_side]
            while listed:
                bit = listed & -listed
                x, listed = values[place_of(listing, bit)], listed ^ bit
                strays |= bit & -<uint64_t>(
                    split.child[(x > split.threshold) + MISSING * (x != x)] != child
                )
            waiting[n_waiting] = Flock(strays, split, split.child[1 - zero_side])
            n_waiting, members = n_waiting + (strays != 0), members ^ strays
        while members:
            leaves[lowest_row(members)], members = ~child, members & members - 1
