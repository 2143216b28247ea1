"""Boosting that predicts a distribution for each row, and intervals from it."""

from forestkit_distributions._gaussian import Gaussian, PointwiseGaussian, prediction_interval

__all__ = ["Gaussian", "PointwiseGaussian", "prediction_interval"]
