"""The one boosting loop."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from forestkit import criteria, losses
from forestkit._data.coding import code_exactly, code_in_bins
from forestkit._data.inputs import check_columns, check_training_data, check_weights
from forestkit._engine import grow, predict
from forestkit._native.threads import Team, thread_count
from forestkit._parameters import (
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Rules,
    between,
    integer,
    one_of,
    share,
)
from forestkit._plugin import Columns, check_task
from forestkit._typing import Array, Floats, RandomState
from forestkit.boosting._gradients import Gradients
from forestkit.boosting._rounds import Rounds
from forestkit.boosting._sampling import rows_for_bins, subsample, validation_rows
from forestkit.boosting._stopping import EarlyStopping
from forestkit.criteria import Criterion, Newton
from forestkit.losses import Loss
from forestkit.losses._links import INVERSE_LINKS
from forestkit.tree import DecisionTreeRegressor, Tree
from forestkit.tree._limits import ENSEMBLE_RULES, LIMIT_RULES, limits_of
from forestkit.tree._model import TreeModel, key_of, normalised

_VALUES_PER_THREAD = 5_000


class Booster(TreeModel):
    _rules: ClassVar[Rules] = {
        **LIMIT_RULES,
        **ENSEMBLE_RULES,
        "learning_rate": [POSITIVE],
        "subsample": [between(0, 1, "(]")],
        "l2_regularization": [NON_NEGATIVE, one_of("auto")],
        "max_bins": [NONE, integer(2)],
        "early_stopping": [BOOLEAN],
        "validation_fraction": [share("()"), integer(1)],
        "n_iter_no_change": [integer(1)],
        "tol": [NON_NEGATIVE],
    }
    _task: ClassVar[str]
    loss: str | Loss
    n_estimators: int
    learning_rate: float
    subsample: float
    l2_regularization: float | str
    max_bins: int | None
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    tol: float
    random_state: RandomState

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> Self:
        """Grow the trees. `columns` are the extra per-row arrays that the plugins declare."""
        with self._fitting():
            self.loss_ = self._checked_loss()
            features, (target,) = check_training_data(self, X, y, multi_output=False)
            target, weight = self._read_target(target, check_weights(sample_weight, len(features)))
            work = features.size * self.loss_.n_outputs(target)
            with Team(min(thread_count(self.n_jobs), 1 + work // _VALUES_PER_THREAD)) as team:
                self._boost(
                    features,
                    target,
                    weight,
                    check_columns(columns, self._columns(), len(features)),
                    team,
                )
        return self

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the gain of all splits."""
        gains = (tree.feature_gains() for tree in self._fitted_ensemble().trees)
        return normalised(sum(gains, np.zeros(self.n_features_in_)))

    @property
    def estimators_(self) -> Array:
        """The trees, of shape (n_estimators_, n_trees_per_iteration_). Their values are shrunk."""
        members = np.empty(len(self._fitted_ensemble().trees), object)
        for i, tree in enumerate(self._ensemble.trees):
            member = members[i] = DecisionTreeRegressor(criterion=self.criterion)
            member.n_features_in_, member.n_outputs_ = self.n_features_in_, 1
            member._adopt([tree])
        return members.reshape(self.n_estimators_, self.n_trees_per_iteration_)

    def _read_target(self, y: Array, weight: Floats | None) -> tuple[Array, Floats | None]:
        return y, weight

    def _columns(self) -> tuple[str, ...]:
        return (*super()._columns(), *losses.get(self.loss).columns)

    def _strata(self, y: Array) -> Array:
        return np.zeros(len(y), np.int8)

    def _checked_loss(self) -> Loss:
        loss = clone(losses.get(self.loss))
        check_task(loss, f"loss {self.loss!r}", self._task, type(self).__name__)
        if loss.link not in INVERSE_LINKS:
            raise ValueError(f"The link of the loss {loss!r} must be one of {list(INVERSE_LINKS)}.")
        return loss

    def _penalty(self, weight: Floats | None) -> float:
        if not isinstance(self.l2_regularization, str):
            return self.l2_regularization
        # Weights that sum to one would be swamped by a penalty of one.
        return 1.0 if weight is None else min(1.0, float(weight.sum() / np.count_nonzero(weight)))

    def _criterion_and_step(self) -> tuple[Criterion, Newton]:
        criterion = clone(criteria.get(self.criterion))
        check_task(
            criterion,
            f"criterion {self.criterion!r}",
            "regression",
            "boosting, whose trees fit residuals",
        )
        if not isinstance(criterion, Newton):
            return criterion, Newton(self.l2_regularization_)
        if criterion.l2_regularization is None:
            criterion.l2_regularization = self.l2_regularization_
        return criterion, criterion

    def _boost(
        self, X: Array, y: Array, weight: Floats | None, columns: Columns, team: Team
    ) -> None:
        n_rows, key = len(X), key_of(self.random_state)
        bin_key, validation_key, sample_key, tree_key = (grow.derive_key(key, i) for i in range(4))
        self.l2_regularization_ = self._penalty(weight)
        criterion, step = self._criterion_and_step()
        limits = limits_of(self, n_rows)
        stopping = None
        if self.early_stopping:
            # Held-out rows stay where they are, without weight, and ride along with the others.
            rows = validation_rows(
                validation_key, self.validation_fraction, self._strata(y), weight
            )
            held_weight = None if weight is None else weight[rows]
            weight = np.ones(n_rows) if weight is None else weight.copy()
            weight[rows] = 0
        active = None if weight is None or weight.all() else weight > 0
        if self.max_bins is None:
            coded = code_exactly(X, team)
        else:
            binned = rows_for_bins(bin_key, n_rows, active)
            coded = code_in_bins(X, binned, weight, min(self.max_bins, n_rows), team)
        gradients = Gradients(self.loss_, y, weight, columns)
        if limits.monotone is not None and gradients.n_outputs > 1:
            raise ValueError("monotonic_cst needs a single output, or two classes.")
        if self.early_stopping:
            stopping = EarlyStopping(gradients, rows, held_weight, self.n_iter_no_change, self.tol)
        rounds = Rounds(coded, gradients, criterion, step, limits, self.learning_rate, team)

        trees: list[Tree] = []
        for i in range(self.n_estimators):
            sample = subsample(grow.derive_key(sample_key, i), self.subsample, n_rows, active)
            trees += rounds.run(grow.derive_key(tree_key, i), sample)
            if stopping and stopping.is_over():
                break

        self.n_trees_per_iteration_ = gradients.n_outputs
        self.n_estimators_ = stopping.best_round if stopping else self.n_estimators
        self.validation_score_ = -np.array(stopping.losses if stopping else [])
        del trees[self.n_estimators_ * gradients.n_outputs :]
        self._ensemble = predict.Ensemble(trees, gradients.baseline, self.n_features_in_)

    def _raw(self, X: ArrayLike) -> Floats:
        """In the shape that losses take."""
        scores = self._scores(X)
        return scores.ravel() if self.n_trees_per_iteration_ == 1 else scores.T
