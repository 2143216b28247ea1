"""From a tree as other libraries keep it, in arrays by node, to forestkit's."""

from typing import Any, NamedTuple

import numpy as np

from forestkit._data.schema import Schema
from forestkit._engine.records import LEFT, MASK_LEVELS, MISSING, RIGHT, SPLIT
from forestkit._typing import Array, Floats, Integers
from forestkit.interop._preorder import preorder
from forestkit.tree import Tree


class Nodes(NamedTuple):
    """The root is first, and the others come in any order. Leaves have a negative `left`."""

    left: Integers
    right: Integers
    feature: Integers
    threshold: Floats
    """A row goes left if `x <= threshold`, in float64."""
    missing_left: Array
    sets: dict[int, Integers]
    """For each split on a set: the rising codes of the categories that go left."""
    values: Floats
    """(n_nodes, n_values)"""
    counts: Array
    weights: Floats
    gains: Floats
    impurity: Floats | None = None


def before_rounding(threshold: Array) -> Floats:
    """The greatest float64 that is at most the threshold once it is rounded to float32."""
    with np.errstate(over="ignore"):
        below = threshold.astype(np.float32)
        below = np.where(below > threshold, np.nextafter(below, np.float32(-np.inf)), below)
        above = np.nextafter(below, np.float32(np.inf))
        # Rounding treats infinity as the next power of two.
        middle = np.add(*np.array([below, above], np.float64).clip(-(2.0**128), 2.0**128)) / 2
        edge = np.where(middle.astype(np.float32) > below, np.nextafter(middle, -np.inf), middle)
    return np.where(threshold == np.inf, np.inf, edge)


def set_bits(words: Any) -> Integers:
    """The members of a bitset of 32-bit words."""
    return np.flatnonzero(np.unpackbits(np.array(words, "<u4").view(np.uint8), bitorder="little"))


def name_codes(trees: list[Nodes], categories: dict[int, list[Any]]) -> dict[int, list[Any]]:
    """Add the columns whose categories are bare codes, and renumber their sets in place."""
    by_column: dict[int, list[tuple[Nodes, int]]] = {}
    for nodes in trees:
        for node in nodes.sets:
            by_column.setdefault(int(nodes.feature[node]), []).append((nodes, node))
    found = {}
    for column, splits in by_column.items():
        codes = np.unique(np.concatenate([nodes.sets[node] for nodes, node in splits]))
        if column not in categories:
            found[column] = codes.tolist()
            for nodes, node in splits:
                nodes.sets[node] = codes.searchsorted(nodes.sets[node])
        elif (codes >= len(categories[column])).any():
            raise ValueError(
                f"The model splits column {column} on the code {codes[-1]}, but there are only "
                f"{len(categories[column])} categories for it."
            )
    return dict(sorted((categories | found).items()))


def tree_of(nodes: Nodes, schema: Schema, widths: tuple[int, ...] | None = None) -> Tree:
    children = np.column_stack([nodes.left, nodes.right]).astype(np.intp)
    threshold = nodes.threshold.astype(np.float64)
    levels: list[int] = []
    for node, codes in nodes.sets.items():
        # Here a missing value always goes right of a set.
        if nodes.missing_left[node]:
            codes = np.setdiff1d(np.arange(len(schema.categories[nodes.feature[node]])), codes)
            children[node] = children[node, ::-1]
        if (codes < MASK_LEVELS).all():
            threshold[node] = (1 << codes).sum()
        else:
            threshold[node] = -1 - len(levels)
            levels += [len(codes), *codes.tolist()]

    order = preorder(children)
    is_leaf = nodes.left[order] < 0
    inner, leaves = order[~is_leaf], order[is_leaf]
    place = np.empty(len(children), np.intp)
    place[inner], place[leaves] = np.arange(len(inner)), ~np.arange(len(leaves))
    splits = np.empty(len(inner), SPLIT)
    splits["feature"], splits["threshold"] = nodes.feature[inner], threshold[inner]
    child, below = splits["child"], place[children.take(inner, axis=0)]
    child[:, :MISSING] = np.where(below < 0, below, below - place[inner, np.newaxis])
    child[:, MISSING] = np.where(nodes.missing_left[inner], child[:, LEFT], child[:, RIGHT])
    child[place[list(nodes.sets)], MISSING] = 0
    return Tree(
        schema.n_features,
        widths or nodes.values.shape[1:],
        splits,
        nodes.gains[inner].astype(np.float64),
        nodes.counts[leaves].astype(np.int32),
        nodes.weights[leaves].astype(np.float64),
        np.ascontiguousarray(nodes.values.take(leaves, axis=0), np.float64),
        leaf_impurity=None if nodes.impurity is None else nodes.impurity[leaves],
        levels=np.array(levels, np.uint32) if levels else None,
    )
