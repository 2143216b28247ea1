"""The trees of a stage, one after another: by AdaBoost, or by gradient boosting."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from forestkit import criteria, losses
from forestkit._engine import grow
from forestkit._native.threads import Team
from forestkit._plugin import check_task
from forestkit._typing import Floats
from forestkit.adaboost._rounds import AdaBoostRounds
from forestkit.boosting._gradients import Gradients
from forestkit.boosting._rounds import Rounds
from forestkit.cascade._sample import Sample
from forestkit.criteria import Criterion, Newton
from forestkit.losses import Loss
from forestkit.losses._links import kernels
from forestkit.tree import Tree


class Recipe(NamedTuple):
    algorithm: str
    criterion: Criterion
    loss: Loss | None
    learning_rate: float

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.criterion.columns, *(self.loss.columns if self.loss else ()))


def recipe_of(cascade: Any, usual_algorithm: str) -> Recipe:
    """Whichever of algorithm, criterion and loss were given decide the others."""
    algorithm, loss = cascade.algorithm, cascade.loss
    criterion = None if cascade.criterion is None else clone(criteria.get(cascade.criterion))
    if algorithm == "auto":
        algorithm = usual_algorithm if loss is None else "gradient"
        if loss is None and criterion is not None:
            algorithm = "gentle" if criterion.task == "classification" else "gradient"
    is_gradient = algorithm == "gradient"
    if criterion is None:
        criterion = criteria.get("newton" if is_gradient else "gini")
    user = "gradient boosting, whose trees fit residuals" if is_gradient else "AdaBoost"
    task = "regression" if is_gradient else "classification"
    check_task(criterion, f"criterion {cascade.criterion!r}", task, user)
    if not is_gradient:
        if loss is not None:
            raise ValueError(f"loss needs algorithm='gradient' or 'auto', and not {algorithm!r}.")
        return Recipe(algorithm, criterion, None, cascade.learning_rate)
    loss = clone(losses.get("log_loss" if loss is None else loss))
    check_task(loss, f"loss {cascade.loss!r}", "classification", type(cascade).__name__)
    if isinstance(criterion, Newton) and criterion.l2_regularization is None:
        criterion.l2_regularization = 1.0
    return Recipe(algorithm, criterion, loss, cascade.learning_rate)


def boost(recipe: Recipe, sample: Sample, key: int, team: Team) -> Iterator[tuple[Tree, Floats]]:
    """Yield each tree, and every row's sum so far, until nothing is left to learn."""
    source, limits, y, weight, _, is_held, columns, earlier = sample
    weight = np.where(is_held, 0, weight)
    sums = np.zeros(len(y)) if earlier is None else earlier
    keys = (grow.derive_key(key, i) for i in itertools.count())
    if recipe.loss is None:
        if earlier is not None:
            # The weights that AdaBoost would have come to.
            doubt = (0.5 - y) * earlier
            weight = weight * kernels.exp(np.clip(doubt - doubt[~is_held].max(), -100, 0))
        adaboost = AdaBoostRounds(
            source,
            y,
            2,
            weight,
            algorithm=recipe.algorithm,
            criterion=recipe.criterion,
            limits=limits,
            team=team,
            learning_rate=recipe.learning_rate,
            columns=columns,
        )
        while (last := adaboost.add_tree(next(keys))).tree.n_leaves > 1:
            sums = sums + adaboost.scores(last)[:, 0]
            yield last.tree, sums
            if last.is_last:
                return
        return
    gradients = Gradients(recipe.loss, y, weight, columns, earlier)
    if gradients.n_outputs != 1:
        raise ValueError(f"A cascade needs a loss of one output, and {recipe.loss!r} has more.")
    step = recipe.criterion if isinstance(recipe.criterion, Newton) else Newton(1.0)
    rounds = Rounds(source, gradients, recipe.criterion, step, limits, recipe.learning_rate, team)
    active = None if weight.all() else weight > 0
    while (tree := rounds.run(next(keys), active)[0]).n_leaves > 1:
        yield tree, gradients.raw[0] - gradients.baseline[0]
