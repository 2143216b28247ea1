"""The compiled engine: growing trees, and predicting with them."""

from typing import TYPE_CHECKING, Any

from forestkit._native import isa

if TYPE_CHECKING:
    from forestkit._engine import _grow as grow
    from forestkit._engine import _predict as predict
else:
    grow = isa.load("forestkit._engine._grow")
    predict = isa.load("forestkit._engine._predict")

__all__ = ["grow", "predict", "restore_ensemble"]


def restore_ensemble(*arguments: Any) -> "predict.Ensemble":
    """What pickles name, since the class lives in a module that depends on the processor."""
    return predict.Ensemble(*arguments)
