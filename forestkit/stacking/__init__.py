"""Stacking: a second stage that learns from the first's predictions for rows it did not see."""

from forestkit.stacking._estimators import StackingClassifier, StackingRegressor

__all__ = ["StackingClassifier", "StackingRegressor"]
