"""Models in files and in pickles. `docs/saving.md` describes the format."""

from forestkit.storage._file import load, save
from forestkit.storage._pickles import blank, restore, restore_attributes
from forestkit.storage._state import ModelFileError

__all__ = ["ModelFileError", "blank", "load", "restore", "restore_attributes", "save"]
