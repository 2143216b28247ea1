"""One model in training."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from forestkit._engine import grow, predict
from forestkit._engine.weighing import Weighing
from forestkit._typing import Array, Floats, Integers
from forestkit.boosting._rounds import Rounds
from forestkit.boosting._rows import Rows
from forestkit.boosting._sampling import sample_by_gradient, subsample
from forestkit.boosting._start import Start
from forestkit.criteria import Criterion, Newton
from forestkit.tree import Tree
from forestkit.tree._prediction import add_tree


class Recipe(NamedTuple):
    booster: Any
    """With its parameters chosen."""
    key: int
    start: Start
    criterion: Criterion
    step: Newton
    left_out: Integers
    """The rows of the panel that this model does not train on."""
    rows: Rows
    """The panel's, in which those have no weight."""
    weighing: Weighing
    """Of these rows. A site that has more gives it their total."""


class Learner:
    """What the loop sees of a model, wherever its rows are."""

    def __init__(self, recipe: Recipe, rounds: Rounds) -> None:
        self.rounds, self.key, self.baseline = rounds, recipe.key, recipe.start.baseline
        self.fraction = recipe.booster.subsample
        self.trees: list[Tree] = []
        self.curves: dict[str, Callable[[list[Tree]], float]] = {}
        """Each gives a score, after being told the new trees."""

    def grow_round(self) -> None:
        raise NotImplementedError

    def replay_round(self, trees: list[Tree], leaves: Iterator[Integers]) -> None:
        """Take an earlier fit's trees as if they had just been grown."""
        raise NotImplementedError

    def follow(self, positions: Integers) -> Callable[[], Floats]:
        """A function that gives these rows' raw scores as they stand."""
        raise NotImplementedError

    def keys(self) -> tuple[int, int]:
        """The next round's, for its sample and for its trees."""
        number = len(self.trees) // self.rounds.n_trees
        for_samples, for_trees = grow.derive_key(self.key, 2), grow.derive_key(self.key, 3)
        return grow.derive_key(for_samples, number), grow.derive_key(for_trees, number)

    def scores(self) -> dict[str, float]:
        newest = self.trees[-self.rounds.n_trees :]
        return {name: curve(newest) for name, curve in self.curves.items()}

    def ensemble(self) -> "predict.Ensemble":
        return predict.Ensemble(self.trees, self.baseline, self.rounds.source.n_columns)


class LocalLearner(Learner):
    def __init__(self, recipe: Recipe, rounds: Rounds, rows: Rows) -> None:
        super().__init__(recipe, rounds)
        self.gradients, self.active = rounds.gradients, rows.active
        self.by_gradient = recipe.booster.sampling == "goss"

    def grow_round(self) -> None:
        key, tree_key = self.keys()
        self.rounds.update()
        sample: Array | None
        if self.by_gradient:
            sample = sample_by_gradient(key, self.fraction, self.gradients, self.active)
        else:
            sample = subsample(key, self.fraction, self.gradients.raw.shape[1], self.active)
        self.trees += self.rounds.grow_trees(tree_key, sample)

    def follow(self, positions: Integers) -> Callable[[], Floats]:
        return lambda: self.gradients.raw.take(positions, axis=1)

    def replay_round(self, trees: list[Tree], leaves: Iterator[Integers]) -> None:
        ordered, output = self.rounds.ordered, 0
        if ordered:
            ordered.update(self.rounds.team)
        for tree, leaf_of_row in zip(trees, leaves, strict=False):
            for each in range(output, output + tree.values.shape[1]) if ordered else ():
                ordered.follow(each, leaf_of_row, tree.n_leaves)  # type: ignore[union-attr]
            output = add_tree(self.gradients.raw, output, tree, leaf_of_row)
        self.trees += trees


def scaled(trees: list[Tree], factor: float) -> list[Tree]:
    if factor == 1:
        return trees
    return [dataclasses.replace(tree, values=tree.values * factor) for tree in trees]
