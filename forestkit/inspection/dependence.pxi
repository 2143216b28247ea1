# Predictions for every pairing of some rows with some points of a grid.
#
# A split on a feature of the grid divides the points, and hands all rows to both children. Any
# other split divides the rows. So a leaf gets just the rows and points whose pairings reach it.

from forestkit._engine.split cimport LEFT, RIGHT, side_of

cdef enum:
    ROWS, POINTS

# The rows and the points at a node: two runs of their lists, which the nodes below only reorder.
cdef struct Visit:
    int32_t node
    uint32_t[2] start
    uint32_t[2] stop


cdef inline size_t divide(
    const TreeView* tree, Split split, const double* x, uint32_t* items, size_t n, uint32_t* spare
) noexcept nogil:
    """Put the items that go left first, and return their number."""
    cdef size_t n_left = 0, i, side
    cdef uint32_t item
    for i in range(n):
        item = items[i]
        side = <size_t>(split.child[side_of(&split, tree.levels, x[item])] != split.child[LEFT])
        items[n_left] = spare[i - n_left] = item
        n_left += 1 - side
    for i in range(n - n_left):
        items[n_left + i] = spare[i]
    return n_left


cdef inline void add_at_points(
    const double* values, size_t n_values, double scale, const uint32_t* points, size_t n_points,
    double* out, size_t n_outputs,
) noexcept nogil:
    cdef double value
    cdef size_t k, i
    for k in range(n_values):
        value = scale * values[k]
        for i in range(n_points if value else 0):
            out[points[i] * n_outputs + k] += value


def add_on_grid(
    Trees trees, const double[:, ::1] X, const double[:, ::1] grid, const Py_ssize_t[::1] grid_row,
    const double[::1] weights, double[:, :, ::1] out, Team team,
):
    """Add the trees' values to `out`, of shape (n_rows, n_points, n_outputs).

    X has a row for each used feature, unless `grid_row` gives it one in `grid`, and not -1. With
    `weights`, `out` has a single row, which gets the weighted sum of all.
    """
    cdef size_t n_rows = X.shape[1], n_points = grid.shape[1], work = 0, t, i, kind, place, side
    cdef size_t n_open
    cdef bint is_summed = weights is not None
    cdef list owner = []
    cdef Visit* open_visits = <Visit*>allocate(owner, (trees.max_splits + 1) * sizeof(Visit))
    cdef uint32_t* spare = <uint32_t*>allocate(owner, 4 * max(n_rows, n_points))
    cdef uint32_t[::1] rows = np.arange(n_rows, dtype=np.uint32)
    cdef uint32_t[::1] points = np.arange(n_points, dtype=np.uint32)
    cdef const TreeView* tree
    cdef Visit visit
    cdef uint32_t[3] bounds
    cdef double weight
    cdef int32_t node
    with nogil:
        for t in range(trees.n_trees):
            tree = &trees.views[t]
            visit.node = 0 if tree.n_splits else ~0
            visit.start[ROWS] = visit.start[POINTS] = 0
            visit.stop[ROWS], visit.stop[POINTS] = n_rows, n_points
            open_visits[0], n_open = visit, 1
            while n_open:
                n_open -= 1
                visit = open_visits[n_open]
                node = visit.node
                if node < 0:
                    weight = 0
                    for i in range(visit.start[ROWS], visit.stop[ROWS]):
                        weight = weight + weights[rows[i]] if is_summed else 1
                        if not is_summed or i + 1 == visit.stop[ROWS]:
                            add_at_points(
                                values_at(tree, ~node), tree.n_values, weight,
                                &points[visit.start[POINTS]],
                                visit.stop[POINTS] - visit.start[POINTS],
                                &out[0 if is_summed else rows[i], 0, tree.first_output],
                                trees.n_outputs,
                            )
                    continue
                place = trees.place_of[tree.splits[node].feature]
                kind = ROWS if grid_row[place] < 0 else POINTS
                bounds[0], bounds[2] = visit.start[kind], visit.stop[kind]
                note_work(team, &work, bounds[2] - bounds[0])
                bounds[1] = bounds[0] + divide(
                    tree, tree.splits[node],
                    &X[place, 0] if kind == ROWS else &grid[grid_row[place], 0],
                    &rows[bounds[0]] if kind == ROWS else &points[bounds[0]],
                    bounds[2] - bounds[0], spare,
                )
                for side in range(RIGHT + 1):
                    if bounds[side] < bounds[side + 1]:
                        visit.node = child_of(tree, node, side)
                        visit.start[kind], visit.stop[kind] = bounds[side], bounds[side + 1]
                        open_visits[n_open], n_open = visit, n_open + 1
