from collections.abc import Callable

from forestkit._engine._predict import Ensemble
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats, Integers
from forestkit.tree import Tree

MAX_REPEATS: int

class Trees:
    trees: list[Tree]
    used: Integers
    places: Integers
    def __init__(self, ensemble: Ensemble) -> None: ...

class Shapley:
    expectation: Floats
    def __init__(
        self,
        trees: Trees,
        players: Integers,
        columns: Integers,
        quadrature: Callable[[int], Floats],
    ) -> None: ...
    def add(self, X: Floats, out: Floats, team: Team) -> None: ...

class Variants:
    sums: Floats
    changes: Floats
    def __init__(
        self, X: Floats, places: Integers, n_columns: int, n_repeats: int, bounds: Floats
    ) -> None: ...
    def add(self, trees: Trees, bags: Array | None, team: Team) -> None: ...

def add_on_grid(
    trees: Trees,
    X: Floats,
    grid: Floats,
    grid_row: Integers,
    weights: Floats | None,
    out: Floats,
    team: Team,
) -> None: ...
