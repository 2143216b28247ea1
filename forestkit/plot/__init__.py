"""Pictures of fitted models. They need matplotlib: `pip install 'forestkit[plot]'`.

Each function draws on the axes that it is given, or on those of a new figure, and returns them.
"""

from forestkit.plot._features import decision_boundary, importances, partial_dependence
from forestkit.plot._stages import boosting_stages, cascade_funnel, training_curves
from forestkit.plot._tree import tree

__all__ = [
    "boosting_stages",
    "cascade_funnel",
    "decision_boundary",
    "importances",
    "partial_dependence",
    "training_curves",
    "tree",
]
