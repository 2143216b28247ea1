"""One round of boosting: a tree for each output, or one for all, grown on the loss's gradients."""

import math
import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from forestkit._engine import grow
from forestkit._engine.records import Limits
from forestkit._engine.sharing import share_histograms
from forestkit._engine.weighing import Weighing
from forestkit._native.threads import Team
from forestkit._plugin import PluginError, overrides
from forestkit._typing import Array, Floats
from forestkit.boosting._gradients import Gradients
from forestkit.boosting._line_search import search_leaves
from forestkit.boosting._ordered import OrderedGradients
from forestkit.criteria import Criterion, LocalCriterion, Newton, OrderedCriterion
from forestkit.tree import Tree
from forestkit.tree._statistics import row_bucketer, statistics_of

# Threads that grow a tree each queue for the GIL between trees, which takes about this long.
_QUEUEING_NANOSECONDS = 30_000
_GUIDING_SHARE = 0.25

Guide = tuple[Floats, Floats, list[float]]
"""The descent and curvature that choose a tree's splits, and their mean magnitudes."""


def adds_gradients(criterion: Criterion) -> bool:
    """Whether the sums of descent and curvature are all that it needs."""
    is_additive = not isinstance(criterion, OrderedCriterion | LocalCriterion)
    return is_additive and not overrides(criterion, Criterion, "statistics")


def uses_histograms(source: "grow.Source", criterion: Criterion) -> bool:
    return adds_gradients(criterion) and source.fits_bytes


def guide_for(origin: Gradients | OrderedGradients, output: int | None, key: int) -> Guide:
    """For a tree of all outputs, the sum of a random few of their gradients stands in."""
    if output is not None:
        return origin.descent[output], origin.curvature[output], origin.magnitudes[output]
    n_outputs = len(origin.descent)
    chosen = np.flatnonzero(grow.draw_rows(key, _GUIDING_SHARE, n_outputs)).tolist()
    # The gradients of all classes would cancel out.
    first, *others = chosen if 0 < len(chosen) < n_outputs else [key % n_outputs]
    descent, curvature = origin.descent[first].copy(), origin.curvature[first].copy()
    for other in others:
        descent += origin.descent[other]
        curvature += origin.curvature[other]
    return descent, curvature, np.sum([origin.magnitudes[k] for k in (first, *others)], 0).tolist()


class Rounds:
    """The criterion chooses the splits; leaves take the regularised Newton step, or the loss's."""

    def __init__(
        self,
        source: "grow.Source",
        gradients: Gradients,
        criterion: Criterion,
        step: Newton,
        limits: Limits,
        learning_rate: float,
        team: Team,
        *,
        vector_leaves: bool = False,
        ordered: OrderedGradients | None = None,
        plan: "grow.Plan | None" = None,
        weighing: Weighing | None = None,
    ) -> None:
        """`plan` may be that of other rounds on the same source, with a team of the same size."""
        self.gradients, self.limits, self.learning_rate = gradients, limits, learning_rate
        self.source, self.ordered, self.plan, self.weighing = source, ordered, plan, weighing
        self.n_trees = 1 if vector_leaves else gradients.n_outputs
        self.scorer, self.step = grow.Scorer(criterion), grow.Scorer(step)
        self.needs_curvature = not (criterion is step and step.l2_regularization)
        self.steppers: dict[int, grow.Stepper] = {}
        self.team, self.solo = team, Team(1)
        # A line search reads the other outputs' scores, so then their trees grow in order.
        self.tree_each = self.n_trees > 1 and team.size > 1 and not gradients.fits_leaves
        if plan is None and uses_histograms(source, criterion) and not limits.is_wide:
            self._plan_histograms()
        self.n_row_tasks = self.plan.n_workers if self.plan and self.plan.by_rows else 1

    def _plan_histograms(self) -> None:
        """Threads either share each tree, or take a tree each."""
        n_trees, n_threads = self.n_trees, self.team.size
        alone, shared = (share_histograms(self.source, self.limits, n) for n in (1, n_threads))
        one_each = math.ceil(n_trees / n_threads) * (alone.nanoseconds + _QUEUEING_NANOSECONDS)
        self.tree_each &= one_each < n_trees * shared.nanoseconds
        sharing = alone if self.tree_each else shared
        self.plan = grow.Plan(self.source, self.limits, sharing, self.team)

    def run(self, key: int, active: Array | None) -> list[Tree]:
        """Grow on the active rows, or on all for None, and update every row's raw scores."""
        self.update()
        return self.grow_trees(key, active)

    def update(self) -> None:
        self.gradients.update(self.team, self.team.size if self.tree_each else self.n_row_tasks)
        if self.ordered:
            self.ordered.update(self.team)

    def grow_trees(self, key: int, active: Array | None) -> list[Tree]:
        def grow_tree(output: int) -> Tree:
            return self._grow(output, grow.derive_key(key, output), active)

        return (self.team if self.tree_each else self.solo).map(grow_tree, range(self.n_trees))

    def _grow(self, output: int, key: int, active: Array | None) -> Tree:
        gradients = self.gradients
        guided = output if self.n_trees == gradients.n_outputs else None
        stepper = self._loaded_stepper(guided, key)
        search = partial(search_leaves, gradients, output, stepper, self.team)
        fit_leaves = search if gradients.fits_leaves else None
        result = stepper.add_tree(key, active, output, fit_leaves)
        others = range(self.n_trees, gradients.n_outputs) if result else ()
        more = [stepper.add_output(other) for other in others]
        if result is None or any(values is None for values in more):
            author = gradients.loss if fit_leaves else self.step.criterion
            raise PluginError(f"{author!r} must give each leaf one finite value.")
        (splits, gains, counts, levels, *_), weights, values = result
        values = np.array([values, *more]).T.copy() if more else values[:, np.newaxis]
        if self.ordered:
            for each in (output, *others):
                self.ordered.follow(each, stepper.builder.leaf_of_row, len(values))
        if more:
            weights = counts.astype(np.float64)
        widths, n_features = values.shape[1:], self.source.n_columns
        return Tree(n_features, widths, splits, gains, counts, weights, values, levels=levels)

    def _loaded_stepper(self, output: int | None, key: int) -> "grow.Stepper":
        """The calling thread's own, ready for the next tree."""
        descent, curvature, magnitudes = guide_for(self.ordered or self.gradients, output, key)
        if self.plan is not None:
            stepper = self._stepper(partial(self._histogram_bucketer, self.plan))
            stepper.builder.bucketer.load(descent, curvature, *magnitudes)
            return stepper
        # The Newton response, with a floor under the curvature so that no row drops out.
        floored = np.maximum(curvature, 1e-12 * magnitudes[1])
        criterion, weight = self.scorer.criterion, self.gradients.weight
        columns = {name: self.gradients.columns[name] for name in criterion.columns}
        statistics = statistics_of(criterion, (descent / floored)[np.newaxis], weight, columns)
        stepper = self._stepper(
            partial(row_bucketer, self.source, self.scorer, self.limits, statistics)
        )
        row_weight = floored if weight is None else floored * weight
        stepper.builder.bucketer.load(statistics, row_weight, self.limits.min_curvature)
        return stepper

    def _stepper(self, make_bucketer: Callable[[], "grow.Bucketer"]) -> "grow.Stepper":
        thread = self.tree_each and threading.get_ident()
        if thread not in self.steppers:
            bucketer = make_bucketer()
            self.steppers[thread] = grow.Stepper(
                grow.Builder(bucketer, self.team),
                self._leaf_rows(bucketer),
                self.step,
                self.learning_rate,
            )
        return self.steppers[thread]

    def _histogram_bucketer(self, plan: "grow.Plan") -> "grow.Bucketer":
        weight, needs_curvature = self.gradients.weight, self.needs_curvature
        return grow.HistogramBucketer(
            plan, self.scorer, self.limits, weight, needs_curvature, self.team, self.weighing
        )

    def _leaf_rows(self, bucketer: "grow.Bucketer") -> "grow.LeafRows":
        return grow.LeafRows(bucketer, self.gradients, self.team, self.n_row_tasks)
