"""The AdaBoost estimator."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, clone
from sklearn.metrics import accuracy_score

from forestkit import criteria
from forestkit._data.coding import Binning, code_features
from forestkit._data.inputs import (
    check_columns,
    check_target,
    check_weights,
    encode_classes,
    with_class_weights,
)
from forestkit._data.table import Table
from forestkit._engine import grow, predict
from forestkit._native.threads import Team, thread_count
from forestkit._parameters import BOOLEAN, NONE, Rules, between, instance, integer, one_of
from forestkit._plugin import Columns, check_task
from forestkit._typing import Array, Floats, Integers, RandomState
from forestkit.adaboost._rounds import AdaBoostRounds, Round
from forestkit.adaboost._votes import ALGORITHMS
from forestkit.boosting._sampling import rows_for_bins
from forestkit.criteria import Criterion
from forestkit.losses._links import kernels
from forestkit.tree import DecisionTreeClassifier
from forestkit.tree._limits import ENSEMBLE_RULES, LIMIT_RULES, limits_of
from forestkit.tree._model import TreeModel, key_of, normalised
from forestkit.tree._progress import Progress


class AdaBoostClassifier(ClassifierMixin, TreeModel):
    """A vote of small trees, each grown with more weight on the rows that the others got wrong.

    Parameters
    ----------
    algorithm : "discrete", "real" or "gentle", default="discrete"
        What a leaf gives: one class, with a say that follows the tree's error (SAMME); its
        classes' log shares (SAMME.R); or the shares themselves, which bounds each step.
    criterion : str or Criterion, default="gini"
        The classification criterion that chooses splits.
    n_estimators : int, default=50
        The number of trees. One that is perfect, or no better than chance, is the last.
    learning_rate : float, default=1.0
        Shrinks each tree's votes.
    max_depth : int or None, default=1
        The most splits between the root and a leaf.
    max_bins : int or None, default=255
        The most bins of a feature, beside one for missing values. None gives exact splits.
    class_weight : dict or "balanced", default=None
        Multiplies the first weight of each class's rows.
    n_jobs : int, default=None
        The number of threads. The model does not depend on it.
    verbose : int, default=0
        Show a progress bar.
    **others
        As in `DecisionTreeClassifier`.

    Attributes
    ----------
    estimator_weights_ : ndarray
        Each tree's say, times the learning rate. The say of a real or gentle tree is 1.
    estimator_errors_ : ndarray
        The share of its round's weight that each tree misclassifies.
    """

    _rules: ClassVar[Rules] = {
        **LIMIT_RULES,
        **ENSEMBLE_RULES,
        "algorithm": [one_of(*ALGORITHMS)],
        "learning_rate": [between(0, 1e100, "(]")],
        "verbose": [BOOLEAN, integer(0)],
        "max_bins": [NONE, integer(2)],
        "class_weight": [NONE, instance(dict, "a dict"), one_of("balanced")],
    }
    monotonic_cst = None
    algorithm: str
    n_estimators: int
    learning_rate: float
    max_bins: int | None
    class_weight: Any
    random_state: RandomState
    estimator_weights_: Floats
    _shares: list[Floats]
    _divisors: Floats
    _temperature: int

    def __init__(
        self,
        *,
        algorithm: str = "discrete",
        criterion: str | Criterion = "gini",
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        max_depth: int | None = 1,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        max_features: float | str | None = None,
        max_bins: int | None = 255,
        class_weight: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> Self:
        """Grow the trees. `columns` are the extra per-row arrays that the criterion declares."""
        with self._fitting(X, y) as progress:
            self.__dict__.pop("estimators_", None)
            features = self._learn_features(X)
            target = check_target(self, y, len(features), multi_output=False)
            weight = check_weights(sample_weight, len(features))
            classes, codes = encode_classes(target)
            self.classes_, self.n_classes_ = classes[0], len(classes[0])
            weight = with_class_weights(weight, self.class_weight, classes, codes)
            checked = check_columns(columns, self._columns(), len(features))
            with Team(thread_count(self.n_jobs)) as team:
                rounds = self._boost(features, codes[0], weight, checked, team, progress)
            self.__dict__.update(self._attributes(rounds))
        return self

    def _boost(
        self,
        X: Table,
        y: Integers,
        weight: Floats | None,
        columns: Columns,
        team: Team,
        progress: Progress,
    ) -> list[Round]:
        criterion = clone(criteria.get(self.criterion))
        check_task(criterion, f"criterion {self.criterion!r}", "classification", "AdaBoost")
        key = key_of(self.random_state)
        binning = None
        if self.max_bins is not None:
            active = None if weight is None or weight.all() else weight > 0
            binned = rows_for_bins(grow.derive_key(key, 0), len(y), active)
            binning = Binning(min(self.max_bins, len(y)), binned, weight)
        source = grow.Source(code_features(X, self._schema.categories, binning, team))
        booster = AdaBoostRounds(
            source,
            y,
            self.n_classes_,
            weight,
            algorithm=self.algorithm,
            criterion=criterion,
            limits=limits_of(self, len(y)),
            team=team,
            learning_rate=self.learning_rate,
            columns=columns,
            is_binned=binning is not None,
        )
        rounds: list[Round] = []
        progress.start(self.n_estimators)
        for i in range(self.n_estimators):
            step = progress.begin_step("round")
            rounds.append(booster.add_tree(grow.derive_key(key, 1 + i)))
            if progress.end_step(step, lambda: self._attributes(rounds)) or rounds[-1].is_last:
                break
        return rounds

    def _attributes(self, rounds: list[Round]) -> dict[str, Any]:
        """Those that these rounds give a fitted estimator."""
        trees, shares, says, errors, _ = zip(*rounds, strict=True)
        # As in scikit-learn, discrete scores are the mean vote, and not the sum.
        averages = self.algorithm == "discrete" and self.n_classes_ > 1 and says[0] > 0
        divisors = np.cumsum(says) * (1 - 1 / self.n_classes_) if averages else np.ones(len(trees))
        baseline = np.zeros(trees[0].widths)
        return {
            "estimator_weights_": np.array(says),
            "estimator_errors_": np.array(errors),
            "_shares": shares,
            "_divisors": divisors,
            "_temperature": self.n_classes_ - 1 if averages else 1,
            "_ensemble": predict.Ensemble(trees, baseline, self.n_features_in_, divisors[-1]),
        }

    @cached_property
    def estimators_(self) -> list[DecisionTreeClassifier]:
        """The trees, whose leaves hold the classes' shares of their round's weight."""
        members = []
        for tree, shares in zip(self._fitted_ensemble().trees, self._shares, strict=True):
            member = DecisionTreeClassifier(criterion=self.criterion)
            member.classes_, member.n_classes_ = self.classes_, self.n_classes_
            voting = dataclasses.replace(tree, widths=(self.n_classes_,), values=shares)
            members.append(self._as_member(member, voting))
        return members

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of a tree's gain, averaged by `estimator_weights_`."""
        shares = [normalised(tree.feature_gains()) for tree in self._fitted_ensemble().trees]
        return normalised((self.estimator_weights_[:, np.newaxis] * shares).sum(axis=0))

    def apply(self, X: ArrayLike) -> Integers:
        """Return the node number of each row's leaf, with a column for each tree."""
        return self._leaf_ids(X)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return scores: the second class's if there are two, else a column for each."""
        return self._decisions(self._scores(X))

    def predict(self, X: ArrayLike) -> Array:
        """Predict the class with the highest score."""
        return self._predictions(self._scores(X))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Predict each class's probability. Discrete ones rank well, but stay far from 0 and 1."""
        return self._probabilities(self._scores(X))

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def staged_decision_function(self, X: ArrayLike) -> Iterator[Floats]:
        """Yield `decision_function` after each tree."""
        return map(self._decisions, self._staged_scores(X))

    def staged_predict(self, X: ArrayLike) -> Iterator[Array]:
        """Yield `predict` after each tree."""
        return map(self._predictions, self._staged_scores(X))

    def staged_predict_proba(self, X: ArrayLike) -> Iterator[Floats]:
        """Yield `predict_proba` after each tree."""
        return map(self._probabilities, self._staged_scores(X))

    def staged_score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """Yield the accuracy after each tree."""
        for predictions in self.staged_predict(X):
            yield accuracy_score(y, predictions, sample_weight=sample_weight)

    def _staged_scores(self, X: ArrayLike) -> Iterator[Floats]:
        return (sums / by for sums, by in zip(self._staged_sums(X, 1), self._divisors, strict=True))

    def _decisions(self, scores: Floats) -> Floats:
        return scores.ravel() if self.n_classes_ == 2 else scores

    def _predictions(self, scores: Floats) -> Array:
        return self.classes_.take(scores.ravel() > 0 if self.n_classes_ == 2 else scores.argmax(1))

    def _probabilities(self, scores: Floats) -> Floats:
        if self.n_classes_ == 2:
            return kernels.sigmoid(scores * [-1, 1])
        return np.ascontiguousarray(kernels.softmax(scores.T / self._temperature).T)
