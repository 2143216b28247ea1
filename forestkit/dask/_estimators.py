"""The estimators: the local ones, with their rows read from a cluster."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Generator, Iterator
from typing import Any, ClassVar

from dask import is_dask_collection
from distributed import get_client
from sklearn.utils.metaestimators import available_if

from forestkit import boosting, forest
from forestkit._data.table import Table
from forestkit._typing import Floats
from forestkit.boosting._booster import Booster
from forestkit.boosting._site import Site
from forestkit.dask._forest import grow_on_workers, refuse_if_too_large, unseen_on_workers
from forestkit.dask._partitions import ShardedTable
from forestkit.dask._prediction import predict_lazily
from forestkit.dask._site import ClusterSite
from forestkit.dask._tasks import check_workers, with_attributes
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


def _computed(*values: Any) -> tuple[Any, ...]:
    return tuple(each.compute() if is_dask_collection(each) else each for each in values)


def _arguments(method: Callable[..., Any], *args: Any, **kwargs: Any) -> dict[str, Any]:
    return dict(inspect.signature(method).bind(*args, **kwargs).arguments)


def _lazy(kind: Any, name: str) -> Any:
    @functools.wraps(getattr(kind, name))
    def method(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_dask_collection(X):
            return getattr(kind, name)(self, X, *args, **kwargs)
        arguments = _arguments(getattr(self, name), X, *args, **kwargs)
        return predict_lazily(self.to_local(), name, arguments.pop("X"), arguments)

    return available_if(lambda self: hasattr(self.to_local(), name))(method)


def _scoring(kind: Any) -> Any:
    @functools.wraps(kind.score)
    def score(self: Any, X: Any, *args: Any, **kwargs: Any) -> float:
        local = self.to_local()
        arguments = _arguments(local.score, X, *args, **kwargs)
        if is_dask_collection(X):
            offset = {"offset": arguments.pop("offset")} if "offset" in arguments else {}
            arguments["X"] = self.predict(X, **offset)
            local.predict = lambda predicted, *_: predicted
        return local.score(**dict(zip(arguments, _computed(*arguments.values()), strict=True)))

    return score


class _OnDask(TreeModel):
    _local_class: ClassVar[Any]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if cls.__module__ == __name__ and not cls.__name__.startswith("_"):
            cls._local_class = kind = cls.__bases__[-1]
            for name in filter(lambda name: hasattr(kind, name), _LAZY_METHODS):
                setattr(cls, name, _lazy(kind, name))
            cls.score = _scoring(kind)
        super().__init_subclass__(**kwargs)

    def to_local(self) -> Any:
        """Return the same model as forestkit's ordinary estimator, which needs no Dask."""
        return with_attributes(self._local_class, vars(self))

    def __reduce__(self) -> Any:
        return _from_local, (type(self), self.to_local())

    def _learn_features(self, X: Any) -> Table:
        if isinstance(X, ShardedTable):
            return X
        if not is_dask_collection(X):
            return super()._learn_features(X)
        client = get_client()
        check_workers(client, self)
        table = ShardedTable(client, X)
        self._schema = table.learn(self)
        return table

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
        if not is_dask_collection(X):
            with super()._site(X, y, given, has_groups, earlier, has_offset) as site:
                yield site
            return
        table: Any = self._begin(X, None, has_offset)
        with contextlib.closing(ClusterSite(self, table, y, given, has_groups)) as cluster:
            yield cluster

    def _read_validation(self, X: Any, y: Any, twins: dict[str, Any]) -> Any:
        X, y, *columns = _computed(X, y, *twins.values())
        return super()._read_validation(X, y, dict(zip(twins, columns, strict=True)))

    def _train(self, site: Site, groups: Any, *others: Any) -> None:
        super()._train(site, *_computed(groups), *others)


class _DaskForest(_OnDask, Forest):
    def _read(self, X: Any, y: Any, sample_weight: Any) -> Any:
        if is_dask_collection(X):
            X = self._learn_features(X)
            refuse_if_too_large(self, X)
        return super()._read(X, *_computed(y, sample_weight))

    def _grown(
        self, X: Table, job: Job, seeds: list[int], is_watched: bool
    ) -> Generator[Grown, None, None]:
        if not isinstance(X, ShardedTable):
            return super()._grown(X, job, seeds, is_watched)
        columns = dict(zip(job.columns, _computed(*job.columns.values()), strict=True))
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
