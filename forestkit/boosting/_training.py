"""The one boosting loop. It takes one model, or several that will be averaged, round by round."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from forestkit._data.schema import Schema
from forestkit._data.table import Table
from forestkit._engine import grow, predict
from forestkit._engine.weighing import weighing_of
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats, Integers
from forestkit.boosting._curves import EarlyStopping, Score, by_loss, by_scorer
from forestkit.boosting._features import code_for_boosting
from forestkit.boosting._learner import Learner, Recipe, scaled
from forestkit.boosting._options import boosting_limits, check_combinations, criterion_and_step
from forestkit.boosting._rows import Rows
from forestkit.boosting._site import Site
from forestkit.boosting._splitting import Split
from forestkit.boosting._start import Start, find_start, in_loss_shape
from forestkit.tree import Tree
from forestkit.tree._prediction import add_tree, leaves_by_tree, prepared
from forestkit.tree._progress import Progress


class Data(NamedTuple):
    given: Any
    """X as the user passed it, which is how scorers get it."""
    table: Table | Array
    rows: Rows


class Earlier(NamedTuple):
    """What a warm start continues from."""

    trees: list[Tree]
    baselines: Floats
    n_rounds: int


class Training:
    """`booster` has its parameters chosen. Each split, or None for all rows, gets a model."""

    def __init__(
        self,
        booster: Any,
        site: Site,
        splits: list[Split | None],
        earlier: Earlier | None,
        team: Team,
    ) -> None:
        self.booster, self.site = booster, site
        self.earlier = earlier or Earlier([], np.empty((0, 0)), 0)
        if earlier is not None and len(earlier.baselines) != len(splits):
            raise ValueError("warm_start can continue several models only by their own validation.")
        left_out = [np.empty(0, np.intp) if each is None else each.left_out for each in splits]
        trained = [site.panel.rows.without(rows) for rows in left_out]
        is_alone = len(splits) == 1
        # Several models share their bins and statistics, which all rows then have a say in.
        binned = trained[0] if is_alone else site.panel.rows
        shared = self._start(binned, slice(None))
        booster.loss_ = shared.loss
        booster._schema, source, self.as_trained = code_for_boosting(
            booster, site, binned, shared, team, earlier is not None
        )
        self.team, own_team = (Team(1), team) if is_alone else (team, Team(1))
        self.learners: list[Learner] = []
        for i, rows in enumerate(trained):
            start = shared if is_alone else self._start(rows, slice(i, i + 1))
            key, (criterion, step) = (
                grow.derive_key(booster._key, 4 + i),
                criterion_and_step(booster),
            )
            limits = boosting_limits(booster, source, criterion)
            check_combinations(booster, start, source, criterion, limits)
            weighing = weighing_of(rows.count, rows.weight)
            recipe = Recipe(booster, key, start, criterion, step, left_out[i], rows, weighing)
            self.learners.append(site.learner(recipe, source, limits, own_team))
        self.history: dict[str, list[float]] = {"train_score_": [], "validation_score_": []}
        self.n_kept = 0

    def _start(self, rows: Rows, models: slice) -> Start:
        weight = self.site.panel.unbiased(rows.weight, self.booster._task == "classification")
        start = find_start(self.booster.loss_, rows.y, weight, rows.columns, rows.offset)
        baselines = self.earlier.baselines[models]
        return start._replace(baseline=baselines[0]) if len(baselines) == 1 else start

    def watch(self, name: str, model: int, rows: Integers) -> None:
        """Score some of the panel's rows after each round."""
        learner, panel = self.learners[model], self.site.panel
        positions = panel.locate(rows)
        score = self._score(learner, lambda: self.site.take_given(positions), panel.rows.take(rows))
        raw = learner.follow(positions)
        learner.curves[name] = lambda _: score(in_loss_shape(raw()))

    def watch_apart(self, name: str, data: Data) -> None:
        """The same for other data, which each new tree must then predict."""
        learner, schema = self.learners[0], self.booster._schema
        score = self._score(learner, lambda: data.given, data.rows)
        features, raw = prepared(schema, data.table), data.rows.start(learner.baseline)

        def curve(trees: list[Tree]) -> float:
            output = 0
            for tree, leaves in zip(trees, leaves_by_tree(trees, schema, features, 1), strict=True):
                output = add_tree(raw, output, tree, leaves)
            return score(in_loss_shape(raw))

        learner.curves[name] = curve

    def _score(self, learner: Learner, X: Callable[[], Any], rows: Rows) -> Score:
        if self.booster.scoring in (None, "loss"):
            return by_loss(self.booster.loss_, rows)
        return by_scorer(self.booster, X(), rows, learner.ensemble)

    def run(self, progress: Progress) -> None:
        booster, n_old = self.booster, self.earlier.n_rounds
        stopping = EarlyStopping(booster.n_iter_no_change, booster.tol)
        old_trees = scaled(self.earlier.trees, len(self.learners))
        plain = Schema(self.as_trained.n_features)
        old_leaves = leaves_by_tree(old_trees, plain, self.as_trained, booster.n_jobs)

        def record(n_rounds: int, scores: list[dict[str, float]]) -> bool:
            for name in scores[0]:
                values = [each[name] for each in scores if name in each]
                self.history[name].append(sum(values) / len(values))
            scored = self.history["validation_score_"]
            is_over = booster.early_stopping and stopping.is_over(scored[-1])
            self.n_kept = max(stopping.best_round, n_old) if booster.early_stopping else n_rounds
            return is_over

        def advance(learner: Learner) -> dict[str, float]:
            learner.grow_round()
            return learner.scores()

        is_over = record(0, [learner.scores() for learner in self.learners])
        for n_rounds in range(1, n_old + 1):
            for learner in self.learners:
                start = sum(len(each.trees) for each in self.learners)
                learner.replay_round(old_trees[start : start + learner.rounds.n_trees], old_leaves)
            is_over = record(n_rounds, [learner.scores() for learner in self.learners])
        progress.start(booster.n_estimators - n_old)
        for n_rounds in range(n_old + 1, n_old + 1 if is_over else booster.n_estimators + 1):
            step = progress.begin_step("round")
            is_over = record(n_rounds, self.team.map(advance, self.learners))
            if progress.is_watched:
                vars(progress.estimator).update(self._curves())
            if progress.end_step(step, self.fitted) or is_over:
                break

    def _curves(self) -> dict[str, Floats]:
        return {name: np.array(scores) for name, scores in self.history.items()}

    def fitted(self) -> dict[str, Any]:
        """The attributes of the model so far: the mean of all, as one sum of trees."""
        size, n_models = self.learners[0].rounds.n_trees, len(self.learners)
        trees = [
            tree
            for start in range(0, self.n_kept * size, size)
            for learner in self.learners
            for tree in learner.trees[start : start + size]
        ]
        baselines = np.array([learner.baseline for learner in self.learners])
        schema = self.booster._schema
        return self._curves() | {
            "loss_": self.booster.loss_,
            "n_estimators_": self.n_kept,
            "n_trees_per_iteration_": size * n_models,
            "_schema": schema,
            "_baselines": baselines,
            "_ensemble": predict.Ensemble(
                scaled(trees, 1 / n_models), baselines.mean(axis=0), schema.n_features
            ),
        }
