"""A criterion and a loss for classes of very unequal size."""

from ._focal import Focal
from ._hellinger import Hellinger

__all__ = ["Focal", "Hellinger"]
