"""Random forests and extra trees. They differ in their defaults and in how thresholds are found."""

from typing import Any

from forestkit._typing import RandomState
from forestkit.criteria import Criterion
from forestkit.forest._forest import Metric
from forestkit.forest._tasks import ForestClassifier, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """Averages the class shares of trees that each grow on a bootstrap.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement, in proportion to their weight.
    max_samples : int or float, default=None
        The size of a bootstrap; a float is a share of the total weight. None is the number of rows.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by `score`'s metric, or by
        `oob_score(y, predictions)`.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", default=None
        Multiplies the weight of each class's rows; the last balances each bootstrap.
    honest : bool, default=False
        Whether each tree fills its leaves from other rows than those that chose its splits.
    honest_fraction : float, default=0.5
        The share of a tree's rows that then fill the leaves.
    n_jobs : int, default=None
        The number of threads. None is all usable cores, up to OMP_NUM_THREADS. The model does not
        depend on it.
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to `n_estimators`.
    verbose : int, default=0
        Show a progress bar.
    **others
        As in `DecisionTreeClassifier`, except that `max_features` defaults to "sqrt", and that
        `ccp_alpha` is a number.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str | Criterion = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        max_bins: int | None = None,
        honest: bool = False,
        honest_fraction: float = 0.5,
    ) -> None:
        self._store_parameters(locals())


class RandomForestRegressor(ForestRegressor):
    """Averages regression trees that each grow on a bootstrap.

    It takes the parameters of `RandomForestClassifier` except `class_weight`. By default the
    criterion is "squared_error", and each node sees all features.

    Parameters
    ----------
    keep_targets : bool, default=False
        Keep y, and which training rows each leaf holds, for `predict_quantiles` and
        `predict_interval`. That takes four bytes a row for each tree.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str | Criterion = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        max_bins: int | None = None,
        honest: bool = False,
        honest_fraction: float = 0.5,
        keep_targets: bool = False,
    ) -> None:
        self._store_parameters(locals())


class ExtraTreesClassifier(ForestClassifier):
    """A forest in which each feature offers one random threshold.

    It takes the parameters of `RandomForestClassifier`, but draws no bootstrap by default.
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str | Criterion = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        max_bins: int | None = None,
        honest: bool = False,
        honest_fraction: float = 0.5,
    ) -> None:
        self._store_parameters(locals())


class ExtraTreesRegressor(ForestRegressor):
    """A regression forest in which each feature offers one random threshold.

    It takes the parameters of `RandomForestRegressor`, but draws no bootstrap by default.
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str | Criterion = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        max_bins: int | None = None,
        honest: bool = False,
        honest_fraction: float = 0.5,
        keep_targets: bool = False,
    ) -> None:
        self._store_parameters(locals())
