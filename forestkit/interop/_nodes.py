"""From a tree as other libraries keep it, in arrays by node, to forestkit's."""

from typing import Any, NamedTuple

import numpy as np

from forestkit._data.schema import Schema
from forestkit._engine.records import MASK_LEVELS, MISSING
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
    table = np.array([nodes.left, nodes.right, nodes.feature, nodes.missing_left == 0], np.intp)
    threshold = nodes.threshold.astype(np.float64)
    levels: list[int] = []
    for node, codes in nodes.sets.items():
        # Here a missing value always goes right of a set.
        if nodes.missing_left[node]:
            codes = np.setdiff1d(np.arange(len(schema.categories[nodes.feature[node]])), codes)
            table[:2, node] = table[1::-1, node]
        table[3, node] = MISSING
        if (codes < MASK_LEVELS).all():
            threshold[node] = (1 << codes).sum()
        else:
            threshold[node] = -1 - len(levels)
            levels += [len(codes), *codes.tolist()]

    splits, inner, leaves = preorder(table, threshold)
    return Tree(
        schema.n_features,
        widths or nodes.values.shape[1:],
        splits,
        nodes.gains[inner].astype(np.float64, copy=False),
        nodes.counts[leaves].astype(np.int32),
        nodes.weights[leaves].astype(np.float64, copy=False),
        np.ascontiguousarray(nodes.values.take(leaves, axis=0), np.float64),
        leaf_impurity=None if nodes.impurity is None else nodes.impurity[leaves],
        levels=np.array(levels, np.uint32) if levels else None,
    )
