"""Criteria score the splits of a tree. `docs/plugins.md` shows how to write one."""

from forestkit._registry import Registry
from forestkit.criteria._builtin import AbsoluteError, Entropy, Gini, Newton, Poisson, SquaredError
from forestkit.criteria._contract import (
    ClassificationCriterion,
    Criterion,
    Kernel,
    LocalCriterion,
    OrderedCriterion,
    Sums,
)
from forestkit.criteria._from_loss import FromLoss

__all__ = [
    "AbsoluteError",
    "ClassificationCriterion",
    "Criterion",
    "Entropy",
    "FromLoss",
    "Gini",
    "Kernel",
    "LocalCriterion",
    "Newton",
    "OrderedCriterion",
    "Poisson",
    "SquaredError",
    "Sums",
    "get",
    "names",
]

_registry = Registry("forestkit.criteria", "criterion", Criterion)
get = _registry.get
names = _registry.names
