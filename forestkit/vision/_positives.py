"""Cutting objects out of images, and making jittered and mirrored views of them."""

import math

import numpy as np
from scipy.ndimage import map_coordinates

from forestkit._engine import grow
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats, Integers
from forestkit.vision._records import Window

# Jitter covers what a scan leaves to chance: half its step, and half the usual scale factor.
_SHIFT_PIXELS = 1.0
_ZOOM = 0.05
_TURN_RADIANS = 0.1
_PIXELS_PER_TASK = 1 << 17


def _margin(window: Window) -> int:
    return math.ceil(_SHIFT_PIXELS + (_ZOOM + _TURN_RADIANS) * max(window[:2]) / 2)


def _offsets(side: int) -> Floats:
    return np.arange(side, dtype=np.float64) - (side - 1) / 2


def _read(image: Array, y: Floats, x: Floats) -> Array:
    """Bilinear, without smoothing first, since a scan shrinks images in that way too."""
    return map_coordinates(image, np.broadcast_arrays(y, x), np.uint8, order=1, mode="nearest")


def cut_out(image: Array, boxes: Floats, window: Window) -> Array:
    """The window that has each box's centre and area, with a margin for jitter."""
    x, y, w, h = boxes.T[..., np.newaxis, np.newaxis]
    scale, margin = np.sqrt(w * h / (window.width * window.height)), _margin(window)
    down, across = _offsets(window.height + 2 * margin), _offsets(window.width + 2 * margin)
    return _read(image, y + (h - 1) / 2 + scale * down[:, None], x + (w - 1) / 2 + scale * across)


def without_margin(cuts: Array, window: Window) -> Array:
    margin = _margin(window)
    return cuts[:, margin:-margin, margin:-margin].copy()


def views_of(
    cuts: Array, window: Window, jitter: int, mirror: bool, key: int, team: Team
) -> tuple[Array, Integers]:
    """Patches, and the number of the cut that each shows."""
    sides = np.concatenate([cuts, cuts[..., ::-1]]) if mirror else cuts
    shown = np.tile(np.arange(len(sides)), jitter)
    draws = 2 * grow.uniform(key, 4 * len(shown) + 1)[1:].reshape(4, -1, 1, 1) - 1
    height, width = sides.shape[1:]
    down, across = _offsets(window.height)[:, np.newaxis], _offsets(window.width)
    size = max(1, _PIXELS_PER_TASK // (height * width))

    def jittered(start: int) -> Array:
        own = slice(start, start + size)
        dx, dy, zoom, turn = draws[:, own] * np.reshape(
            [_SHIFT_PIXELS] * 2 + [_ZOOM, _TURN_RADIANS], (4, 1, 1, 1)
        )
        x = (width - 1) / 2 + dx + (1 + zoom) * across - turn * down
        y = (height - 1) / 2 + dy + (1 + zoom) * down + turn * across
        # The margins keep each view within its own cut, so all can be read as one tall image.
        return _read(sides.reshape(-1, width), y + height * shown[own, None, None], x)

    patches = [without_margin(sides, window), *team.map(jittered, range(0, len(shown), size))]
    return np.concatenate(patches), np.arange(len(sides) + len(shown)) % len(cuts)
