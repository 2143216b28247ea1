"""The same grid search in each library, through its scikit-learn estimators."""

from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from sklearn.model_selection import GridSearchCV

from ..suite.data import predict
from .boosters import RATE, ROUNDS, shared_parameters
from .contest import OURS, Case, Contestant, Model
from .forests import TREES

_GRID = {"max_depth": [2, 3, 4, 5]}


def _search(module: ModuleType, case: Case, name: str, parameters: dict[str, Any]) -> Model:
    source, _, name = name.rpartition(".")
    estimator = getattr(import_module(source) if source else module, name + case.kind)(**parameters)
    if "n_jobs" in estimator.get_params():
        estimator.set_params(n_jobs=case.threads)
    search = GridSearchCV(estimator.set_params(random_state=0), _GRID, cv=3)
    return Model(search.fit(case.data.X, case.data.y), partial(predict, search))


def _searcher(library: str, name: str, boosted: bool = False, **parameters: Any) -> Contestant:
    return Contestant(library, partial(_search, name=name, parameters=parameters), boosted)


TREE_SEARCHES = [
    _searcher(OURS, "DecisionTree"),
    _searcher("scikit-learn", "sklearn.tree.DecisionTree"),
]
FOREST_SEARCHES = [
    _searcher(library, "RandomForest", n_estimators=TREES)
    for library in (OURS, "intelex", "scikit-learn")
]
BOOSTER_SEARCHES = [
    _searcher(
        OURS, "GradientBoosting", True, n_estimators=ROUNDS, subsample=1.0, **shared_parameters(31)
    ),
    _searcher("lightgbm", "LGBM", True, n_estimators=ROUNDS, learning_rate=RATE, verbosity=-1),
    _searcher("xgboost", "XGB", True, n_estimators=ROUNDS, learning_rate=RATE, min_child_weight=5),
    _searcher(
        "scikit-learn", "HistGradientBoosting", True, max_iter=ROUNDS, **shared_parameters(31)
    ),
]
