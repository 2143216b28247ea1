"""Images and cascades that the vision tests share."""

import functools

import numpy as np
from sklearn.datasets import load_sample_image

from forestkit.vision import Detector
from forestkit.vision._records import NODE, Stage, Window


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
