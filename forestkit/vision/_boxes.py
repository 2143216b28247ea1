"""Boxes, each x, y, w, h: merging the windows that found one object, and comparing with truth."""

import numpy as np
from numpy.typing import ArrayLike

from forestkit._typing import Array, Floats, Integers
from forestkit.vision import _grouping


def group(boxes: Integers, margins: Floats, min_neighbors: int) -> tuple[Integers, Floats]:
    """Merge as OpenCV does. A score counts the windows, and its fraction grows with the margin."""
    fractions = margins / (1 + margins)
    if min_neighbors == 0 or not len(boxes):
        return boxes, 1 + fractions
    order = np.lexsort(boxes.T)
    boxes, fractions = boxes[order], fractions[order]
    size_starts = np.flatnonzero(np.diff(boxes[:, 2] + boxes[:, 3], prepend=0, append=0))
    roots = _grouping.find_groups(boxes, size_starts)
    counts, best = np.bincount(roots), np.zeros(len(boxes))
    np.maximum.at(best, roots, fractions)
    kept = np.flatnonzero(counts > min_neighbors)
    totals = np.column_stack([np.bincount(roots, column)[kept] for column in boxes.T])
    # In single precision, so that halves round the way they do in OpenCV.
    shares = 1 / counts[kept, np.newaxis].astype(np.float32)
    means = np.rint(totals.astype(np.float32) * shares).astype(np.int64)
    order = np.lexsort(means.T[:2])
    means, kept = means[order], kept[order]
    alone = ~_grouping.find_swallowed(means, counts[kept])
    return means[alone], (counts[kept] + best[kept])[alone]


def overlaps(boxes: Array, others: Array) -> Floats:
    """Intersection over union, of shape (len(boxes), len(others))."""
    a, b = boxes[:, np.newaxis], others[np.newaxis]
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    shared = np.maximum(ends - np.maximum(a[..., :2], b[..., :2]), 0).prod(-1)
    return shared / (a[..., 2:].prod(-1) + b[..., 2:].prod(-1) - shared)


def check_boxes(boxes: ArrayLike) -> Floats:
    """One image's."""
    checked = np.asarray(boxes, np.float64)
    checked = checked.reshape(-1, 4) if checked.shape in ((0,), (4,)) else checked
    if checked.shape[1:] != (4,) or not (np.isfinite(checked).all() and (checked[:, 2:] > 0).all()):
        raise ValueError(
            f"Boxes must be rows of x, y and a positive width and height, got {checked}."
        )
    return checked


def count_hits(found: Integers, true: Floats, min_overlap: float) -> int:
    """Each found box in turn takes the true one that it overlaps most, unless that is taken."""
    is_free = np.ones(len(true), bool)
    for overlap in overlaps(found, true) if len(true) else []:
        best = (overlap * is_free).argmax()
        is_free[best] &= overlap[best] < min_overlap
    return int(np.count_nonzero(~is_free))
