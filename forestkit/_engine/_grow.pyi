from collections.abc import Callable, Sequence
from typing import Any

from forestkit._data.coding import CodedFeatures, SparseFeatures
from forestkit._engine.localiser import Localiser
from forestkit._engine.records import Draft, Limits, Statistics
from forestkit._engine.sharing import Sharing
from forestkit._engine.weighing import Weighing
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats, Integers
from forestkit.criteria import Criterion

MOST_FEW_LEVELS: int

def derive_key(key: int, position: int) -> int: ...
def uniform(key: int, n: int) -> Floats: ...
def count_draws(key: int, n_draws: int, n: int) -> Floats: ...
def draw_rows(key: int, chance: float, n_rows: int, first: int = 0) -> Array: ...
def favour_steep_rows(
    mask: Array, sizes: Floats, cutoff: float, factor: float, descent: Floats, curvature: Floats
) -> None: ...

class Source:
    n_rows: int
    n_all_rows: int
    n_features: int
    n_columns: int
    columns: Integers
    n_codes: Integers
    densities: Floats
    fits_bytes: bool
    has_sets: bool
    def __init__(
        self,
        parts: Sequence[CodedFeatures | SparseFeatures],
        min_rows: int = 0,
        unused: int = -1,
        whole: tuple[int, Integers] | None = None,
    ) -> None: ...
    def count_off_zero(self, most: int) -> Integers: ...

class Scorer:
    criterion: Criterion
    is_ordered: bool
    def __init__(self, criterion: Criterion) -> None: ...

class Plan:
    n_workers: int
    by_rows: bool
    def __init__(self, source: Source, limits: Limits, sharing: Sharing, team: Team) -> None: ...

class Bucketer: ...

class RowBucketer(Bucketer):
    def __init__(
        self, source: Source, scorer: Scorer, limits: Limits, statistics: Statistics
    ) -> None: ...
    def load(self, statistics: Statistics, weight: Floats, min_weight: float = 0) -> None: ...

class CountBucketer(RowBucketer): ...
class PanelBucketer(CountBucketer): ...
class WideBucketer(CountBucketer): ...

class LocalBucketer(PanelBucketer):
    def __init__(
        self, source: Source, scorer: Scorer, limits: Limits, localiser: Localiser
    ) -> None: ...

class OrderedBucketer(RowBucketer):
    def describe_groups(self, rows: Array, starts: Array) -> Floats: ...

class HistogramBucketer(Bucketer):
    def __init__(
        self,
        plan: Plan,
        scorer: Scorer,
        limits: Limits,
        weight: Floats | None,
        needs_curvature: bool,
        team: Team,
        weighing: Weighing | None = None,
    ) -> None: ...
    def load(
        self, descent: Floats, curvature: Floats, mean_descent: float, mean_curvature: float
    ) -> None: ...

class ShardBucketer(HistogramBucketer):
    def begin_tree(
        self, key: int, active: Array | None, descent: Floats, curvature: Floats, scales: Any
    ) -> None: ...
    def carry_out(self, orders: list[Any]) -> Array: ...
    def label_rows(self, leaves: Integers) -> None: ...

class FedBucketer(HistogramBucketer):
    def __init__(self, feed: Any, *arguments: Any) -> None: ...

class LeafRows:
    def __init__(self, bucketer: Bucketer, gradients: Any, team: Team, n_tasks: int) -> None: ...
    def sums(self, output: int, n_leaves: int) -> Floats: ...
    def add_values(self, output: int, values: Floats) -> None: ...

class FedLeafRows(LeafRows): ...

class Builder:
    bucketer: Any
    leaf_of_row: Array
    def __init__(self, bucketer: Bucketer, team: Team) -> None: ...
    def grow(
        self,
        key: int,
        active: Array | None,
        min_gain: float,
        leaf_cost: float,
        carries: bool = False,
    ) -> Draft: ...

class Stepper:
    builder: Builder
    def __init__(
        self, builder: Builder, rows: LeafRows, step: Scorer, learning_rate: float
    ) -> None: ...
    def add_tree(
        self,
        key: int,
        active: Array | None,
        output: int,
        fit_leaves: Callable[[Array, int], Floats] | None = None,
    ) -> tuple[Draft, Floats, Floats] | None: ...
    def add_output(self, output: int) -> Floats | None: ...

def keep_monotone(stepper: Stepper, values: Floats) -> None: ...
def store_gradients(
    gradient: Floats,
    curvature: Floats,
    scales: Floats,
    weight: Floats | None,
    start: int,
    descents: Floats,
    curvatures: Floats,
    measures: Floats,
) -> None: ...
