"""Losses say what gradient boosting minimises. `docs/plugins.md` shows how to write one."""

from forestkit._registry import Registry
from forestkit.losses._builtin import Exponential, LogLoss, SquaredError
from forestkit.losses._contract import Loss, Objective, PointwiseLoss

__all__ = [
    "Exponential",
    "LogLoss",
    "Loss",
    "Objective",
    "PointwiseLoss",
    "SquaredError",
    "get",
    "names",
]

_registry = Registry("forestkit.losses", "loss", Loss)
get = _registry.get
names = _registry.names
