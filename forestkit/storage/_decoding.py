"""From a state to its model. Nothing that the state names is imported or called."""

import dataclasses
import functools
import inspect
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from forestkit._engine import predict
from forestkit.storage._checks import check, is_array, is_count
from forestkit.storage._classes import CONFIGURED, LINEAR_MODELS, RECORDS
from forestkit.storage._plugins import Unsaved, plugin_of
from forestkit.storage._scalars import MAKERS
from forestkit.storage._state import VERSION, Budget, ModelFileError, State, require
from forestkit.storage._trees import trees_in
from forestkit.tree import Tree

_BYTES_PER_OBJECT = 2000
_NESTED = {list, dict}


def check_version(document: Any) -> None:
    if not isinstance(document, dict) or document.get("format") != "forestkit":
        raise ModelFileError("it is no forestkit model")
    require(is_count(document.get("version"), 2**63, 1), "its version")
    if document["version"] > VERSION:
        raise ModelFileError(
            f"it has the format version {document['version']}, and this forestkit reads up to "
            f"{VERSION}. Upgrade forestkit"
        )


def model_of(state: State, budget: Budget) -> Any:
    check_version(state.document)
    decoder = _Decoder(state, budget)
    for entry in state.document["objects"]:
        budget.spend(_BYTES_PER_OBJECT)
        fields = {
            name: decoder.decode(value) if type(value) in _NESTED else value
            for name, value in entry["fields"].items()
        }
        made = decoder.make(entry["class"], fields)
        check(made)
        decoder.tables["object"].append(made)
    return decoder.decode(state.document["model"])


class _Decoder:
    def __init__(self, state: State, budget: Budget) -> None:
        self.arrays, self.budget = state.arrays, budget
        self.tables = {
            "tree": trees_in(state.arrays, budget),
            "object": [],
            "foreign": state.foreign,
        }

    def decode(self, value: Any) -> Any:
        if type(value) is list:
            return [*map(self.decode, value)]
        if type(value) is not dict:
            return value
        ((tag, content),) = value.items()
        if tag in self.tables:
            require(0 <= content < len(self.tables[tag]), "a reference")
            return self.tables[tag][content]
        if tag == "array":
            return self.arrays[f"arrays/{content}"]
        if tag in ("dict", "Bunch"):
            pairs = dict(self.decode(content))
            return pairs if tag == "dict" else Bunch(**pairs)
        return MAKERS[tag](*self.decode(content))

    def make(self, name: str, fields: dict[str, Any]) -> Any:
        if name in CONFIGURED:
            return _configured(name, fields)
        if name == "Ensemble":
            return self._ensemble(**fields)
        if name == "Objects":
            return np.fromiter(fields["items"], object)
        if name == "Plugin":
            return plugin_of(fields)
        if name == "Unsaved":
            return Unsaved(str(fields["description"]))
        kind = RECORDS[name]
        if issubclass(kind, tuple) or dataclasses.is_dataclass(kind):
            return kind(**fields)
        return _with_attributes(kind, fields)

    def _ensemble(self, trees: list[Tree], baseline: Any, n_features: int, divisor: float) -> Any:
        require(all(type(tree) is Tree for tree in trees), "its list of trees")
        require(is_array(baseline, np.float64, 1) and len(baseline), "its baseline")
        self.budget.spend(baseline.nbytes + sum(64 + len(tree.splits) for tree in trees))
        return predict.Ensemble(trees, baseline, n_features, divisor)


def _configured(name: str, fields: dict[str, Any]) -> Any:
    """A parameter that came after the file gets its default."""
    kind = CONFIGURED[name]
    defaults = _defaults_of(kind)
    if name in LINEAR_MODELS:
        fields = {key: x for key, x in fields.items() if key in defaults or key.endswith("_")}
    return _with_attributes(kind, defaults | fields)


@functools.cache
def _defaults_of(kind: type) -> dict[str, Any]:
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _with_attributes(kind: Any, attributes: dict[str, Any]) -> Any:
    _check_names(kind, *attributes)
    made = kind.__new__(kind)
    made.__dict__.update(attributes)
    return made


@functools.lru_cache(64)
def _check_names(kind: type, *names: str) -> None:
    """Data must not take the place of a method, or fill a cache."""
    for name in names:
        require(not hasattr(getattr(kind, name, None), "__get__") and name[:2] != "__", name)
