"""The build of the window kernels that suits this processor."""

from typing import TYPE_CHECKING

from forestkit._native import isa

if TYPE_CHECKING:
    from forestkit.vision import _windows as windows
else:
    windows = isa.load("forestkit.vision._windows")

__all__ = ["windows"]
