"""Scores sums of a model's trees, as a scorer would score the model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import check_scoring

from forestkit._data.inputs import check_columns
from forestkit._typing import Array, Floats, Integers
from forestkit.forest._bootstrap import Bootstrap
from forestkit.forest._forest import Forest
from forestkit.forest._out_of_bag import count_unseen
from forestkit.inspection._subject import Subject


class Score:
    """On all rows, or on those that some tree did not draw."""

    def __init__(
        self, subject: Subject, X: Any, y: Any, scoring: Any, columns: Any, out_of_bag: bool
    ) -> None:
        self.subject, self.X, self.scorer = subject, X, check_scoring(subject.model, scoring)
        self.bags = _bags_of(subject) if out_of_bag else None
        self.rows: slice | Integers = slice(None)
        self.divisor: Any = subject.ensemble.divisor
        if self.bags is not None:
            votes = count_unseen(self.bags, subject.n_rows)
            if not votes.any():
                raise ValueError("Every tree drew every row, so none is out of bag.")
            self.rows = slice(None) if votes.all() else np.flatnonzero(votes)
            self.divisor = votes[self.rows, np.newaxis]
        given = {"y": y} | columns
        given = check_columns(given, given, subject.n_rows)
        self.columns = {name: column[self.rows] for name, column in given.items()}
        self.y = self.columns.pop("y")
        self.is_default, self.is_checked = scoring is None, False
        self.shortcut: Callable[[Array], float] | None = None

    def __call__(self, sums: Floats, offset: Floats) -> float:
        scores = (sums[self.rows] + self.subject.ensemble.baseline) / self.divisor
        if offset.any():
            scores += offset
        model = self.subject.answering(self.X, scores)
        if self.is_default and not self.is_checked:
            # scikit-learn takes ten times as long to check y as to score it, and once will do.
            self.scorer(model, self.X, self.y, **self.columns)
            self.is_checked = True
            self.shortcut = _own_score(self.subject, self.y, self.columns.get("sample_weight"))
        if self.shortcut:
            return self.shortcut(model.predict(self.X))
        return self.scorer(model, self.X, self.y, **self.columns)


def _own_score(
    subject: Subject, y: Array, weight: Floats | None
) -> Callable[[Array], float] | None:
    """The model's `score` as a function of its predictions, if that is plain accuracy or R²."""
    model = subject.model
    if y.ndim > 1 or not model.score.__module__.startswith(("sklearn.", "forestkit.")):
        return None
    if is_classifier(model):
        return lambda predicted: np.average(predicted == y, weights=weight)
    if not is_regressor(model) or subject.n_outputs > 1:
        return None
    y = y.astype(np.float64)
    variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    if not variance:
        return None
    return lambda predicted: 1 - np.average((y - predicted) ** 2, weights=weight) / variance


def _bags_of(subject: Subject) -> Array:
    forest = subject.model
    bag = forest.estimators_[-1]._bag if isinstance(forest, Forest) else None
    if not isinstance(bag, Bootstrap):
        raise ValueError(
            "out_of_bag needs a forest with bootstrap=True. For others, pass held-out rows."
        )
    return forest._bags_of_rows(subject.table, "out_of_bag")
