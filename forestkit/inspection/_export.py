"""A tree as text, as Graphviz source and as a table.

Each function takes a fitted model, and the `index` of one among all of its trees.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from forestkit.inspection._nodes import Nodes

_LISTED = 8


def export_text(
    model: Any,
    index: int = 0,
    *,
    max_depth: int | None = 10,
    feature_names: Sequence[str] | None = None,
    digits: int = 4,
) -> str:
    """Return a line for each node down to `max_depth`, with numbers to so many `digits`."""
    nodes, lines, indents = Nodes(model, index, feature_names, digits, _LISTED), [], [""]
    for node in nodes.down_to(max_depth):
        depth, branch = nodes.depths[node], ""
        if depth:
            is_left = nodes.is_left(node)
            branch = indents[depth - 1] + ("├─ yes: " if is_left else "└─ no: ")
            indents[depth:] = [indents[depth - 1] + ("│  " if is_left else "   ")]
        if nodes.is_leaf(node):
            lines.append(branch + nodes.summary(node))
        elif depth == max_depth:
            lines.append(f"{branch}{nodes.summary(node)} … {nodes.hidden(node)}")
        else:
            lines.append(f"{branch}{nodes.rule(node)}?")
    return "\n".join(lines)


def export_graphviz(
    model: Any,
    index: int = 0,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    digits: int = 4,
) -> str:
    """Return the source of a graph in the DOT language, down to `max_depth`."""
    nodes = Nodes(model, index, feature_names, digits, _LISTED)
    lines = ['node [shape=box, style=rounded, fontname="sans"]', 'edge [fontname="sans"]']
    for node in nodes.down_to(max_depth):
        label, style = [nodes.summary(node)], ', style="rounded,filled"'
        if not nodes.is_leaf(node) and nodes.depths[node] == max_depth:
            label, style = [*label, f"… {nodes.hidden(node)}"], ', style="rounded,dashed"'
        elif not nodes.is_leaf(node):
            label, style = [nodes.rule(node), *label], ""
        text = "\\n".join(map(_escaped, label))
        lines.append(f'{node} [label="{text}"{style}]')
        if node:
            answer = "yes" if nodes.is_left(node) else "no"
            lines.append(f'{nodes.tree.parents[node]} -> {node} [label=" {answer}"]')
    return "digraph tree {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _escaped(text: str) -> str:
    # Graphviz reads HTML's entities in plain labels too.
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def node_table(
    model: Any, index: int = 0, *, feature_names: Sequence[str] | None = None
) -> dict[str, Any]:
    """Return columns with a row for each node, of which pandas or polars makes a dataframe.

    `rule` says which rows go `left`: those with `feature` up to `threshold`, or in `categories`.
    `value` lists all of the node's values. What does not apply is None, NaN or, for a node, -1.
    """
    nodes = Nodes(model, index, feature_names, digits=16, listed=_LISTED)
    tree, numbers = nodes.tree, nodes.down_to(None)

    def at_splits(describe: Callable[[int], Any]) -> list[Any]:
        return [None if nodes.is_leaf(node) else describe(node) for node in numbers]

    categories = at_splits(nodes.categories)
    has_threshold = (tree.children_left >= 0) & [each is None for each in categories]
    return {
        "node": np.array(numbers),
        "parent": tree.parents.copy(),
        "left": tree.children_left.copy(),
        "right": tree.children_right.copy(),
        "depth": nodes.depths,
        "rule": at_splits(nodes.rule),
        "feature": at_splits(lambda node: ", ".join(nodes.names[i] for i in nodes.columns(node))),
        "threshold": np.where(has_threshold, tree.threshold, np.nan),
        "categories": categories,
        "missing_goes_left": at_splits(nodes.missing_goes_left),
        "gain": tree.gain.copy(),
        "impurity": tree.impurity.copy(),
        "n_rows": tree.n_node_samples.copy(),
        "weight": tree.weighted_n_node_samples.copy(),
        "value": [[*itertools.chain(*nodes.values(node))] for node in numbers],
    }
