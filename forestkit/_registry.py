"""Finds plugins by name through entry points. The built-in ones are found the same way."""

import functools
from collections import defaultdict
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, TypeVar

from forestkit._plugin import Plugin, PluginError

P = TypeVar("P", bound=Plugin)


def package_of(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module


class Registry(Generic[P]):
    """One entry-point group. Nothing is imported until its name is asked for."""

    def __init__(self, group: str, noun: str, base: type[P]) -> None:
        self.group = group
        self.noun = noun
        self.base = base

    @functools.cached_property
    def claims(self) -> dict[str, list[EntryPoint]]:
        """Every entry point, by name."""
        claims = defaultdict(list)
        for entry in entry_points(group=self.group):
            claims[entry.name].append(entry)
        return dict(sorted(claims.items()))

    def names(self) -> list[str]:
        """Return the registered names."""
        return list(self.claims)

    def get(self, plugin: str | P) -> P:
        """Return a new object for a registered name; an object is returned as it is."""
        if isinstance(plugin, self.base):
            return plugin
        if not isinstance(plugin, str):
            raise ValueError(
                f"{self.noun} must be a name or an instance of {self.group}.{self.base.__name__}, "
                f"got {plugin!r}."
            )
        entry = self.owner(plugin)
        try:
            made = entry.load()()
        except Exception as error:
            raise PluginError(f"{self._origin(entry)} failed to load: {error!r}") from error
        if not isinstance(made, self.base):
            raise PluginError(f"{self._origin(entry)} is not a {self.group}.{self.base.__name__}.")
        return made

    def _origin(self, entry: EntryPoint) -> str:
        """For errors only, as reading a package's name takes a millisecond."""
        return f"The {self.noun} {entry.name!r} of the package {package_of(entry)!r}"

    def owner(self, name: str) -> EntryPoint:
        """The entry point that a name stands for."""
        if name not in self.claims:
            # Its package may have been installed since the last look, as in a notebook.
            vars(self).pop("claims", None)
        if name not in self.claims:
            raise ValueError(f"Unknown {self.noun} {name!r}. The known ones are {self.names()}.")
        entries = self.claims[name]
        if len(entries) > 1:
            # Built-in names are reserved: no package can take one over, or break it.
            entries = [entry for entry in entries if package_of(entry) == "forestkit"] or entries
        if len(entries) > 1:
            raise PluginError(
                f"The {self.noun} {name!r} is claimed by the packages "
                f"{sorted(map(package_of, entries))}. Uninstall all but one, or pass an object."
            )
        return entries[0]
