"""The estimators that scikit-learn and forestkit both have, with the same parameters."""

from typing import Any

from sklearn import ensemble, tree
from sklearn.base import clone

from forestkit import forest
from forestkit.tree import DecisionTreeClassifier, DecisionTreeRegressor

TWINS: dict[Any, Any] = {
    DecisionTreeClassifier: tree.DecisionTreeClassifier,
    DecisionTreeRegressor: tree.DecisionTreeRegressor,
    forest.ExtraTreesClassifier: ensemble.ExtraTreesClassifier,
    forest.ExtraTreesRegressor: ensemble.ExtraTreesRegressor,
    forest.RandomForestClassifier: ensemble.RandomForestClassifier,
    forest.RandomForestRegressor: ensemble.RandomForestRegressor,
}


def shared_parameters(model: Any, kind: Any) -> dict[str, Any]:
    """Copies of those that the other class takes too. A plugin has no twin."""
    given, taken = model.get_params(deep=False), kind().get_params()
    return {
        name: clone(value, safe=False)
        for name, value in given.items()
        if name in taken and not hasattr(value, "get_params")
    }
