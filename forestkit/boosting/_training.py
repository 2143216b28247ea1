"""The one boosting loop. It takes one model, or several that will be averaged, round by round."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing, indexable

from forestkit._data.schema import Schema
from forestkit._data.table import Table
from forestkit._engine import grow, predict
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats, Integers
from forestkit.boosting._curves import EarlyStopping, Score, by_loss, by_scorer
from forestkit.boosting._features import code_for_boosting
from forestkit.boosting._gradients import Gradients
from forestkit.boosting._learner import Learner, in_loss_shape, scaled
from forestkit.boosting._options import boosting_limits, check_combinations, criterion_and_step
from forestkit.boosting._ordered import OrderedGradients
from forestkit.boosting._rounds import Rounds
from forestkit.boosting._rows import Rows
from forestkit.boosting._splitting import Split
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
        data: Data,
        splits: list[Split | None],
        earlier: Earlier | None,
        team: Team,
    ) -> None:
        assert isinstance(data.table, Table)
        self.booster, self.data, self.splits = booster, data, splits
        self.earlier = earlier or Earlier([], np.empty((0, 0)), 0)
        if earlier is not None and len(earlier.baselines) != len(splits):
            raise ValueError("warm_start can continue several models only by their own validation.")
        self.rows = [data.rows if each is None else data.rows.only(each.trained) for each in splits]
        # Several models share their bins and statistics, which all rows then have a say in.
        shared = self._gradients(self.rows[0] if len(splits) == 1 else data.rows, slice(None))
        booster.loss_ = shared.loss
        booster._schema, source, self.as_trained = code_for_boosting(
            booster, data.table, shared, grow.derive_key(booster._key, 0), team, earlier is not None
        )
        self.team = team if len(splits) > 1 else Team(1)
        self.learners: list[Learner] = []
        for i in range(len(splits)):
            gradients = (
                shared if len(splits) == 1 else self._gradients(self.rows[i], slice(i, i + 1))
            )
            self._add_learner(source, gradients, team if len(splits) == 1 else Team(1))
        self.history: dict[str, list[float]] = {"train_score_": [], "validation_score_": []}
        self.n_kept = 0

    def _gradients(self, rows: Rows, models: slice) -> Gradients:
        gradients = rows.gradients(self.booster.loss_)
        baselines = self.earlier.baselines[models]
        if len(baselines) == 1:
            gradients.baseline = baselines[0]
            gradients.raw[:] = rows.start(baselines[0])
        return gradients

    def _add_learner(self, source: "grow.Source", gradients: Gradients, team: Team) -> None:
        booster, i = self.booster, len(self.learners)
        rows, key = self.rows[i], grow.derive_key(booster._key, 4 + i)
        criterion, step = criterion_and_step(booster)
        limits = boosting_limits(booster, source, criterion)
        check_combinations(booster, gradients, source, criterion, limits)
        rate, ordered = booster.learning_rate, None
        if booster.ordered:
            ordered = OrderedGradients(booster.loss_, rows, gradients.baseline, step, rate, key)
        plan = self.learners[0].rounds.plan if i else None
        rounds = Rounds(
            source,
            gradients,
            criterion,
            step,
            limits,
            rate,
            team,
            booster.vector_leaves,
            ordered,
            plan,
        )
        self.learners.append(Learner(booster, rounds, rows, key))

    def watch(self, name: str, model: int, rows: Integers) -> None:
        """Score some of X's rows after each round."""
        learner = self.learners[model]
        score = self._score(
            learner,
            lambda: _safe_indexing(*indexable(self.data.given), rows),
            self.data.rows.take(rows),
        )
        raw = learner.gradients.raw
        learner.curves[name] = lambda _: score(in_loss_shape(raw.take(rows, axis=1)))

    def watch_apart(self, name: str, data: Data) -> None:
        """The same for other data, which each new tree must then predict."""
        learner, schema = self.learners[0], self.booster._schema
        score = self._score(learner, lambda: data.given, data.rows)
        features, raw = prepared(schema, data.table), data.rows.start(learner.gradients.baseline)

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
        baselines = np.array([learner.gradients.baseline for learner in self.learners])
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
