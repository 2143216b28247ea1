"""The single-tree estimators."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, check_cv
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from forestkit._data.table import Table
from forestkit._native.threads import Team
from forestkit._parameters import Rule, Rules, integer, one_of
from forestkit._typing import Array, Floats, Integers, RandomState
from forestkit.criteria import AbsoluteError, Criterion
from forestkit.tree import _pruning
from forestkit.tree._averaged import (
    CLASS_WEIGHTS,
    TREE_RULES,
    AveragedClassifier,
    AveragedRegressor,
    AveragedTrees,
)
from forestkit.tree._folds import checked_folds
from forestkit.tree._grower import TreeGrower
from forestkit.tree._model import key_of
from forestkit.tree._tree import Tree

_SPLITS = Rule(
    lambda cv: not isinstance(cv, str) and (hasattr(cv, "split") or np.iterable(cv)),
    "a splitter or an iterable of splits",
)


class _DecisionTree(AveragedTrees):
    """`check_input` is scikit-learn's, and does nothing: checking a plain array takes no time."""

    _rules: ClassVar[Rules] = TREE_RULES | {
        "splitter": [one_of("best", "random")],
        "ccp_alpha": [*TREE_RULES["ccp_alpha"], one_of("cv")],
        "ccp_cv": [integer(2), _SPLITS],
    }
    __metadata_request__fit: ClassVar[dict[str, str]] = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar[dict[str, str]] = {"check_input": UNUSED}
    splitter: str
    ccp_alpha: float | str
    ccp_cv: Any
    random_state: RandomState

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: Any = True,
        **columns: ArrayLike,
    ) -> Self:
        """Grow the tree. `columns` are the extra per-row arrays that the criterion declares."""
        with self._fitting(X, y) as progress:
            progress.start(0)
            criterion, features, target, weight = self._read(X, y, sample_weight)
            at_random, key = self.splitter == "random", key_of(self.random_state)
            grower = TreeGrower(
                self, criterion, features, target, weight, columns, at_random, Team(1)
            )
            self.max_features_ = grower.limits.max_features
            weight = np.ones(len(features)) if weight is None else weight
            self.__dict__.pop("ccp_results_", None)
            if isinstance(self.ccp_alpha, str):
                self.ccp_results_ = self._cross_validate(grower, key, features, target, weight)
                self.ccp_alpha_ = _pruning.best_alpha(*self.ccp_results_.values())
            else:
                self.ccp_alpha_ = self.ccp_alpha
            self._adopt([grower.grow(key, weight, self.ccp_alpha_)])
        return self

    def cost_complexity_pruning_path(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> Bunch:
        """Return the `ccp_alphas` at which the unpruned tree shrinks, and its `impurities` then."""
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight, **columns)
        return _pruning.pruning_path(unpruned.tree_)

    @property
    def tree_(self) -> Tree:
        """The fitted tree, with scikit-learn's node arrays."""
        return self._fitted_ensemble().trees[0]

    def predict(self, X: ArrayLike, check_input: bool = True) -> Array:
        """Predict the target or the likeliest class, with a column for each of several outputs."""
        return self._predictions(self._scores(X))

    def apply(self, X: ArrayLike, check_input: bool = True) -> Integers:
        """Return the node number of each row's leaf."""
        return self._leaf_ids(X).ravel()

    def decision_path(self, X: ArrayLike, check_input: bool = True) -> Any:
        """Return a sparse matrix that marks the nodes which each row passes."""
        return self._paths(X)[0]

    def get_depth(self) -> int:
        """Return the most splits between the root and a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves

    def _cross_validate(
        self, grower: TreeGrower, key: int, X: Table, y: Array, weight: Floats
    ) -> Bunch:
        """One tree for each fold tells the held-out error at every alpha."""
        classifies = is_classifier(self)
        power = 1 if isinstance(grower.criterion, AbsoluteError) else 2

        def row_errors(predictions: Array, rows: Integers) -> Floats:
            gaps = predictions - y.T[rows]
            return weight[rows] * (gaps != 0 if classifies else np.abs(gaps) ** power).mean(axis=1)

        def changes(train: Integers, test: Integers) -> tuple[Floats, Floats]:
            own = weight * np.bincount(train, minlength=len(X))
            if not own.any():
                raise ValueError("ccp_cv has a split whose training rows have no weight.")
            tree = grower.grow(key, own, 0, carries=True)
            if grower.criterion.columns or not (classifies or tree.max_n_classes == 1):
                raise ValueError(
                    f"ccp_alpha='cv' compares predictions with y, which {self.criterion!r} does "
                    "not predict. Search among cost_complexity_pruning_path's alphas instead."
                )
            nodes = tree.leaf_ids.take(grower.last_leaves()[test], mode="wrap")
            predictions = tree.value.argmax(axis=2) if classifies else tree.value[:, :, 0]
            return _pruning.held_out_changes(tree, predictions, nodes, test, row_errors)

        cv = check_cv(self.ccp_cv)
        if isinstance(self.ccp_cv, Integral):
            cv = KFold(self.ccp_cv, shuffle=True, random_state=key % 2**32)
        folds = checked_folds(cv.split(np.zeros(len(X)), y[0] if len(y) == 1 else y.T), len(X))
        alphas, errors = _pruning.error_curve(changes(*fold) for fold in folds)
        tested = sum(weight[test].sum() for _, test in folds)
        return Bunch(ccp_alphas=alphas, errors=errors / (tested or 1))


class DecisionTreeClassifier(_DecisionTree, AveragedClassifier):
    """A classification tree.

    Parameters
    ----------
    criterion : str or Criterion, default="gini"
        A registered name or an object; see `forestkit.criteria`.
    splitter : "best" or "random", default="best"
        Whether each feature offers all its thresholds, or one at random.
    max_depth : int, default=None
        The most splits between the root and a leaf.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to split; a float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf; a float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None, default=None
        How many features each node draws; a float is a share of them.
    max_leaf_nodes : int, default=None
        Grow best-first, up to this many leaves.
    min_impurity_decrease : float, default=0.0
        The least gain of a split, per unit of the total weight.
    ccp_alpha : float or "cv", default=0.0
        The price of a leaf in cost-complexity pruning. "cv" takes the one with the least held-out
        error: the share misclassified, or the squared error, or the absolute for that criterion.
    ccp_cv : int, splitter or iterable of splits, default=5
        The splits for `ccp_alpha="cv"`. An integer is so many shuffled folds.
    max_bins : int, default=None
        Split only between this many bins of each feature, of equal weight. None is exact.
    monotonic_cst : array-like or dict, default=None
        1, -1 or 0 for each feature: predictions rise with it, fall with it, or are free.
    categorical_features : list of names or indices, or boolean mask, default=None
        Columns to treat as categories, beside a dataframe's category and string columns.
    random_state : int or RandomState, default=None
        Seeds the features drawn, random thresholds and the breaking of ties.
    class_weight : dict, list of dicts or "balanced", default=None
        Multiplies the weight of each class's rows.

    Attributes
    ----------
    ccp_alpha_ : float
        The price that the tree was pruned at.
    ccp_results_ : Bunch
        For `ccp_alpha="cv"`: rising `ccp_alphas`, and the mean held-out `errors` from each on.
    """

    _rules: ClassVar[Rules] = _DecisionTree._rules | {
        "class_weight": [*CLASS_WEIGHTS, one_of("balanced")]
    }
    __metadata_request__predict_proba: ClassVar[dict[str, str]] = {"check_input": UNUSED}
    _balances_sample_weight = False

    def __init__(
        self,
        *,
        criterion: str | Criterion = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomState = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float | str = 0.0,
        ccp_cv: Any = 5,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        max_bins: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def predict_proba(self, X: ArrayLike, check_input: bool = True) -> Floats | list[Floats]:
        """Predict each class's probability; for several outputs, as a list."""
        return super().predict_proba(X)


class DecisionTreeRegressor(_DecisionTree, AveragedRegressor):
    """A regression tree.

    It takes the parameters of `DecisionTreeClassifier` except `class_weight`, and its default
    criterion is "squared_error".
    """

    def __init__(
        self,
        *,
        criterion: str | Criterion = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomState = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float | str = 0.0,
        ccp_cv: Any = 5,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        max_bins: int | None = None,
    ) -> None:
        self._store_parameters(locals())
