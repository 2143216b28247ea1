"""What the boosting estimators share: reading a fit's arguments, and raw scores."""

import contextlib
import copy
from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from forestkit import losses
from forestkit._data.features import read_features
from forestkit._data.inputs import check_columns, check_target, check_weights
from forestkit._data.table import ArrayTable, Table
from forestkit._native.threads import Team
from forestkit._plugin import Columns, check_task
from forestkit._typing import Array, Floats, RandomState
from forestkit.boosting._defaults import Problem, choose
from forestkit.boosting._rows import Rows, check_offset
from forestkit.boosting._rules import BOOSTING_RULES
from forestkit.boosting._site import LocalSite, Site
from forestkit.boosting._splitting import Holdout
from forestkit.boosting._start import in_loss_shape
from forestkit.boosting._training import Data, Earlier, Training
from forestkit.losses import Loss
from forestkit.losses._links import INVERSE_LINKS
from forestkit.tree import DecisionTreeRegressor
from forestkit.tree._model import TreeModel, key_of, normalised
from forestkit.tree._progress import Progress


class Booster(TreeModel):
    _rules = BOOSTING_RULES
    _task: ClassVar[str]
    # Under metadata routing, whatever is passed by these names arrives.
    __metadata_request__fit: ClassVar = {"offset": True, "groups": True}
    __metadata_request__score: ClassVar = {"offset": True}
    loss: str | Loss
    n_estimators: Any
    offset_column: int | str | None
    validation_splitter: Any
    vector_leaves: bool
    warm_start: bool
    random_state: RandomState
    loss_: Loss
    n_estimators_: int
    n_trees_per_iteration_: int
    _baselines: Floats
    _shape: str
    _choices: dict[str, Any]

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        offset_val: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> Self:
        """Grow the trees.

        `offset` adds to the raw scores, and `groups` stay whole in the inner validation split.
        `columns` are the extra per-row arrays that the plugins declare. `X_val`, `y_val` and the
        `_val` twin of each per-row argument take the place of the inner split.
        """
        with self._fitting(X, y) as progress:
            earlier = self._earlier_fit()
            given: dict[str, Any] = {"sample_weight": sample_weight, "offset": offset} | columns
            twins = {name: given.pop(f"{name}_val", None) for name in self._plugin_columns()}
            twins |= {"sample_weight": sample_weight_val, "offset": offset_val}
            has_offset = offset is not None and "offset" not in self._plugin_columns()
            with self._site(X, y, given, groups is not None, earlier, has_offset) as site:
                held = self._read_validation(X_val, y_val, twins)
                self._train(site, groups, held, earlier, progress)
        return self

    def predict_raw(self, X: ArrayLike, offset: ArrayLike | None = None) -> Floats:
        """Return the scores before the loss's link, with a column for each if there are several."""
        return self._raw(X, offset).T

    def staged_predict_raw(self, X: ArrayLike, offset: ArrayLike | None = None) -> Iterator[Floats]:
        """Yield `predict_raw` after each round."""
        return (raw.T for raw in self._staged_raw(X, offset))

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gain of all splits."""
        gains = (tree.feature_gains() for tree in self._fitted_ensemble().trees)
        return normalised(self._schema.by_column(sum(gains, np.zeros(self._schema.n_features))))

    @property
    def estimators_(self) -> Array:
        """The trees, shaped `(n_estimators_, n_trees_per_iteration_)`. Their values are shrunk."""
        members = np.empty(len(self._fitted_ensemble().trees), object)
        for i, tree in enumerate(self._ensemble.trees):
            members[i] = self._as_member(DecisionTreeRegressor(criterion=self.criterion), tree)
        return members.reshape(self.n_estimators_, self.n_trees_per_iteration_)

    @contextlib.contextmanager
    def _site(
        self,
        X: Any,
        y: Any,
        given: dict[str, Any],
        has_groups: bool,
        earlier: Earlier | None,
        has_offset: bool,
    ) -> Iterator[Site]:
        table = self._begin(X, earlier, has_offset)
        rows = self._read_rows(table, y, given, "", earlier is None)
        yield LocalSite(self, X, table, rows, has_groups)

    def _train(
        self,
        site: Site,
        groups: Any,
        held: Data | None,
        earlier: Earlier | None,
        progress: Progress,
    ) -> None:
        holdout = Holdout(site.panel, self._strata(site.panel.rows.y), groups, self._key)
        is_own = held is not None or self.validation_splitter is not None
        booster = self._choose(holdout.problem(is_own), earlier is not None)
        splits = [None] if held else holdout.splits(booster, site.given, self._as_given)
        with Team(site.n_threads) as team:
            training = Training(booster, site, splits, earlier, team)
            for model, split in enumerate(splits):
                if split is not None:
                    training.watch("validation_score_", model, split.held)
            if held is not None:
                training.watch_apart("validation_score_", held)
            if held or splits[0]:
                training.watch("train_score_", 0, holdout.scored_training_rows(splits[0]))
            training.run(progress)
        self.__dict__.update(training.fitted())

    def _plugin_columns(self) -> tuple[str, ...]:
        return (*super()._columns(), *losses.get(self.loss).columns)

    def _columns(self) -> tuple[str, ...]:
        return tuple(name + end for name in self._plugin_columns() for end in ("", "_val"))

    def _earlier_fit(self) -> Earlier | None:
        if not (self.warm_start and hasattr(self, "_ensemble")):
            return None
        if self.n_estimators != "auto" and self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"n_estimators is {self.n_estimators}, but warm_start keeps {self.n_estimators_}."
            )
        return Earlier(self._ensemble.trees, self._baselines, self.n_estimators_)

    def _begin(self, X: Any, earlier: Earlier | None, has_offset: bool) -> Table:
        """Settle the loss, the columns and the key, unless an earlier fit has."""
        loss = clone(losses.get(self.loss))
        check_task(loss, f"loss {self.loss!r}", self._task, type(self).__name__)
        if loss.link not in INVERSE_LINKS:
            raise ValueError(f"The link of the loss {loss!r} must be one of {list(INVERSE_LINKS)}.")
        fixed = ("vector_leaves", "offset_column", "monotonic_cst")
        shape = ", ".join([f"loss={loss!r}", *(f"{name}={getattr(self, name)}" for name in fixed)])
        shape += f", and {'an' if has_offset else 'no'} offset"
        self._needs_offset = has_offset
        if earlier is not None:
            if shape != self._shape:
                raise ValueError(f"warm_start needs the earlier fit's {self._shape}.")
            return read_features(self, self._schema, X, as_table=True)  # type: ignore[return-value]
        self.loss_, self._key, self._shape = loss, key_of(self.random_state), shape
        table = self._learn_features(X)
        self._offset_column = self._find_offset_column()
        return table

    def _find_offset_column(self) -> int | None:
        named, labels = self.offset_column, self._schema.labels or []
        if named is None:
            return None
        column = named if isinstance(named, Integral) else [*labels, named].index(named)
        if column >= (self.n_features_in_ if isinstance(named, Integral) else len(labels)):
            raise ValueError(f"offset_column is {named!r}, which is not a column of X.")
        if column in self._schema.kinds:
            raise ValueError(f"offset_column must hold numbers, not {self._schema.kinds[column]}.")
        return int(column)

    def _read_rows(
        self, table: Table, y: Any, given: dict[str, Any], suffix: str, is_first: bool
    ) -> Rows:
        weight = check_weights(given.pop("sample_weight"), len(table))
        target = check_target(self, y, len(table), multi_output=self._task != "ranking")
        target, weight = self._read_target(target, weight, is_first)
        n_outputs = self.loss_.n_outputs(target)
        self._n_outputs: int = n_outputs if is_first else self._n_outputs
        return Rows(target, weight, *self._read_extras(table, given, suffix))

    def _read_extras(
        self, table: Table, given: dict[str, Any], suffix: str
    ) -> tuple[Floats | None, Columns]:
        """The offset, and the plugins' columns."""
        needed = self._plugin_columns()
        # A plugin that has a column of that name applies it in its own way.
        offset = None if "offset" in needed else given.pop("offset")
        named = check_columns(
            {name + suffix: column for name, column in given.items()},
            [name + suffix for name in needed],
            len(table),
        )
        columns = {name: named[name + suffix] for name in needed}
        return self._offset(table, offset, "offset" + suffix), columns

    def _read_target(
        self, y: Array, weight: Floats | None, is_first: bool
    ) -> tuple[Array, Floats | None]:
        if not is_first and len(y) != self.n_outputs_:
            raise ValueError(f"y has {len(y)} columns here, and {self.n_outputs_} in the fit.")
        self.n_outputs_: int = len(y)
        return in_loss_shape(y), weight

    def _as_given(self, y: Array) -> Array:
        return y.T

    def _strata(self, y: Array) -> Array | None:
        """Counts that are nearly all zero are as thin as a rare class."""
        is_counts = self.loss_.link == "log" and y.ndim == 1 and 2 * np.count_nonzero(y) < len(y)
        return (y != 0).astype(np.int8) if is_counts else None

    def _read_validation(self, X: Any, y: Any, twins: dict[str, Any]) -> Data | None:
        if X is None:
            if lone := [name for name, a in (twins | {"y": y}).items() if a is not None]:
                raise ValueError(f"{lone[0]}_val needs X_val.")
            return None
        if self.validation_splitter is not None:
            raise ValueError("Pass X_val or validation_splitter, not both.")
        if twins["offset"] is not None and not (
            self._needs_offset or "offset" in self._plugin_columns()
        ):
            raise ValueError("offset_val needs offset.")
        try:
            table: Any = read_features(self, self._schema, X, as_table=True)
            return Data(X, table, self._read_rows(table, y, twins, "_val", False))
        except ValueError as error:
            raise ValueError(f"In X_val, y_val and their like: {error}") from error

    def _choose(self, problem: Problem, is_warm: bool) -> Any:
        """A copy in which each "auto" is settled, as the earlier fit had it if this one is warm."""
        choices = choose(self, problem)
        if is_warm:
            automatic = [name for name in choices if getattr(self, name, "auto") == "auto"]
            choices |= {name: self._choices[name] for name in automatic}
            choices["early_stopping"] |= (
                problem.has_own_validation and "early_stopping" in automatic
            )
        self._choices = choices
        self.__dict__.update({f"{name}_": value for name, value in choices.items()})
        booster = copy.copy(self)
        booster.__dict__.update(choices)
        return booster

    def _offset(self, features: Table | Array, offset: Any, name: str = "offset") -> Floats | None:
        """The given offset plus that in X, with a row for each output or one for all."""
        if offset is None and self._needs_offset:
            raise ValueError(
                f"The fit had an offset, so this needs {name} too. To have scorers and "
                "cross-validation pass it, make it a column of X and name that in offset_column."
            )
        if offset is not None:
            offset = check_offset(offset, len(features), self._n_outputs, name)
        if self._offset_column is None:
            return offset
        table = features if isinstance(features, Table) else ArrayTable(features)
        column = table.read(slice(None), slice(self._offset_column, self._offset_column + 1))
        column = check_offset(column, len(table), 1, "offset_column")
        return column if offset is None else column + offset

    def _raw(self, X: ArrayLike, offset: ArrayLike | None) -> Floats:
        """In the shape that losses take."""
        features = self._read_features(X)
        shift = self._offset(features, offset)
        raw = self._scores_of(features).T
        return in_loss_shape(raw if shift is None else raw + shift)

    def _staged_raw(self, X: ArrayLike, offset: ArrayLike | None) -> Iterator[Floats]:
        features = self._read_features(X)
        shift = self._offset(features, offset)
        for scores in self._staged_sums_of(features, self.n_trees_per_iteration_):
            yield in_loss_shape(scores.T if shift is None else scores.T + shift)
