"""The two searches among boxes that grouping needs, without comparing all pairs."""

import numpy as np

from libc.math cimport rint
from libc.stdint cimport int64_t, uint8_t

cdef struct Box:
    int64_t x, y, w, h

# How far the edges of linked boxes may lie apart, as a share of their size.
cdef double SLACK = 0.2


cdef inline Py_ssize_t first_from(
    const Box* boxes, Py_ssize_t low, Py_ssize_t high, int64_t x, int64_t y
) noexcept nogil:
    """The first box in reading order that is not before x, y."""
    cdef Py_ssize_t middle
    while low < high:
        middle = (low + high) // 2
        if boxes[middle].y < y or (boxes[middle].y == y and boxes[middle].x < x):
            low = middle + 1
        else:
            high = middle
    return low


cdef inline Py_ssize_t root_of(Py_ssize_t* parents, Py_ssize_t i) noexcept nogil:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i


cdef void link(
    const Box* boxes, Py_ssize_t i, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* parents
) noexcept nogil:
    """Join box i with those near it among some boxes of one size, no smaller than its own."""
    cdef Box box = boxes[i]
    cdef int64_t reach = <int64_t>(SLACK * (box.w + box.h) * 0.5)
    cdef int64_t wider = boxes[start].w - box.w, taller = boxes[start].h - box.h
    cdef int64_t left = box.x - reach, right = box.x + reach - wider
    if max(wider, taller) > 2 * reach:
        return
    cdef Py_ssize_t j = first_from(boxes, start, stop, left, box.y - reach)
    while j < stop and boxes[j].y <= box.y + reach - taller:
        if left <= boxes[j].x <= right:
            parents[root_of(parents, j)] = root_of(parents, i)
            j += 1
        else:
            j = first_from(boxes, j, stop, left, boxes[j].y + (boxes[j].x > right))


def find_groups(const int64_t[:, ::1] sorted_boxes, const Py_ssize_t[::1] size_starts):
    """One member of each box's group. Boxes come by size, and then in reading order."""
    cdef const Box* boxes = <Box*>&sorted_boxes[0, 0]
    cdef Py_ssize_t[::1] parents = np.arange(len(sorted_boxes))
    cdef Py_ssize_t n_sizes = len(size_starts) - 1, size, other, i
    with nogil:
        for size in range(n_sizes):
            for other in range(size, n_sizes):
                for i in range(size_starts[size], size_starts[size + 1]):
                    link(boxes, i, size_starts[other], size_starts[other + 1], &parents[0])
        for i in range(parents.shape[0]):
            parents[i] = root_of(&parents[0], i)
    return np.asarray(parents)


def find_swallowed(const int64_t[:, ::1] sorted_boxes, const Py_ssize_t[::1] counts):
    """Which boxes lie inside one with more support. They come in reading order."""
    cdef const Box* boxes = <Box*>&sorted_boxes[0, 0]
    cdef uint8_t[::1] swallowed = np.zeros(len(counts), np.uint8)
    cdef Py_ssize_t n = len(counts), i, j
    cdef int64_t dx, dy
    cdef Box outer
    with nogil:
        for i in range(n):
            dx, dy = <int64_t>rint(boxes[i].w * SLACK), <int64_t>rint(boxes[i].h * SLACK)
            outer = Box(boxes[i].x - dx, boxes[i].y - dy, boxes[i].w + 2 * dx, boxes[i].h + 2 * dy)
            j = first_from(boxes, 0, n, outer.x, outer.y)
            while j < n and boxes[j].y < outer.y + outer.h:
                swallowed[j] |= (
                    j != i and boxes[j].x >= outer.x
                    and boxes[j].x + boxes[j].w <= outer.x + outer.w
                    and boxes[j].y + boxes[j].h <= outer.y + outer.h
                    and (counts[i] > max(3, counts[j]) or counts[j] < 3)
                )
                j += 1
    return np.asarray(swallowed).view(bool)
