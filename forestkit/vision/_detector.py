"""The detector that users see."""

import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from forestkit._parameters import N_JOBS, NONE, Rule, Rules, between, check_parameters, integer
from forestkit._typing import Floats, Integers
from forestkit.vision import _opencv, _pyramid
from forestkit.vision._boxes import group
from forestkit.vision._images import Image, read_grey
from forestkit.vision._kernels import windows
from forestkit.vision._records import Stage, Window

Size = int | tuple[int, int]


def _size(least: int) -> Rule:
    def accepts(size: Any) -> bool:
        sides = np.asarray(size, object)
        return sides.shape in ((), (2,)) and all(map(integer(least).accepts, sides.flat))

    return Rule(accepts, f"a side or a (width, height), in integers of {least} or more")


class Detection(NamedTuple):
    scale_factor: float
    min_neighbors: int
    min_size: Size | None
    max_size: Size | None
    n_jobs: int | None


_DETECTION_RULES: Rules = {
    "scale_factor": [between(1.001, math.inf, "[)")],
    "min_neighbors": [integer(0)],
    "min_size": [NONE, _size(0)],
    "max_size": [NONE, _size(1)],
    "n_jobs": N_JOBS,
}


class Detector(BaseEstimator):
    """Finds objects of one kind in images."""

    window_: Window
    stages_: list[Stage]

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    @classmethod
    def from_opencv(cls, path: _opencv.FilePath, *, n_jobs: int | None = None) -> Self:
        """Read a Haar or LBP cascade in either of OpenCV's XML formats."""
        detector = cls(n_jobs=n_jobs)
        detector.window_, detector.stages_ = _opencv.read(path)
        return detector

    def to_opencv(self, path: _opencv.FilePath) -> None:
        """Write a file with which OpenCV finds the same boxes, or raise ValueError."""
        _opencv.write(path, self._compiled.window, self._compiled.stages)

    def detect(
        self,
        image: Image,
        scale_factor: float = 1.1,
        min_neighbors: int = 3,
        min_size: Size | None = None,
        max_size: Size | None = None,
    ) -> tuple[Integers, Floats]:
        """Return boxes as rows of x, y, w, h, and their scores, best first."""
        settings = Detection(scale_factor, min_neighbors, min_size, max_size, self.n_jobs)
        check_parameters(settings, _DETECTION_RULES)
        stages, pixels = self._compiled, read_grey(image)
        least, most = (
            0 if min_size is None else min_size,
            math.inf if max_size is None else max_size,
        )
        scales = _pyramid.scales_of(stages.window, pixels.shape, scale_factor, least, most)
        levels = _pyramid.levels_of(stages.window, pixels.shape, scales)
        indices, corners, margins = _pyramid.scan(stages, pixels, levels, self.n_jobs)
        boxes = _pyramid.boxes_of(stages.window, levels, indices, corners)
        boxes, scores = group(boxes, margins, min_neighbors)
        boxes[:, 2:] = np.minimum(boxes[:, 2:], pixels.shape[::-1] - boxes[:, :2])
        order = np.argsort(-scores, kind="stable")
        return boxes[order], scores[order]

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in super().__getstate__().items() if name != "_compiled"}

    @cached_property
    def _compiled(self) -> "windows.Stages":
        if not hasattr(self, "stages_"):
            raise NotFittedError("This Detector has no stages yet.")
        return windows.Stages(self.window_, self.stages_)
