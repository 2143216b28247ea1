"""One stage of a cascade."""

import math
from typing import Any, NamedTuple


class Stage(NamedTuple):
    """Rejects a row or a window whose sum over the trees is below `threshold`.

    `recall` and `pass_rate` are the shares of positives and of negatives that it let through, among
    those that reached it and that it did not fit. They are NaN where that is not known.
    """

    trees: list[Any]
    threshold: float
    recall: float = math.nan
    pass_rate: float = math.nan
    is_last: bool = False
    """Whether it spent all the recall that was left, so that no stage may follow."""

    @property
    def size(self) -> int:
        """The number of trees."""
        return len(self.trees)

    def __repr__(self) -> str:
        return f"Stage(size={self.size}, recall={self.recall:.4f}, pass_rate={self.pass_rate:.4f})"
