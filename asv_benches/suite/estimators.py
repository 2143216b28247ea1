"""Time, peak memory and held-out error of each family of estimators."""

import itertools
import pickle
from pathlib import Path
from typing import Any

import forestkit

from .data import Dataset, held_out_error, predict, synthetic

# Training rows and parameters, sized so that a fit takes a fraction of a second.
FAMILIES: dict[str, tuple[int, dict[str, Any]]] = {
    "DecisionTree": (30_000, {}),
    "RandomForest": (30_000, {"n_estimators": 10, "max_features": "sqrt"}),
    "ExtraTrees": (30_000, {"n_estimators": 10, "max_features": "sqrt"}),
    "GradientBoosting": (60_000, {"n_estimators": 50, "early_stopping": False}),
}
N_CLASSES = {"regression": 0, "binary": 2, "multiclass": 5}


def _data(family: str, task: str) -> Dataset:
    return synthetic(FAMILIES[family][0], N_CLASSES[task])


def _estimator(family: str, task: str) -> Any:
    kind = "Classifier" if N_CLASSES[task] else "Regressor"
    return getattr(forestkit, family + kind)(random_state=0, **FAMILIES[family][1])


def _model_file(family: str, task: str) -> Path:
    # Relative, as asv runs `setup_cache` and its benchmarks in one temporary folder.
    return Path(f"{family}-{task}.pickle")


class _Benchmark:
    params = (list(FAMILIES), list(N_CLASSES), [1, 2])
    param_names = ("family", "task", "threads")
    timeout = 180

    def prepare(self, estimator: Any, family: str, task: str, threads: int) -> None:
        if "n_jobs" in estimator.get_params():
            estimator.set_params(n_jobs=threads)
        elif threads > 1:
            raise NotImplementedError  # asv's signal to skip a combination
        self.estimator = estimator
        self.data = _data(family, task)


class Fit(_Benchmark):
    def setup(self, family: str, task: str, threads: int) -> None:
        self.prepare(_estimator(family, task), family, task, threads)

    def time_fit(self, *_: object) -> None:
        self.estimator.fit(self.data.X, self.data.y)

    def peakmem_fit(self, *_: object) -> None:
        self.estimator.fit(self.data.X, self.data.y)


class Predict(_Benchmark):
    def setup_cache(self) -> None:
        # Fitted in another process, or the peak memory of predicting would be that of fitting.
        for family, task in itertools.product(FAMILIES, N_CLASSES):
            data = _data(family, task)
            estimator = _estimator(family, task).fit(data.X, data.y)
            _model_file(family, task).write_bytes(pickle.dumps(estimator))

    def setup(self, family: str, task: str, threads: int) -> None:
        self.prepare(pickle.loads(_model_file(family, task).read_bytes()), family, task, threads)
        self.row = self.data.X_test[:1]
        self.estimator.predict(self.row)  # keeps first-call work out of the timings

    def time_batch(self, *_: object) -> None:
        predict(self.estimator, self.data.X_test)

    def time_one_row(self, *_: object) -> None:
        self.estimator.predict(self.row)

    def peakmem_batch(self, *_: object) -> None:
        predict(self.estimator, self.data.X_test)

    def track_error(self, family: str, *_: object) -> float:
        prediction = predict(self.estimator, self.data.X_test)
        return held_out_error(self.data, prediction, boosted=family == "GradientBoosting")

    track_error.unit = "held-out error"  # type: ignore[attr-defined]
