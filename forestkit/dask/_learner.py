"""One model in training on the client, fed with the shards' sums."""

from collections.abc import Callable
from typing import Any

import numpy as np

from forestkit._engine import grow
from forestkit._engine.records import Limits
from forestkit._engine.weighing import Weighing
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats, Integers
from forestkit.boosting._learner import Learner, Recipe
from forestkit.boosting._panel import Panel
from forestkit.boosting._rounds import Rounds
from forestkit.boosting._sampling import lone_row
from forestkit.dask._shard import Call, Report
from forestkit.dask._shards import Shards


class _Feed:
    """What the engine calls in place of passing over rows."""

    def __init__(self, shards: Shards, model: int) -> None:
        self.shards, self.model = shards, model
        self.n_sampled = 0
        self.tree: tuple[int | None, int] = (None, 0)
        """The output and the key of the one in hand."""

    def call(self, name: str, *arguments: Any) -> Call:
        return self.model, name, arguments

    def begin(self, scales: Any) -> None:
        self.shards.remember(self.call("begin", *self.tree, scales))

    def carry_out(self, orders: list[Any]) -> list[Array]:
        cuts_alone = self.call("carry_out", [(cut, []) for cut, _ in orders])
        if any(nodes for _, nodes in orders):
            return self.shards.ask(self.call("carry_out", orders), cuts_alone)
        self.shards.remember(cuts_alone)
        return []

    def label(self, leaves: Integers) -> None:
        self.shards.remember(self.call("label", leaves))

    def sums(self, output: int, n_leaves: int) -> Floats:
        return np.sum(self.shards.ask(self.call("sums", output, n_leaves)), axis=0)

    def add_values(self, output: int, values: Floats) -> None:
        self.shards.remember(self.call("add_values", output, values))


class _FedRounds(Rounds):
    """Its gradients are the witnesses', from which the builder chooses its units."""

    feed: _Feed

    def _loaded_stepper(self, output: int | None, key: int) -> "grow.Stepper":
        self.feed.tree = output, key
        return super()._loaded_stepper(output, key)

    def _histogram_bucketer(self, plan: "grow.Plan") -> "grow.Bucketer":
        arguments = plan, self.scorer, self.limits, None, self.needs_curvature, self.team
        return grow.FedBucketer(self.feed, *arguments, self.weighing)

    def _leaf_rows(self, bucketer: "grow.Bucketer") -> "grow.LeafRows":
        return grow.FedLeafRows(bucketer, self.gradients, self.team, 1)


class FedLearner(Learner):
    def __init__(
        self,
        recipe: Recipe,
        source: "grow.Source",
        limits: Limits,
        panel: Panel,
        weighing: Weighing,
        shards: Shards,
        model: int,
    ) -> None:
        """The witnesses of `weighing` are rows of the panel."""
        booster, start = recipe.booster, recipe.start
        gradients = recipe.rows.take(weighing.witnesses).gradients(start.loss, start)
        gradients.total_weight = weighing.total
        rounds = _FedRounds(
            source,
            gradients,
            recipe.criterion,
            recipe.step,
            limits,
            booster.learning_rate,
            Team(1),
            vector_leaves=booster.vector_leaves,
            weighing=weighing._replace(witnesses=np.arange(len(weighing.witnesses))),
        )
        super().__init__(recipe, rounds)
        self.shards, self.panel, self.active = shards, panel, recipe.rows.active
        self.feed = rounds.feed = _Feed(shards, model)
        self.witnesses = panel.locate(weighing.witnesses)
        self.followed: list[Integers] = []
        self._reported: tuple[Any, list[Report]] = (None, [])
        arguments = start, limits, panel.locate(recipe.left_out)
        shards.remember(
            (None, "add_model", (*arguments, weighing._replace(witnesses=self.witnesses)))
        )

    def grow_round(self) -> None:
        self.trees += self.shards.attempt(self._new_trees)

    def follow(self, positions: Integers) -> Callable[[], Floats]:
        index = len(self.followed)
        self.followed.append(positions)
        self.shards.remember(self.feed.call("follow", positions))

        def raw() -> Floats:
            return self._in_order(positions, [each.followed[index] for each in self._reports()])

        return lambda: self.shards.attempt(raw)

    def _new_trees(self) -> Any:
        reports, gradients, (key, tree_key) = self._reports(), self.rounds.gradients, self.keys()
        witnessed = self._in_order(self.witnesses, [each.witnessed for each in reports])
        gradients.descent[:], gradients.curvature[:] = witnessed
        measures = np.sum([each.measures for each in reports], axis=0)
        gradients.accept(measures)
        self.shards.tell(self.feed.call("accept", measures))
        self.feed.n_sampled = sum(each.n_sampled for each in reports)
        if not self.feed.n_sampled:
            row = lone_row(key, self.panel.rows.count, self.active)
            self.shards.tell(self.feed.call("add_to_sample", self.panel.locate(np.array([row]))))
            self.feed.n_sampled = 1
        return self.rounds.grow_trees(tree_key, None)

    def _reports(self) -> list[Report]:
        """One round trip serves both to score the last round and to start the next."""
        moment = self.shards.epoch, len(self.trees)
        if self._reported[0] != moment:
            call = self.feed.call("report", self.keys()[0], self.fraction)
            self._reported = moment, self.shards.ask(call)
        return self._reported[1]

    def _in_order(self, positions: Integers, by_shard: list[Floats]) -> Floats:
        whole = np.empty((*by_shard[0].shape[:-1], len(positions)))
        order = self.shards.owners(positions).astype(np.uint16).argsort(kind="stable")
        whole[..., order] = np.concatenate(by_shard, axis=-1)
        return whole
