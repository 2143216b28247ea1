"""Sends work to a cluster's workers."""

import pickle
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import cloudpickle
import dask
from distributed import Client, Future, get_worker
from sklearn.base import BaseEstimator

import forestkit
from forestkit._native.threads import thread_count
from forestkit._plugin import PluginError

_CLIENT_ONLY = ("scoring", "validation_splitter", "oob_score")
_EARLIER_MODEL = ("estimators_", "_ensemble", "_adopted", "_leaf_targets")


def submit(client: Client, call: Callable[..., Any], *inputs: Any, **options: Any) -> Future:
    """`call` travels as bytes, so the scheduler needs no plugin and searches none of its data."""
    name = getattr(call, "func", call).__name__.strip("_")
    key = f"forestkit-{name}-{uuid.uuid4().hex}"
    # Scattering would spare the scheduler, but what is scattered dies with its worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        return client.submit(_unpack_and_call, cloudpickle.dumps(call), *inputs, key=key, **options)


def _unpack_and_call(call: bytes, *inputs: Any) -> Any:
    return pickle.loads(call)(*inputs)


def worker_threads(n_jobs: int | None) -> int:
    """On a worker, None stands for the threads that Dask gave it."""
    return int(get_worker().state.nthreads) if n_jobs is None else thread_count(n_jobs)


class Travelling:
    """Arrives as a copy of an estimator in mid-fit, which its own pickle would not carry."""

    def __init__(self, estimator: Any) -> None:
        self.kind = estimator._local_class
        self.attributes = {
            name: bool(value) if name in _CLIENT_ONLY else value
            for name, value in vars(estimator).items()
            if "callback" not in name and name not in _EARLIER_MODEL
        }

    def __reduce__(self) -> Any:
        return with_attributes, (self.kind, self.attributes)


def with_attributes(kind: type[BaseEstimator], attributes: Mapping[str, Any]) -> Any:
    estimator = object.__new__(kind)
    vars(estimator).update(attributes)
    return estimator


def check_workers(client: Client, estimator: Any) -> None:
    """Each must have this version of forestkit, and the estimator's plugins."""
    getters = {"criterion": _get_criterion, "loss": _get_loss}
    loaders = {
        f"the {noun} {plugin!r}": cloudpickle.dumps(partial(get, plugin))
        for noun, get in getters.items()
        if (plugin := getattr(estimator, noun, None)) is not None
    }
    client.wait_for_workers(1)
    for worker, complaint in client.run(_complaint, forestkit.__version__, loaders).items():
        if complaint:
            raise PluginError(f"The worker at {worker} {complaint}")


def _get_criterion(criterion: Any) -> None:
    """By a function of ours, as the registry's own would travel with the client's entry points."""
    forestkit.criteria.get(criterion)


def _get_loss(loss: Any) -> None:
    forestkit.losses.get(loss)


def _complaint(version: str, loaders: dict[str, bytes]) -> str | None:
    if forestkit.__version__ != version:
        return f"has forestkit {forestkit.__version__}, and the client has {version}."
    for plugin, loader in loaders.items():
        try:
            _unpack_and_call(loader)
        except Exception as error:
            return f"cannot load {plugin}; install its package on every worker. {error!r}"
    return None
