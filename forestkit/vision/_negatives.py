"""Mining: finding windows without an object that the cascade so far takes for one."""

import math
from typing import NamedTuple

import numpy as np

from forestkit._engine import grow
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats
from forestkit.vision._boxes import overlaps
from forestkit.vision._images import Image, read_grey
from forestkit.vision._kernels import windows
from forestkit.vision._pyramid import Bands, boxes_of, levels_of, scales_of

# With any object, as intersection over union.
_MAX_OVERLAP = 0.1
_SCALE_FACTOR = 1.2
# Each pass scans at other scales than the last, and so finds other windows.
_MAX_PASSES = 4
# In the first pass no image gives more than this share, unless there are too few others.
_SHARE_OF_AN_IMAGE = 1 / 200
_IMAGES_AT_ONCE = 32


class Scene(NamedTuple):
    image: Image
    boxes: Floats
    """Of all the objects in it."""


def mine(
    stages: "windows.Stages", scenes: list[Scene], wanted: int, least: int, key: int, team: Team
) -> Array:
    """Up to `wanted` patches. It gives up as soon as it is clear that `least` cannot be found."""
    found = [np.empty((0, stages.window.height, stages.window.width), np.uint8)]
    n_found, quota = 0, math.ceil(wanted * max(_SHARE_OF_AN_IMAGE, 1 / len(scenes)))

    def visit(task: tuple[int, int, int]) -> Array:
        n_passes, scene, quota = task
        own_key = grow.derive_key(grow.derive_key(key, n_passes), scene)
        return _mine_scene(stages, scenes[scene], quota, n_passes == 1, own_key)

    order = grow.uniform(grow.derive_key(key, 0), len(scenes)).argsort(kind="stable").tolist()
    for n_passes in range(1, _MAX_PASSES + 1):
        for start in range(0, len(scenes), _IMAGES_AT_ONCE):
            batch = order[start : start + _IMAGES_AT_ONCE]
            found += team.map(visit, [(n_passes, scene, quota) for scene in batch])
            n_found += sum(map(len, found[-len(batch) :]))
            if n_found >= wanted:
                return np.concatenate(found)[:wanted]
        if max(map(len, found)) < quota and n_found * _MAX_PASSES < least * n_passes:
            break
        quota = min(4 * quota, wanted - n_found)
    return np.concatenate(found)


def _mine_scene(
    stages: "windows.Stages", scene: Scene, quota: int, is_first_visit: bool, key: int
) -> Array:
    """Scans bands in a random order, until the quota is met."""
    image, window = read_grey(scene.image), stages.window
    first = 1 + (_SCALE_FACTOR - 1) * grow.uniform(key, 1)[0]
    scales = scales_of(window, image.shape, _SCALE_FACTOR, first=first)
    if not len(scales) and is_first_visit:
        scales = scales_of(window, image.shape, _SCALE_FACTOR)
    bands = Bands(stages, levels_of(window, image.shape, scales))
    patches = [np.empty((0, window.height, window.width), np.uint8)]
    # A few bands share the quota, so that it holds windows of several sizes.
    share = math.ceil(quota / min(3, max(len(bands.parts), 1)))
    for i in grow.uniform(grow.derive_key(key, 1), len(bands.parts) + 1)[1:].argsort(kind="stable"):
        level, (corners, _) = bands.parts[i][0], bands.scan(image, bands.parts[i])
        if not len(corners):
            continue
        draws = grow.uniform(grow.derive_key(key, 2 + i), len(corners))
        # Enough to choose from, though most may turn out to touch an object.
        drawn = np.flatnonzero(draws * len(draws) < 20 * share)
        corners = corners[drawn[draws[drawn].argsort()]]
        overlap = overlaps(boxes_of(window, corners, level.scale), scene.boxes).max(1, initial=0)
        chosen = corners[overlap < _MAX_OVERLAP][: min(share, quota)]
        resampler = windows.Resampler(image, level.width, level.height)
        patches.append(resampler.crop(chosen, window.width, window.height))
        if not (quota := quota - len(patches[-1])):
            break
    return np.concatenate(patches)
