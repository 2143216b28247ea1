"""The detector that users see."""

import math
import os
import warnings
from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from forestkit._native.threads import Team, thread_count
from forestkit._parameters import (
    BOOLEAN,
    N_JOBS,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Rule,
    Rules,
    between,
    check_arguments,
    check_parameters,
    integer,
    one_of,
)
from forestkit._typing import Floats, Integers, RandomState
from forestkit.cascade import Stage
from forestkit.cascade._trainer import Cascade
from forestkit.criteria import Criterion
from forestkit.losses import Loss
from forestkit.tree._progress import reporting
from forestkit.vision import _opencv
from forestkit.vision._boxes import count_hits, group
from forestkit.vision._coding import passing
from forestkit.vision._examples import (
    Examples,
    list_images,
    list_scenes,
    read_examples,
    window_size_for,
)
from forestkit.vision._features import SHAPES
from forestkit.vision._images import Image, read_grey
from forestkit.vision._kernels import windows
from forestkit.vision._positives import without_margin
from forestkit.vision._pyramid import bands_for
from forestkit.vision._records import MAX_TREE_NODES, MAX_WINDOW_SIDE, OPENCV_CONTRAST, Window
from forestkit.vision._training import WindowSupply

Size = int | tuple[int, int]

# Of max_memory. The rest is for patches and their features.
_SHARE_FOR_IMAGES = 0.2


def _integers(least: int, most: float, shapes: list[tuple], description: str) -> Rule:
    def accepts(value: Any) -> bool:
        values = np.asarray(value, object)
        return values.shape in shapes and all(
            integer(least).accepts(x) and x <= most for x in values.flat
        )

    limits = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
    return Rule(accepts, f"{description} {limits}")


def _size(least: int, most: float = math.inf) -> Rule:
    return _integers(least, most, [(), (2,)], "a side or a (width, height), in integers")


_SCALE_FACTOR, _MIN_NEIGHBORS = [between(1.001, math.inf, "[)")], [integer(0)]
_MIN_SIZE, _MAX_SIZE = [NONE, _size(0)], [NONE, _size(1)]


def _hashable(size: Any) -> Any:
    return tuple(size) if np.ndim(size) else int(size)


class Evaluation(NamedTuple):
    """Precision is 1 where nothing was found, and recall is 1 where there was nothing to find."""

    precision: float
    recall: float
    n_hits: int
    n_false: int
    n_missed: int


class Detector(Cascade, BaseEstimator, CallbackSupportMixin):
    """Finds objects of one kind in images, with a cascade of trees on Haar or LBP features.

    Parameters
    ----------
    window_size : int, (width, height) or None, default=None
        The size at which objects are seen, and so the smallest that is found. None is their median
        shape, at the area of the smallest ones; or at that of 24 x 24, if all are over 32 x 32.
    features : "haar", "tilted" or "lbp", default="haar"
        Upright Haar features, those and the ones at 45 degrees, or local binary patterns.
    min_contrast : float or None, default=None
        Windows are skipped unless their grey levels, of 0 to 255, have a higher standard deviation.
        None is OpenCV's rule: 10 for Haar features, and 0 for LBP.
    jitter : int or "auto", default="auto"
        How many shifted, zoomed and turned copies of each object to add. Each stage makes new ones.
        "auto" adds none to over 2000 objects, and up to 30 to fewer.
    mirror : bool, default=False
        Whether an object's mirror image is an object too.
    n_negatives : int, default=5000
        How many negatives each stage mines. With under a quarter of that, they have run out.
    max_features : int or None, default=10000
        How many features each stage draws to choose from. None is all that fit in `max_memory`.
    max_depth : int, default=1
        The most splits between a tree's root and a leaf, up to 8.
    max_memory : float, default=1024
        The megabytes for patches, their coded features, and decoded images.
    warm_start : bool, default=False
        Whether `fit` adds to the stages that the detector has.
    recall : float, default=0.8
        The share of objects' windows that all stages together let through. An object is seen
        through many windows, so more objects than this are found.
    **others
        As in `CascadeClassifier`, except that "auto" without a criterion or a loss is "gentle".

    Attributes
    ----------
    stages_ : list of Stage
        Each has its `size`, `recall` and `pass_rate`, and its `trees` and `threshold`.
    window_ : Window
        Its `width`, `height`, `kind` and `min_contrast`.
    n_low_contrast_ : int
        How many of the objects given to `fit` had too little contrast to be found.
    """

    _rules: ClassVar[Rules] = {
        **Cascade._cascade_rules,
        "window_size": [NONE, _size(3, MAX_WINDOW_SIDE)],
        "features": [one_of(*SHAPES)],
        "min_contrast": [NONE, NON_NEGATIVE],
        "jitter": [integer(0), one_of("auto")],
        "mirror": [BOOLEAN],
        "n_negatives": [integer(1)],
        "max_features": [NONE, integer(1)],
        "max_depth": [_integers(1, MAX_TREE_NODES.bit_length(), [()], "an integer")],
        "max_memory": [POSITIVE],
        "warm_start": [BOOLEAN],
    }
    _usual_algorithm = "gentle"
    # A detector is of no use without many stages, which few objects would otherwise not allow.
    _confidence, _least_rank = 0.9, 0.5
    window_: Window
    stages_: list[Stage]

    def __init__(
        self,
        window_size: Size | None = None,
        *,
        features: str = "haar",
        min_contrast: float | None = None,
        jitter: int | str = "auto",
        mirror: bool = False,
        n_negatives: int = 5000,
        recall: float = 0.8,
        pass_rate: float = 0.5,
        n_stages: int = 20,
        n_estimators: int = 300,
        algorithm: str = "auto",
        criterion: str | Criterion | None = None,
        loss: str | Loss | None = None,
        learning_rate: float = 1.0,
        max_depth: int = 1,
        max_features: int | None = 10_000,
        validation_fraction: float = 0.2,
        max_memory: float = 1024,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.window_size, self.features, self.min_contrast = window_size, features, min_contrast
        self.jitter, self.mirror, self.n_negatives = jitter, mirror, n_negatives
        self.recall, self.pass_rate = recall, pass_rate
        self.n_stages, self.n_estimators = n_stages, n_estimators
        self.algorithm, self.criterion, self.loss = algorithm, criterion, loss
        self.learning_rate, self.validation_fraction = learning_rate, validation_fraction
        self.max_depth, self.max_features, self.max_memory = max_depth, max_features, max_memory
        self.warm_start, self.verbose = warm_start, verbose
        self.n_jobs, self.random_state = n_jobs, random_state

    def fit(
        self,
        images: Iterable[Image],
        boxes: Iterable[ArrayLike] | None = None,
        *,
        backgrounds: Iterable[Image] = (),
        groups: ArrayLike | None = None,
        checkpoint: _opencv.FilePath | None = None,
    ) -> Self:
        """Train stages. If that is interrupted, the detector keeps those that were finished.

        Parameters
        ----------
        images : arrays, Pillow images or files
            Without `boxes`, each is a patch that one object fills.
        boxes : for each image, rows of x, y, width, height
            All the objects in it. The rest of the image gives negatives.
        backgrounds : arrays, Pillow images or files
            Images without any object.
        groups : a label for each image
            Images that show the same object share one, so that they are held out together.
        checkpoint : path
            A cascade file that is written after each stage. If it exists, the fit goes on from it.
        """
        check_parameters(self, self._rules)
        if needed := self._recipe().columns:
            raise ValueError(f"A window has no columns, and the criterion or loss needs {needed}.")
        earlier, stages = self._resumed(checkpoint)
        window, examples = self._read(images, boxes, backgrounds, groups, earlier)
        with reporting(self, None, None) as progress, Team(thread_count(self.n_jobs)) as team:
            n_low_contrast = self._count_low_contrast(window, examples, team)

            def keep(stages: list[Stage]) -> dict[str, Any]:
                fitted = {"window_": window, "stages_": stages, "n_low_contrast_": n_low_contrast}
                self.__dict__.update(fitted)
                self.__dict__.pop("_compiled", None)
                if checkpoint is not None:
                    _opencv.write(checkpoint, window, stages)
                kept.append(stages)
                return fitted

            kept = [stages]
            max_bytes = (1 - _SHARE_FOR_IMAGES) * self.max_memory * 2**20
            supply = WindowSupply(self, window, examples, max_bytes, team)
            is_cut_short = self._add_stages(stages, supply, team, progress, keep)
            if not kept[-1]:
                raise ValueError(f"No stage could be trained. {supply.shortage}.")
            keep(kept[-1])
        if is_cut_short:
            count = f"The detector keeps its {len(self.stages_)} stages of {self.n_stages}."
            warnings.warn(f"{supply.shortage}. {count}", ConvergenceWarning, stacklevel=2)
        return self

    def detect(
        self,
        image: Image,
        scale_factor: float = 1.1,
        min_neighbors: int = 3,
        min_size: Size | None = None,
        max_size: Size | None = None,
    ) -> tuple[Integers, Floats]:
        """Return boxes as rows of x, y, width, height, and their scores, best first.

        The parameters are those of OpenCV's `detectMultiScale`, but colour is read as RGB. A score
        is the number of windows merged, plus a fraction that grows with their best margin.
        """
        check_arguments(
            scale_factor=(scale_factor, _SCALE_FACTOR),
            min_neighbors=(min_neighbors, _MIN_NEIGHBORS),
            min_size=(min_size, _MIN_SIZE),
            max_size=(max_size, _MAX_SIZE),
            n_jobs=(self.n_jobs, N_JOBS),
        )
        stages, pixels = self._compiled, read_grey(image)
        least = 0 if min_size is None else _hashable(min_size)
        most = math.inf if max_size is None else _hashable(max_size)
        bands = bands_for(stages, pixels.shape, scale_factor, least, most)
        boxes, margins = bands.find(pixels, self.n_jobs)
        if len(boxes) <= min_neighbors:
            return boxes[:0], margins[:0]
        boxes, scores = group(boxes, margins, min_neighbors)
        boxes[:, 2:] = np.minimum(boxes[:, 2:], pixels.shape[::-1] - boxes[:, :2])
        order = np.argsort(-scores, kind="stable")
        return boxes[order], scores[order]

    def evaluate(
        self,
        images: Iterable[Image],
        boxes: Iterable[ArrayLike],
        min_overlap: float = 0.5,
        **settings: Any,
    ) -> Evaluation:
        """Return precision and recall on images with true boxes. `settings` go to `detect`.

        A box hits a true one, at most once, if their intersection over union reaches `min_overlap`.
        """
        check_arguments(min_overlap=(min_overlap, [between(0, 1, "(]")]))
        n_hits = n_found = n_true = 0
        for image, true in list_scenes(images, boxes):
            found, _ = self.detect(image, **settings)
            n_hits += count_hits(found, true, min_overlap)
            n_found, n_true = n_found + len(found), n_true + len(true)
        precision, recall = (n_hits / n if n else 1.0 for n in (n_found, n_true))
        return Evaluation(precision, recall, n_hits, n_found - n_hits, n_true - n_hits)

    def score(self, images: Iterable[Image], boxes: Iterable[ArrayLike]) -> float:
        """Return the harmonic mean of `evaluate`'s precision and recall."""
        precision, recall, *_ = self.evaluate(images, boxes)
        return 2 * precision * recall / (precision + recall or 1)

    @classmethod
    def from_opencv(cls, path: _opencv.FilePath, *, n_jobs: int | None = None) -> Self:
        """Read a Haar or LBP cascade in either of OpenCV's XML formats."""
        window, stages = _opencv.read(path)
        detector = cls((window.width, window.height), features=window.kind, n_jobs=n_jobs)
        detector.window_, detector.stages_ = window, stages
        return detector

    def to_opencv(self, path: _opencv.FilePath) -> None:
        """Write a file with which OpenCV finds the same boxes, or raise ValueError."""
        _opencv.check_agreement(self._compiled.window)
        _opencv.write(path, self.window_, self.stages_)

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in super().__getstate__().items() if name != "_compiled"}

    @cached_property
    def _compiled(self) -> "windows.Stages":
        if not getattr(self, "stages_", None):
            raise NotFittedError("This Detector has no stages yet: call fit, or use from_opencv.")
        return windows.Stages(self.window_, self.stages_)

    def _resumed(self, checkpoint: _opencv.FilePath | None) -> tuple[Window | None, list[Stage]]:
        if checkpoint is not None and os.path.exists(checkpoint):
            return _opencv.read(checkpoint)
        if checkpoint is not None and not os.access(os.path.dirname(checkpoint) or ".", os.W_OK):
            raise ValueError(f"The checkpoint {checkpoint} is not in a folder that can be written.")
        if self.warm_start and getattr(self, "stages_", None):
            return self.window_, self.stages_
        return None, []

    def _read(
        self, images: Any, boxes: Any, backgrounds: Any, groups: Any, earlier: Window | None
    ) -> tuple[Window, Examples]:
        patches = list_images(images, "images") if boxes is None else []
        scenes = [] if boxes is None else list_scenes(images, boxes)
        backgrounds = list_images(backgrounds, "backgrounds")
        if not (patches or any(len(scene.boxes) for scene in scenes)):
            raise ValueError("fit needs objects: patches, or images with boxes.")
        if not (scenes or backgrounds):
            raise ValueError("fit needs negatives: backgrounds, or images with boxes.")
        size: Any = self.window_size
        if size is None:
            size = earlier[:2] if earlier else window_size_for(scenes, patches)
        width, height = np.broadcast_to(size, 2).tolist()
        kind = "lbp" if self.features == "lbp" else "haar"
        if earlier and earlier[:3] != (width, height, kind):
            raise ValueError(
                f"The stages to go on from have the width, height and features {earlier[:3]}, and "
                f"not {width, height, kind}."
            )
        contrast = OPENCV_CONTRAST[kind] if self.min_contrast is None else float(self.min_contrast)
        window = Window(width, height, kind, contrast)
        max_bytes = _SHARE_FOR_IMAGES * self.max_memory * 2**20
        return window, read_examples(scenes, patches, backgrounds, groups, window, max_bytes)

    def _count_low_contrast(self, window: Window, examples: Examples, team: Team) -> int:
        patches = without_margin(examples.cuts, window)
        count = int(np.count_nonzero(~passing(window, [], patches, team)))
        message = (
            f"{count} of the {len(patches)} objects have no more contrast than min_contrast="
            f"{window.min_contrast:g}, and cannot be found. Lower it to keep them."
        )
        if count == len(patches):
            raise ValueError(message)
        if count:
            warnings.warn(message, stacklevel=3)
        return count
