"""How some rows score after each round, and when that says to stop."""

import copy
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
    weights = {} if rows.weight is None else {"sample_weight": rows.weight}
    y, stand_in = booster._as_given(rows.y), copy.copy(booster)
    stand_in._ensemble = ensemble()

    def score(raw: Floats) -> float:
        def known_raw(other: Any, offset: Any) -> Floats:
            if other is X and offset is None:
                return raw.copy()
            stand_in._ensemble = ensemble()
            return type(stand_in)._raw(stand_in, other, offset)

        stand_in._raw = known_raw
        return float(scorer(stand_in, X, y, **weights))

    return score


class EarlyStopping:
    """Follows the validation score, from the baseline's on. NaN never counts as the best."""

    def __init__(self, patience: int, tol: float) -> None:
        self.patience, self.tol = patience, tol
        self.best_round, self.best = 0, -np.inf

    def is_over(self, n_rounds: int, score: float) -> bool:
        if score > self.best + self.tol:
            self.best_round, self.best = n_rounds, score
        return n_rounds - self.best_round >= self.patience
