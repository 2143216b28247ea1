"""Gradient boosting: which targets each tree grows on."""

from forestkit.boosting._estimators import GradientBoostingClassifier, GradientBoostingRegressor

__all__ = ["GradientBoostingClassifier", "GradientBoostingRegressor"]
