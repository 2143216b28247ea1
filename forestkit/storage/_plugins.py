"""Criteria and losses by their registered names, and stand-ins for what a file does not hold."""

from typing import Any, NoReturn

from forestkit import criteria, losses
from forestkit._plugin import Plugin, PluginError, overrides
from forestkit._registry import Registry, package_of
from forestkit._typing import Array, Floats
from forestkit.losses import Loss
from forestkit.losses._links import INVERSE_LINKS
from forestkit.storage._state import require

_REGISTRIES: dict[str, Registry[Any]] = {"criterion": criteria._registry, "loss": losses._registry}


class Unsaved:
    """Stands for a parameter that only a fit needs, such as a scorer. No fit accepts it."""

    def __init__(self, description: str) -> None:
        self.description = description

    def __repr__(self) -> str:
        return f"<{self.description}, which was not saved>"


class _Absent(Plugin):
    def __init__(self, record: dict[str, Any]) -> None:
        self.record = record

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"<{self.record['description']}, which is not installed>"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        kind, package = self.record["kind"], self.record["package"]
        remedy = f"Install the package {package!r}, and load the model again."
        raise PluginError(
            f"This needs the {kind} {self.record['description']}. "
            + (remedy if package else f"It had no registered name, so set the {kind} again.")
        )


class AbsentCriterion(_Absent, criteria.Criterion):
    task = None
    statistics = kernel = _Absent._refuse


class AbsentLoss(_Absent, Loss):
    n_outputs = bind = _Absent._refuse

    @property
    def link(self) -> str:  # type: ignore[override]
        return self.record["link"] or "identity"

    def inverse_link(self, raw: Floats) -> Array:
        return super().inverse_link(raw) if self.record["link"] else self._refuse()

    def gives_probabilities(self) -> bool:
        return self.record["gives_probabilities"]


def record_of(plugin: Plugin) -> dict[str, Any]:
    """Without name and parameters unless registered, and without a link if it has its own."""
    if isinstance(plugin, _Absent):
        return plugin.record
    kind = "loss" if isinstance(plugin, Loss) else "criterion"
    record = dict.fromkeys(["name", "package", "parameters"]) | {
        "kind": kind,
        "description": repr(plugin),
    }
    registry, home = _REGISTRIES[kind], type(plugin).__module__.partition(".")[0]
    for name, entries in registry.claims.items():
        # Only its own package's entries are tried, so that no other gets imported.
        if any(entry.module.partition(".")[0] == home for entry in entries) and (
            type(registry.get(name)) is type(plugin)
        ):
            package = package_of(registry.owner(name))
            record |= {
                "name": name,
                "package": package,
                "parameters": plugin.get_params(deep=False),
            }
            break
    if isinstance(plugin, Loss):
        record["link"] = None if overrides(plugin, Loss, "inverse_link") else plugin.link
        record["gives_probabilities"] = plugin.gives_probabilities()
    return record


def plugin_of(record: dict[str, Any]) -> Plugin:
    registry, name = _REGISTRIES[record["kind"]], record["name"]
    require(isinstance(record["description"], str), "a plugin's description")
    if any(package_of(entry) == record["package"] for entry in registry.claims.get(name, ())):
        return registry.get(name).set_params(**record["parameters"])
    if record["kind"] == "criterion":
        return AbsentCriterion(record)
    require(record["link"] is None or record["link"] in INVERSE_LINKS, "a loss's link")
    return AbsentLoss(record | {"gives_probabilities": bool(record["gives_probabilities"])})
