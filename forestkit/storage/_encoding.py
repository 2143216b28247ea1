"""From a model to its state."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from forestkit._engine import predict
from forestkit._plugin import Plugin
from forestkit._typing import Array
from forestkit.storage._classes import CONFIGURED, ESTIMATORS, LINEAR_MODELS, RECORDS
from forestkit.storage._plugins import Unsaved, record_of
from forestkit.storage._scalars import arguments_of
from forestkit.storage._state import VERSION, State
from forestkit.storage._trees import table_of
from forestkit.tree import Tree
from forestkit.tree._model import TreeModel

# How scikit-learn is to drive a fit, which is no part of the model.
_WIRING = {
    "_skl_callbacks",
    "_skl_callbacks_to_teardown",
    "_callback_fit_ctx",
    "_parent_callback_ctx",
    "_metadata_request",
}
_PLAIN = {type(None), bool, int, str}


class Unstorable(ValueError):
    pass


def stored_class(value: Any) -> Any:
    """A Dask estimator is stored as the ordinary one."""
    return vars(type(value)).get("_local_class", type(value))


def state_of(model: Any, for_pickle: bool) -> State:
    encoder = _Encoder(for_pickle)
    root = encoder.encode(model)
    document = {
        "format": "forestkit",
        "version": VERSION,
        "model": root,
        "objects": encoder.objects,
    }
    return State(document, encoder.arrays | table_of(encoder.trees), encoder.foreign)


class _Encoder:
    """A value becomes JSON, in which an object of one key says what kind of thing it holds."""

    def __init__(self, for_pickle: bool) -> None:
        self.for_pickle = for_pickle
        self.objects: list[Any] = []
        self.arrays: dict[str, Array] = {}
        self.trees: list[Tree] = []
        self.foreign: list[Any] = []
        # The values stay here too, or a later one could get the same id.
        self.seen: dict[int, tuple[Any, Any]] = {}
        # A forest's members have equal ones, and each array costs an entry in the archive.
        self.baselines: dict[bytes, Array] = {}
        self.open: set[int] = set()

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [*map(self.encode, value)]
        if kind in (dict, Bunch):
            return {kind.__name__: [[self.encode(key), self.encode(value[key])] for key in value]}
        if id(value) in self.open:
            if not self.for_pickle:
                raise Unstorable(f"The {kind.__name__} refers back to itself, which a file cannot")
            return self._foreign(value)
        if id(value) not in self.seen:
            self.open.add(id(value))
            try:
                self.seen[id(value)] = value, self._encode_once(value)
            finally:
                self.open.remove(id(value))
        return self.seen[id(value)][1]

    def _encode_once(self, value: Any) -> Any:
        kind, name = stored_class(value), type(value).__name__
        if kind is Tree:
            self.trees.append(value)
            return {"tree": len(self.trees) - 1}
        if kind in (np.ndarray, np.memmap) and value.dtype.kind not in "OT":
            self.arrays[f"arrays/{len(self.arrays)}"] = value
            return {"array": len(self.arrays) - 1}
        if (
            kind is np.ndarray
            and value.ndim == 1
            and (value.dtype == object or not self.for_pickle)
        ):
            return self._shared("Objects", {"items": value.tolist()})
        if kind is predict.Ensemble:
            fields = "trees", "baseline", "n_features", "divisor"
            baseline = self.baselines.setdefault(value.baseline.tobytes(), value.baseline)
            own = {field: getattr(value, field) for field in fields}
            return self._shared("Ensemble", own | {"baseline": baseline})
        if RECORDS.get(name) is kind:
            return self._shared(name, _fields_of(value))
        if (ESTIMATORS if self.for_pickle else CONFIGURED).get(name) is kind:
            return self._shared(name, self._attributes_of(value))
        if self.for_pickle and kind is not tuple:
            return self._foreign(value)
        if made := arguments_of(value):
            return {made[0]: self.encode(made[1])}
        if kind is Unsaved:
            return self._shared("Unsaved", {"description": value.description})
        if isinstance(value, Plugin):
            return self._shared("Plugin", record_of(value))
        if isinstance(value, BaseEstimator) or hasattr(value, "fit"):
            raise ValueError(
                f"{name} cannot be saved safely: a file holds forestkit's own estimators, and "
                f"{', '.join(LINEAR_MODELS)} in a stack. Replace it, or use pickle."
            )
        raise Unstorable(f"{value!r}, of the type {name}, cannot be saved safely")

    def _foreign(self, value: Any) -> Any:
        self.foreign.append(value)
        return {"foreign": len(self.foreign) - 1}

    def _shared(self, kind: str, fields: dict[str, Any]) -> Any:
        """An object comes after its parts, so a file cannot express a cycle."""
        encoded = {
            name: value if type(value) in _PLAIN else self.encode(value)
            for name, value in fields.items()
        }
        self.objects.append({"class": kind, "fields": encoded})
        return {"object": len(self.objects) - 1}

    def _attributes_of(self, model: Any) -> dict[str, Any]:
        if isinstance(model, TreeModel) and model.__sklearn_is_fitted__():
            model._fitted_ensemble()  # which takes up any edit of a forest's estimators_
        left_out = _caches_of(model.__class__) | (set() if self.for_pickle else _WIRING)
        attributes = {name: value for name, value in vars(model).items() if name not in left_out}
        if self.for_pickle:
            return attributes
        if "loss_" in attributes and not any(map(record_of(model.loss_).get, ("name", "link"))):
            raise ValueError(
                f"Predictions need the inverse_link of {model.loss_!r}, which has no registered "
                "name. Register it as an entry point, give it a standard link, or use pickle."
            )
        for name, value in attributes.items():
            try:
                if type(value) not in _PLAIN:
                    self.encode(value)
            except Unstorable as error:
                if name not in model.get_params(deep=False):
                    raise ValueError(
                        f"{error}, in {name}. Use strings or numbers, or pickle."
                    ) from None
                attributes[name] = _as_parameter(value)
        return attributes


@functools.cache
def _caches_of(kind: type) -> set[str]:
    found = (item for base in kind.__mro__ for item in vars(base).items())
    return {name for name, value in found if isinstance(value, functools.cached_property)}


def _as_builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | set | frozenset):
        return [*map(_as_builtin, value)]
    return value.tolist() if hasattr(value, "tolist") else value


def _as_parameter(value: Any) -> Any:
    value = _as_builtin(value)
    try:
        _Encoder(for_pickle=False).encode(value)
    except Unstorable:
        return Unsaved(getattr(value, "__name__", type(value).__name__))
    return value


def _fields_of(record: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return record._asdict() if hasattr(record, "_asdict") else vars(record)
