from forestkit._data.coding import CodedFeatures
from forestkit._engine.records import Draft, Limits, Statistics
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats
from forestkit.criteria import Criterion

def derive_key(key: int, position: int) -> int: ...
def uniform(key: int, n: int) -> Floats: ...

class Source:
    n_rows: int
    n_features: int
    def __init__(self, coded: CodedFeatures) -> None: ...

class Scorer:
    criterion: Criterion
    is_ordered: bool
    def __init__(self, criterion: Criterion) -> None: ...

class Layout:
    adds_per_row: float
    def __init__(self, source: Source, limits: Limits, team: Team) -> None: ...

class Bucketer: ...

class RowBucketer(Bucketer):
    def __init__(
        self, source: Source, scorer: Scorer, limits: Limits, statistics: Statistics
    ) -> None: ...
    def load(self, statistics: Statistics, weight: Floats, min_weight: float = 0) -> None: ...

class SumBucketer(RowBucketer):
    def sum_leaves(self, n_leaves: int) -> Floats: ...

class OrderedBucketer(RowBucketer): ...

class HistogramBucketer(Bucketer):
    def __init__(
        self, layout: Layout, scorer: Scorer, limits: Limits, weight: Floats | None, team: Team
    ) -> None: ...
    def load(
        self, descent: Floats, curvature: Floats, mean_descent: float, mean_curvature: float
    ) -> None: ...

class Builder:
    bucketer: Bucketer
    leaf_of_row: Array
    def __init__(self, bucketer: Bucketer, team: Team) -> None: ...
    def grow(
        self,
        key: int,
        active: Array | None = None,
        carry_inactive: bool = False,
        min_gain: float = 0,
        leaf_cost: float = 0,
    ) -> Draft: ...
