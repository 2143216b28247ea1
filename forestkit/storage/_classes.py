"""The only classes that a saved model can hold, by their names in the format."""

from typing import Any

from sklearn import linear_model

from forestkit import adaboost, boosting, cascade, forest, stacking, tree
from forestkit._data.schema import Lookup, Schema
from forestkit.criteria import FromLoss
from forestkit.forest._bootstrap import Bootstrap
from forestkit.forest._quantiles import Roster, Targets
from forestkit.vision import Detector
from forestkit.vision._records import Window


def _by_name(*kinds: Any) -> dict[str, Any]:
    return {kind.__name__: kind for kind in kinds}


ESTIMATORS = _by_name(
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    forest.RandomForestClassifier,
    forest.RandomForestRegressor,
    forest.ExtraTreesClassifier,
    forest.ExtraTreesRegressor,
    boosting.GradientBoostingClassifier,
    boosting.GradientBoostingRegressor,
    boosting.GradientBoostingRanker,
    adaboost.AdaBoostClassifier,
    cascade.CascadeClassifier,
    stacking.StackingClassifier,
    stacking.StackingRegressor,
    Detector,
)
LINEAR_MODELS = _by_name(
    linear_model.LogisticRegression,
    linear_model.LinearRegression,
    linear_model.Ridge,
    linear_model.RidgeCV,
)
"""The usual second stages of a stack. They predict from their coefficients alone."""

CONFIGURED = ESTIMATORS | LINEAR_MODELS | _by_name(FromLoss)
"""These are made with their defaults, and then given their attributes."""

RECORDS = _by_name(Schema, Lookup, Bootstrap, Roster, Targets, cascade.Stage, Window)
