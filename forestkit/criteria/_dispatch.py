"""Decides whether a criterion runs through its kernel or through its NumPy methods."""

from forestkit._plugin import overrides
from forestkit.criteria._contract import Criterion, Kernel

_MATHEMATICS = (
    "statistics",
    "impurity",
    "gain",
    "value",
    "cut_gains",
    "node_value",
    "node_impurity",
    "localise",
)


def _still_holds(criterion: Criterion, promise: str) -> bool:
    """Whether the mathematics is still that of the class which defined the attribute `promise`."""
    author = next(base for base in type(criterion).__mro__ if promise in vars(base))
    return not overrides(
        criterion, author, *(name for name in _MATHEMATICS if hasattr(author, name))
    )


def kernel_of(criterion: Criterion) -> Kernel | None:
    return criterion.kernel() if _still_holds(criterion, "kernel") else None


def is_symmetric(criterion: Criterion) -> bool:
    return getattr(criterion, "symmetric", False) and _still_holds(criterion, "symmetric")
