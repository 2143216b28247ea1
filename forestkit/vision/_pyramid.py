"""Which windows of an image are looked at, and scanning them. The grid is OpenCV's."""

import functools
import math

import numpy as np

from forestkit._native.threads import Team, thread_count
from forestkit._typing import Array, Floats, Integers
from forestkit.vision._kernels import windows
from forestkit.vision._records import Level, Window

Size = float | tuple[float, float]

# Bands overlap by a window's height, so they are several times as high; these bound their tables.
_PIXELS_PER_BAND = 1 << 17
_WINDOWS_PER_THREAD = 10_000


def scales_of(
    window: Window,
    shape: tuple[int, ...],
    factor: float,
    least: Size = 0,
    most: Size = math.inf,
    first: float = 1.0,
) -> Array:
    """Scales a factor apart, at which the window fits the image and the limits on its size."""
    if np.greater(least, most).any():
        raise ValueError(f"min_size of {least} is more than max_size of {most}.")
    scale, fitting = first, []
    while round(window.width * scale) <= shape[1] and round(window.height * scale) <= shape[0]:
        fitting.append(scale)
        scale *= factor
    scales = np.array(fitting, np.float32)
    sizes = np.rint(scales[:, np.newaxis] * np.array(window[:2], np.float32))
    allowed = ((sizes >= least) & (sizes <= most)).all(1)
    if allowed.any() or not fitting:
        return scales[allowed]
    # Limits that fall between two scales still find something.
    return scales[[np.square(sizes - least).sum(1).argmin()]]


def levels_of(window: Window, shape: tuple[int, ...], scales: Array) -> list[Level]:
    sizes = np.rint(np.array(shape, np.float32) / scales[:, np.newaxis]).astype(int).tolist()
    levels = []
    for scale, (height, width) in zip(scales.tolist(), sizes, strict=True):
        step = 2 if scale < 2 else 1
        columns, rows = width - window.width + 1, height - window.height + 1
        if min(columns, rows) > 0:
            # OpenCV shares the rows among stripes, which may leave the last row out.
            n_stripes = math.ceil((sizes[0][1] - window.width + 1) / 32)
            striped = n_stripes * max(1, math.ceil(rows // step / n_stripes))
            n_rows = min(math.ceil(rows / step), striped)
            levels.append(Level(scale, width, height, step, math.ceil(columns / step), n_rows))
    return levels


@functools.lru_cache(16)
def _scanner(stages: "windows.Stages", step: int, width: int, n_rows: int) -> "windows.Scanner":
    """Making one takes longer than a small image's scan."""
    return windows.Scanner(stages, step, width, n_rows)


def _roomy(size: int) -> int:
    """Rounded up, so that images of like sizes share a scanner."""
    unit = 1 << max(size.bit_length() - 3, 6)
    return -(-size // unit) * unit


class Bands:
    """The levels of an image's pyramid, cut into parts that can be scanned on their own."""

    def __init__(self, stages: "windows.Stages", levels: list[Level]) -> None:
        self.window = stages.window
        self.parts: list[tuple[Level, int, int]] = []
        limits: dict[int, tuple[int, int]] = {}
        for level in levels:
            height = max(_PIXELS_PER_BAND // levels[0].width, 6 * self.window.height)
            n_rows = math.ceil(level.n_rows / math.ceil(level.n_rows * level.step / height))
            starts = range(0, level.n_rows, n_rows)
            self.parts += [(level, start, min(n_rows, level.n_rows - start)) for start in starts]
            widest, most_rows = limits.get(level.step, (level.width, 0))
            limits[level.step] = widest, max(most_rows, n_rows)
        self.scanners = {
            step: _scanner(stages, step, *map(_roomy, limits[step])) for step in limits
        }
        self.n_windows = sum(level.n_columns * level.n_rows for level in levels)

    def scan(self, image: Array, part: tuple[Level, int, int]) -> tuple[Integers, Floats]:
        """The x, y in their level of the windows that pass, and their margins in the last stage."""
        return self.scanners[part[0].step].scan(image, *part)

    def find(self, image: Array, n_jobs: int | None) -> tuple[Integers, Floats]:
        """The boxes of all windows that pass, and their margins."""
        with Team(min(thread_count(n_jobs), 1 + self.n_windows // _WINDOWS_PER_THREAD)) as team:
            found = team.map(functools.partial(self.scan, image), self.parts)
        counts = [len(margins) for _, margins in found]
        if not any(counts):
            return np.empty((0, 4), np.int64), np.empty(0)
        corners, margins = map(np.concatenate, zip(*found, strict=True))
        scales = np.repeat([level.scale for level, _, _ in self.parts], counts)
        return boxes_of(self.window, corners, scales), margins


@functools.lru_cache(16, typed=True)
def bands_for(
    stages: "windows.Stages", shape: tuple[int, ...], factor: float, least: Size, most: Size
) -> Bands:
    """Frames and crops come in one shape, and laying them out takes as long as a small scan."""
    scales = scales_of(stages.window, shape, factor, least, most)
    return Bands(stages, levels_of(stages.window, shape, scales))


def boxes_of(window: Window, corners: Integers, scales: Floats | float) -> Integers:
    """Where the windows lie in the image. Rounding may take them a little past its edge."""
    boxes = np.empty((len(corners), 4), np.float32)
    boxes[:, :2], boxes[:, 2:] = corners, window[:2]
    return np.rint(boxes * np.asarray(scales, np.float32).reshape(-1, 1)).astype(np.int64)
