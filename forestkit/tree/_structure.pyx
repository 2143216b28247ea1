"""Walks over a tree's structure that NumPy cannot express. `records.SPLIT` has the layout."""

import numpy as np

from forestkit._engine.records import SPLIT

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from forestkit._engine.split cimport LEFT, MISSING, RIGHT, Split, is_on_set

# A split's shape: the bits of its children that are leaves, and these.
cdef enum:
    MISSING_GOES_LEFT = 4
    ON_SET = 8

SHAPE_ON_SET = ON_SET


def add_up(
    const Split[::1] splits, const double[:, ::1] at_leaves, const double[::1] at_splits=None
):
    """For each split, the sum over its leaves and over its splits, itself included."""
    cdef double[:, ::1] totals = np.zeros((len(at_leaves), len(splits)))
    cdef Py_ssize_t k, i, side, child
    with nogil:
        for k in range(at_leaves.shape[0]):
            for i in range(splits.shape[0] - 1, -1, -1):
                for side in range(2):
                    child = splits[i].child[side]
                    totals[k, i] += at_leaves[k, ~child] if child < 0 else totals[k, i + child]
                if at_splits is not None:
                    totals[k, i] += at_splits[i]
    return np.asarray(totals)


def locate(const Split[::1] splits):
    """Each node's place in the preorder of all nodes, and its depth: splits first, then leaves."""
    cdef Py_ssize_t n = len(splits), i, side, child, node
    cdef Py_ssize_t[::1] places = np.zeros(2 * n + 1, np.intp)
    cdef Py_ssize_t[::1] depths = np.zeros(2 * n + 1, np.intp)
    cdef Py_ssize_t n_left_splits
    for i in range(n):
        for side in range(2):
            child = splits[i].child[side]
            node = n + ~child if child < 0 else i + child
            depths[node] = depths[i] + 1
    cdef double[:, ::1] n_leaves = add_up(splits, np.ones((1, n + 1)))
    for i in range(n):
        child = splits[i].child[LEFT]
        places[n + ~child if child < 0 else i + child] = places[i] + 1
        n_left_splits = 0 if child < 0 else <Py_ssize_t>n_leaves[0, i + child] - 1
        child = splits[i].child[RIGHT]
        places[n + ~child if child < 0 else i + child] = places[i] + 2 + 2 * n_left_splits
    return np.asarray(places), np.asarray(depths)


def envelope(const Split[::1] splits, const double[::1] at_leaves):
    """For each split, the greatest number among its leaves'."""
    cdef double[::1] greatest = np.full(len(splits), -np.inf)
    cdef Py_ssize_t i, side, child
    for i in range(splits.shape[0] - 1, -1, -1):
        for side in range(2):
            child = splits[i].child[side]
            greatest[i] = max(greatest[i], at_leaves[~child] if child < 0 else greatest[i + child])
    return np.asarray(greatest)


def trace_paths(
    const Py_ssize_t[::1] parents, const Py_ssize_t[::1] nodes, const Py_ssize_t[::1] ends
):
    """The way from the root to each node, one after another. `ends` is where each is to end."""
    cdef Py_ssize_t[::1] paths = np.empty(ends[len(ends) - 1], np.intp)
    cdef Py_ssize_t i, node, at
    with nogil:
        for i in range(nodes.shape[0]):
            node, at = nodes[i], ends[i]
            while node >= 0:
                at -= 1
                paths[at], node = node, parents[node]
    return np.asarray(paths)


def shapes_of(const Split[::1] splits):
    """Four bits for each split, from which `assemble` recovers all children."""
    cdef uint8_t[::1] shapes = np.empty(len(splits), np.uint8)
    cdef Py_ssize_t i
    for i in range(len(splits)):
        shapes[i] = (
            (splits[i].child[LEFT] < 0) << LEFT | (splits[i].child[RIGHT] < 0) << RIGHT
            | MISSING_GOES_LEFT * (splits[i].child[MISSING] == splits[i].child[LEFT])
            | ON_SET * is_on_set(&splits[i])
        )
    return np.asarray(shapes)


def assemble(const uint8_t[::1] shapes, features, thresholds):
    result = np.empty(len(shapes), SPLIT)
    result["feature"], result["threshold"] = features, thresholds
    cdef Split[::1] splits = result
    cdef int32_t[::1] awaiting_right = np.empty(len(shapes), np.int32)
    cdef int32_t n = len(shapes), n_awaiting = 0, n_leaves = 0, i, parent
    cdef Py_ssize_t n_open = 1
    for i in range(n):
        n_open += 1 - (shapes[i] >> LEFT & 1) - (shapes[i] >> RIGHT & 1)
        if (n_open == 0) != (i == n - 1):
            raise ValueError("These shapes do not make a tree.")
        awaiting_right[n_awaiting], n_awaiting = i, n_awaiting + 1
        if not shapes[i] >> LEFT & 1:
            splits[i].child[LEFT] = 1
            continue
        splits[i].child[LEFT], n_leaves = ~n_leaves, n_leaves + 1
        while n_awaiting:
            n_awaiting -= 1
            parent = awaiting_right[n_awaiting]
            if not shapes[parent] >> RIGHT & 1:
                splits[parent].child[RIGHT] = i + 1 - parent
                break
            splits[parent].child[RIGHT], n_leaves = ~n_leaves, n_leaves + 1
    for i in range(n):
        splits[i].child[MISSING] = splits[i].child[LEFT if shapes[i] & MISSING_GOES_LEFT else RIGHT]
        if shapes[i] & ON_SET:
            splits[i].child[MISSING] = 0
    return result


def distinct_rows(const double[:, :] matrix):
    """The distinct rows in order of first appearance, and which of them each row is."""
    cdef size_t n = matrix.shape[0], width = matrix.shape[1], n_distinct = 0, i, k, slot
    cdef size_t mask = (<size_t>2 << int(n).bit_length()) - 1
    distinct = np.empty((n, width))
    cdef double[:, ::1] rows = distinct
    cdef uint32_t[::1] index = np.empty(n, np.uint32), table = np.zeros(mask + 1, np.uint32)
    cdef uint64_t digest, bits = 0
    with nogil:
        for i in range(n):
            digest = 0
            for k in range(width):
                rows[n_distinct, k] = matrix[i, k]
                memcpy(&bits, &matrix[i, k], 8)
                digest += (bits ^ bits >> 32) * (2 * k * k + 2 * k + 1)
            slot = digest * 0x9E3779B97F4A7C15ULL >> 32 & mask
            while (
                table[slot] and memcmp(&rows[table[slot] - 1, 0], &rows[n_distinct, 0], 8 * width)
            ):
                slot = (slot + 1) & mask
            if not table[slot]:
                n_distinct += 1
                table[slot] = n_distinct
            index[i] = table[slot] - 1
    return distinct[:n_distinct].copy(), np.asarray(index)
