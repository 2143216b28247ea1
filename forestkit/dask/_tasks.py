"""Sends work to a cluster's workers."""

import contextlib
import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import cloudpickle
import dask
from distributed import (
    Client,
    Future,
    LocalCluster,
    futures_of,
    get_client,
    get_worker,
    worker_client,
)
from sklearn.base import BaseEstimator

import forestkit
from forestkit._native.threads import thread_count
from forestkit._plugin import PluginError

_CLIENT_ONLY = ("scoring", "validation_splitter", "oob_score")
_LEFT_BEHIND = ("estimators_", "_ensemble", "_adopted", "_leaf_targets", "_metadata_request")
# Scattering would spare the scheduler, but what is scattered dies with its worker.
_LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
_CONFIG_LOCK = threading.Lock()


class Tasks:
    """One fit's work on a cluster."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.futures: weakref.WeakSet[Future] = weakref.WeakSet()

    def submit(self, call: Callable[..., Any], *inputs: Any, **options: Any) -> Future:
        """`call` goes as bytes, so the scheduler needs no plugin and searches none of its data."""
        name = getattr(call, "func", call).__name__.strip("_")
        key, sent = f"forestkit-{name}-{uuid.uuid4().hex}", cloudpickle.dumps(call)
        with _CONFIG_LOCK, dask.config.set(_LARGE_TASKS):
            future = self.client.submit(_unpack_and_call, sent, *inputs, key=key, **options)
        self.futures.add(future)
        return future

    def partitions(self, collections: list[Any]) -> list[list[Future]]:
        """Of one graph, so that a source that they share is read once, and in one order."""
        persisted = self.client.persist(collections)
        found = [sorted(futures_of(each), key=lambda future: future.key) for each in persisted]
        self.futures.update(future for some in found for future in some)
        return found

    def threads(self) -> dict[str, int]:
        """By worker, once there is one."""
        while not (threads := self.client.nthreads()):
            self.client.wait_for_workers(1)
        return threads

    def close(self) -> None:
        """The traceback of a failed fit would keep its futures, and a notebook keeps that."""
        for future in list(self.futures):
            future.release()


@contextlib.contextmanager
def current_cluster() -> Iterator[Tasks]:
    """A fit that is itself a task frees its thread, or it could wait for work queued behind it."""
    try:
        client = get_client()
    except ValueError:
        raise ValueError(
            "A fit on Dask collections needs a cluster. Open a distributed.Client first."
        ) from None
    if client.direct_to_workers is None and isinstance(client.cluster, LocalCluster):
        # Unless told otherwise, Dask goes through the scheduler even on one machine.
        client.direct_to_workers = True
    with (
        worker_client() if _is_in_task() else contextlib.nullcontext(),
        contextlib.closing(Tasks(client)) as tasks,
    ):
        yield tasks


def _is_in_task() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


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
            if "callback" not in name and name not in _LEFT_BEHIND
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
    complaints = client.run(_complaint, forestkit.__version__, loaders, on_error="return")
    for worker, complaint in complaints.items():
        if isinstance(complaint, str):
            raise PluginError(f"The worker at {worker} {complaint}")
        # One that does not answer is lost, which a fit outlives.
        if complaint and not isinstance(complaint, OSError):
            raise PluginError(f"The worker at {worker} cannot import forestkit.") from complaint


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
