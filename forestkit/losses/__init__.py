"""Losses say what gradient boosting minimises. `docs/plugins.md` shows how to write one."""

from forestkit._registry import Registry
from forestkit.losses._classification import Exponential, LogLoss
from forestkit.losses._contract import Loss, Objective, PointwiseLoss
from forestkit.losses._leaves import Leaves
from forestkit.losses._ranking import LambdaRank
from forestkit.losses._regression import AbsoluteError, Huber, Quantile, SquaredError
from forestkit.losses._tweedie import Gamma, Poisson, Tweedie

__all__ = [
    "AbsoluteError",
    "Exponential",
    "Gamma",
    "Huber",
    "LambdaRank",
    "Leaves",
    "LogLoss",
    "Loss",
    "Objective",
    "PointwiseLoss",
    "Poisson",
    "Quantile",
    "SquaredError",
    "Tweedie",
    "get",
    "names",
]

_registry = Registry("forestkit.losses", "loss", Loss)
get = _registry.get
names = _registry.names
