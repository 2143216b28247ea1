"""Training and running cascades, on a table and on an image."""

import numpy as np
from sklearn.datasets import load_sample_images, make_classification

from forestkit import CascadeClassifier
from forestkit.vision import Detector


class Tables:
    def setup(self) -> None:
        self.data = make_classification(100_000, 20, weights=[0.99], flip_y=0, random_state=0)
        self.model = CascadeClassifier(recall=0.8, n_jobs=1, random_state=0).fit(*self.data)

    def time_fit(self) -> None:
        self.model.fit(*self.data)

    def time_predict(self) -> None:
        self.model.predict(self.data[0])


class Images:
    """Tells patches of one photo from the windows of another."""

    params = ("haar", "lbp")
    param_names = ("features",)

    def setup(self, features: str) -> None:
        self.photo, other = load_sample_images().images
        corners = np.random.default_rng(0).integers((100, 220), (300, 420), (1000, 2))
        self.patches = [other[y : y + 24, x : x + 24] for y, x in corners]
        self.detector = Detector(
            features=features, min_contrast=1, n_stages=4, n_negatives=1000, max_features=2000
        ).set_params(n_jobs=1, random_state=0)
        self.time_fit(features)

    def time_fit(self, features: str) -> None:
        self.detector.fit(self.patches, backgrounds=[self.photo])

    def time_detect(self, features: str) -> None:
        self.detector.detect(self.photo)
