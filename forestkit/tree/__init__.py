"""The one tree structure, and the single-tree estimators."""

from forestkit.tree._estimators import DecisionTreeClassifier, DecisionTreeRegressor
from forestkit.tree._tree import Tree

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "Tree"]
