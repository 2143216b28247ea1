"""Models in files and in pickles. `docs/saving.md` describes the format."""

from forestkit.storage._file import load, save
from forestkit.storage._pickles import restore
from forestkit.storage._state import ModelFileError

__all__ = ["ModelFileError", "load", "restore", "save"]
