"""The one cascade trainer, for rows of a table and for windows of images alike."""

import itertools
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import numpy as np

from forestkit._engine import grow
from forestkit._native.threads import Team
from forestkit._parameters import (
    BOOLEAN,
    N_JOBS,
    POSITIVE,
    RANDOM_STATE,
    Rules,
    between,
    integer,
    one_of,
)
from forestkit._typing import Floats, RandomState
from forestkit.adaboost._votes import ALGORITHMS
from forestkit.cascade._boosting import Recipe, boost, recipe_of
from forestkit.cascade._length import Length
from forestkit.cascade._sample import Sample
from forestkit.cascade._stage import Stage
from forestkit.cascade._thresholds import effective_count, safe_miss_rate, threshold_for
from forestkit.losses import Loss
from forestkit.tree._model import key_of
from forestkit.tree._progress import Progress


class Supply(Protocol):
    def draw(self, stages: list[Stage], key: int) -> Sample | None:
        """None if too few rows pass the stages."""

    def adopt(self, stage: Stage, sums: Floats) -> Stage:
        """The stage as it is to be kept. It gave these sums to the rows of the last sample."""


class Cascade:
    """The parameters that all cascades have, and what they do with them."""

    _cascade_rules: ClassVar[Rules] = {
        "recall": [between(0, 1, "()")],
        "pass_rate": [between(0, 1, "[)")],
        "n_stages": [integer(1)],
        "n_estimators": [integer(1)],
        "algorithm": [one_of("auto", "gradient", *ALGORITHMS)],
        "learning_rate": [POSITIVE],
        "validation_fraction": [between(0, 1, "()")],
        "verbose": [BOOLEAN, integer(0)],
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
    }
    _usual_algorithm: ClassVar[str]
    _confidence: ClassVar[float] = 0.95
    """That recall holds. A stage stops at the first round that looks good, which costs a little."""
    _least_rank: ClassVar[float] = 0.0
    """Of a threshold among the held-out positives: this bounds how far below them all it goes."""
    recall: float
    pass_rate: float
    n_stages: int
    n_estimators: int
    algorithm: str
    criterion: Any
    loss: str | Loss | None
    learning_rate: float
    validation_fraction: float
    random_state: RandomState

    def _recipe(self) -> Recipe:
        return recipe_of(self, self._usual_algorithm)

    def _add_stages(
        self,
        stages: list[Stage],
        supply: Supply,
        team: Team,
        progress: Progress,
        keep: Callable[[list[Stage]], dict[str, Any]],
    ) -> bool:
        """Go on from `stages`, and say whether that ended for want of rows or of features.

        Each longer list goes to `keep`, which stores it and returns the fitted attributes.
        """
        recipe, key = self._recipe(), key_of(self.random_state)
        progress.start(max(self.n_stages - len(stages), 0))
        while len(stages) < self.n_stages and not (stages and stages[-1].is_last):
            step = progress.begin_step("stage")
            sample_key, tree_key = (grow.derive_key(key, 2 * len(stages) + i) for i in (0, 1))
            sample = supply.draw(stages, sample_key)
            grown = sample and self._grow_stage(sample, recipe, len(stages), tree_key, team)
            del sample  # before the next one takes as much memory again
            if not grown:
                progress.end_step(step, dict)
                return True
            stages = [*stages, supply.adopt(*grown)]
            if progress.end_step(step, keep(stages).copy):
                break
        return False

    def _grow_stage(
        self, sample: Sample, recipe: Recipe, index: int, key: int, team: Team
    ) -> tuple[Stage, Floats] | None:
        """The stage and each row's sum, or None if no feature tells the classes apart."""
        y, weight, is_held = sample.y, sample.weight, sample.is_held
        # A class with nothing held out has to judge itself.
        negatives, positives = (
            np.flatnonzero((y == label) & (is_held | ~is_held[y == label].any()))
            for label in (0, 1)
        )
        group_weights = np.bincount(sample.groups[positives], weight[positives]).astype(float)
        n_positives = effective_count(group_weights)
        miss_rate = safe_miss_rate(self.recall, n_positives, self._confidence) / self.n_stages

        def judge(trees: list, sums: Floats, miss_rate: float) -> Stage:
            scores = sums[positives], sums[negatives]
            miss_rate = max(miss_rate, self._least_rank / (len(positives) + 1))
            threshold = threshold_for(scores[0], weight[positives], miss_rate, scores[1].mean())
            recall, pass_rate = (
                float(np.average(own > threshold, weights=weight[rows]))
                for own, rows in zip(scores, (positives, negatives), strict=True)
            )
            return Stage(trees, threshold, recall, pass_rate)

        # If stages build on each other, the last may as well do its best, as few rows reach it.
        builds_on = sample.sums is not None
        may_stop = not builds_on or index + 1 < self.n_stages
        trees, length = [], Length(positives, negatives, weight)
        for tree, sums in itertools.islice(boost(recipe, sample, key, team), self.n_estimators):
            trees.append(tree)
            if may_stop and (stage := judge(trees, sums, miss_rate)).pass_rate <= self.pass_rate:
                return stage, sums
            if builds_on and length.is_settled(len(trees), sums):
                break
        if not trees:
            return None
        if builds_on:
            trees, sums = trees[: length.n_trees], length.sums
        # Later stages would fare no better, so this is the last, and takes their shares too.
        return judge(trees, sums, miss_rate * (self.n_stages - index))._replace(is_last=True), sums
