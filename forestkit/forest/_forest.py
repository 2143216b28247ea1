"""The fit that all forests share."""

import copy
import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score, r2_score

from forestkit._data.inputs import weigh_classes
from forestkit._data.table import Table
from forestkit._engine import grow, predict
from forestkit._native.threads import Team, thread_count
from forestkit._parameters import BOOLEAN, CALLABLE, NONE, POSITIVE, Rules, integer, one_of
from forestkit._typing import Array, Floats, Integers, RandomState
from forestkit.forest._bootstrap import Bootstrap
from forestkit.tree import DecisionTreeClassifier, DecisionTreeRegressor, Tree
from forestkit.tree._averaged import (
    CLASS_WEIGHTS,
    TREE_RULES,
    AveragedClassifier,
    AveragedRegressor,
    AveragedTrees,
)
from forestkit.tree._grower import TreeGrower
from forestkit.tree._limits import ENSEMBLE_RULES
from forestkit.tree._model import key_of
from forestkit.tree._prediction import run
from forestkit.tree._progress import Progress

Metric = Callable[[Array, Array], float]

_INHERITED = ("n_features_in_", "n_outputs_", "classes_", "n_classes_")
_OUT_OF_BAG = ("oob_score_", "oob_prediction_", "oob_decision_function_")


def _drawn_rows(member: Any) -> Integers:
    bag = member._bag
    return np.asarray(bag) if isinstance(bag, range) else bag.rows(member.random_state)


class Forest(AveragedTrees):
    _rules: ClassVar[Rules] = {
        **TREE_RULES,
        **ENSEMBLE_RULES,
        "bootstrap": [BOOLEAN],
        "max_samples": [NONE, POSITIVE],
        "oob_score": [BOOLEAN, CALLABLE],
        "verbose": [BOOLEAN, integer(0)],
        "warm_start": [BOOLEAN],
    }
    _splitter = "best"
    _tree_class: ClassVar[type[DecisionTreeClassifier | DecisionTreeRegressor]]
    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: bool | Metric
    random_state: RandomState
    verbose: int
    warm_start: bool
    estimators_: list[Any]
    _key: int
    _n_grown: int

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> Self:
        """Grow the trees. `columns` are the extra per-row arrays that the criterion declares."""
        with self._fitting(X, y) as progress:
            if not self.bootstrap and (self.oob_score or self.max_samples is not None):
                raise ValueError("oob_score and max_samples need bootstrap=True.")
            kept = self.estimators_ if self.warm_start and hasattr(self, "estimators_") else []
            criterion, features, target, weight = self._read(X, y, sample_weight)
            if kept:
                self._check_warm_start(kept)
            else:
                self._key, self._n_grown = key_of(self.random_state), 0
            seeds = self._new_seeds(self.n_estimators - len(kept))
            bag = Bootstrap(len(features), weight, self.max_samples) if self.bootstrap else None
            weight = np.ones(len(features)) if weight is None else weight
            self.estimator_ = self._tree_class(splitter=self._splitter, **self._tree_parameters())
            self.estimators_ = list(kept)
            self._unlabelled_schema = dataclasses.replace(self._schema, labels=None)
            progress.start(len(seeds))

            def grow_member(seed: int) -> Any:
                tree_weight = self._weigh_bag(bag.counts(seed), target) if bag else weight
                return self._member(
                    grower.grow(key_of(seed), tree_weight),
                    random_state=seed,
                    max_features_=grower.limits.max_features,
                    _bag=bag or range(len(features)),
                )

            with Team(min(thread_count(self.n_jobs), max(1, len(seeds)))) as team:
                at_random = self._splitter == "random"
                grower = TreeGrower(
                    self, criterion, features, target, weight, columns, at_random, team
                )
                self._add_members(grow_member, seeds, team, progress)
            self._n_grown += len(self.estimators_) - len(kept)
            self._adopt_members()
            for name in _OUT_OF_BAG:
                self.__dict__.pop(name, None)
            if self.oob_score:
                self._score_out_of_bag(features, target)
        return self

    def apply(self, X: ArrayLike) -> Integers:
        """Return the node number of each row's leaf in each tree: (n_rows, n_estimators)."""
        return self._leaf_ids(X)

    @property
    def estimators_samples_(self) -> list[Integers]:
        """The rows that each tree drew."""
        return [_drawn_rows(member) for member in self.estimators_]

    def _add_members(
        self, grow_member: Callable[[int], Any], seeds: list[int], team: Team, progress: Progress
    ) -> None:
        """Callbacks hear of the trees in order and on the calling thread, between batches."""
        size = team.size if progress.is_watched else max(1, len(seeds))
        for start in range(0, len(seeds), size):
            for member in team.map(grow_member, seeds[start : start + size]):
                step = progress.begin_step("tree")
                self.estimators_.append(member)
                if progress.end_step(step, self._snapshot):
                    return

    def _snapshot(self) -> dict[str, Any]:
        forest = copy.copy(self)
        forest._adopt_members()
        return vars(forest)

    def _new_seeds(self, count: int) -> list[int]:
        """Distinct, and the same whether the trees come in one fit or several."""
        first = grow.derive_key(self._key, 0) + self._n_grown
        return [(first + i) % 2**32 for i in range(count)]

    def _check_warm_start(self, kept: list[Any]) -> None:
        if self.n_estimators < len(kept):
            raise ValueError(
                f"n_estimators is {self.n_estimators}, but warm_start keeps {len(kept)} trees."
            )
        if self.n_estimators == len(kept):
            warnings.warn("warm_start adds no trees until n_estimators is raised.", stacklevel=3)
        if name := self._difference_from(kept[0]):
            raise ValueError(f"warm_start needs the same {name} as the earlier fit had.")

    def _difference_from(self, member: Any) -> str | None:
        """The first attribute in which a tree does not match this forest's data."""
        for name in _INHERITED:
            own, other = (vars(model).get(name, 0) for model in (self, member))
            pairs = zip(own, other, strict=True) if isinstance(own, list) else [(own, other)]
            if own is not other and not all(np.array_equal(*pair) for pair in pairs):
                return name
        own, other = self._schema, member._schema
        same_columns = own is other or (own.kinds, own.categories) == (
            other.kinds,
            other.categories,
        )
        return None if same_columns else "categories_"

    def _weigh_bag(self, counts: Floats, y: Array) -> Floats:
        return counts

    def _tree_parameters(self) -> dict[str, Any]:
        names = (*TREE_RULES, "criterion", "monotonic_cst", "categorical_features")
        return {name: getattr(self, name) for name in names if name != "random_state"}

    def _member(self, tree: Tree, **attributes: Any) -> Any:
        member = self._tree_class.__new__(self._tree_class)
        member.__dict__.update(vars(self.estimator_), **attributes)
        member.__dict__.update(
            {name: vars(self)[name] for name in _INHERITED if name in vars(self)}
        )
        member._schema = self._unlabelled_schema
        member._adopt([tree])
        return member

    def _adopt_members(self) -> None:
        self.estimators_ = list(self.estimators_)
        if not self.estimators_:
            raise ValueError("estimators_ is empty.")
        for member in self.estimators_:
            if name := self._difference_from(member):
                raise ValueError(f"A tree in estimators_ differs from the forest in its {name}.")
        self._adopt([member.tree_ for member in self.estimators_])
        self._adopted = list(self.estimators_)

    def _fitted_ensemble(self) -> "predict.Ensemble":
        # People edit `estimators_` to trim or merge forests.
        if hasattr(self, "_adopted") and self._adopted != list(self.estimators_):
            self._adopt_members()
        return super()._fitted_ensemble()

    def _score_out_of_bag(self, X: Table, y: Array) -> None:
        totals, votes = np.zeros((len(X), len(self._ensemble.baseline))), np.zeros((len(X), 1))
        for member in self.estimators_:
            drawn = np.bincount(_drawn_rows(member), minlength=len(X))
            unseen = drawn[: len(X), np.newaxis] == 0
            scores = run(predict.Ensemble.predict, member._ensemble, self._schema, X, self.n_jobs)
            totals += unseen * scores
            votes += unseen
        scored = votes[:, 0] > 0
        if not scored.all():
            warnings.warn(
                f"{(~scored).sum()} rows were drawn by every tree. Their out-of-bag predictions "
                "are NaN, and oob_score_ leaves them out; more trees would help.",
                stacklevel=3,
            )
        scores = totals / np.where(votes, votes, np.nan)
        self._keep_out_of_bag(scores)
        self.oob_score_ = self._score(y[:, scored], scores[scored]) if scored.any() else np.nan

    def _keep_out_of_bag(self, scores: Floats) -> None:
        raise NotImplementedError

    def _score(self, y: Array, scores: Floats) -> float:
        raise NotImplementedError


class ForestRegressor(AveragedRegressor, Forest):
    _tree_class = DecisionTreeRegressor

    def _keep_out_of_bag(self, scores: Floats) -> None:
        self.oob_prediction_ = self._predictions(scores)

    def _score(self, y: Array, scores: Floats) -> float:
        metric = self.oob_score if callable(self.oob_score) else r2_score
        return metric(self._predictions(y.T), self._predictions(scores))


class ForestClassifier(AveragedClassifier, Forest):
    _rules: ClassVar[Rules] = Forest._rules | {
        "class_weight": [*CLASS_WEIGHTS, one_of("balanced", "balanced_subsample")]
    }
    _tree_class = DecisionTreeClassifier
    _balances_sample_weight = True

    def _weighs_classes_once(self) -> bool:
        return self.class_weight is not None and not self._balances_bags()

    def _balances_bags(self) -> bool:
        return self.bootstrap and self.class_weight == "balanced_subsample"

    def _weigh_bag(self, counts: Floats, y: Array) -> Floats:
        if not self._balances_bags():
            return counts
        return counts * weigh_classes("balanced", self._classes_by_output(), y, counts)

    def _classes_by_output(self) -> list[Array]:
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _keep_out_of_bag(self, scores: Floats) -> None:
        shares = np.zeros((len(scores), np.max(self.n_classes_), self.n_outputs_))
        for output, part in enumerate(self._by_output(scores)):
            shares[:, : part.shape[1], output] = part
        self.oob_decision_function_ = shares[:, :, 0] if self.n_outputs_ == 1 else shares

    def _score(self, y: Array, scores: Floats) -> float:
        metric = self.oob_score if callable(self.oob_score) else accuracy_score
        labels = [names[codes] for names, codes in zip(self._classes_by_output(), y, strict=True)]
        return metric(
            labels[0] if len(y) == 1 else np.column_stack(labels), self._predictions(scores)
        )
