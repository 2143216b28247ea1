"""What the kernels take on trust, and must therefore hold of a cascade from any file."""

import numpy as np

from forestkit.cascade import Stage
from forestkit.vision._features import fits_window
from forestkit.vision._records import (
    MAX_TREE_NODES,
    MAX_WINDOW_SIDE,
    NODE,
    OPENCV_CONTRAST,
    Window,
)


def check_window(window: Window) -> None:
    width, height, kind, _ = window
    if kind not in OPENCV_CONTRAST:
        raise ValueError(f"its features are {kind.upper()}, and only HAAR and LBP are supported")
    if not all(side in range(3, MAX_WINDOW_SIDE + 1) for side in (width, height)):
        raise ValueError(f"a window's sides must be 3 to {MAX_WINDOW_SIDE}, not {width} x {height}")


def check_stages(window: Window, stages: list[Stage]) -> None:
    for number, stage in enumerate(stages):
        sizes = list(map(len, stage.trees))
        if not sizes or not 1 <= min(sizes) <= max(sizes) <= MAX_TREE_NODES:
            raise ValueError(f"stage {number} must have trees, of 1 to {MAX_TREE_NODES} nodes")
        nodes = np.frombuffer(b"".join(tree.tobytes() for tree in stage.trees), NODE)
        own = np.array([i for size in sizes for i in range(size)])[:, np.newaxis]
        size = np.repeat(sizes, sizes)[:, np.newaxis]
        children, features = nodes["children"], nodes["feature"]
        if ((children != 0) & ((children <= own) | (children >= size))).any():
            raise ValueError(f"a child in stage {number} is not a later node of its tree")
        numbers = nodes["threshold"], nodes["leaves"], features["weights"], stage.threshold
        if not all(np.isfinite(np.float32(part)).all() for part in numbers):
            raise ValueError(f"stage {number} has a number that is not finite")
        if not (fitting := fits_window(features, window)).all():
            raise ValueError(
                f"stage {number} has a feature outside the {window.width} x {window.height} window"
                f", with the rectangles {features['rects'][fitting.argmin()].tolist()}"
            )
