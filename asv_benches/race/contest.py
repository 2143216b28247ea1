"""The terms of the race: who runs, on what, and with which result."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from ..suite.data import Dataset, held_out_error

OURS = "forestkit"
# The module that each library is imported as. Imports wait until a library is needed, so that
# any may be missing and the memory job's process loads only the one that it measures.
LIBRARIES = {
    OURS: "forestkit",
    "lightgbm": "lightgbm",
    "xgboost": "xgboost",
    "catboost": "catboost",
    "scikit-learn": "sklearn.ensemble",
    "intelex": "sklearnex.ensemble",
    "onedal": "daal4py.mb",
    "ydf": "ydf",
}


Error = Callable[[Dataset, np.ndarray], float]


def load(library: str) -> ModuleType:
    return importlib.import_module(LIBRARIES[library])


@dataclass(frozen=True)
class Model:
    estimator: Any
    predict: Callable[[np.ndarray], np.ndarray]  # probabilities or values
    note: str = ""


@dataclass(frozen=True)
class Contestant:
    library: str
    fit: Callable[[ModuleType, "Case"], Model]
    boosted: bool
    variant: str = ""
    slow: bool = False  # takes minutes on a million rows or more
    on_codes: bool = False  # is handed a frame's ordinal codes, made off the clock
    error: "Error | None" = None  # in place of the task's usual one

    @property
    def name(self) -> str:
        return self.library + self.variant


@dataclass
class Case:
    """One set at one thread count. It keeps its models, so that later jobs need not refit."""

    data: Dataset
    threads: int
    models: dict[Contestant, Model] = field(default_factory=dict)
    errors: dict[Contestant, float] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return "Classifier" if self.data.n_classes else "Regressor"

    def n_trees(self, usual: int) -> int:
        return min(usual, self.data.max_trees or usual)

    def fit(self, contestant: Contestant) -> Model:
        return contestant.fit(
            load(contestant.library), Case(self.data_for(contestant), self.threads, self.models)
        )

    def data_for(self, contestant: Contestant) -> Dataset:
        return self.data.coded if contestant.on_codes and self.data.coded else self.data

    def model(self, contestant: Contestant) -> Model:
        if contestant not in self.models:
            self.models[contestant] = self.fit(contestant)
        return self.models[contestant]

    def error(self, contestant: Contestant) -> float:
        if contestant not in self.errors:
            data = self.data_for(contestant)
            error = contestant.error or partial(held_out_error, boosted=contestant.boosted)
            self.errors[contestant] = error(data, self.model(contestant).predict(data.X_test))
        return self.errors[contestant]


@dataclass
class Result:
    """A contestant's cost (lower is better) on one job; without one, the note says why."""

    cost: float | None = None
    error: float | None = None
    runs: int = 0
    note: str = ""
