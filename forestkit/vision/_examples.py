"""Reads what a detector is to learn from: objects, and scenes to find negatives in."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from forestkit._typing import Array, Floats, Integers
from forestkit.vision._boxes import check_boxes
from forestkit.vision._images import Image, is_file, read_grey
from forestkit.vision._negatives import Scene
from forestkit.vision._positives import cut_out
from forestkit.vision._records import Window

_MIN_AREA, _USUAL_AREA, _MAX_AREA = 12 * 12, 24 * 24, 32 * 32
_NO_BOXES = np.empty((0, 4))


class Examples(NamedTuple):
    cuts: Array
    groups: Integers
    scenes: list[Scene]


def list_images(images: Any, name: str) -> list[Image]:
    shape: Any = getattr(images, "shape", ())
    if is_file(images) or not isinstance(images, Iterable) or len(shape) == 2:
        raise ValueError(f"{name} must be a list of images, and not a single one or a folder.")
    if len(shape) == 3 and shape[2] in (1, 3, 4):
        raise ValueError(
            f"{name} must be a list of images, and the shape {shape} is that of a single"
            " one with channels. Put it in a list."
        )
    return list(images)


def list_scenes(images: Any, boxes: Iterable[ArrayLike]) -> list[Scene]:
    listed, checked = list_images(images, "images"), list(map(check_boxes, boxes))
    if len(listed) != len(checked):
        raise ValueError(f"boxes has {len(checked)} lists of boxes for {len(listed)} images.")
    return list(map(Scene, listed, checked))


def _whole(image: Array) -> Floats:
    if not image.size:
        raise ValueError(f"A patch has no pixels: its shape is {image.shape}.")
    return np.array([[0.0, 0.0, *image.shape[::-1]]])


def window_size_for(scenes: list[Scene], patches: list[Image]) -> tuple[int, int]:
    """The objects' median shape, so small that nearly all of them can be found."""
    boxes = [scene.boxes for scene in scenes] + [_whole(read_grey(one)) for one in patches]
    sizes = np.concatenate(boxes)[:, 2:]
    (width, height), area = np.median(sizes, axis=0), np.quantile(sizes.prod(axis=1), 0.02)
    area = _USUAL_AREA if area > _MAX_AREA else max(area, min(width * height, _MIN_AREA))
    scale = math.sqrt(area / (width * height))
    return max(3, round(width * scale)), max(3, round(height * scale))


def read_examples(
    scenes: list[Scene],
    patches: list[Image],
    backgrounds: list[Image],
    groups: ArrayLike | None,
    window: Window,
    max_bytes: float,
) -> Examples:
    """Reads every image, so that a bad one shows at once, and keeps as many as fit."""
    cuts, kept = [cut_out(grey, _whole(grey), window) for grey in map(read_grey, patches)], []
    for number, (image, boxes) in enumerate(
        scenes + [Scene(one, _NO_BOXES) for one in backgrounds]
    ):
        grey = read_grey(image)
        centres = boxes[:, :2] + boxes[:, 2:] / 2
        if (outside := ((centres < 0) | (centres > grey.shape[::-1])).any(1)).any():
            raise ValueError(
                f"The box {boxes[outside][0].tolist()} lies outside image {number}, of "
                f"{grey.shape[1]} x {grey.shape[0]} pixels. A box is x, y, width, height."
            )
        cuts += [cut_out(grey, boxes, window)] if len(boxes) else []
        max_bytes -= 0 if grey is image else grey.nbytes
        kept.append(Scene(grey if max_bytes >= 0 else image, boxes))
    counts = [len(scene.boxes) for scene in scenes] or [1] * len(patches)
    if groups is None:
        return Examples(np.concatenate(cuts), np.arange(sum(counts)), kept)
    if np.shape(groups) != (len(counts),):
        raise ValueError(f"groups has the shape {np.shape(groups)}, for {len(counts)} images.")
    numbers = np.unique(np.asarray(groups), return_inverse=True)[1]
    return Examples(np.concatenate(cuts), numbers.repeat(counts), kept)
