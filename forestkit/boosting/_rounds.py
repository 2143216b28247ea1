"""One round of boosting: a tree for each output, grown on the loss's gradients."""

import threading
from typing import Any

import numpy as np

from forestkit._data.coding import CodedFeatures
from forestkit._engine import grow, scores
from forestkit._engine.records import Limits
from forestkit._native.threads import Team
from forestkit._plugin import PluginError, overrides
from forestkit._typing import Array, Floats
from forestkit.boosting._gradients import Gradients
from forestkit.criteria import Criterion, Newton, Sums
from forestkit.tree import Tree
from forestkit.tree._statistics import row_bucketer, statistics_of

# A split must gain something; nothing smaller than this can be told from zero.
_LEAST_GAIN = 1e-300
# Below this many bucket updates for the root, threads cost more within a tree than they save.
_MIN_SHARED_WORK = 40_000


class Rounds:
    """The criterion chooses the splits; leaves take the regularised Newton step, or the loss's."""

    def __init__(
        self,
        coded: CodedFeatures,
        gradients: Gradients,
        criterion: Criterion,
        step: Newton,
        limits: Limits,
        learning_rate: float,
        team: Team,
    ) -> None:
        self.gradients, self.step, self.limits = gradients, step, limits
        self.learning_rate, self.team = learning_rate, team
        self.source, self.scorer = grow.Source(coded), grow.Scorer(criterion)
        self.builders: dict[int, grow.Builder] = {}
        self.layout = None
        if (
            not self.scorer.is_ordered
            and not overrides(criterion, Criterion, "statistics")
            and all(codes.itemsize == 1 for codes in coded.codes)
        ):
            self.layout = grow.Layout(self.source, limits, team)
        # Threads either share each tree, or take a tree each.
        work = self.source.n_rows * self.layout.adds_per_row if self.layout else 0
        if gradients.n_outputs > 1:
            work = 0 if gradients.n_outputs >= 4 * team.size else work / 20
        shares_trees = work >= _MIN_SHARED_WORK * team.size / 2
        self.tree_team, self.round_team = (team, Team(1)) if shares_trees else (Team(1), team)

    def run(self, key: int, active: Array | None) -> list[Tree]:
        """Grow on the active rows, or on all for None, and update every row's raw scores."""
        self.gradients.update(self.team)
        grown: list[Any] = [None] * self.gradients.n_outputs

        def grow_tree(output: int) -> None:
            grown[output] = self._grow(output, grow.derive_key(key, output), active)

        if self.gradients.fits_leaves:
            # A line search reads the other outputs' scores, so their order matters.
            Team(1).each(grow_tree, len(grown))
        else:
            self.round_team.each(grow_tree, len(grown))
        return grown

    def _grow(self, output: int, key: int, active: Array | None) -> Tree:
        gradients = self.gradients
        descent, curvature = gradients.descent[output], gradients.curvature[output]
        builder = self._loaded_builder(descent, curvature, gradients.magnitudes[output])
        draft = builder.grow(key, active, True, _LEAST_GAIN)
        leaf_of_row, n_leaves = builder.leaf_of_row, len(draft.leaf_counts)
        sums = scores.sum_leaves(
            leaf_of_row, n_leaves, descent, curvature, gradients.weight, self.tree_team
        )
        if gradients.fits_leaves:
            values = gradients.fit_leaves(leaf_of_row, n_leaves)
        elif n_leaves > 1 or sums[0, 0] > 0 or self.step.l2_regularization:
            values = self.step.value(Sums(sums[0], sums[1:]))
        else:
            values = np.zeros(1)
        if draft.leaf_bounds is not None:
            values = values.clip(*draft.leaf_bounds)
        values = np.multiply(values, self.learning_rate, dtype=np.float64).ravel()
        if len(values) != n_leaves or not values.dot(values) < np.inf:
            author = gradients.loss if gradients.fits_leaves else self.step
            raise PluginError(f"{author!r} did not give each leaf one finite value.")
        scores.add_leaf_values(leaf_of_row, values, gradients.raw[output], self.tree_team)
        return Tree(
            self.source.n_features,
            (1,),
            draft.splits,
            draft.gains,
            draft.leaf_counts,
            sums[0],
            values[:, np.newaxis],
        )

    def _loaded_builder(
        self, descent: Floats, curvature: Floats, magnitudes: list[float]
    ) -> "grow.Builder":
        """The calling thread's builder, ready for the next tree."""
        weight, thread = self.gradients.weight, threading.get_ident()
        arguments: tuple[Any, ...] = (descent, curvature, *magnitudes)
        if self.layout is None:
            # The Newton response, with a floor under the curvature so that no row drops out.
            floored = np.maximum(curvature, 1e-12 * (magnitudes[1] or magnitudes[0] or 1))
            statistics = statistics_of(self.scorer.criterion, (descent / floored)[np.newaxis])
            arguments = statistics, floored if weight is None else floored * weight
        if thread not in self.builders:
            bucketer = (
                row_bucketer(self.source, self.scorer, self.limits, arguments[0])
                if self.layout is None
                else grow.HistogramBucketer(
                    self.layout, self.scorer, self.limits, weight, self.tree_team
                )
            )
            self.builders[thread] = grow.Builder(bucketer, self.team)
        builder: Any = self.builders[thread]
        builder.bucketer.load(*arguments)
        return builder
