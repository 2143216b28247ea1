"""What criteria and losses have in common."""

from typing import Any

from sklearn.base import BaseEstimator

from forestkit._typing import Array

Columns = dict[str, Array]


class PluginError(RuntimeError):
    """A criterion or loss could not be loaded, or broke its contract."""


class Plugin(BaseEstimator):
    """An object that holds parameters only, so that it can be cloned, searched and shared.

    As with scikit-learn's estimators, `__init__` stores each argument under its own name.
    """

    columns: tuple[str, ...] = ()
    """The extra per-row arrays that it needs. `fit` takes them by name, and so do its methods."""

    task: str | None = None
    """`"regression"`, `"classification"` or `"ranking"`, unless it suits them all."""

    def __getstate__(self) -> dict[str, Any]:
        # scikit-learn's own state hooks concern its version, which a plugin does not depend on.
        return self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)


def overrides(plugin: Plugin, base: type, *methods: str) -> bool:
    """Whether the plugin has replaced any of these methods of `base`."""
    return any(
        name in vars(plugin) or getattr(type(plugin), name) is not getattr(base, name)
        for name in methods
    )


def check_task(plugin: Plugin, named: str, task: str, user: str) -> None:
    if plugin.task not in (None, task):
        raise ValueError(f"The {named} is for {plugin.task}, and does not suit {user}.")


def take(columns: Columns, rows: Array | slice) -> Columns:
    return {name: column[rows] for name, column in columns.items()}
