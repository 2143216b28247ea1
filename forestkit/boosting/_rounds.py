"""One round of boosting: a tree for each output, grown on the loss's gradients."""

import math
import threading
from functools import partial
from typing import Any

import numpy as np

from forestkit._engine import grow
from forestkit._engine.records import Limits
from forestkit._engine.sharing import share_histograms
from forestkit._native.threads import Team
from forestkit._plugin import PluginError, overrides
from forestkit._typing import Array, Floats
from forestkit.boosting._gradients import Gradients
from forestkit.boosting._line_search import search_leaves
from forestkit.criteria import Criterion, LocalCriterion, Newton, OrderedCriterion
from forestkit.tree import Tree
from forestkit.tree._statistics import row_bucketer, statistics_of

# Threads that grow a tree each queue for the GIL between trees, which takes about this long.
_QUEUEING_NANOSECONDS = 30_000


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
    ) -> None:
        self.gradients, self.limits, self.learning_rate = gradients, limits, learning_rate
        self.source = source
        self.scorer, self.step = grow.Scorer(criterion), grow.Scorer(step)
        self.needs_curvature = not (criterion is step and step.l2_regularization)
        self.steppers: dict[int, grow.Stepper] = {}
        self.team, self.solo = team, Team(1)
        self.plan: grow.Plan | None = None
        # A line search reads the other outputs' scores, so then their trees grow in order.
        self.tree_each = gradients.n_outputs > 1 and not gradients.fits_leaves
        if (
            not isinstance(criterion, OrderedCriterion | LocalCriterion)
            and not overrides(criterion, Criterion, "statistics")
            and source.fits_bytes
            and not limits.is_wide
        ):
            self._plan_histograms()
        self.n_row_tasks = self.plan.n_workers if self.plan and self.plan.by_rows else 1

    def _plan_histograms(self) -> None:
        """Threads either share each tree, or take a tree each."""
        n_trees, n_threads = self.gradients.n_outputs, self.team.size
        alone, shared = (share_histograms(self.source, self.limits, n) for n in (1, n_threads))
        one_each = math.ceil(n_trees / n_threads) * (alone.nanoseconds + _QUEUEING_NANOSECONDS)
        self.tree_each &= one_each < n_trees * shared.nanoseconds
        sharing = alone if self.tree_each else shared
        self.plan = grow.Plan(self.source, self.limits, sharing, self.team)

    def run(self, key: int, active: Array | None) -> list[Tree]:
        """Grow on the active rows, or on all for None, and update every row's raw scores."""
        self.gradients.update(self.team, self.team.size if self.tree_each else self.n_row_tasks)
        grown: list[Any] = [None] * self.gradients.n_outputs

        def grow_tree(output: int) -> None:
            grown[output] = self._grow(output, grow.derive_key(key, output), active)

        (self.team if self.tree_each else self.solo).each(grow_tree, len(grown))
        return grown

    def _grow(self, output: int, key: int, active: Array | None) -> Tree:
        gradients = self.gradients
        descent, curvature = gradients.descent[output], gradients.curvature[output]
        stepper = self._loaded_stepper(descent, curvature, gradients.magnitudes[output])
        search = partial(search_leaves, gradients, output, stepper, self.team)
        fit_leaves = search if gradients.fits_leaves else None
        result = stepper.add_tree(
            key, active, descent, curvature, gradients.raw[output], fit_leaves
        )
        if result is None:
            author = gradients.loss if fit_leaves else self.step.criterion
            raise PluginError(f"{author!r} must give each leaf one finite value.")
        draft, weights, values = result
        splits, gains, counts, levels, *_ = draft
        n_features = self.source.n_columns
        return Tree(
            n_features, (1,), splits, gains, counts, weights, values[:, None], levels=levels
        )

    def _loaded_stepper(
        self, descent: Floats, curvature: Floats, magnitudes: list[float]
    ) -> "grow.Stepper":
        """The calling thread's own, ready for the next tree."""
        weight, thread = self.gradients.weight, threading.get_ident()
        arguments: tuple[Any, ...] = (descent, curvature, *magnitudes)
        if self.plan is None:
            # The Newton response, with a floor under the curvature so that no row drops out.
            floored = np.maximum(curvature, 1e-12 * magnitudes[1])
            criterion = self.scorer.criterion
            columns = {name: self.gradients.columns[name] for name in criterion.columns}
            statistics = statistics_of(criterion, (descent / floored)[np.newaxis], weight, columns)
            arguments = statistics, floored if weight is None else floored * weight
        if thread not in self.steppers:
            bucketer = (
                row_bucketer(self.source, self.scorer, self.limits, arguments[0])
                if self.plan is None
                else grow.HistogramBucketer(
                    self.plan, self.scorer, self.limits, weight, self.needs_curvature, self.team
                )
            )
            builder = grow.Builder(bucketer, self.team)
            self.steppers[thread] = grow.Stepper(
                builder, self.step, self.learning_rate, weight, self.team, self.n_row_tasks
            )
        stepper: Any = self.steppers[thread]
        stepper.builder.bucketer.load(*arguments)
        return stepper
