# Exact TreeSHAP by Gaussian quadrature, for a vector of rows at a time.
#
# Let each player be known with probability t. A row then reaches a leaf with the probability
#     reach(t) = product over players of f(t),    f(t) = share * (1 - t) + follows * t,
# where `share` is the part of the training weight that passes the player's splits on the way, and
# `follows` is 1 if the row passes them too. A player's Shapley value is the integral over t of
#     value * reach(t) * (follows - share) / f(t),
# summed over the leaves. That is a polynomial, which quadrature integrates exactly. Reaches are
# multiplied on the way down, and summed on the way up, where each edge credits its player with the
# last factor, less what the player's edge above will credit. No share is ever divided by, and no
# polynomial is held as coefficients, so depth costs no precision.

from libc.string cimport memset

from forestkit._engine.split cimport LEFT, MISSING, RIGHT, is_on_set, side_of
from forestkit._native.vector cimport (
    LANES, as_bits, at_most, f64v, from_bits, less, load, select, splat, u64v,
)

cdef enum:
    SHAP_VECTORS = 8
    SHAP_ROWS = SHAP_VECTORS * LANES

cdef struct Fork:
    double[2] shares  # of a split's weight, by side
    uint32_t earlier  # the depth below the nearest split above on the same player; else zero

# A node on the current path, and the edge into it. Arrays are by point, and then by vector.
cdef struct Frame:
    int32_t node
    size_t next_side
    double share
    u64v* follows
    double* inverse  # 1 / f(t), for rows that follow
    f64v* reach
    f64v* sums  # of value * reach over the leaves below, for each value
    uint8_t* has_sum  # most subtrees of a classifier hold few classes

cdef struct Rule:
    size_t n_points
    const double* points
    const double* weights
    const double* over_rest  # 1 / (1 - t)


cdef inline void find_followers(
    const TreeView* tree, const Split* split, const double* x, const u64v* before, u64v* follows
) noexcept nogil:
    """Those that followed before, and go left."""
    cdef f64v threshold = splat(split.threshold)
    cdef size_t i
    if is_on_set(split):
        for i in range(SHAP_ROWS):
            (<cnp.uint64_t*>follows)[i] = (<cnp.uint64_t*>before)[i] & (
                side_of(split, tree.levels, x[i]) - <cnp.uint64_t>1
            )
    elif split.child[MISSING] == split.child[LEFT]:
        for i in range(SHAP_VECTORS):
            follows[i] = before[i] & ~less(threshold, load(x + i * LANES))
    else:
        for i in range(SHAP_VECTORS):
            follows[i] = before[i] & at_most(load(x + i * LANES), threshold)


cdef inline void descend(
    Rule rule, const Frame* parent, const Frame* earlier, Frame* frame, double share,
    size_t n_vectors,
) noexcept nogil:
    cdef const u64v* followed = earlier.follows
    cdef const u64v* follows = frame.follows
    cdef const f64v* above = parent.reach
    cdef f64v* reach = frame.reach
    cdef u64v stays, leaves, gone = as_bits(splat(share))
    cdef double unknown
    cdef size_t q, v
    frame.share = earlier.share * share
    for q in range(rule.n_points):
        unknown = frame.share * (1 - rule.points[q])
        frame.inverse[q] = 1 / (unknown + rule.points[q])
        stays = as_bits(splat((unknown + rule.points[q]) * earlier.inverse[q]))
        leaves = as_bits(splat(unknown * earlier.inverse[q]))
        # Whoever follows also followed, so two masks choose among the three ratios.
        stays, leaves = stays ^ leaves, leaves ^ gone
        for v in range(n_vectors):
            reach[v] = above[v] * from_bits(gone ^ followed[v] & leaves ^ follows[v] & stays)
        reach, above = reach + n_vectors, above + n_vectors


cdef inline void ascend(
    Rule rule, const Frame* frame, const Frame* earlier, const f64v* sums, double scale,
    f64v* parent_sums, bint is_first, f64v* credit, size_t n_vectors,
) noexcept nogil:
    """Credit the edge's player with `scale * sums`, and add those to the parent's."""
    cdef f64v[SHAP_VECTORS] if_stays, if_leaves
    cdef f64v stays, leaves, zero = splat(0), scales = splat(scale)
    cdef double before, weight
    cdef size_t q, v
    for v in range(n_vectors):
        if_stays[v] = if_leaves[v] = zero
    for q in range(rule.n_points):
        before, weight = (1 - earlier.share) * earlier.inverse[q], scale * rule.weights[q]
        stays = splat(weight * ((1 - frame.share) * frame.inverse[q] - before))
        leaves = splat(-weight * (rule.over_rest[q] + before))
        for v in range(n_vectors):
            if_stays[v] += stays * sums[v]
            if_leaves[v] += leaves * sums[v]
            parent_sums[v] = scales * sums[v] if is_first else parent_sums[v] + scales * sums[v]
        sums, parent_sums = sums + n_vectors, parent_sums + n_vectors
    for v in range(n_vectors):
        credit[v] += select(
            frame.follows[v], if_stays[v], select(earlier.follows[v], if_leaves[v], zero)
        )


@cython.final
cdef class Shapley:
    """`players` names the player of each used feature, and `columns` each player's two columns.

    `quadrature(n_players)` gives the points and weights on (0, 1) for a path with so many.
    """

    cdef readonly object expectation
    """Of the sum of the trees, under their training weights."""
    cdef Trees trees
    cdef list memory
    cdef const Py_ssize_t[::1] players
    cdef const Py_ssize_t[:, ::1] columns
    cdef Fork** forks
    cdef Rule* rules
    cdef size_t max_depth, max_points, max_values

    def __init__(self, Trees trees, players, columns, quadrature):
        cdef uint32_t[::1] latest = np.zeros(len(columns) + 1, np.uint32)
        cdef double[::1] expectation = np.zeros(trees.n_outputs)
        cdef const double[:, ::1] rule
        cdef size_t t
        self.trees, self.players, self.columns, self.memory = trees, players, columns, []
        self.forks = <Fork**>allocate(self.memory, trees.n_trees * sizeof(Fork*))
        self.rules = <Rule*>allocate(self.memory, trees.n_trees * sizeof(Rule))
        cdef Fork* forks = <Fork*>allocate(self.memory, trees.n_splits * sizeof(Fork))
        cdef double[::1] amounts = np.empty(trees.max_splits + 1)
        cdef int32_t[:, ::1] paths = np.empty((2, trees.max_splits + 1), np.int32)
        for t, tree in enumerate(trees.trees):
            self.forks[t], forks = forks, forks + trees.views[t].n_splits
            self.weigh(t, <double*>data_of(tree.leaf_weights), &amounts[0], &expectation[0])
            rule = quadrature(self.trace(t, &latest[0], &paths[0, 0], &paths[1, 0]))
            self.memory.append(rule)
            self.rules[t] = Rule(rule.shape[1], &rule[0, 0], &rule[1, 0], &rule[2, 0])
            self.max_points = max(self.max_points, self.rules[t].n_points)
            self.max_values = max(self.max_values, trees.views[t].n_values)
        self.expectation = np.asarray(expectation)

    cdef void weigh(
        self, size_t t, const double* leaf_weights, double* amounts, double* expectation
    ) noexcept:
        """Set each fork's shares, and add the tree's mean to `expectation`."""
        cdef const TreeView* tree = &self.trees.views[t]
        cdef Fork* forks = self.forks[t]
        cdef double[2] weights
        cdef int32_t node, child
        cdef size_t side, k
        for node in range(<int32_t>tree.n_splits - 1, -1, -1):
            for side in range(2):
                child = child_of(tree, node, side)
                weights[side] = leaf_weights[~child] if child < 0 else amounts[child]
            amounts[node] = weights[LEFT] + weights[RIGHT]
            for side in range(2):
                forks[node].shares[side] = weights[side] / amounts[node] if amounts[node] else 0.5
        expectation += tree.first_output
        amounts[0] = 1
        for k in range(0 if tree.n_splits else tree.n_values):
            expectation[k] += values_at(tree, 0)[k]
        for node in range(<int32_t>tree.n_splits):
            for side in range(2):
                child = child_of(tree, node, side)
                weights[side] = amounts[node] * forks[node].shares[side]
                if child >= 0:
                    amounts[child] = weights[side]
                for k in range(tree.n_values if child < 0 else 0):
                    expectation[k] += weights[side] * values_at(tree, ~child)[k]

    cdef inline size_t player_at(self, const TreeView* tree, int32_t node) noexcept nogil:
        return self.players[self.trees.place_of[tree.splits[node].feature]]

    cdef size_t trace(self, size_t t, uint32_t* latest, int32_t* path, int32_t* depths) noexcept:
        """Set each fork's `earlier`, and return the most players on any path."""
        cdef const TreeView* tree = &self.trees.views[t]
        cdef Fork* forks = self.forks[t]
        cdef int32_t n = tree.n_splits, depth = 0, node, child
        cdef size_t n_players = 0, most = 1, side
        depths[0] = depths[n] = 0
        for node in range(n + 1):
            while depth > depths[node]:
                depth -= 1
                latest[self.player_at(tree, path[depth])] = forks[path[depth]].earlier
                n_players -= forks[path[depth]].earlier == 0
            if node == n:
                break
            path[depth], depth = node, depth + 1
            forks[node].earlier = latest[self.player_at(tree, node)]
            latest[self.player_at(tree, node)] = depth
            n_players += forks[node].earlier == 0
            most, self.max_depth = max(most, n_players), max(self.max_depth, <size_t>depth)
            for side in range(2):
                child = child_of(tree, node, side)
                if child >= 0:
                    depths[child] = depth
        return most

    cdef Frame* new_frames(self, list owner, size_t n_vectors) except NULL:
        cdef size_t n = self.max_depth + 1, size = self.max_points * n_vectors, d, i
        cdef Frame* frames = <Frame*>allocate(owner, n * sizeof(Frame))
        cdef size_t stride = SHAP_VECTORS + (1 + self.max_values) * size
        cdef f64v* vectors = <f64v*>allocate(owner, n * stride * sizeof(f64v))
        cdef double* inverses = <double*>allocate(owner, n * self.max_points * sizeof(double))
        cdef uint8_t* flags = <uint8_t*>allocate(owner, n * self.max_values)
        for d in range(n):
            frames[d] = Frame(
                0, 0, 1, <u64v*>vectors, inverses + d * self.max_points, vectors + SHAP_VECTORS,
                vectors + SHAP_VECTORS + size, flags + d * self.max_values,
            )
            vectors += stride
        memset(frames.follows, 255, SHAP_VECTORS * sizeof(u64v))
        for i in range(self.max_points):
            frames.inverse[i] = 1
        for i in range(size):
            frames.reach[i] = splat(1)
        return frames

    def add(self, const double[:, :] X, double[:, :, ::1] out, Team team):
        """Add the values of the rows of X to `out`, of shape (n_rows, n_columns, n_outputs)."""
        cdef size_t n_rows = X.shape[0], n_players = self.columns.shape[0], work = 0
        cdef size_t n_outputs = self.trees.n_outputs, start, n, t, i, j, k
        cdef size_t n_vectors = 1 if n_rows <= 2 * LANES else SHAP_VECTORS
        cdef size_t height = n_vectors * LANES
        cdef size_t credit_bytes = n_players * n_outputs * height * sizeof(double)
        cdef list owner = []
        cdef Frame* frames = self.new_frames(owner, n_vectors)
        cdef double* block = <double*>allocate(owner, X.shape[1] * SHAP_ROWS * sizeof(double))
        cdef double* credit = <double*>allocate(owner, credit_bytes)
        cdef double half
        with nogil:
            for start from 0 <= start < n_rows by height:
                n = min(height, n_rows - start)
                for j in range(<size_t>X.shape[1]):
                    for i in range(n):
                        block[j * SHAP_ROWS + i] = X[start + i, j]
                memset(credit, 0, credit_bytes)
                for t in range(self.trees.n_trees):
                    note_work(team, &work, self.trees.views[t].n_splits * height)
                    if n_vectors == 1:
                        self.add_tree(t, block, frames, <f64v*>credit, 1)
                    else:
                        self.add_tree(t, block, frames, <f64v*>credit, SHAP_VECTORS)
                for j in range(n_players):
                    for k in range(n_outputs):
                        for i in range(n):
                            half = credit[(j * n_outputs + k) * height + i] / 2
                            out[start + i, self.columns[j, 0], k] += half
                            out[start + i, self.columns[j, 1], k] += half

    cdef inline void add_tree(
        self, size_t t, const double* block, Frame* frames, f64v* credit, size_t n_vectors
    ) noexcept nogil:
        cdef const TreeView* tree = &self.trees.views[t]
        cdef const Fork* fork
        cdef const Frame* earlier
        cdef const Split* split
        cdef Frame* frame = frames
        cdef Frame* child
        cdef size_t v
        if not tree.n_splits:
            return
        frame.next_side = LEFT
        memset(frame.has_sum, 0, tree.n_values)
        while True:
            if frame.node < 0 or frame.next_side > RIGHT:
                if frame == frames:
                    return
                self.leave(t, frames, frame, credit, n_vectors)
                frame -= 1
                continue
            fork, split, child = &self.forks[t][frame.node], &tree.splits[frame.node], frame + 1
            earlier = frames + fork.earlier
            if frame.next_side == LEFT:
                find_followers(
                    tree, split, block + self.trees.place_of[split.feature] * <size_t>SHAP_ROWS,
                    earlier.follows, child.follows,
                )
            else:
                for v in range(n_vectors):
                    child.follows[v] = earlier.follows[v] & ~child.follows[v]
            descend(self.rules[t], frame, earlier, child, fork.shares[frame.next_side], n_vectors)
            child.node, child.next_side = child_of(tree, frame.node, frame.next_side), LEFT
            if child.node >= 0:
                memset(child.has_sum, 0, tree.n_values)
            frame.next_side += 1
            frame = child

    cdef inline void leave(
        self, size_t t, const Frame* frames, Frame* frame, f64v* credit, size_t n_vectors
    ) noexcept nogil:
        cdef const TreeView* tree = &self.trees.views[t]
        cdef Rule rule = self.rules[t]
        cdef Frame* parent = frame - 1
        cdef const Frame* earlier = frames + self.forks[t][parent.node].earlier
        cdef const double* values = values_at(tree, ~frame.node) if frame.node < 0 else NULL
        cdef size_t size = rule.n_points * n_vectors, k
        cdef double scale
        credit += n_vectors * (
            self.player_at(tree, parent.node) * self.trees.n_outputs + tree.first_output
        )
        for k in range(tree.n_values):
            scale = values[k] if values else frame.has_sum[k]
            if scale:
                ascend(
                    rule, frame, earlier, frame.reach if values else frame.sums + k * size, scale,
                    parent.sums + k * size, not parent.has_sum[k], credit + k * n_vectors,
                    n_vectors,
                )
                parent.has_sum[k] = True
