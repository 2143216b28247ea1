# How predictions change when one column at a time takes other values.
#
# A variant of a row follows the row's own path until a split on its column sends it the other way,
# and many never part from it. Only the rest of those walks is made. They wait in a queue, and take
# their steps in turn, so that no branch depends on the data and their cache misses overlap.
#
# Values are rounded to a grid on which all their sums are exact. Otherwise a sum plus a change
# would part rows that tie, which a metric of ranks would notice.

from libc.stdint cimport INT32_MAX
from libc.string cimport memset

from forestkit._engine.split cimport MISSING, side_of
from forestkit._native.quad cimport pick, u32x8, values_within
from forestkit._native.vector cimport popcount, prefetch

include "../_engine/set_lanes.pxi"

cdef enum:
    QUEUED_WALKS = 400

# Where a row holds a feature: its own value, and its first variant for each column that it needs.
cdef struct Places:
    int32_t own
    int32_t[2] columns  # -1 for none
    int32_t[2] variants

cdef struct Walk:
    int32_t node, row, column, repeat

cdef struct Change:
    const double* new
    const double* old
    double* total


cdef inline int32_t step(const TreeView* tree, int32_t node, double x, bint plain) noexcept nogil:
    cdef const Split* split = &tree.splits[node]
    if plain:
        return child_of(tree, node, (x > split.threshold) + MISSING * (x != x))
    return child_of(tree, node, side_of(split, tree.levels, x))


cdef inline double on_grid(double value, double rounder) noexcept nogil:
    return (value + rounder) - rounder


@cython.final
cdef class Variants:
    """Some rows, each with `n_repeats` variants for each of `n_columns` columns.

    `places` has the fields of `Places` for each feature, which index a row of X. No sum of the
    trees exceeds `bounds`, which has a number for each output.
    """

    cdef readonly object sums, changes
    """Of the trees' values: (n_rows, n_outputs), and (n_rows, n_columns, n_repeats, n_outputs)."""
    cdef list memory
    cdef const double* X
    cdef const double* rounders
    cdef const Places* places
    cdef size_t n_rows, width, n_columns, n_repeats, n_outputs, n_walks, visit
    cdef bint has_pairs
    cdef double* totals
    cdef Walk* walks
    cdef Change* pending
    cdef uint32_t* numbers
    cdef int32_t* nodes
    cdef double* values
    cdef int32_t* own_leaves
    cdef size_t* parted  # for each variant, the last visit in which it left the row's path

    def __init__(self, X, places, size_t n_columns, size_t n_repeats, bounds):
        cdef size_t n_outputs = len(bounds)
        cdef size_t n_variants = n_columns * n_repeats, room = QUEUED_WALKS + n_variants + 8
        X, places = np.ascontiguousarray(X, np.float64), np.ascontiguousarray(places, np.int32)
        rounders = np.ldexp(3.0, np.frexp(bounds)[1])
        self.memory, self.has_pairs = [X, places, rounders], (places[:, 2] >= 0).any()
        self.rounders = <double*>data_of(rounders)
        self.X, self.places = <double*>data_of(X), <Places*>data_of(places)
        self.n_rows, self.width = X.shape
        self.n_columns, self.n_repeats, self.n_outputs = n_columns, n_repeats, n_outputs
        self.sums = np.zeros((self.n_rows, n_outputs))
        self.changes = np.zeros((self.n_rows, n_columns, n_repeats, n_outputs))
        self.totals = <double*>data_of(self.changes)
        self.walks = <Walk*>allocate(self.memory, room * sizeof(Walk))
        self.pending = <Change*>allocate(self.memory, room * sizeof(Change))
        self.numbers = <uint32_t*>allocate(self.memory, room * sizeof(uint32_t))
        self.nodes = <int32_t*>allocate(self.memory, room * sizeof(int32_t))
        self.values = <double*>allocate(self.memory, room * sizeof(double))
        self.own_leaves = <int32_t*>allocate(self.memory, self.n_rows * sizeof(int32_t))
        self.parted = <size_t*>allocate(self.memory, n_variants * sizeof(size_t))

    def add(self, Trees trees, const uint8_t[:, :] bags, Team team):
        """Add up the trees. Each skips the rows whose bit is set in its row of `bags`, if any."""
        cdef double[:, ::1] sums = self.sums
        cdef bint has_bags = bags is not None, plain
        cdef const TreeView* tree
        cdef size_t work = 0, t, row, k
        with nogil:
            for t in range(trees.n_trees):
                tree = &trees.views[t]
                plain = not (tree.has_sets or self.has_pairs)
                note_work(team, &work, 16 * self.n_rows * self.n_repeats)
                for row in range(self.n_rows):
                    if not (has_bags and bags[t, row // 8] >> row % 8 & 1):
                        # Constant flags give each case a loop of its own.
                        self.begin(tree, row, True) if plain else self.begin(tree, row, False)
                        for k in range(tree.n_values):
                            sums[row, tree.first_output + k] += on_grid(
                                values_at(tree, self.own_leaves[row])[k],
                                self.rounders[tree.first_output + k],
                            )
                    if self.n_walks >= QUEUED_WALKS or row + 1 == self.n_rows:
                        self.finish(tree, True) if plain else self.finish(tree, False)

    cdef inline int begin(self, const TreeView* tree, size_t row, bint plain) noexcept nogil:
        """Walk a row down, and queue its variants as they part from it."""
        cdef const double* x = self.X + row * self.width
        cdef int32_t node = 0 if tree.n_splits else ~0, own, other
        cdef size_t n_walks = self.n_walks, n_repeats = self.n_repeats, visit = self.visit + 1
        cdef size_t side, repeat, parts
        cdef size_t* parted
        cdef Walk* walks = self.walks
        cdef TreeView view = tree[0]
        cdef Places place
        while node >= 0:
            place = self.places[view.splits[node].feature]
            own = step(&view, node, x[place.own], plain)
            for side in range(1 if plain else 2):
                if place.columns[side] < 0:
                    continue
                parted = self.parted + place.columns[side] * n_repeats
                for repeat in range(n_repeats):
                    other = step(&view, node, x[place.variants[side] + repeat], plain)
                    parts = (other != own) & (parted[repeat] != visit)
                    walks[n_walks] = Walk(other, row, place.columns[side], repeat)
                    parted[repeat] += (visit - parted[repeat]) & -parts
                    n_walks += parts
            node = own
        self.own_leaves[row], self.n_walks, self.visit = ~node, n_walks, visit
        return 0

    cdef inline int finish(self, const TreeView* tree, bint plain) noexcept nogil:
        """Take the queued walks to their leaves. Those under way fill the first lanes."""
        cdef size_t n = self.n_walks, width = self.width, n_kept, i
        cdef uint32_t* numbers = self.numbers
        cdef int32_t* nodes = self.nodes
        cdef double* values = self.values
        cdef Walk* walks = self.walks
        cdef const Places* places = self.places
        cdef const double* X = self.X
        cdef TreeView view = tree[0]
        cdef const Places* place
        cdef Walk* walk
        cdef int32_t at, side
        cdef unsigned kept
        for i in range(n):
            numbers[i], nodes[i] = i, walks[i].node
        while n:
            memset(&nodes[n], 255, sizeof(u32x8))
            n_kept = 0
            for i in range(0, n, 8):
                kept = values_within((<u32x8*>&nodes[i])[0], 0, INT32_MAX)
                (<u32x8*>&nodes[n_kept])[0] = pick((<u32x8*>&nodes[i])[0], SET_LANES[kept])
                (<u32x8*>&numbers[n_kept])[0] = pick((<u32x8*>&numbers[i])[0], SET_LANES[kept])
                n_kept += popcount(kept)
            n = n_kept
            for i in range(n):
                walk = &walks[numbers[i]]
                place = &places[view.splits[nodes[i]].feature]
                at = place.own
                for side in range(1 if plain else 2):
                    at += (place.variants[side] + walk.repeat - at) & -<int32_t>(
                        place.columns[side] == walk.column
                    )
                values[i] = X[walk.row * width + at]
            for i in range(n):
                walks[numbers[i]].node = nodes[i] = step(&view, nodes[i], values[i], plain)
        self.note_changes(view)
        return 0

    cdef inline void note_changes(self, TreeView tree) noexcept nogil:
        """In two loops, as a store whose address is known late holds up the loads behind it."""
        cdef size_t n = self.n_walks, i, k
        cdef Change* changes = self.pending
        cdef const double* rounders = self.rounders + tree.first_output
        cdef Change change
        cdef Walk walk
        for i in range(n):
            walk = self.walks[i]
            change.new = values_at(&tree, ~walk.node)
            change.old = values_at(&tree, self.own_leaves[walk.row])
            change.total = self.totals + tree.first_output + self.n_outputs * (
                (walk.row * self.n_columns + walk.column) * self.n_repeats + walk.repeat
            )
            prefetch(change.new)
            prefetch(change.total)
            changes[i] = change
        for i in range(n):
            change = changes[i]
            for k in range(tree.n_values):
                change.total[k] += (
                    on_grid(change.new[k], rounders[k]) - on_grid(change.old[k], rounders[k])
                )
        self.n_walks = 0
