"""Whatever the user calls an image, to 8-bit grey pixels."""

import os
from typing import Any

import numpy as np

from forestkit._typing import Array
from forestkit.vision._kernels import windows

Image = Any
"""An array, a Pillow image, or an image file: its path, or open for reading bytes."""

# Cameras put 10 or 12 bits into 16, and any type may hold what was once 8 bits. A true 16-bit image
# that is dark enough to be mistaken for those has too little contrast for any detection.
_WHITES = (255, 1023, 4095, 65535)
# Filters leave floats a little outside their range.
_OVERSHOOT = 0.25
# Floats that would be all but black on a scale to 255 are on one to 1, with some highlights.
_MAX_HIGHLIGHT = 16


def is_file(image: Image) -> bool:
    return isinstance(image, str | os.PathLike) or hasattr(image, "read")


def read_grey(image: Image) -> Array:
    """A contiguous uint8 array of shape (height, width)."""
    pixels = np.asarray(_decode(image) if is_file(image) or hasattr(image, "getbands") else image)
    if pixels.ndim == 3 and pixels.shape[2] in (3, 4):
        return windows.grey_of(_to_bytes(pixels[..., :3]))
    if pixels.ndim == 3 and pixels.shape[2] in (1, 2):
        pixels = pixels[..., 0]
    if pixels.ndim != 2:
        raise ValueError(
            "An image must have the shape (height, width), or (height, width, channels) with 1 to "
            f"4 channels, got {type(image).__name__} of shape {pixels.shape}."
        )
    return np.ascontiguousarray(_to_bytes(pixels))


def _decode(image: Image) -> Array:
    try:
        from PIL import Image as pillow
        from PIL import ImageOps
    except ImportError as error:
        raise ImportError("Image files need Pillow: pip install 'forestkit[vision]'.") from error
    if is_file(image):
        with pillow.open(image) as opened:
            return _decode(ImageOps.exif_transpose(opened))
    return np.asarray(
        image if image.mode[0] in "IF" or image.mode == "L" else image.convert("RGBA")
    )


def _to_bytes(pixels: Array) -> Array:
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"An image must hold real numbers, got {pixels.dtype}.")
    if pixels.dtype == np.uint8:
        return pixels
    low, high = float(pixels.min(initial=0)), float(pixels.max(initial=0))
    slack = _OVERSHOOT if pixels.dtype.kind == "f" else 0
    has_highlights = slack > 0 and 1 < high <= _MAX_HIGHLIGHT and pixels.mean(dtype=float) <= 1
    for white in _WHITES if pixels.dtype.kind in "ui" else (1, *_WHITES):
        if has_highlights or high <= white * (1 + slack):
            if low >= -white * slack:
                scaled = np.multiply(pixels, 255 / white, dtype=np.float32)
                return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)
            break
    raise ValueError(
        "An image must run from 0 for black to 1, 255 or 65535 for white, but this one runs from "
        f"{low:g} to {high:g}."
    )
