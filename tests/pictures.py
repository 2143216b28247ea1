"""Images and cascades that the vision tests share."""

import functools

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_sample_image

from forestkit.cascade import Stage
from forestkit.vision import Detector
from forestkit.vision._records import NODE, Window


@functools.cache
def photo():
    """In colour, with sky, roofs and leaves."""
    return load_sample_image("china.jpg")[100:251, 150:353]


def as_set(boxes):
    return sorted(map(tuple, np.asarray(boxes).tolist()))


def detector_of(window, stages, **parameters):
    detector = Detector(**parameters)
    detector.window_, detector.stages_ = window, stages
    return detector


def accepting_all(width, height):
    feature = ([[0, 0, width, height], [0] * 4, [0] * 4], [1, 0, 0], 0)
    stump = np.array([(feature, 0, 0, 0, [1, 1])], NODE)
    return detector_of(Window(width, height, "haar", 0.0), [Stage([stump], 0.0)])


def clutter(rng, height=90, width=120):
    """Bars and blobs on a noisy ground."""
    image = ndimage.zoom(rng.uniform(60, 190, (height // 10, width // 10)), 10, order=1)
    for x, y, w, h in rng.integers([0, 0, 2, 2], [width, height, 30, 30], (12, 4)):
        image[y : y + h, x : x + w] = rng.uniform(20, 235)
    return image + rng.normal(0, 4, image.shape)


def key(rng, height):
    """An object that is no face, twice as wide as high, and unlike its mirror image."""
    y, x = (np.indices((height, 2 * height)) + 0.5) / height
    ring = np.abs(np.hypot(x - 0.5, y - 0.5) - 0.3) < 0.13
    blade = (x > 0.8) & (np.abs(y - 0.45) < 0.1) | (np.abs(x - 1.7) < 0.15) & (y > 0.45)
    return np.where(ring | blade, rng.uniform(20, 80), rng.uniform(130, 220)) + rng.normal(
        0, 12, x.shape
    )


def as_bytes(image):
    return image.clip(0, 255).astype(np.uint8)


@functools.cache
def key_scenes(n, seed=0):
    """Images with two keys each, and their boxes."""
    rng, images, boxes = np.random.default_rng(seed), [], []
    for _ in range(n):
        image, own = clutter(rng), []
        for top in (0, 45):
            height = rng.integers(12, 26)
            x, y = rng.integers(3, 117 - 2 * height), top + rng.integers(3, 42 - height)
            image[y : y + height, x : x + 2 * height] = key(rng, height)
            own.append([x, y, 2 * height, height])
        images.append(as_bytes(image))
        boxes.append(own)
    return images, boxes
