# Absolute error, from each side's weighted median and the mass below it.
#
# Where weights are alike, rows leave a list that is linked in the order of their targets, and the
# median moves a step or so each time. Uneven weights could send it far, so there rows enter a
# Fenwick tree over the same order instead, which takes n log n.

cdef enum:
    MAX_MEAN_WEIGHT = 16  # over the least weight; half of it bounds the median's mean step

cdef struct Mass:
    double weight
    double moment  # the weighted sum of targets

cdef struct Link:
    Mass own
    uint32_t before, after

# The rows on one side of the cuts. Links 0 and n + 1 are the ends, and weigh nothing.
cdef struct Side:
    Link* links
    size_t median
    double excess  # the weight below the median, less the rest
    double moment  # the moment of the rest, less that below


cdef inline void step_up(Side* side) noexcept nogil:
    cdef const Link* link = &side.links[side.median]
    side.excess += 2 * link.own.weight
    side.moment -= 2 * link.own.moment
    side.median = link.after


cdef inline double remove_row(
    Side* side, size_t row, const double* y, double centre
) noexcept nogil:
    """Return the deviation of the rows that remain. `y` goes by link."""
    cdef Link* links = side.links
    cdef Link gone = links[row]
    cdef double sign = 1 - 2 * <int>(row < side.median)
    links[gone.before].after, links[gone.after].before = gone.after, gone.before
    side.excess += sign * gone.own.weight
    side.moment -= sign * gone.own.moment
    side.median = gone.after if row == side.median else side.median
    # One step either way is the rule, and is taken without a branch.
    cdef const Link* here = &links[side.median]
    cdef size_t down = side.excess > 0, up = side.excess + 2 * here.own.weight < 0
    cdef size_t passed = side.median ^ (side.median ^ here.before) & -down
    sign = 2 * (<int>up - <int>down)
    side.excess += sign * links[passed].own.weight
    side.moment -= sign * links[passed].own.moment
    side.median = passed ^ (passed ^ here.after) & -up
    while side.excess > 0:
        side.median = links[side.median].before
        side.excess -= 2 * links[side.median].own.weight
        side.moment += 2 * links[side.median].own.moment
    while side.excess + 2 * links[side.median].own.weight < 0:
        step_up(side)
    return side.moment + (y[side.median] - centre) * side.excess


cdef double unlink_deviations(
    const fk_rows* node, const uint32_t* order, double* deviations
) noexcept nogil:
    """Add both sides' deviations to each cut's, and return that of the whole node."""
    cdef size_t n = node.n, i
    cdef const double* y = node.statistics - 1
    cdef double centre = node.statistics[n // 2], weight
    cdef Side left = Side(<Link*>node.scratch, 1, 0, 0)
    cdef Link* others = left.links + n + 2
    left.links[0] = others[0] = left.links[n + 1] = others[n + 1] = Link(Mass(0, 0), n, 1)
    for i in range(1, n + 1):
        weight = node.weight[i - 1]
        left.links[i] = others[i] = Link(Mass(weight, weight * (y[i] - centre)), i - 1, i + 1)
        left.excess -= weight
        left.moment += weight * (y[i] - centre)
    while left.excess + 2 * left.links[left.median].own.weight < 0:
        step_up(&left)
    cdef Side right = Side(others, left.median, left.excess, left.moment)
    cdef double whole = left.moment + (y[left.median] - centre) * left.excess
    for i in range(n - 1):
        deviations[i] += remove_row(&right, order[i] + 1, y, centre)
        deviations[n - 2 - i] += remove_row(&left, order[n - 1 - i] + 1, y, centre)
    return whole


cdef inline bint has_even_weights(const fk_rows* node) noexcept nogil:
    cdef double least = node.weight[0], total = 0
    cdef size_t i
    for i in range(node.n):
        least, total = min(least, node.weight[i]), total + node.weight[i]
    return total <= least * MAX_MEAN_WEIGHT * node.n


cdef inline size_t find_rank(
    const Mass* tree, size_t n, double weight, Mass* below
) noexcept nogil:
    """The first rank at which the entered weight reaches `weight`."""
    cdef size_t rank = 0, step = <size_t>1 << (bit_length(n) - 1)
    cdef const Mass* part
    cdef bint fits
    below[0] = Mass(0, 0)
    while step:
        part = &tree[min(rank + step, n)]
        fits = (rank + step < n) & (below.weight + part.weight < weight)
        below.weight += part.weight * fits
        below.moment += part.moment * fits
        rank += step * fits
        step >>= 1
    return rank


cdef double enter_deviations(
    const fk_rows* node, const uint32_t* order, Py_ssize_t direction, double* deviations,
    double* medians,
) noexcept nogil:
    """Enter rows in one direction, adding each side's deviation to its cut's.

    Returns the deviation of the whole node.
    """
    cdef size_t n = node.n
    cdef const double* y = node.statistics
    cdef double centre = y[n // 2], deviation = 0
    cdef Mass* tree = <Mass*>node.scratch
    cdef Mass row, below, entered = Mass(0, 0)
    cdef size_t i, rank, at, median, cut
    memset(tree, 0, (n + 1) * sizeof(Mass))
    for i in range(n):
        rank = order[i if direction > 0 else n - 1 - i]
        row = Mass(node.weight[rank], node.weight[rank] * (y[rank] - centre))
        entered.weight += row.weight
        entered.moment += row.moment
        at = rank + 1
        while at <= n:
            tree[at].weight += row.weight
            tree[at].moment += row.moment
            at += at & -at
        median = find_rank(tree, n, entered.weight * (0.5 - 1e-12), &below)
        deviation = (
            entered.moment - 2 * below.moment
            - (y[median] - centre) * (entered.weight - 2 * below.weight)
        )
        if i < n - 1:
            cut = i if direction > 0 else n - 2 - i
            deviations[cut] += deviation
            if medians != NULL:
                rank = find_rank(tree, n, entered.weight * (0.5 + 1e-12), &below)
                medians[cut] = y[median] / 2 + y[rank] / 2
    return deviation


cdef int median_gains(
    const void* _parameters, const fk_rows* node, const uint32_t* order, double* gains,
    double* left_values, double* right_values,
) noexcept nogil:
    cdef size_t cut
    cdef double whole
    memset(gains, 0, (node.n - 1) * sizeof(double))
    if left_values == NULL and has_even_weights(node):
        whole = unlink_deviations(node, order, gains)
    else:
        enter_deviations(node, order, 1, gains, left_values)
        whole = enter_deviations(node, order, -1, gains, right_values)
    for cut in range(node.n - 1):
        # Many cuts gain exactly nothing here, and rounding must not rank them.
        gains[cut] = whole - gains[cut] if whole - gains[cut] > 1e-12 * fabs(whole) else 0
    return 0


cdef int describe_median(
    const void* _parameters, const fk_rows* node, size_t _n_values, double* value, double* impurity
) noexcept nogil:
    cdef const double* y = node.statistics
    cdef double total = 0, reached = node.weight[0], deviation = 0
    cdef size_t i, low = 0
    for i in range(node.n):
        total += node.weight[i]
    while reached < total * (0.5 - 1e-12):
        low += 1
        reached += node.weight[low]
    # Where the weight divides evenly, any point between two rows is a median.
    value[0] = y[low] if reached > total * (0.5 + 1e-12) else y[low] / 2 + y[low + 1] / 2
    for i in range(node.n):
        deviation += node.weight[i] * fabs(y[i] - value[0])
    impurity[0] = deviation / total
    return 0
