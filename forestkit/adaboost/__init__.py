"""AdaBoost: trees on rows that weigh more, the more often earlier trees got them wrong."""

from forestkit.adaboost._estimator import AdaBoostClassifier

__all__ = ["AdaBoostClassifier"]
