"""The gradient boosting estimators."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from forestkit import losses
from forestkit._data.inputs import check_weights, encode_classes, weigh_classes
from forestkit._parameters import NONE, Rules, instance, one_of
from forestkit._typing import Array, Floats, Integers, RandomState
from forestkit.boosting._booster import Booster
from forestkit.criteria import Criterion
from forestkit.losses import Loss


class GradientBoostingRegressor(RegressorMixin, Booster):
    """A sum of trees, each grown on the gradients of the loss of those before it.

    Parameters
    ----------
    loss : str or Loss, default="squared_error"
        A registered name or an object; see `forestkit.losses`.
    criterion : str or Criterion, default="newton"
        The regression criterion that chooses splits. It sees `-gradient / curvature` as the
        target, with the curvature as the weight.
    n_estimators : int, default=100
        The number of rounds, unless early stopping ends them sooner.
    learning_rate : float, default=0.1
        Shrinks each tree.
    max_leaf_nodes : int or None, default=31
        Trees grow best-first, up to this many leaves.
    max_depth : int, default=None
        The most splits between the root and a leaf.
    min_samples_leaf : int or float, default=20
        The fewest rows in a leaf; a float is a share of all rows.
    max_features : int, float, "sqrt", "log2" or None, default=1.0
        How many features each node draws; a float is a share of them.
    subsample : float, default=1.0
        Each row's chance of taking part in a round.
    l2_regularization : float or "auto", default="auto"
        Added to a leaf's curvature, which shrinks the value of light leaves. "auto" is 1, or the
        mean sample weight if that is less.
    max_bins : int or None, default=255
        The most bins of a feature, beside one for missing values. None gives exact splits. Up to
        255 is several times faster than more.
    monotonic_cst : array-like or dict, default=None
        1, -1 or 0 for each feature: predictions rise with it, fall with it, or are free.
    interaction_cst : "pairwise", "no_interactions" or list of groups of indices, default=None
        Which features may share a branch. Those in no group form one more.
    early_stopping : bool, default=False
        Hold out rows, stop when their loss no longer falls, and keep the best round.
    validation_fraction : float or int, default=0.1
        The share, or the number, of rows held out.
    n_iter_no_change : int, default=10
        How many rounds may pass without a new best.
    tol : float, default=0.0
        By how much the loss must fall to count as a new best.
    categorical_features : list of names or indices, or boolean mask, default=None
        Columns to treat as categories, beside a dataframe's category and string columns.
    target_statistics : bool, default=True
        Give columns of over 32 categories ordered target statistics, instead of splits on sets.
    max_category_pairs : int, default=24
        The most pairs of categorical columns that get such statistics too, if they prove useful.
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int, default=None
        The number of threads. None is all usable cores, up to OMP_NUM_THREADS. The model does not
        depend on it.
    random_state : int or RandomState, default=None
        Seeds the sampling of rows and features, and the breaking of ties.

    Attributes
    ----------
    l2_regularization_ : float
        The penalty used.
    n_estimators_ : int
        The number of rounds kept.
    validation_score_ : ndarray
        With early stopping, the negated validation loss of the baseline and of each round run.
    """

    _task = "regression"

    def __init__(
        self,
        loss: str | Loss = "squared_error",
        *,
        criterion: str | Criterion = "newton",
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: float = 20,
        max_features: float | str | None = 1.0,
        subsample: float = 1.0,
        l2_regularization: float | str = "auto",
        max_bins: int | None = 255,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 0.0,
        categorical_features: Any = None,
        target_statistics: bool = True,
        max_category_pairs: int = 24,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store_parameters(locals())

    def predict(self, X: ArrayLike) -> Floats:
        """Predict through the loss's link, with a column for each output if it has several."""
        raw = self._raw(X)
        return self.loss_.inverse_link(raw).T

    def apply(self, X: ArrayLike) -> Integers:
        """Return the node number of each row's leaf, with a column for each tree."""
        return self._leaf_ids(X)


def _gives_probabilities(classifier: "GradientBoostingClassifier") -> bool:
    loss = getattr(classifier, "loss_", None) or losses.get(classifier.loss)
    return loss.gives_probabilities()


class GradientBoostingClassifier(ClassifierMixin, Booster):
    """Gradient boosting for classes, with a tree for each class in a round if there are over two.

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
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: float = 20,
        max_features: float | str | None = 1.0,
        subsample: float = 1.0,
        l2_regularization: float | str = "auto",
        max_bins: int | None = 255,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 0.0,
        class_weight: Any = None,
        categorical_features: Any = None,
        target_statistics: bool = True,
        max_category_pairs: int = 24,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store_parameters(locals())

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return raw scores: the second class's if there are two, else a column for each."""
        return self._raw(X).T

    def predict(self, X: ArrayLike) -> Array:
        """Predict the class with the highest raw score."""
        raw = self._raw(X)
        return self.classes_.take(raw > 0 if raw.ndim == 1 else raw.argmax(0), mode="clip")

    @available_if(_gives_probabilities)
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Predict each class's probability, if the loss's link gives those."""
        raw = self._raw(X)
        if raw.ndim > 1:
            return np.ascontiguousarray(self.loss_.inverse_link(raw).T)
        probabilities = np.empty((len(raw), 2))
        probabilities[:, 1] = second = self.loss_.inverse_link(raw)
        probabilities[:, 0] = 1 - second
        return probabilities if self.n_classes_ == 2 else np.ones((len(raw), 1))

    def apply(self, X: ArrayLike) -> Integers:
        """Return the node number of each row's leaf: (n_rows, n_estimators_, trees a round)."""
        leaves = self._leaf_ids(X)
        return leaves.reshape(len(leaves), self.n_estimators_, self.n_trees_per_iteration_)

    def _read_target(self, y: Array, weight: Floats | None) -> tuple[Array, Floats | None]:
        classes, codes = encode_classes(y[np.newaxis])
        self.classes_, self.n_classes_ = classes[0], len(classes[0])
        if self.class_weight is not None:
            factors = weigh_classes(self.class_weight, classes, codes, weight)
            weight = check_weights(factors if weight is None else factors * weight, len(y))
        n_outputs = self.loss_.n_outputs(codes[0])
        if n_outputs != self.n_classes_ and (n_outputs != 1 or self.n_classes_ > 2):
            raise ValueError(
                f"The loss {self.loss!r} has {n_outputs} outputs, but y has "
                f"{self.n_classes_} classes."
            )
        return codes[0], weight

    def _strata(self, y: Array) -> Array:
        return y
