"""What criteria and losses have in common."""

from typing import Any

from sklearn.base import BaseEstimator


class PluginError(RuntimeError):
    """A criterion or loss could not be loaded, or broke its contract."""


class Plugin(BaseEstimator):
    """An object that holds parameters only, so that it can be cloned, searched and shared.

    As with scikit-learn's estimators, `__init__` stores each argument under its own name.
    """

    def __getstate__(self) -> dict[str, Any]:
        # scikit-learn's own state hooks concern its version, which a plugin does not depend on.
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def overrides(plugin: Plugin, base: type, *methods: str) -> bool:
    """Whether the plugin has replaced any of these methods of `base`."""
    return any(
        name in vars(plugin) or getattr(type(plugin), name) is not getattr(base, name)
        for name in methods
    )
