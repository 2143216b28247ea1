# Walking rows down trees of any size.
#
# Many walks take one step each in turn, with no branch that depends on the data, so their cache
# misses overlap. Those that have reached a leaf then give up their lanes. That is a loop of its
# own, because a store whose address waits for a step would hold up the next step's loads.

from cython cimport floating
from libc.stdint cimport INT32_MAX, uint32_t, uintptr_t
from libc.string cimport memset

from forestkit._engine.split cimport MISSING, Split, side_of
from forestkit._native.quad cimport pick, u32x8, values_within
from forestkit._native.vector cimport popcount, prefetch

cdef enum:
    WALK_LANES = 504  # few enough for the first-level cache, and no power of two
    MIN_FAR_SPLITS = 3000  # a tree of so many is seldom in the nearer caches

# Each does less than the next. The hasty ones take one tree, and fail if they meet a missing value.
cdef enum Gait:
    HASTY, HASTY_AND_FAR, ONE_TREE, MANY_TREES, WITH_SETS

# A walk is one row in one tree, and is numbered by where its leaf goes.
cdef struct Walks:
    const Split* roots[WALK_LANES]
    const char* rows[WALK_LANES]
    const uint32_t* levels[WALK_LANES]
    # By lane:
    uint32_t[WALK_LANES + 8] numbers
    uint32_t[WALK_LANES + 8] splits
    uint32_t[WALK_LANES + 8] children


cdef inline bint advance(
    const floating* _kind, Walks* walks, size_t n, Py_ssize_t column_stride, uint32_t* leaves,
    Gait gait,
) noexcept nogil:
    """Say whether the leaves are right."""
    cdef const Split* root = walks.roots[0]
    cdef const Split* split
    cdef u32x8 children
    cdef floating x, total = 0
    cdef size_t i, number, n_kept
    cdef uint32_t child
    cdef unsigned kept
    while n:
        for i in range(n):
            number = walks.numbers[i]
            split = (root if gait <= ONE_TREE else walks.roots[number]) + walks.splits[i]
            x = (<const floating*>(walks.rows[number] + split.feature * column_stride))[0]
            if gait == WITH_SETS:
                child = split.child[side_of(split, walks.levels[number], x)]
            elif gait >= ONE_TREE:
                child = split.child[(x > split.threshold) + MISSING * (x != x)]
            else:
                child, total = split.child[x > split.threshold], total + x
            if gait == HASTY_AND_FAR:
                prefetch(<const void*>(<uintptr_t>split + <int>child * sizeof(Split)))
            walks.children[i] = leaves[number] = child
        memset(&walks.children[n], 255, sizeof(u32x8))
        n_kept = 0
        for i in range(0, n, 8):
            children = (<u32x8*>&walks.children[i])[0]
            kept = values_within(children, 0, INT32_MAX)
            (<u32x8*>&walks.splits[n_kept])[0] = pick(
                (<u32x8*>&walks.splits[i])[0] + children, SET_LANES[kept]
            )
            (<u32x8*>&walks.numbers[n_kept])[0] = pick(
                (<u32x8*>&walks.numbers[i])[0], SET_LANES[kept]
            )
            n_kept += popcount(kept)
        n = n_kept
    return total == total


cdef inline bint advance_any(
    const floating* kind, Walks* walks, size_t n, Py_ssize_t column_stride, uint32_t* leaves,
    Gait gait,
) noexcept nogil:
    """A constant gait gives each a loop of its own."""
    if gait == HASTY:
        return advance(kind, walks, n, column_stride, leaves, HASTY)
    if gait == HASTY_AND_FAR:
        return advance(kind, walks, n, column_stride, leaves, HASTY_AND_FAR)
    if gait == ONE_TREE:
        return advance(kind, walks, n, column_stride, leaves, ONE_TREE)
    if gait == MANY_TREES:
        return advance(kind, walks, n, column_stride, leaves, MANY_TREES)
    return advance(kind, walks, n, column_stride, leaves, WITH_SETS)


cdef void walk(
    const TreeView* trees, size_t n_trees, const Matrix* X, uint32_t* leaves, bint* has_gaps
) noexcept nogil:
    """Write the leaf of row i in tree t to leaves[t * n_rows + i]; WALK_LANES of them at most.

    `has_gaps` notes, for the next walks, that X has turned out to have missing values.
    """
    cdef Walks walks
    cdef size_t n_rows = X.n_rows, n = 0, t, i, row, number
    cdef bint has_sets = False, is_right
    for t in range(n_trees):
        has_sets |= trees[t].has_sets
        for i in range(n_rows):
            number = t * n_rows + i
            walks.roots[number] = trees[t].splits
            row = i if X.picked == NULL else X.picked[i]
            walks.rows[number] = X.data + <Py_ssize_t>row * X.row_stride
            walks.numbers[n + i], walks.splits[n + i], leaves[number] = number, 0, ~0
        n += n_rows if trees[t].n_splits else 0
    for t in range(n_trees if has_sets else 0):
        for i in range(n_rows):
            walks.levels[t * n_rows + i] = trees[t].levels
    cdef Gait gait = WITH_SETS if has_sets else MANY_TREES if n_trees > 1 else ONE_TREE
    if gait == ONE_TREE and not has_gaps[0]:
        gait = HASTY_AND_FAR if trees.n_splits >= MIN_FAR_SPLITS else HASTY
    if X.is_double:
        is_right = advance_any(<double*>NULL, &walks, n, X.column_stride, leaves, gait)
    else:
        is_right = advance_any(<float*>NULL, &walks, n, X.column_stride, leaves, gait)
    if not is_right:
        has_gaps[0] = True
        walk(trees, n_trees, X, leaves, has_gaps)
        return
    for i in range(n_trees * n_rows):
        leaves[i] = ~leaves[i]
