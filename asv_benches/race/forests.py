"""The same tree, random forest and extra trees in each library."""

import math
from dataclasses import replace
from functools import partial
from types import ModuleType

import numpy as np
import sklearn.tree

from ..suite.data import predict
from .contest import OURS, Case, Contestant, Model
from .yggdrasil import train, ydf_model

TREES = 20


def _max_features(case: Case) -> int:
    """Return scikit-learn's default as a count, which every library reads alike."""
    n_features = case.data.X.shape[1]
    return math.isqrt(n_features) if case.data.n_classes else n_features


def _tree(module: ModuleType, case: Case) -> Model:
    kind = getattr(module if module.__name__ == OURS else sklearn.tree, "DecisionTree" + case.kind)
    estimator = kind(max_depth=case.data.max_depth, random_state=0)
    return Model(estimator.fit(case.data.X, case.data.y), partial(predict, estimator))


def _sklearn_style(module: ModuleType, case: Case, name: str = "RandomForest") -> Model:
    estimator = getattr(module, name + case.kind)(
        n_estimators=case.n_trees(TREES),
        max_depth=case.data.max_depth,
        max_features=_max_features(case),
        n_jobs=case.threads,
        random_state=0,
    )
    return Model(estimator.fit(case.data.X, case.data.y), partial(predict, estimator))


def _intelex(ensemble: ModuleType, case: Case, name: str = "RandomForest") -> Model:
    model = _sklearn_style(ensemble, case, name)
    # It silently hands scikit-learn whatever oneDAL cannot do, such as missing values.
    if not hasattr(model.estimator, "_onedal_estimator"):
        return replace(model, note="fell back to scikit-learn")
    if np.isnan(np.asarray(case.data.X_test)).any():
        return replace(model, note="fell back to scikit-learn to predict")
    return model


def _ydf(ydf: ModuleType, case: Case) -> Model:
    estimator = train(
        ydf,
        ydf.RandomForestLearner,
        case,
        num_trees=case.n_trees(TREES),
        max_depth=case.data.max_depth + 1 if case.data.max_depth else -1,  # it counts the root
        min_examples=1,
        num_candidate_attributes=_max_features(case),
        compute_oob_performances=False,
    )
    return ydf_model(estimator, case)


FORESTS = {
    each.name: each
    for each in (
        Contestant(OURS, _sklearn_style, boosted=False),
        Contestant("intelex", _intelex, boosted=False),
        Contestant("ydf", _ydf, boosted=False, slow=True),
        Contestant("scikit-learn", _sklearn_style, boosted=False, slow=True),
    )
}
TREE = [Contestant(library, _tree, boosted=False) for library in (OURS, "scikit-learn")]
EXTRA_TREES = [
    replace(each, fit=partial(each.fit, name="ExtraTrees"), slow=False)  # type: ignore[call-arg]
    for each in FORESTS.values()
    if each.library != "ydf"
]
