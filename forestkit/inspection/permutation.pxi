# How predictions change when one column at a time takes other values.
#
# A variant of a row follows the row's own path until a split on its column sends it the other way,
# and many never part from it. Those that part together walk on as one group, until a further split
# on their column divides them. Many walks take their steps in turn, so that no branch depends on
# the data and their cache misses overlap.
#
# Values are rounded to a grid on which all their sums are exact. Otherwise a sum plus a change
# would part rows that tie, which a metric of ranks would notice.

from libc.stdint cimport INT32_MAX, UINT32_MAX

from forestkit._engine.split cimport LEFT, MISSING, RIGHT, is_on_set, side_of
from forestkit._native.quad cimport pick, u32x8, values_within
from forestkit._native.vector cimport (
    LANES, at_most, f64v, less, load, lowest_bit, mask_bits, popcount, prefetch, splat,
)

include "../_engine/set_lanes.pxi"

cdef enum:
    VARIANTS_AT_ONCE = 1 << 13
    # Added to a node that splits on the walk's own column. No tree has so many splits.
    AT_FORK = 1 << 30
    ENDED = 0x7FFFFFFF  # the node of a lane without a walk

MAX_REPEATS = 32

# Where a row holds a feature: its own value, and its first variant for each column that it needs.
cdef struct Places:
    int32_t own
    int32_t[2] columns  # -1 for none
    int32_t[2] variants

cdef struct Walks:
    size_t n
    int32_t* nodes
    uint32_t* rows
    int32_t* columns
    uint32_t* repeats  # a bit for each variant in the group

cdef struct Change:
    const double* new
    const double* old
    double* total


cdef Walks new_walks(list owner, size_t room):
    room = (room + 8 | 31) + 17  # an odd number of cache lines
    cdef uint32_t* words = <uint32_t*>allocate(owner, 4 * room * sizeof(uint32_t))
    return Walks(0, <int32_t*>words, words + room, <int32_t*>words + 2 * room, words + 3 * room)


cdef inline void put(
    Walks walks, size_t i, int32_t node, uint32_t row, int32_t column, uint32_t repeats
) noexcept nogil:
    walks.nodes[i] = node ^ (node ^ ENDED) & -<int32_t>(repeats == 0)
    walks.rows[i], walks.columns[i], walks.repeats[i] = row, column, repeats


cdef inline void pick_words(const void* words, unsigned kept, void* out) noexcept nogil:
    (<u32x8*>out)[0] = pick((<const u32x8*>words)[0], SET_LANES[kept])


cdef inline size_t copy_walks(
    Walks walks, uint32_t least, uint32_t most, Walks out, size_t at
) noexcept nogil:
    """Those whose nodes, as unsigned, are in that range. Return where they end."""
    cdef unsigned kept
    cdef size_t i
    for i from 0 <= i < walks.n by 8:
        kept = values_within((<u32x8*>&walks.nodes[i])[0], least, most)
        kept &= (1u << min(walks.n - i, <size_t>8)) - 1
        pick_words(walks.nodes + i, kept, out.nodes + at)
        pick_words(walks.rows + i, kept, out.rows + at)
        pick_words(walks.columns + i, kept, out.columns + at)
        pick_words(walks.repeats + i, kept, out.repeats + at)
        at += popcount(kept)
    return at


cdef inline int32_t step(const TreeView* tree, int32_t node, double x, bint plain) noexcept nogil:
    cdef const Split* split = &tree.splits[node]
    if plain:
        return child_of(tree, node, (x > split.threshold) + MISSING * (x != x))
    return child_of(tree, node, side_of(split, tree.levels, x))


cdef inline uint32_t going_left(
    const TreeView* tree, int32_t node, const double* x, size_t n, bint plain
) noexcept nogil:
    """A bit for each of n values. Those after them are read, and their bits mean nothing."""
    cdef const Split* split = &tree.splits[node]
    cdef f64v threshold = splat(split.threshold)
    cdef uint32_t left = 0, right = 0
    cdef size_t i
    if not plain and is_on_set(split):
        for i in range(n):
            left |= <uint32_t>(side_of(split, tree.levels, x[i]) == LEFT) << i
        return left
    for i from 0 <= i < n by LANES:
        left |= mask_bits(at_most(load(x + i), threshold)) << i
        right |= mask_bits(less(threshold, load(x + i))) << i
    return left | ~right & -<uint32_t>(split.child[MISSING] == split.child[LEFT])


cdef inline bint is_unseen(const uint8_t* bag, size_t row) noexcept nogil:
    return bag == NULL or ~bag[row // 8] >> row % 8 & 1


cdef inline double on_grid(double value, double rounder) noexcept nogil:
    return (value + rounder) - rounder


@cython.final
cdef class Variants:
    """Some rows, each with up to MAX_REPEATS variants for each of `n_columns` columns.

    `places` has the fields of `Places` for each feature, which index a row of X. No sum of the
    trees exceeds `bounds`, which has a number for each output.
    """

    cdef readonly object sums, changes
    """Of the trees' values: (n_rows, n_outputs), and (n_rows, n_columns, n_repeats, n_outputs)."""
    cdef list memory
    cdef const double* X
    cdef const double* rounders
    cdef const Places* places
    cdef size_t n_rows, width, n_columns, n_repeats, n_outputs, rows_at_once
    cdef bint has_pairs
    cdef Walks own, walking, forking, landed
    cdef Change* pending
    cdef int32_t* own_leaves
    cdef uint32_t* parted  # for each row and column, the repeats that have left the row's path

    def __init__(self, X, places, size_t n_columns, size_t n_repeats, bounds):
        cdef size_t n_variants = n_columns * n_repeats
        self.n_rows, self.width = X.shape
        X = np.append(X, np.zeros(LANES))
        places, rounders = np.array(places, np.int32), np.ldexp(3.0, np.frexp(bounds)[1])
        self.memory, self.has_pairs = [X, places, rounders], (places[:, 2] >= 0).any()
        self.X, self.places = <double*>data_of(X), <Places*>data_of(places)
        self.rounders = <double*>data_of(rounders)
        self.n_columns, self.n_repeats, self.n_outputs = n_columns, n_repeats, len(bounds)
        self.sums = np.zeros((self.n_rows, self.n_outputs))
        self.changes = np.zeros((self.n_rows, n_columns, n_repeats, self.n_outputs))
        self.rows_at_once = VARIANTS_AT_ONCE // (n_variants + 64) + 16
        cdef size_t most = self.rows_at_once * n_variants
        self.own = new_walks(self.memory, self.rows_at_once)
        self.walking = new_walks(self.memory, 2 * most + 2 * self.rows_at_once)
        self.forking, self.landed = new_walks(self.memory, most), new_walks(self.memory, most)
        self.pending = <Change*>allocate(self.memory, most * sizeof(Change))
        self.own_leaves = <int32_t*>allocate(self.memory, self.n_rows * sizeof(int32_t))
        self.parted = <uint32_t*>allocate(self.memory, self.n_rows * n_columns * sizeof(uint32_t))

    def add(self, Trees trees, const uint8_t[:, ::1] bags, Team team):
        """Add up the trees. Each skips the rows whose bit is set in its row of `bags`, if any."""
        cdef double[:, ::1] sums = self.sums
        cdef double* changes = <double*>data_of(self.changes)
        cdef bint has_bags = bags is not None
        cdef const TreeView* tree
        cdef const uint8_t* bag
        cdef size_t work = 0, t, row, k
        with nogil:
            for t in range(trees.n_trees):
                tree, bag = &trees.views[t], &bags[t, 0] if has_bags else NULL
                note_work(team, &work, 16 * self.n_rows * self.n_repeats)
                for row in range(self.n_rows):
                    self.own_leaves[row] = ~0
                    self.own.nodes[self.own.n], self.own.rows[self.own.n] = 0, row
                    if tree.n_splits:
                        self.own.n += is_unseen(bag, row)
                    if self.own.n == self.rows_at_once or row + 1 == self.n_rows:
                        # Constant flags give each case a loop of its own.
                        if tree.has_sets or self.has_pairs:
                            self.walk(tree[0], False)
                        else:
                            self.walk(tree[0], True)
                        self.note_changes(tree[0], changes)
                for row in range(self.n_rows):
                    for k in range(tree.n_values if is_unseen(bag, row) else 0):
                        sums[row, tree.first_output + k] += on_grid(
                            values_at(tree, ~self.own_leaves[row])[k],
                            self.rounders[tree.first_output + k],
                        )

    cdef inline void walk(self, TreeView tree, bint plain) noexcept nogil:
        """Take the rows in `own` to their leaves, and leave their variants in `landed`."""
        cdef Walks walking = self.walking
        while self.own.n or walking.n:
            self.landed.n = copy_walks(walking, 1u << 31, UINT32_MAX, self.landed, self.landed.n)
            self.forking.n = copy_walks(walking, AT_FORK, ENDED - 1, self.forking, 0)
            walking.n = copy_walks(walking, 0, AT_FORK - 1, walking, 0)
            self.advance(&tree, walking, plain)
            walking.n = self.fork(&tree, walking, plain)
            walking.n = self.advance_own(&tree, walking, plain)
            self.own.n = copy_walks(self.own, 0, INT32_MAX, self.own, 0)

    cdef inline void advance(self, const TreeView* tree, Walks walks, bint plain) noexcept nogil:
        """By the row's own value, unless the split is on the walk's column."""
        cdef const Places* places = self.places
        cdef const double* X = self.X
        cdef const Places* place
        cdef size_t width = self.width, i
        cdef int32_t node, child, forks
        for i in range(walks.n):
            node = walks.nodes[i]
            place = &places[tree.splits[node].feature]
            child = step(tree, node, X[walks.rows[i] * width + place.own], plain)
            forks = place.columns[0] == walks.columns[i]
            if not plain:
                forks |= place.columns[1] == walks.columns[i]
            walks.nodes[i] = child ^ (child ^ (node + AT_FORK)) & -forks

    cdef inline size_t fork(self, const TreeView* tree, Walks out, bint plain) noexcept nogil:
        """Divide each group in `forking`, put both parts after `out`, and return where they end."""
        cdef Walks walks = self.forking
        cdef const Places* place
        cdef const double* x
        cdef size_t at = out.n, i
        cdef int32_t node, column
        cdef uint32_t row, left
        for i in range(walks.n):
            node, row, column = walks.nodes[i] - AT_FORK, walks.rows[i], walks.columns[i]
            place = &self.places[tree.splits[node].feature]
            x = self.X + row * self.width + place.variants[place.columns[0] != column]
            left = going_left(tree, node, x, self.n_repeats, plain)
            put(out, at, child_of(tree, node, LEFT), row, column, walks.repeats[i] & left)
            put(out, at + 1, child_of(tree, node, RIGHT), row, column, walks.repeats[i] & ~left)
            at += 2
        return at

    cdef inline size_t advance_own(
        self, const TreeView* tree, Walks out, bint plain
    ) noexcept nogil:
        """Put the variants that part from each row after `out`, and return where they end."""
        cdef Walks own = self.own
        cdef const Places* place
        cdef const double* x
        cdef size_t at = out.n, i, side
        cdef int32_t node, child, left, column
        cdef uint32_t every = UINT32_MAX >> (32 - self.n_repeats), row, away
        cdef uint32_t* parted
        for i in range(own.n):
            node, row = own.nodes[i], own.rows[i]
            place, x = &self.places[tree.splits[node].feature], self.X + row * self.width
            child, left = step(tree, node, x[place.own], plain), child_of(tree, node, LEFT)
            own.nodes[i] = self.own_leaves[row] = child
            for side in range(1 if plain else 2):
                if place.columns[side] >= 0:
                    away = going_left(tree, node, x + place.variants[side], self.n_repeats, plain)
                    out.nodes[at] = child ^ left ^ child_of(tree, node, RIGHT)
                    out.rows[at], out.columns[at] = row, place.columns[side]
                    out.repeats[at], at = (away ^ -<uint32_t>(child == left)) & every, at + 1
        # A loop of its own, as a store whose address is known late holds up the loads behind it.
        for i in range(out.n, at):
            row, column = out.rows[i], out.columns[i]
            parted = &self.parted[row * self.n_columns + column]
            away = out.repeats[i] & ~parted[0]
            parted[0] |= away
            put(out, i, out.nodes[i], row, column, away)
        return at

    cdef inline void note_changes(self, TreeView tree, double* changes) noexcept nogil:
        """A walk adds to the first of its repeats, and goes round again if it has more."""
        cdef Walks walks = self.landed
        cdef const double* rounders = self.rounders + tree.first_output
        cdef Change* pending = self.pending
        cdef Change change
        cdef size_t i, k, cell
        for i in range(walks.n):
            self.parted[walks.rows[i] * self.n_columns + walks.columns[i]] = 0
        while walks.n:
            for i in range(walks.n):
                cell = walks.rows[i] * self.n_columns + walks.columns[i]
                cell = cell * self.n_repeats + lowest_bit(walks.repeats[i])
                change.new = values_at(&tree, ~walks.nodes[i])
                change.old = values_at(&tree, ~self.own_leaves[walks.rows[i]])
                change.total = changes + cell * self.n_outputs + tree.first_output
                prefetch(change.new)
                prefetch(change.total)
                pending[i] = change
            for i in range(walks.n):
                change = pending[i]
                for k in range(tree.n_values):
                    change.total[k] += (
                        on_grid(change.new[k], rounders[k]) - on_grid(change.old[k], rounders[k])
                    )
            for i in range(walks.n):
                walks.repeats[i] &= walks.repeats[i] - 1
                walks.nodes[i] &= -<int32_t>(walks.repeats[i] != 0)
            walks.n = copy_walks(walks, 1u << 31, UINT32_MAX, walks, 0)
        self.landed.n = 0
