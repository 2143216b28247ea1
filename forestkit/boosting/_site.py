"""Where a fit's rows are. The boosting loop reaches them through its site alone."""

from typing import Any, NamedTuple, Protocol

from sklearn.utils import _safe_indexing, indexable

from forestkit._data.coding import Binning, CodedFeatures, code_features
from forestkit._data.table import Table
from forestkit._engine import grow
from forestkit._engine.records import Limits
from forestkit._native.threads import Team, thread_count
from forestkit._typing import Integers
from forestkit.boosting._learner import Learner, LocalLearner, Recipe
from forestkit.boosting._ordered import OrderedGradients
from forestkit.boosting._panel import Panel, panel_draw
from forestkit.boosting._rounds import Rounds
from forestkit.boosting._rows import Rows

_VALUES_PER_THREAD = 5_000


class Coding(NamedTuple):
    """How to make a booster's source of its table."""

    sets: dict[int, list[Any]]
    """The categories of the columns that split on sets."""
    binning: Binning | None
    """Its rows are the panel's."""
    derived: list[CodedFeatures]
    """The features that follow the columns."""
    min_rows: int
    unused: int


class Site(Protocol):
    table: Any
    panel: Panel
    given: Any
    """X as the user passed it."""
    n_threads: int

    def take_given(self, positions: Integers) -> Any:
        """Some rows of X, in the form that scorers get."""

    def source(self, coding: Coding, team: Team) -> "grow.Source": ...

    def learner(self, recipe: Recipe, source: "grow.Source", limits: Limits, team: Team) -> Learner:
        """One more model."""


class LocalSite:
    """All rows are in this process."""

    def __init__(self, booster: Any, X: Any, table: Table, rows: Rows, has_groups: bool) -> None:
        self.given, self.table, self.rows = X, table, rows
        work = len(table) * table.n_features * booster._n_outputs
        self.n_threads = min(thread_count(booster.n_jobs), 1 + work // _VALUES_PER_THREAD)
        n_active = rows.n_active
        self.panel = Panel(rows, None, n_active)
        self.plan: grow.Plan | None = None
        if draw := panel_draw(booster, rows.count, n_active, has_groups):
            positions = draw.members(rows, draw.drawn(rows))
            self.panel = Panel(rows.take(positions), positions, n_active)

    def take_given(self, positions: Integers) -> Any:
        return _safe_indexing(*indexable(self.given), positions)

    def source(self, coding: Coding, team: Team) -> "grow.Source":
        binning = coding.binning
        if binning and self.panel.positions is not None:
            binning = Binning(binning.max_bins, self.panel.locate(binning.rows), self.rows.weight)
        parts = [*code_features(self.table, coding.sets, binning, team), *coding.derived]
        return grow.Source(parts, coding.min_rows, coding.unused)

    def learner(self, recipe: Recipe, source: "grow.Source", limits: Limits, team: Team) -> Learner:
        booster, start, rows, weighing = recipe.booster, recipe.start, recipe.rows, recipe.weighing
        if self.panel.positions is not None:
            rows = self.rows.without(self.panel.locate(recipe.left_out))
            weighing = weighing._replace(
                total=rows.total_weight, witnesses=self.panel.locate(weighing.witnesses)
            )
        rate, ordered = booster.learning_rate, None
        if booster.ordered:
            ordered = OrderedGradients(
                start.loss, rows, start.baseline, recipe.step, rate, recipe.key
            )
        rounds = Rounds(
            source,
            rows.gradients(start.loss, start),
            recipe.criterion,
            recipe.step,
            limits,
            rate,
            team,
            vector_leaves=booster.vector_leaves,
            ordered=ordered,
            plan=self.plan,
            weighing=weighing,
        )
        self.plan = rounds.plan
        return LocalLearner(recipe, rounds, rows)
