"""Fitting and predicting with each loss, option, plugin, kind of input and kind of ensemble."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

import forestkit as fk

from .data import N_FEATURES, synthetic

N_ROWS = 20_000


class NumpyGini(fk.criteria.ClassificationCriterion):
    def impurity(self, shares: np.ndarray) -> np.ndarray:
        return 1 - (shares**2).sum(axis=0)


class NumpySquaredError(fk.losses.PointwiseLoss):
    def loss(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return (raw - y) ** 2 / 2

    def gradient(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, float]:
        return raw - y, 1.0


def _booster(kind: type = fk.GradientBoostingRegressor, **parameters: Any) -> Any:
    return kind(**{"n_estimators": 30, "early_stopping": False, "random_state": 0} | parameters)


def _forest(kind: type = fk.RandomForestRegressor, **parameters: Any) -> Any:
    return kind(**{"n_estimators": 5, "max_features": "sqrt", "random_state": 0} | parameters)


class _Cases:
    """Times each of a subclass's `models` on one thread."""

    models: ClassVar[dict[str, Any]]
    n_classes = 0
    param_names: tuple[str, ...] = ("case",)

    def __init_subclass__(cls) -> None:
        cls.params = vars(cls).get("params", list(cls.models))

    def setup(self, case: str, *form: str) -> None:
        data = synthetic(N_ROWS, self.n_classes)
        self.X, self.y = self.convert(data.X, *form), data.y
        if not self.n_classes:
            self.y = np.exp(self.y / 4)  # positive, as some losses need
        self.model = self.models[case]
        self.model.set_params(**{key: 1 for key in self.model.get_params() if "n_jobs" in key})
        self.time_fit()

    def convert(self, X: np.ndarray, *form: str) -> Any:
        return X

    def time_fit(self, *_: str) -> None:
        self.model.fit(self.X, self.y)

    def time_predict(self, *_: str) -> None:
        self.model.predict(self.X)


class Losses(_Cases):
    models: ClassVar = {
        name: _booster(loss=name)
        for name in ("absolute_error", "quantile", "huber", "poisson", "gamma", "tweedie")
    }


class Ranking(_Cases):
    models: ClassVar = {"lambdarank": _booster(fk.GradientBoostingRanker)}
    n_classes = 5

    def time_fit(self, *_: str) -> None:
        self.model.fit(self.X, self.y, group=np.arange(N_ROWS) // 50)


class BoostingOptions(_Cases):
    models: ClassVar = {
        "defaults": fk.GradientBoostingRegressor(learning_rate=0.3, random_state=0),
        "depthwise": _booster(grow_policy="depthwise", max_depth=6),
        "symmetric": _booster(grow_policy="symmetric"),
        "ordered": _booster(ordered=True),
        "subsample": _booster(subsample=0.5, max_features=0.5),
        "goss": _booster(sampling="goss"),
        "random": _booster(splitter="random"),
        "constraints": _booster(monotonic_cst=[1] * N_FEATURES, interaction_cst="pairwise"),
        "exact": _booster(max_bins=None, n_estimators=5),
    }


class ForestOptions(_Cases):
    models: ClassVar = {
        "binned": _forest(max_bins=64),
        "honest": _forest(honest=True),
        "out-of-bag": _forest(n_estimators=30, max_depth=6, oob_score=True),
        "absolute_error": _forest(criterion="absolute_error", max_depth=6),
        "pruned": fk.DecisionTreeRegressor(max_depth=8, ccp_alpha="cv", random_state=0),
    }


class Quantiles(_Cases):
    models: ClassVar = {"forest": _forest(min_samples_leaf=10, keep_targets=True)}

    def time_predict(self, *_: str) -> None:
        self.model.predict_interval(self.X)


class Ensembles(_Cases):
    models: ClassVar = {
        **{
            f"adaboost-{name}": fk.AdaBoostClassifier(algorithm=name, random_state=0)
            for name in ("discrete", "real", "gentle")
        },
        "stack": fk.StackingClassifier(
            [
                ("forest", _forest(fk.RandomForestClassifier, n_estimators=20, max_depth=6)),
                ("booster", _booster(fk.GradientBoostingClassifier, n_estimators=5)),
            ]
        ),
        "vector-leaves": _booster(fk.GradientBoostingClassifier, vector_leaves=True),
    }
    n_classes = 3


class Plugins(_Cases):
    models: ClassVar = {
        "criterion": _forest(fk.RandomForestClassifier, criterion=NumpyGini()),
        "loss": _booster(loss=NumpySquaredError()),
        "loss-as-criterion": _forest(criterion=fk.criteria.FromLoss("squared_error"), max_depth=6),
    }
    n_classes = 2


def _mixed_columns(X: np.ndarray) -> dict[str, Any]:
    """Numbers with gaps, and text of a few categories and of hundreds."""
    columns: dict[str, Any] = {f"x{i}": np.where(x > 2, np.nan, x) for i, x in enumerate(X.T)}
    return columns | {"x0": X[:, 0].round().astype(str), "x1": X[:, 1].round(2).astype(str)}


FORMS = {
    "fortran-float64": lambda X: np.asfortranarray(X, np.float64),
    "pandas": lambda X: pd.DataFrame(_mixed_columns(X)),
    "polars": lambda X: pl.DataFrame(_mixed_columns(X)),
    "sparse": lambda X: sparse.csr_array(X * (X > 1.5)),
}


class Inputs(_Cases):
    models: ClassVar = {"booster": _booster(), "forest": _forest(max_depth=12)}
    params = (list(models), list(FORMS))
    param_names = ("case", "form")

    def convert(self, X: np.ndarray, *form: str) -> Any:
        return FORMS[form[0]](X)
