"""The single-tree estimators."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from forestkit._native.threads import Team
from forestkit._parameters import Rules, one_of
from forestkit._typing import Integers, RandomState
from forestkit.criteria import Criterion
from forestkit.tree._averaged import (
    CLASS_WEIGHTS,
    TREE_RULES,
    AveragedClassifier,
    AveragedRegressor,
    AveragedTrees,
)
from forestkit.tree._grower import TreeGrower
from forestkit.tree._model import key_of
from forestkit.tree._tree import Tree


class _DecisionTree(AveragedTrees):
    _rules: ClassVar[Rules] = TREE_RULES | {"splitter": [one_of("best", "random")]}
    splitter: str
    random_state: RandomState

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> Self:
        """Grow the tree. `columns` are the extra per-row arrays that the criterion declares."""
        with self._fitting(X, y) as progress:
            progress.start(0)
            criterion, features, target, weight = self._read(X, y, sample_weight)
            grower = TreeGrower(
                self,
                criterion,
                features,
                target,
                weight,
                columns,
                self.splitter == "random",
                Team(1),
            )
            self.max_features_ = grower.limits.max_features
            weight = np.ones(len(features)) if weight is None else weight
            self._adopt([grower.grow(key_of(self.random_state), weight)])
        return self

    @property
    def tree_(self) -> Tree:
        """The fitted tree, with scikit-learn's node arrays."""
        return self._fitted_ensemble().trees[0]

    def apply(self, X: ArrayLike) -> Integers:
        """Return the node number of each row's leaf."""
        return self._leaf_ids(X).ravel()

    def get_depth(self) -> int:
        """Return the most splits between the root and a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves


class DecisionTreeClassifier(AveragedClassifier, _DecisionTree):
    """A classification tree, on exact splits.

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
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    monotonic_cst : array-like or dict, default=None
        1, -1 or 0 for each feature: predictions rise with it, fall with it, or are free.
    categorical_features : list of names or indices, or boolean mask, default=None
        Columns to treat as categories, beside a dataframe's category and string columns.
    random_state : int or RandomState, default=None
        Seeds the features drawn, random thresholds and the breaking of ties.
    class_weight : dict, list of dicts or "balanced", default=None
        Multiplies the weight of each class's rows.
    """

    _rules: ClassVar[Rules] = _DecisionTree._rules | {
        "class_weight": [*CLASS_WEIGHTS, one_of("balanced")]
    }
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
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
    ) -> None:
        self._store_parameters(locals())


class DecisionTreeRegressor(AveragedRegressor, _DecisionTree):
    """A regression tree, on exact splits.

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
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
    ) -> None:
        self._store_parameters(locals())
