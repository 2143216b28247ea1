"""How some rows score after each round, and when that says to stop."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from forestkit._plugin import PluginError
from forestkit._typing import Floats
from forestkit.boosting._rows import Rows
from forestkit.losses import Loss

Score = Callable[[Floats], float]
"""From raw scores, in the shape that losses take. Higher is better."""

_NEGLIGIBLE = 1e-3


def by_loss(loss: Loss, rows: Rows) -> Score:
    objective = loss.bind(
        rows.y, rows.weight, **{name: rows.columns[name] for name in loss.columns}
    )

    def score(raw: Floats) -> float:
        if (value := -float(objective.loss(raw))) != value:
            raise PluginError(f"{loss!r}.loss() returned NaN.")
        return value

    return score


def by_scorer(booster: Any, X: Any, rows: Rows, ensemble: Callable[[], Any]) -> Score:
    """The scorer gets a stand-in that knows X's raw scores, so that no tree is walked again."""
    scorer = check_scoring(booster, booster.scoring)
    takes = inspect.signature(scorer).parameters
    # scikit-learn's own scorers take weights among their other keywords.
    names = {*takes, "sample_weight"} if "kwargs" in takes else takes
    offered = rows.columns | {"sample_weight": rows.weight}
    keywords = {name: each for name, each in offered.items() if name in names and each is not None}
    y, stand_in = booster._as_given(rows.y), copy.copy(booster)
    stand_in._ensemble = ensemble()

    def score(raw: Floats) -> float:
        def known_raw(other: Any, offset: Any) -> Floats:
            if other is X and offset is None:
                return raw.copy()
            stand_in._ensemble = ensemble()
            return type(stand_in)._raw(stand_in, other, offset)

        stand_in._raw = known_raw
        try:
            return float(scorer(stand_in, X, y, **keywords))
        except ValueError as error:
            raise ValueError(
                f"scoring={booster.scoring!r} failed on {rows.count} rows, perhaps for lack of a "
                f"rare class, which scoring='loss' does without: {error}"
            ) from error

    return score


class EarlyStopping:
    """Follows the validation score, from the baseline's on. NaN never counts as the best."""

    def __init__(self, patience: int, tol: float | str) -> None:
        self.patience, self.tol = patience, tol
        self.best_round = 0
        self.bests: list[float] = []

    def is_over(self, score: float) -> bool:
        best = self.bests[-1] if self.bests else -np.inf
        if score > best + (0 if isinstance(self.tol, str) else self.tol):
            self.best_round, best = len(self.bests), score
        self.bests.append(best)
        if len(self.bests) <= self.patience:
            return False
        # A loss may have any constant added, which what it has fallen by does not show.
        scale = min(abs(best), best - self.bests[0]) if self.tol == "auto" else 0
        return not best - self.bests[-1 - self.patience] > _NEGLIGIBLE * scale
