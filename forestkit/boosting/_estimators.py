"""The gradient boosting estimators."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, d2_pinball_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from forestkit import losses
from forestkit._data.inputs import (
    check_columns,
    check_target,
    check_weights,
    encode_classes,
    with_class_weights,
)
from forestkit._parameters import NONE, Rules, instance, one_of
from forestkit._typing import Array, Floats, Integers, RandomState
from forestkit.boosting._booster import Booster
from forestkit.boosting._start import in_loss_shape
from forestkit.criteria import Criterion
from forestkit.losses import LambdaRank, Loss, Quantile

Offset = ArrayLike | None


class _ValueBooster(Booster):
    def predict(self, X: ArrayLike, offset: Offset = None) -> Floats:
        """Predict through the loss's link, with a column for each output if it has several."""
        raw = self._raw(X, offset)
        return self.loss_.inverse_link(raw).T

    def staged_predict(self, X: ArrayLike, offset: Offset = None) -> Iterator[Floats]:
        """Yield `predict` after each round."""
        return (self.loss_.inverse_link(raw).T for raw in self._staged_raw(X, offset))

    def apply(self, X: ArrayLike) -> Integers:
        """Return the node number of each row's leaf, with a column for each tree."""
        return self._leaf_ids(X)


class GradientBoostingRegressor(RegressorMixin, _ValueBooster):
    """A sum of trees, each grown on the gradients of the loss of those before it.

    After a fit, a parameter that was "auto" has its value in the attribute of its name plus "_".

    Parameters
    ----------
    loss : str or Loss, default="squared_error"
        A registered name or an object; see `forestkit.losses`.
    criterion : str or Criterion, default="newton"
        The regression criterion that chooses splits. It sees `-gradient / curvature` as the
        target, with the curvature as the weight.
    n_estimators : int or "auto", default="auto"
        The most rounds of one model. "auto" averages several that stop early.
    learning_rate : float or "auto", default="auto"
        Shrinks each tree.
    grow_policy : "leafwise", "depthwise" or "symmetric", default="leafwise"
        Split the leaf that gains most; or the shallowest; or all of a level by the same cut.
    max_leaf_nodes : int, None or "auto", default="auto"
        The most leaves of a tree.
    max_depth : int, default=None
        The most splits between the root and a leaf.
    min_samples_leaf : int, float or "auto", default="auto"
        The fewest rows in a leaf; a float is a share of all rows.
    min_curvature_leaf : float, default=0.0
        The least sum of weighted curvature in a leaf.
    min_split_gain : float, default=0.0
        The least gain of a split. Under "newton" that is twice the fall in the summed loss.
    l2_regularization : float or "auto", default="auto"
        Added to a leaf's curvature, which shrinks the value of light leaves.
    l1_regularization : float, default=0.0
        Taken off the size of a leaf's summed gradient.
    max_step : float, default=None
        The largest size of a leaf's value, before the learning rate.
    subsample : float or "auto", default="auto"
        The share of the rows that takes part in a round.
    sampling : "uniform" or "goss", default="uniform"
        With "goss", two thirds of those are the rows with the largest gradients.
    max_features : int, float, "sqrt", "log2", None or "auto", default="auto"
        How many of its tree's features each node draws; a float is a share of them.
    max_features_per_tree : int, float, "sqrt", "log2" or None, default=None
        How many features each tree draws.
    splitter : "best" or "random", default="best"
        Whether each feature offers all its thresholds, or one at random.
    ordered : bool, default=False
        Choose splits on gradients from models whose leaves never saw the row's label.
    vector_leaves : bool, default=False
        With several outputs or classes, grow one tree a round for all, instead of one for each.
    max_bins : int or None, default=255
        The most bins of a feature, beside one for missing values. None gives exact splits. Up to
        255 is several times faster than more.
    categorical_features : list of names or indices, or boolean mask, default=None
        Columns to treat as categories, beside a dataframe's category and string columns.
    target_statistics : bool, default=True
        Give columns of over 32 categories ordered target statistics, instead of splits on sets.
    max_category_pairs : int, default=24
        The most pairs of categorical columns that get such statistics too, if they prove useful.
    offset_column : str or int, default=None
        A column of X that is no feature, but adds to the raw scores.
    monotonic_cst : array-like or dict, default=None
        1, -1 or 0 for each feature: predictions rise with it, fall with it, or are free.
    interaction_cst : "pairwise", "no_interactions" or list of groups of columns, default=None
        Which features may share a branch. Those in no group form one more.
    early_stopping : bool or "auto", default="auto"
        Stop when the validation score no longer rises, and keep the best round.
    validation_fraction : float, int or "auto", default="auto"
        The share, or the number, of rows that one model holds out.
    validation_splitter : cross-validator, default=None
        Its last split decides which rows train and which validate.
    scoring : str or callable, default="loss"
        The validation score: the negated loss, or any scikit-learn scorer.
    n_iter_no_change : int or "auto", default="auto"
        How many rounds may pass without a new best.
    tol : float or "auto", default="auto"
        By how much the score must rise to count as a new best. With "auto" any rise does, but the
        fit stops once `n_iter_no_change` rounds together gain under a thousandth.
    warm_start : bool, default=False
        Keep the fitted rounds and the choices made for them, and add more up to `n_estimators`.
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int, default=None
        The number of threads. None is all usable cores, up to OMP_NUM_THREADS. The model does not
        depend on it.
    random_state : int or RandomState, default=None
        Seeds the sampling of rows and features, and the breaking of ties.

    Attributes
    ----------
    n_estimators_ : int
        The number of rounds kept.
    n_models_ : int
        How many models were averaged. A round holds the trees of them all.
    validation_score_, train_score_ : ndarray
        With validation rows: their score at the baseline and after each round run, and that of
        about 2,000 training rows. Otherwise empty.
    """

    _task = "regression"

    def __init__(
        self,
        loss: str | Loss = "squared_error",
        *,
        criterion: str | Criterion = "newton",
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        grow_policy: str = "leafwise",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: float | str = "auto",
        min_curvature_leaf: float = 0.0,
        min_split_gain: float = 0.0,
        l2_regularization: float | str = "auto",
        l1_regularization: float = 0.0,
        max_step: float | None = None,
        subsample: float | str = "auto",
        sampling: str = "uniform",
        max_features: float | str | None = "auto",
        max_features_per_tree: float | str | None = None,
        splitter: str = "best",
        ordered: bool = False,
        vector_leaves: bool = False,
        max_bins: int | None = 255,
        categorical_features: Any = None,
        target_statistics: bool = True,
        max_category_pairs: int = 24,
        offset_column: int | str | None = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        early_stopping: bool | str = "auto",
        validation_fraction: float | str = "auto",
        validation_splitter: Any = None,
        scoring: Any = "loss",
        n_iter_no_change: int | str = "auto",
        tol: float | str = "auto",
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: Offset = None,
    ) -> float:
        """Return the R² of `predict`; for several quantiles, their mean D² by the pinball loss."""
        predicted = self.predict(X, offset)
        if not isinstance(self.loss_, Quantile) or np.size(self.loss_.level) == 1:
            return r2_score(y, predicted, sample_weight=sample_weight)
        levels = np.ravel(self.loss_.level).tolist()
        scores = [
            d2_pinball_score(y, each, sample_weight=sample_weight, alpha=level)
            for each, level in zip(predicted.T, levels, strict=True)
        ]
        return sum(scores) / len(scores)


class GradientBoostingRanker(_ValueBooster):
    """Gradient boosting whose predictions order the rows of each query: `fit(X, y, group=ids)`.

    y is each row's relevance, from 0 up, and `group` its query's id. It takes the parameters of
    `GradientBoostingRegressor`, with "lambdarank" as the default loss.
    """

    _task = "ranking"
    __metadata_request__score: ClassVar = {"group": True}

    def __init__(
        self,
        loss: str | Loss = "lambdarank",
        *,
        criterion: str | Criterion = "newton",
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        grow_policy: str = "leafwise",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: float | str = "auto",
        min_curvature_leaf: float = 0.0,
        min_split_gain: float = 0.0,
        l2_regularization: float | str = "auto",
        l1_regularization: float = 0.0,
        max_step: float | None = None,
        subsample: float | str = "auto",
        sampling: str = "uniform",
        max_features: float | str | None = "auto",
        max_features_per_tree: float | str | None = None,
        splitter: str = "best",
        ordered: bool = False,
        vector_leaves: bool = False,
        max_bins: int | None = 255,
        categorical_features: Any = None,
        target_statistics: bool = True,
        max_category_pairs: int = 24,
        offset_column: int | str | None = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        early_stopping: bool | str = "auto",
        validation_fraction: float | str = "auto",
        validation_splitter: Any = None,
        scoring: Any = "loss",
        n_iter_no_change: int | str = "auto",
        tol: float | str = "auto",
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        group: ArrayLike | None = None,
        offset: Offset = None,
    ) -> float:
        """Return the mean NDCG of the queries: at the loss's `k`, or else at 10."""
        ranks = self.predict(X, offset)
        metric = self.loss_ if isinstance(self.loss_, LambdaRank) else LambdaRank()
        if group is None:
            raise ValueError("score() needs group. In cross-validation, enable metadata routing.")
        (target,), columns = (
            check_target(self, y, len(ranks), False),
            check_columns({"group": group}, ["group"], len(ranks)),
        )
        return 1 - metric.bind(target, check_weights(sample_weight, len(ranks)), **columns).loss(
            ranks
        )

    def _plugin_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*super()._plugin_columns(), "group"]))


def _gives_probabilities(classifier: "GradientBoostingClassifier") -> bool:
    loss = getattr(classifier, "loss_", None) or losses.get(classifier.loss)
    return loss.gives_probabilities()


class GradientBoostingClassifier(ClassifierMixin, Booster):
    """Gradient boosting for classes, or for several labels if y has a column of 0 and 1 for each.

    It takes the parameters of `GradientBoostingRegressor`, with "log_loss" as the default loss,
    and `class_weight`: a dict or "balanced", which multiplies the weight of each class's rows.
    """

    _task = "classification"
    _rules: ClassVar[Rules] = Booster._rules | {
        "class_weight": [NONE, instance(dict, "a dict"), one_of("balanced")]
    }
    class_weight: Any

    def __init__(
        self,
        loss: str | Loss = "log_loss",
        *,
        criterion: str | Criterion = "newton",
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        grow_policy: str = "leafwise",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: float | str = "auto",
        min_curvature_leaf: float = 0.0,
        min_split_gain: float = 0.0,
        l2_regularization: float | str = "auto",
        l1_regularization: float = 0.0,
        max_step: float | None = None,
        subsample: float | str = "auto",
        sampling: str = "uniform",
        max_features: float | str | None = "auto",
        max_features_per_tree: float | str | None = None,
        splitter: str = "best",
        ordered: bool = False,
        vector_leaves: bool = False,
        max_bins: int | None = 255,
        categorical_features: Any = None,
        target_statistics: bool = True,
        max_category_pairs: int = 24,
        offset_column: int | str | None = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        early_stopping: bool | str = "auto",
        validation_fraction: float | str = "auto",
        validation_splitter: Any = None,
        scoring: Any = "loss",
        n_iter_no_change: int | str = "auto",
        tol: float | str = "auto",
        class_weight: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags

    def predict(self, X: ArrayLike, offset: Offset = None) -> Array:
        """Predict the class with the highest raw score, or each label."""
        return self._labels(self._raw(X, offset))

    @available_if(_gives_probabilities)
    def predict_proba(self, X: ArrayLike, offset: Offset = None) -> Floats:
        """Predict each class's or label's probability, if the loss's link gives those."""
        return self._probabilities(self._raw(X, offset))

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: ArrayLike, offset: Offset = None) -> Floats:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))

    def decision_function(self, X: ArrayLike, offset: Offset = None) -> Floats:
        """Return raw scores: the second class's if there are two, else a column for each."""
        return self.predict_raw(X, offset)

    def staged_predict(self, X: ArrayLike, offset: Offset = None) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return map(self._labels, self._staged_raw(X, offset))

    @available_if(_gives_probabilities)
    def staged_predict_proba(self, X: ArrayLike, offset: Offset = None) -> Iterator[Floats]:
        """Yield `predict_proba` after each round."""
        return map(self._probabilities, self._staged_raw(X, offset))

    def staged_decision_function(self, X: ArrayLike, offset: Offset = None) -> Iterator[Floats]:
        """Yield `decision_function` after each round."""
        return self.staged_predict_raw(X, offset)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: Offset = None,
    ) -> float:
        """Return the accuracy of `predict`."""
        return accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight)

    def apply(self, X: ArrayLike) -> Integers:
        """Return the node number of each row's leaf: (n_rows, `n_estimators_`, trees a round)."""
        leaves = self._leaf_ids(X)
        return leaves.reshape(len(leaves), self.n_estimators_, self.n_trees_per_iteration_)

    def _labels(self, raw: Floats) -> Array:
        is_binary = raw.ndim == 1 or self.n_outputs_ > 1
        return self._as_given(raw > 0 if is_binary else raw.argmax(0))

    def _as_given(self, y: Array) -> Array:
        return self._labels_by_code.take(y.T, mode="clip")

    def _probabilities(self, raw: Floats) -> Floats:
        if raw.ndim > 1:
            return np.ascontiguousarray(self.loss_.inverse_link(raw).T)
        probabilities = np.empty((len(raw), 2))
        probabilities[:, 1] = second = self.loss_.inverse_link(raw)
        probabilities[:, 0] = 1 - second
        return probabilities if self.n_classes_ == 2 else np.ones((len(raw), 1))

    def _read_target(
        self, y: Array, weight: Floats | None, is_first: bool
    ) -> tuple[Array, Floats | None]:
        super()._read_target(y, weight, is_first)
        (labels,), codes = encode_classes(y.reshape(1, -1))
        codes = codes.reshape(y.shape)
        if len(y) > 1 and not set(labels.tolist()) <= {0, 1}:
            raise ValueError("Boosting takes several columns of y only as labels of 0 and 1.")
        if is_first:
            self._labels_by_code = labels if len(y) == 1 else np.arange(2).astype(y.dtype)
            # For several labels, scikit-learn's scorers want their numbers here.
            self.classes_ = labels if len(y) == 1 else np.arange(len(y))
            self.n_classes_ = len(self.classes_)
        known = self._labels_by_code
        if not np.array_equal(labels, known):
            code_of = {label: code for code, label in enumerate(known.tolist())}
            if unknown := [label for label in labels.tolist() if label not in code_of]:
                raise ValueError(f"y has the classes {unknown}, which the fit lacks.")
            codes = np.array([code_of[label] for label in labels.tolist()], np.int32)[codes]
        rule = self.class_weight
        rule = [rule] * len(y) if isinstance(rule, dict) else rule
        weight = with_class_weights(weight, rule, [known] * len(y), codes)
        n_outputs = self.loss_.n_outputs(in_loss_shape(codes))
        if is_first and n_outputs != self.n_classes_ and (n_outputs != 1 or self.n_classes_ > 2):
            raise ValueError(
                f"The loss {self.loss!r} has {n_outputs} outputs, but y has "
                f"{self.n_classes_} classes."
            )
        return in_loss_shape(codes), weight

    def _strata(self, y: Array) -> Array | None:
        return y if y.ndim == 1 else None
