# Absolute error in n log n: rows enter a Fenwick tree, indexed by the rank of their target, which
# then gives the weighted median of those entered and the mass below it.

cdef struct Mass:
    double weight
    double moment  # the weighted sum of targets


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


cdef double subtract_deviations(
    const fk_rows* node, const uint32_t* order, Py_ssize_t direction, double* gains, double* medians
) noexcept nogil:
    """Enter rows in one direction, taking each side's deviation from its cut's gain.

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
            gains[cut] -= deviation
            if medians != NULL:
                rank = find_rank(tree, n, entered.weight * (0.5 + 1e-12), &below)
                medians[cut] = y[median] / 2 + y[rank] / 2
    return deviation


cdef int median_gains(
    const void* _parameters, const fk_rows* node, const uint32_t* order, double* gains,
    double* left_values, double* right_values,
) noexcept nogil:
    cdef size_t cut
    memset(gains, 0, (node.n - 1) * sizeof(double))
    subtract_deviations(node, order, 1, gains, left_values)
    cdef double whole = subtract_deviations(node, order, -1, gains, right_values)
    for cut in range(node.n - 1):
        # Many cuts gain exactly nothing here, and rounding must not rank them.
        gains[cut] = gains[cut] + whole if gains[cut] + whole > 1e-12 * fabs(whole) else 0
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
