"""Cost-complexity pruning: the prices of a leaf at which a tree shrinks, and the best of them."""

from collections.abc import Callable, Iterable

import numpy as np
from sklearn.utils import Bunch

from forestkit._typing import Array, Floats, Integers
from forestkit.tree._links import weakest_links
from forestkit.tree._tree import Tree

RowErrors = Callable[[Array, Integers], Floats]
"""From each row's predictions, with a column for each output, and the rows' numbers."""


def pruning_path(tree: Tree) -> Bunch:
    prices, losses = weakest_links(tree.splits, tree.gains)
    steps = np.flatnonzero(~np.isnan(losses))
    # Of equal prices, the deeper split goes first.
    steps = steps[::-1][prices[steps[::-1]].argsort(kind="stable")]
    total = tree.leaf_weights.sum()
    whole = np.nan if tree.leaf_impurity is None else (tree.leaf_impurity * tree.leaf_weights).sum()
    return Bunch(
        ccp_alphas=np.append(0, prices[steps]) / total,
        impurities=np.append(whole, losses[steps]).cumsum() / total,
    )


def held_out_changes(
    tree: Tree, predictions: Array, nodes: Integers, rows: Integers, row_errors: RowErrors
) -> tuple[Floats, Floats]:
    """Each alpha at which the error of some rows changes, and by how much; zero gives the whole.

    `predictions` are each node's, and `nodes` are the rows' leaves.
    """
    errors = np.zeros(tree.node_count)
    while len(nodes):
        np.add.at(errors, nodes, row_errors(predictions[nodes], rows))
        nodes, rows = tree.parents[nodes][nodes > 0], rows[nodes > 0]
    splits = np.flatnonzero(tree.children_left >= 0)
    below = errors[tree.children_left[splits]] + errors[tree.children_right[splits]]
    alphas = weakest_links(tree.splits, tree.gains)[0] / tree.leaf_weights.sum()
    # An alpha of zero prunes nothing, not even a split without gain.
    return (
        np.append(0, np.maximum(alphas, np.finfo(np.float64).tiny)),
        np.append(errors[tree.leaf_ids].sum(), errors[splits] - below),
    )


def error_curve(folds: Iterable[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """Rising alphas, and the folds' total error from each on."""
    alphas, changes = map(np.concatenate, zip(*folds, strict=True))
    alphas, step = np.unique(alphas, return_inverse=True)
    return alphas, np.bincount(step, changes).cumsum()


def best_alpha(alphas: Floats, errors: Floats) -> float:
    """The geometric middle of the last stretch with the least error."""
    best = np.flatnonzero(errors <= errors.min() + 1e-12 * errors.max())[-1]
    if best + 1 == len(alphas):
        return np.inf if best else 0.0
    return float(np.sqrt(alphas[best]) * np.sqrt(alphas[best + 1]))
