"""The order in which cost-complexity pruning removes a tree's splits, in n log n.

A step removes a split with whatever is left below it, at a price per leaf of their mean gain. Going
up the tree, each split takes over the steps below that would not come before its own. A subtree's
steps are kept in a skew heap, the dearest on top.
"""

import numpy as np

from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc

from forestkit._engine.split cimport Split

cdef struct Step:
    double gain, price
    int32_t n_splits, first, second


cdef int32_t merge(Step* steps, int32_t a, int32_t b) noexcept nogil:
    """Of two heaps, where -1 is an empty one."""
    cdef int32_t root = -1, rest
    cdef int32_t* link = &root
    while a >= 0 and b >= 0:
        if steps[a].price < steps[b].price:
            a, b = b, a
        link[0], rest = a, steps[a].second
        steps[a].second, link = steps[a].first, &steps[a].first
        a = rest
    link[0] = max(a, b)
    return root


def weakest_links(const Split[::1] splits, const double[::1] gains):
    """For each split: the price of a leaf at which it goes, and the gain lost in its own step.

    That is NaN for those that go with an ancestor.
    """
    cdef int32_t n = len(splits), i, side, child, heap
    cdef double[::1] prices = np.empty(n), losses = np.empty(n)
    cdef Step* steps = <Step*>malloc((n + 1) * sizeof(Step))
    cdef Step* step
    cdef double nan = np.nan
    if steps == NULL:
        raise MemoryError
    with nogil:
        for i in range(n - 1, -1, -1):
            step, heap = &steps[i], -1
            step.gain, step.n_splits = gains[i], 1
            for side in range(2):
                child = splits[i].child[side]
                heap = merge(steps, heap, i + child if child > 0 else -1)
            while heap >= 0 and steps[heap].price * step.n_splits >= step.gain:
                step.gain += steps[heap].gain
                step.n_splits += steps[heap].n_splits
                losses[heap], heap = nan, merge(steps, steps[heap].first, steps[heap].second)
            step.price, step.first, step.second = step.gain / step.n_splits, heap, -1
            prices[i], losses[i] = step.price, step.gain
        for i in range(n):
            for side in range(2):
                child = splits[i].child[side]
                if child > 0:
                    prices[i + child] = min(prices[i + child], prices[i])
    free(steps)
    return np.asarray(prices), np.asarray(losses)
