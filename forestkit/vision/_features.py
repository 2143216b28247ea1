"""All the features that fit a window."""

import numpy as np

from forestkit._typing import Array
from forestkit.vision._records import Window


def fits_window(features: Array, window: Window) -> Array:
    x, y, w, h = np.moveaxis(features["rects"].astype(np.int64), -1, 0)
    if window.kind == "lbp":
        w, h = 3 * w, 3 * h
    tilted = features["tilted"][:, np.newaxis]
    inside = (x - tilted * h >= 0) & (x + w <= window.width) & (y + h + tilted * w <= window.height)
    return (inside & (y >= 0) & (w >= 0) & (h >= 0)).all(1)
