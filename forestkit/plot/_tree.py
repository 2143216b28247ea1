"""A tree, drawn from left to right so that each leaf needs only a line's height."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import ScaledTranslation

from forestkit.inspection._nodes import Nodes
from forestkit.plot._style import axes, shortened, tint, without_maths

_MAX_ENDS = 256
_FONT_POINTS = 9
# In characters, of which each is about this many font sizes wide.
_CHARACTER, _RULE_WIDTH, _GAP = 0.6, 26, 8
_LINES_PER_END = 2.5


def tree(
    model: Any,
    index: int = 0,
    *,
    max_depth: int | None = 4,
    feature_names: Sequence[str] | None = None,
    digits: int = 3,
    ax: Axes | None = None,
) -> Axes:
    """Draw the tree at `index` among all of a model's, with its root on the left.

    A branch is as thick as its share of the weight, and a node's colour shows its prediction. A
    dashed box stands for all that lies below `max_depth`.
    """
    nodes = Nodes(model, index, feature_names, digits, listed=3)
    shown, depths, structure = nodes.down_to(max_depth), nodes.depths, nodes.tree
    ends = {node for node in shown if nodes.is_leaf(node) or depths[node] == max_depth}
    if len(ends) > _MAX_ENDS:
        raise ValueError(
            f"The picture would have {len(ends):,} leaves, and the limit is {_MAX_ENDS}. Lower "
            "max_depth, or use forestkit.inspection.export_graphviz."
        )
    labels = {node: _label(nodes, node, node in ends) for node in shown}
    widths = {node: max(map(len, label.splitlines())) for node, label in labels.items()}
    # Each level is as wide as its widest rule. A leaf may reach into the empty levels after it.
    level_widths = np.zeros(depths[shown].max() + 1)
    for node in labels.keys() - ends:
        level_widths[depths[node]] = max(level_widths[depths[node]], widths[node] + _GAP)
    starts = level_widths.cumsum() - level_widths
    width = max(starts[depths[node]] + widths[node] for node in shown) + 2
    heights = {node: float(row) for row, node in enumerate(sorted(ends))}
    for node in sorted(labels.keys() - ends, reverse=True):
        heights[node] = (heights[node + 1] + heights[structure.children_right[node]]) / 2

    ems = np.array([width * _CHARACTER, len(ends) * _LINES_PER_END])
    ax = axes(ax, *(ems * _FONT_POINTS / 72 + 0.2))
    ax.set(xlim=(-1, width - 1), ylim=(len(ends) - 0.5, -0.5))
    ax.set_axis_off()
    if engine := ax.figure.figure.get_layout_engine():
        engine.execute(ax.figure.figure)
    size = min(12, *(np.array(ax.bbox.size) * 72 / ax.figure.dpi / ems))
    above = ScaledTranslation(-size / 72, 0, ax.figure.dpi_scale_trans)
    weights = structure.weighted_n_node_samples
    for node, colour in zip(shown, _colours(nodes, shown), strict=True):
        x, y = starts[depths[node]], heights[node]
        style = "--" if node in ends and not nodes.is_leaf(node) else "-"
        box = {"boxstyle": "round,pad=0.35", "fc": colour, "ec": "0.45", "lw": 0.7, "ls": style}
        ax.text(
            x, y, without_maths(labels[node]), size=size, va="center", bbox=box, in_layout=False
        )
        if node:
            parent = structure.parents[node]
            start = starts[depths[parent]], heights[parent]
            thickness = size * (0.08 + 0.9 * weights[node] / weights[0])
            _branch(ax, start, widths[parent], (x, y), thickness)
            is_left = nodes.is_left(node)
            ax.text(
                x,
                y + (-0.1 if is_left else 0.1),
                "yes" if is_left else "no",
                size=0.8 * size,
                color="0.35",
                ha="right",
                va="bottom" if is_left else "top",
                transform=ax.transData + above,
                in_layout=False,
            )
    return ax


def _label(nodes: Nodes, node: int, is_end: bool) -> str:
    if not is_end:
        return textwrap.fill(
            nodes.rule(node), _RULE_WIDTH, max_lines=4, placeholder=" …", break_on_hyphens=False
        )
    summary = shortened(nodes.summary(node), 3 * _RULE_WIDTH)
    return summary if nodes.is_leaf(node) else f"{summary} … {nodes.hidden(node)}"


def _colours(nodes: Nodes, shown: list[int]) -> Any:
    """By the first output."""
    values = np.array([nodes.values(node)[0] for node in shown])
    if nodes.classes:
        return tint(values)
    from_root = np.nan_to_num(values[:, 0] - values[0, 0])
    return colormaps["RdBu_r"](0.5 + 0.3 * from_root / (np.abs(from_root).max() or 1))


def _branch(ax: Axes, start: Any, start_width: int, end: Any, thickness: float) -> None:
    """From behind the parent's box, and then in a curve."""
    (left, y), (right, other_y) = start, end
    bend = min(left + start_width, right - _GAP)
    middle = bend + _GAP / 2
    points = [(left + 1, y), (bend, y), (middle, y), (bend, other_y), (bend + _GAP, other_y), end]
    codes = [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3, Path.LINETO]
    ax.add_patch(PathPatch(Path(points, codes), fill=False, color="0.78", lw=thickness))
