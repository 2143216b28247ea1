"""Picks the build of the hot modules that suits this processor."""

import os
from importlib import import_module
from types import ModuleType

from forestkit._native._cpu import supported


def _choose() -> str:
    runnable = supported()
    wanted = os.environ.get("FORESTKIT_ISA", "").lower() or runnable[-1]
    if wanted not in runnable:
        raise ImportError(f"FORESTKIT_ISA is {wanted!r}, but this processor runs only {runnable}.")
    return wanted


instruction_set = _choose()


def load(module: str) -> ModuleType:
    """Import the chosen build of a hot module."""
    return import_module(f"{module}_{instruction_set}")
