"""Saving and loading models, and converting them from and to other libraries'."""

from pathlib import Path

from sklearn.ensemble import RandomForestClassifier

import forestkit
from forestkit import interop

from .estimators import _data, _estimator

FILE = Path("model.forestkit")  # asv runs each benchmark in a temporary folder


class Exchange:
    params = ("RandomForest", "GradientBoosting")
    param_names = ("family",)

    def setup(self, family: str) -> None:
        data = _data(family, "binary")
        self.model = _estimator(family, "binary").fit(data.X, data.y)
        forestkit.save(self.model, FILE)

    def time_save(self, _: str) -> None:
        forestkit.save(self.model, FILE)

    def time_load(self, _: str) -> None:
        forestkit.load(FILE)

    def track_file_size(self, _: str) -> int:
        return FILE.stat().st_size

    track_file_size.unit = "bytes"  # type: ignore[attr-defined]

    def time_to_onnx(self, _: str) -> None:
        interop.to_onnx(self.model)

    def time_to_treelite(self, _: str) -> None:
        interop.to_treelite(self.model)


class ScikitLearn:
    def setup(self) -> None:
        data = _data("RandomForest", "binary").head(5000)
        self.theirs = RandomForestClassifier(10, random_state=0).fit(data.X, data.y)
        self.ours = interop.from_model(self.theirs)

    def time_from_model(self) -> None:
        interop.from_model(self.theirs)

    def time_to_sklearn(self) -> None:
        interop.to_sklearn(self.ours)


def timeraw_import() -> str:
    return "import forestkit"
