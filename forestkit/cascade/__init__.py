"""Cascades: stages of boosted trees, each of which sees only what the earlier ones let through."""

from forestkit.cascade._estimator import CascadeClassifier
from forestkit.cascade._stage import Stage

__all__ = ["CascadeClassifier", "Stage"]
