"""All the features that fit a window. They are far too many to list, so each has a number."""

import numpy as np

from forestkit._typing import Array, Integers
from forestkit.vision._records import FEATURE, Window

# A shape is a grid of equal cells: its columns, its rows, and the cells that are set against the
# rest. The weights add up to zero, so that brightness has no effect.
_EDGES_AND_LINES = [(2, 1, [(1, 0)]), (1, 2, [(0, 1)]), (3, 1, [(1, 0)]), (1, 3, [(0, 1)])]
_UPRIGHT = [(*shape, False) for shape in [*_EDGES_AND_LINES, (2, 2, [(0, 0), (1, 1)])]]
SHAPES: dict[str, list[tuple[int, int, list[tuple[int, int]], bool]]] = {
    "haar": _UPRIGHT,
    "tilted": _UPRIGHT + [(*shape, True) for shape in _EDGES_AND_LINES],
    "lbp": [(3, 3, [], False)],
}


class Catalogue:
    """Features are numbered by shape, then by size, and then by place."""

    def __init__(self, family: str, window: Window) -> None:
        self.shapes, self.is_lbp = SHAPES[family], family == "lbp"
        heights, widths = np.indices((window.height, window.width)).reshape(2, -1) + 1
        sizes = []
        for shape, (columns, rows, _, tilted) in enumerate(self.shapes):
            w, h = columns * widths, rows * heights
            across, down = window.width + 1 - w - tilted * h, window.height + 1 - h - tilted * w
            size = np.stack([np.full_like(w, shape), widths, heights, across, across * down])
            sizes.append(size[:, (across > 0) & (down > 0)])
        self.sizes = np.concatenate(sizes, axis=1)
        self.starts = np.append(0, self.sizes[-1].cumsum())

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, numbers: Integers) -> Array:
        size = self.starts.searchsorted(numbers, "right") - 1
        shapes, widths, heights, across, _ = self.sizes[:, size]
        places = np.stack([*np.divmod(numbers - self.starts[size], across)[::-1], widths, heights])
        features = np.zeros(len(numbers), FEATURE)
        for shape, (columns, rows, cells, tilted) in enumerate(self.shapes):
            own = shapes == shape
            x, y, w, h = places[:, own]
            x = x + tilted * rows * h
            rects = [[x, y, w, h] if self.is_lbp else [x, y, columns * w, rows * h]]
            rects += [
                [x + i * w - tilted * j * h, y + j * h + tilted * i * w, w, h] for i, j in cells
            ]
            features["rects"][own, : len(rects)] = np.transpose(rects, (2, 0, 1))
            features["weights"][own, : len(rects)] = [-1] + [
                columns * rows / len(cells) for _ in cells
            ]
            features["tilted"][own] = tilted
        return features


def fits_window(features: Array, window: Window) -> Array:
    x, y, w, h = np.moveaxis(features["rects"].astype(np.int64), -1, 0)
    if window.kind == "lbp":
        w, h = 3 * w, 3 * h
    tilted = features["tilted"][:, np.newaxis]
    inside = (x - tilted * h >= 0) & (x + w <= window.width) & (y + h + tilted * w <= window.height)
    return (inside & (y >= 0) & (w >= 0) & (h >= 0)).all(1)
