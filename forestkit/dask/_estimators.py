"""The estimators: the local ones, with their rows read from a cluster."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Generator, Iterator
from typing import Any, ClassVar

import dask
import numpy as np
from dask import is_dask_collection
from sklearn.utils.metaestimators import available_if

from forestkit import boosting, forest
from forestkit._data.table import Table
from forestkit._typing import Floats
from forestkit.boosting._booster import Booster
from forestkit.boosting._site import Site
from forestkit.dask._forest import grow_on_workers, refuse_if_too_large, unseen_on_workers
from forestkit.dask._partitions import ShardedTable, is_frame
from forestkit.dask._prediction import predict_lazily
from forestkit.dask._site import ClusterSite, refuse_options
from forestkit.dask._tasks import current_cluster, with_attributes
from forestkit.forest._forest import Forest, Grown, Job
from forestkit.tree._model import TreeModel

_LAZY_METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "predict_raw",
    "predict_quantiles",
    "predict_interval",
    "decision_function",
    "apply",
)


def _computed(given: dict[str, Any]) -> dict[str, Any]:
    """Frames in one graph and arrays in another, so that a shared source is read once."""
    frames = {name: each for name, each in given.items() if is_frame(each)}
    others = {name: a for name, a in given.items() if is_dask_collection(a) and name not in frames}
    for alike in (frames, others):
        given = given | dict(zip(alike, dask.compute(*alike.values()), strict=True))
    return given


def _arguments(method: Callable[..., Any], *args: Any, **kwargs: Any) -> dict[str, Any]:
    """By name, without `self` and X."""
    return dict(
        list(inspect.signature(method).bind(None, None, *args, **kwargs).arguments.items())[2:]
    )


def _fit(kind: Any) -> Any:
    @functools.wraps(kind.fit)
    def fit(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_dask_collection(X):
            return kind.fit(self, X, *args, **kwargs)
        per_row = [*args, *(each for name, each in kwargs.items() if not name.endswith("_val"))]
        with current_cluster() as tasks:
            return kind.fit(self, ShardedTable(tasks, X, per_row), *args, **kwargs)

    return fit


def _lazy(kind: Any, name: str) -> Any:
    local_method = getattr(kind, name)

    @functools.wraps(local_method)
    def method(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_dask_collection(X):
            return local_method(self, X, *args, **kwargs)
        return predict_lazily(self.to_local(), name, X, _arguments(local_method, *args, **kwargs))

    return available_if(lambda self: hasattr(with_attributes(kind, vars(self)), name))(method)


def _score(kind: Any) -> Any:
    @functools.wraps(kind.score)
    def score(self: Any, X: Any, *args: Any, **kwargs: Any) -> float:
        arguments = _arguments(kind.score, *args, **kwargs)
        if is_dask_collection(X):
            offset = {"offset": arguments.pop("offset")} if "offset" in arguments else {}
            X, self = self.predict(X, **offset), copy.copy(self)
            self.predict = lambda predicted, *_: np.asarray(predicted)
        return kind.score(self, **_computed(arguments | {"X": X}))

    return score


class _OnDask(TreeModel):
    _local_class: ClassVar[Any]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if cls.__module__ == __name__ and not cls.__name__.startswith("_"):
            cls._local_class = kind = cls.__bases__[-1]
            for name in filter(lambda name: hasattr(kind, name), _LAZY_METHODS):
                setattr(cls, name, _lazy(kind, name))
            cls.fit, cls.score = _fit(kind), _score(kind)
        super().__init_subclass__(**kwargs)

    def to_local(self) -> Any:
        """Return the same model as forestkit's ordinary estimator, which needs no Dask."""
        local = with_attributes(self._local_class, vars(self))
        if request := vars(self).get("_metadata_request"):
            # It refers back to its estimator.
            local._metadata_request = copy.deepcopy(request, {id(request.owner): local})
        return local

    def __reduce__(self) -> Any:
        return _from_local, (type(self), self.to_local())

    def _fitting(self, X: Any, y: Any) -> Any:
        return super()._fitting(X.collection if isinstance(X, ShardedTable) else X, y)

    def _learn_features(self, X: Any) -> Table:
        if not isinstance(X, ShardedTable):
            return super()._learn_features(X)
        if not X.tables:
            self._schema = X.learn(self)
        return X

    def _read_features(self, X: Any) -> Any:
        if is_dask_collection(X):
            raise TypeError(
                "This takes rows in memory. Pass a sample, or map a method of to_local() over the "
                "partitions."
            )
        return super()._read_features(X)


def _from_local(kind: Any, local: Any) -> Any:
    return with_attributes(kind, vars(local))


class _DaskBooster(_OnDask, Booster):
    @contextlib.contextmanager
    def _site(
        self,
        X: Any,
        y: Any,
        given: dict[str, Any],
        has_groups: bool,
        earlier: Any,
        has_offset: bool,
    ) -> Iterator[Site]:
        if not isinstance(X, ShardedTable):
            with super()._site(X, y, given, has_groups, earlier, has_offset) as site:
                yield site
            return
        self._begin(X, None, has_offset)
        with contextlib.closing(ClusterSite(self, X, y, given, has_groups)) as cluster:
            yield cluster

    def _learn_features(self, X: Any) -> Table:
        if isinstance(X, ShardedTable):
            refuse_options(self)
        return super()._learn_features(X)

    def _read_validation(self, X: Any, y: Any, twins: dict[str, Any]) -> Any:
        twins = _computed(twins | {"X_val": X, "y_val": y})
        return super()._read_validation(twins.pop("X_val"), twins.pop("y_val"), twins)

    def _train(self, site: Site, groups: Any, *others: Any) -> None:
        if isinstance(site, ClusterSite):
            groups = site.table.in_memory(groups, "groups")
        super()._train(site, groups, *others)


class _DaskForest(_OnDask, Forest):
    def _read(self, X: Any, y: Any, sample_weight: Any) -> Any:
        if isinstance(X, ShardedTable):
            self._learn_features(X)
            refuse_if_too_large(self, X)
            y, sample_weight = X.in_memory(y, "y"), X.in_memory(sample_weight, "sample_weight")
        return super()._read(X, y, sample_weight)

    def _grown(
        self, X: Table, job: Job, seeds: list[int], is_watched: bool
    ) -> Generator[Grown, None, None]:
        if not isinstance(X, ShardedTable):
            return super()._grown(X, job, seeds, is_watched)
        columns = {name: X.in_memory(column, name) for name, column in job.columns.items()}
        return grow_on_workers(self, X, job._replace(columns=columns), seeds)

    def _unseen_scores(self, X: Any) -> Floats:
        if not isinstance(X, ShardedTable):
            return super()._unseen_scores(X)
        return unseen_on_workers(self, X, self._bags(len(X)))


class GradientBoostingClassifier(_DaskBooster, boosting.GradientBoostingClassifier):
    """`forestkit.GradientBoostingClassifier` for Dask collections. Rows stay on the workers."""


class GradientBoostingRegressor(_DaskBooster, boosting.GradientBoostingRegressor):
    """`forestkit.GradientBoostingRegressor` for Dask collections. Rows stay on the workers."""


class GradientBoostingRanker(_DaskBooster, boosting.GradientBoostingRanker):
    """`forestkit.GradientBoostingRanker` for Dask collections. No query may span partitions."""


class RandomForestClassifier(_DaskForest, forest.RandomForestClassifier):
    """`forestkit.RandomForestClassifier` for Dask collections. Each worker grows some trees."""


class RandomForestRegressor(_DaskForest, forest.RandomForestRegressor):
    """`forestkit.RandomForestRegressor` for Dask collections. Each worker grows some trees."""


class ExtraTreesClassifier(_DaskForest, forest.ExtraTreesClassifier):
    """`forestkit.ExtraTreesClassifier` for Dask collections. Each worker grows some trees."""


class ExtraTreesRegressor(_DaskForest, forest.ExtraTreesRegressor):
    """`forestkit.ExtraTreesRegressor` for Dask collections. Each worker grows some trees."""
