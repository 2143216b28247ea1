from forestkit._native.threads import Team
from forestkit._typing import Array, Floats

def store_gradients(
    gradient: Floats,
    curvature: Floats,
    weight: Floats | None,
    start: int,
    descents: Floats,
    curvatures: Floats,
    measures: Floats,
) -> None: ...
def sum_leaves(
    leaf_of_row: Array,
    n_leaves: int,
    descent: Floats,
    curvature: Floats,
    weight: Floats | None,
    team: Team,
) -> Floats: ...
def add_leaf_values(leaf_of_row: Array, values: Floats, raw: Floats, team: Team) -> None: ...
