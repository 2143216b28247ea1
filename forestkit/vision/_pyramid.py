"""Which windows of an image are looked at, and scanning them. The grid is OpenCV's."""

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
    window: Window, shape: tuple[int, ...], factor: float, least: Size, most: Size
) -> Array:
    """The powers of the factor at which the window fits the image and the limits on its size."""
    if np.greater(least, most).any():
        raise ValueError(f"min_size of {least} is more than max_size of {most}.")
    scale, fitting = 1.0, []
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


def scan(
    stages: "windows.Stages", image: Array, levels: list[Level], n_jobs: int | None
) -> tuple[Integers, Integers, Floats]:
    """For each window that passes: its level, its x, y there, and its margin in the last stage."""
    bands = []
    limits: dict[int, tuple[int, int]] = {}
    for index, level in enumerate(levels):
        height = max(_PIXELS_PER_BAND // levels[0].width, 6 * stages.window.height)
        n_rows = math.ceil(level.n_rows / math.ceil(level.n_rows * level.step / height))
        starts = range(0, level.n_rows, n_rows)
        bands += [(index, start, min(n_rows, level.n_rows - start)) for start in starts]
        widest, most_rows = limits.get(level.step, (level.width, 0))
        limits[level.step] = widest, max(most_rows, n_rows)
    scanners = {step: windows.Scanner(stages, step, *limit) for step, limit in limits.items()}
    found: list[tuple[Integers, Floats]]
    found = [(np.empty((0, 2), np.int64), np.empty(0))] * (len(bands) + 1)

    def scan_band(band: int) -> None:
        index, start, n_rows = bands[band]
        found[band] = scanners[levels[index].step].scan(image, levels[index], start, n_rows)

    n_windows = sum(level.n_columns * level.n_rows for level in levels)
    with Team(min(thread_count(n_jobs), 1 + n_windows // _WINDOWS_PER_THREAD)) as team:
        team.each(scan_band, len(bands))
    corners, margins = zip(*found, strict=True)
    indices = np.repeat([index for index, _, _ in bands] + [0], list(map(len, margins)))
    return indices, np.concatenate(corners), np.concatenate(margins)


def boxes_of(window: Window, levels: list[Level], indices: Integers, corners: Integers) -> Integers:
    """Where the windows lie in the image. Rounding may take them a little past its edge."""
    boxes = np.empty((len(corners), 4), np.float32)
    boxes[:, :2], boxes[:, 2:] = corners, window[:2]
    scales = np.array([level.scale for level in levels], np.float32)
    return np.rint(boxes * scales[indices, np.newaxis]).astype(np.int64)
