"""A model as plain data, which is what files and pickles hold."""

from typing import Any, NamedTuple

from forestkit._typing import Array

VERSION = 1


class ModelFileError(ValueError):
    """A saved model is damaged, too large, or of a newer format."""


class State(NamedTuple):
    document: dict[str, Any]
    """Holds only what JSON can."""
    arrays: dict[str, Array]
    foreign: list[Any]
    """In pickles: the objects that the format has no words for."""


class Budget:
    """The memory that loading may still take."""

    def __init__(self, n_bytes: float) -> None:
        self.limit = self.left = n_bytes

    def spend(self, n_bytes: float) -> None:
        self.left -= n_bytes
        if self.left < 0:
            raise ModelFileError(
                f"it would take over {self.limit:,} bytes. If you trust it, raise max_bytes"
            )


def require(condition: Any, subject: str) -> None:
    if not condition:
        raise ModelFileError(f"it is damaged in {subject}")
