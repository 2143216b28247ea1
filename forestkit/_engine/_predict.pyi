from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from forestkit._engine.records import SparseRows
from forestkit._typing import Array, Floats, Integers

class Ensemble:
    trees: list[Any]
    baseline: Floats
    n_features: int
    divisor: float
    narrowed: tuple[Ensemble, Integers] | None
    def __init__(
        self, trees: Sequence[Any], baseline: ArrayLike, n_features: int, divisor: float = 1
    ) -> None: ...
    def accepts(self, X: object) -> bool: ...
    def predict(self, X: Array | SparseRows, n_jobs: int | None = 1) -> Floats: ...
    def predict_by(self, X: Array, sweeps: bool) -> Floats: ...
    def sum_unseen(self, X: Array, n_jobs: int | None, bags: Array, first_bit: int) -> Floats: ...
    def find_leaves(self, X: Array | SparseRows, n_jobs: int | None = 1) -> Integers: ...
