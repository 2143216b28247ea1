"""The plain records of a detector: features, the nodes of trees, and the levels of a pyramid."""

from typing import NamedTuple

import numpy as np

MAX_WINDOW_SIDE = 1024
MAX_TREE_NODES = 255
OPENCV_CONTRAST = {"haar": 10.0, "lbp": 0.0}

FEATURE = np.dtype([("rects", np.int32, (3, 4)), ("weights", np.float32, 3), ("tilted", np.int32)])
"""A Haar feature weighs two or three rectangles, each x, y, w, h. A tilted one hangs from x, y,
with w running down to the right and h down to the left. An LBP feature has the top left cell of
its 3 x 3 grid as its first rectangle.
"""

NODE = np.dtype(
    [
        ("feature", FEATURE),
        ("threshold", np.float32),
        ("patterns", np.uint32, 8),
        ("children", np.int32, 2),
        ("leaves", np.float32, 2),
    ]
)
"""A window goes left if its Haar value is below `threshold`, or if its LBP pattern's bit is set in
`patterns`. A child is a later node of the same tree, or 0 where that side is a leaf.
"""


class Window(NamedTuple):
    """What a detector looks through."""

    width: int
    height: int
    kind: str
    """Either "haar" or "lbp"."""
    min_contrast: float


class Level(NamedTuple):
    """A shrunken copy of an image, and the grid of windows on it."""

    scale: float
    width: int
    height: int
    step: int
    n_columns: int
    n_rows: int
