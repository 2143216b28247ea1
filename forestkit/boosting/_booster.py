"""The one boosting loop."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from forestkit import criteria, losses
from forestkit._data.coding import Binning, code_features
from forestkit._data.inputs import check_columns, check_target, check_weights
from forestkit._data.table import ArrayTable, Table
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
from forestkit.boosting._target_statistics import TargetStatistics, many_levelled
from forestkit.criteria import Criterion, Newton
from forestkit.losses import Loss
from forestkit.losses._links import INVERSE_LINKS
from forestkit.tree import DecisionTreeRegressor, Tree
from forestkit.tree._limits import (
    ENSEMBLE_RULES,
    LIMIT_RULES,
    interaction_groups,
    limits_of,
    row_count,
)
from forestkit.tree._model import TreeModel, key_of, normalised
from forestkit.tree._progress import Progress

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
        "target_statistics": [BOOLEAN],
        "max_category_pairs": [integer(0)],
        "verbose": [BOOLEAN, integer(0)],
    }
    _task: ClassVar[str]
    n_estimators_: int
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
    min_samples_leaf: float
    target_statistics: bool
    max_category_pairs: int
    random_state: RandomState

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> Self:
        """Grow the trees. `columns` are the extra per-row arrays that the plugins declare."""
        with self._fitting(X, y) as progress:
            self.loss_ = self._checked_loss()
            features = self._learn_features(X)
            (target,) = check_target(self, y, len(features), multi_output=False)
            target, weight = self._read_target(target, check_weights(sample_weight, len(features)))
            work = len(features) * features.n_features * self.loss_.n_outputs(target)
            with Team(min(thread_count(self.n_jobs), 1 + work // _VALUES_PER_THREAD)) as team:
                self._boost(
                    features,
                    target,
                    weight,
                    check_columns(columns, self._columns(), len(features)),
                    team,
                    progress,
                )
        return self

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the gain of all splits."""
        gains = (tree.feature_gains() for tree in self._fitted_ensemble().trees)
        return normalised(self._schema.by_column(sum(gains, np.zeros(self._schema.n_features))))

    @property
    def estimators_(self) -> Array:
        """The trees, of shape (n_estimators_, n_trees_per_iteration_). Their values are shrunk."""
        members = np.empty(len(self._fitted_ensemble().trees), object)
        schema = dataclasses.replace(self._schema, labels=None)
        for i, tree in enumerate(self._ensemble.trees):
            member = members[i] = DecisionTreeRegressor(criterion=self.criterion)
            member.n_features_in_, member.n_outputs_, member._schema = (
                self.n_features_in_,
                1,
                schema,
            )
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
        self,
        X: Table,
        y: Array,
        weight: Floats | None,
        columns: Columns,
        team: Team,
        progress: Progress,
    ) -> None:
        n_rows, key = len(X), key_of(self.random_state)
        bin_key, validation_key, sample_key, tree_key = (grow.derive_key(key, i) for i in range(4))
        self.l2_regularization_ = self._penalty(weight)
        criterion, step = self._criterion_and_step()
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
        gradients = Gradients(self.loss_, y, weight, columns)
        source = self._code(X, gradients, active, bin_key, team)
        limits = limits_of(self, n_rows, origins=self._schema.origins[source.columns])
        if limits.monotone is not None and gradients.n_outputs > 1:
            raise ValueError("monotonic_cst needs a single output, or two classes.")
        if self.early_stopping:
            stopping = EarlyStopping(gradients, rows, held_weight, self.n_iter_no_change, self.tol)
        rounds = Rounds(source, gradients, criterion, step, limits, self.learning_rate, team)

        trees: list[Tree] = []
        self.n_trees_per_iteration_ = gradients.n_outputs

        def fitted() -> dict[str, Any]:
            n_rounds = stopping.best_round if stopping else len(trees) // gradients.n_outputs
            kept = trees[: n_rounds * gradients.n_outputs]
            return {
                "n_estimators_": n_rounds,
                "validation_score_": -np.array(stopping.losses if stopping else []),
                "_ensemble": predict.Ensemble(kept, gradients.baseline, source.n_columns),
            }

        progress.start(self.n_estimators)
        for i in range(self.n_estimators):
            step_context = progress.begin_step("round")
            sample = subsample(grow.derive_key(sample_key, i), self.subsample, n_rows, active)
            trees += rounds.run(grow.derive_key(tree_key, i), sample)
            is_over = stopping and stopping.is_over()
            if progress.end_step(step_context, fitted) or is_over:
                break
        vars(self).update(fitted())

    def _code(
        self, X: Table, gradients: Gradients, active: Array | None, key: int, team: Team
    ) -> "grow.Source":
        """The columns, and after them any target statistics, which the schema gets to keep."""
        binning = None
        if self.max_bins is not None:
            rows = rows_for_bins(key, len(X), active)
            binning = Binning(min(self.max_bins, len(X)), rows, gradients.weight)
        summarised = many_levelled(self._schema) if self.target_statistics else []
        sets = {i: v for i, v in self._schema.categories.items() if i not in summarised}
        parts: list[Any] = code_features(X, sets, binning, team)
        if summarised:
            groups, lookups = interaction_groups(self), []
            gradients.update(team, team.size)
            for lookup, values in TargetStatistics(self._schema, X, gradients, key).features(
                self.max_category_pairs,
                lambda a, b: groups is None or groups[:, [a]].multiply(groups[:, [b]]).nnz > 0,
            ):
                lookups.append(lookup)
                parts += code_features(ArrayTable(values), {}, binning, team)
            self._schema = dataclasses.replace(self._schema, lookups=tuple(lookups))
        return grow.Source(parts, row_count(self.min_samples_leaf, len(X)))

    def _raw(self, X: ArrayLike) -> Floats:
        """In the shape that losses take."""
        scores = self._scores(X)
        return scores.ravel() if self.n_trees_per_iteration_ == 1 else scores.T
