"""Supplies the cascade trainer with windows: views of the objects, and mined negatives."""

from typing import TYPE_CHECKING

import numpy as np

from forestkit._engine import grow
from forestkit._engine.records import Limits
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats
from forestkit.cascade import Stage
from forestkit.cascade._sample import Sample, balance, hold_out
from forestkit.vision._coding import Coding, bytes_per_feature, passing
from forestkit.vision._examples import Examples
from forestkit.vision._features import Catalogue
from forestkit.vision._kernels import windows
from forestkit.vision._negatives import mine
from forestkit.vision._positives import views_of
from forestkit.vision._records import Window

if TYPE_CHECKING:
    from forestkit.vision._detector import Detector

# With less than this share of the negatives that were asked for, they have run out.
_LEAST_NEGATIVES = 0.25
_LEAST_FEATURES = 100
# A few objects that fit their windows exactly teach a detector to need that, and scans seldom do.
_ENOUGH_VIEWS, _MAX_AUTO_JITTER = 2000, 30
# What is kept of a feature beside its codes, here and in the builder.
_RECORD_BYTES = 500


class WindowSupply:
    """A stage's sample follows from its key and the earlier stages alone, so fits can resume."""

    def __init__(
        self, detector: "Detector", window: Window, examples: Examples, max_bytes: float, team: Team
    ) -> None:
        self.detector, self.window, self.examples = detector, window, examples
        self.catalogue, self.team = Catalogue(detector.features, window), team
        n_views = len(examples.cuts) * (1 + detector.mirror)
        auto_jitter = min(_ENOUGH_VIEWS // n_views, _MAX_AUTO_JITTER)
        self.jitter = auto_jitter if isinstance(detector.jitter, str) else detector.jitter
        n_patches = detector.n_negatives + n_views * (1 + self.jitter)
        n_bytes = bytes_per_feature(window, n_patches)
        self.n_features = min(len(self.catalogue), detector.max_features or len(self.catalogue))
        room = max_bytes - examples.cuts.nbytes - 3 * n_patches * window.width * window.height
        fitting = int(room // (n_bytes + _RECORD_BYTES))
        if fitting < min(self.n_features, _LEAST_FEATURES):
            raise ValueError(f"max_memory is too small for {n_patches} patches: raise it.")
        self.n_features = min(self.n_features, fitting)
        # All stages share it, as touching fresh memory takes as long as coding does.
        self.memory = np.empty(self.n_features * n_bytes, np.uint8)
        self.shortage = "No feature tells the objects from the negatives that are left"
        """Why no further stage could be trained."""

    def draw(self, stages: list[Stage], key: int) -> Sample | None:
        view_key, mining_key, feature_key, held_key = (grow.derive_key(key, i) for i in range(4))
        detector, window, team = self.detector, self.window, self.team
        wanted, (cuts, groups, scenes) = detector.n_negatives, self.examples
        least, compiled = max(1, int(_LEAST_NEGATIVES * wanted)), windows.Stages(window, stages)
        negatives = mine(compiled, scenes, wanted, least, mining_key, team)
        views, shown = views_of(cuts, window, self.jitter, detector.mirror, view_key, team)
        passed = passing(window, stages, views, team)
        if len(negatives) < least:
            self.shortage = (
                f"Negatives ran out: {len(negatives)} were found of the {wanted} asked for. For "
                "more stages, add backgrounds"
            )
            return None
        if not passed.any():
            self.shortage = "No object passes the stages so far"
            return None
        patches = np.concatenate([negatives, views[passed]])
        features = self._draw_features(feature_key)
        self.coding = Coding(window, features, patches)
        source = grow.Source([self.coding.code(patches, self.memory, team)])
        limits = Limits(detector.max_depth, len(patches), 2, 1, len(features), is_wide=True)
        y = (np.arange(len(patches)) >= len(negatives)).astype(np.intp)
        groups = np.append(np.arange(len(negatives)), len(negatives) + groups[shown[passed]])
        # Stages stand alone in OpenCV's files, which lets each hold out other objects.
        is_held = hold_out(y, groups, detector.validation_fraction, held_key)
        return Sample(source, limits, y, balance(y, np.ones(len(y))), groups, is_held, {})

    def adopt(self, stage: Stage, sums: Floats) -> Stage:
        trees = list(map(self.coding.nodes_of, stage.trees))
        # Rounded down by more than single precision can take from the leaves' sum.
        slack = 2.0**-22 * sum(float(np.abs(tree["leaves"]).max()) for tree in trees)
        return stage._replace(trees=trees, threshold=float(np.float32(stage.threshold - slack)))

    def _draw_features(self, key: int) -> Array:
        """Spread evenly over the catalogue, since its neighbours are much alike."""
        starts = np.arange(self.n_features + 1) * len(self.catalogue) // self.n_features
        steps = grow.uniform(key, self.n_features) * np.diff(starts)
        return self.catalogue[starts[:-1] + steps.astype(np.int64)]
