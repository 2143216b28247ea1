"""One model in training."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from forestkit._engine import grow, predict
from forestkit._typing import Array, Integers
from forestkit.boosting._rounds import Rounds
from forestkit.boosting._rows import Rows
from forestkit.boosting._sampling import sample_by_gradient, subsample
from forestkit.tree import Tree
from forestkit.tree._prediction import add_tree


class Learner:
    def __init__(self, booster: Any, rounds: Rounds, rows: Rows, key: int) -> None:
        """`booster` has its parameters chosen."""
        self.rounds, self.gradients, self.active = rounds, rounds.gradients, rows.active
        self.fraction, self.by_gradient = booster.subsample, booster.sampling == "goss"
        self.sample_key, self.tree_key = grow.derive_key(key, 2), grow.derive_key(key, 3)
        self.trees: list[Tree] = []
        self.curves: dict[str, Callable[[list[Tree]], float]] = {}
        """Each gives a score, after being told the new trees."""

    def grow_round(self) -> None:
        number = len(self.trees) // self.rounds.n_trees
        key = grow.derive_key(self.sample_key, number)
        self.rounds.update()
        if self.by_gradient:
            sample = sample_by_gradient(key, self.fraction, self.gradients, self.active)
        else:
            sample = subsample(key, self.fraction, self.gradients.raw.shape[1], self.active)
        self.trees += self.rounds.grow_trees(grow.derive_key(self.tree_key, number), sample)

    def replay_round(self, trees: list[Tree], leaves: Iterator[Integers]) -> None:
        """Take an earlier fit's trees as if they had just been grown."""
        ordered, output = self.rounds.ordered, 0
        if ordered:
            ordered.update(self.rounds.team)
        for tree, leaf_of_row in zip(trees, leaves, strict=False):
            for each in range(output, output + tree.values.shape[1]) if ordered else ():
                ordered.follow(each, leaf_of_row, tree.n_leaves)  # type: ignore[union-attr]
            output = add_tree(self.gradients.raw, output, tree, leaf_of_row)
        self.trees += trees

    def scores(self) -> dict[str, float]:
        newest = self.trees[-self.rounds.n_trees :]
        return {name: curve(newest) for name, curve in self.curves.items()}

    def ensemble(self) -> "predict.Ensemble":
        return predict.Ensemble(self.trees, self.gradients.baseline, self.rounds.source.n_columns)


def scaled(trees: list[Tree], factor: float) -> list[Tree]:
    if factor == 1:
        return trees
    return [dataclasses.replace(tree, values=tree.values * factor) for tree in trees]


def in_loss_shape(raw: Array) -> Array:
    return raw[0] if len(raw) == 1 else raw
