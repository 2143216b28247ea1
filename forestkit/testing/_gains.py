"""Checks of a criterion's NumPy methods, called as the engine may call them."""

from collections.abc import Callable

import numpy as np

from forestkit._plugin import overrides
from forestkit._typing import Array, Floats
from forestkit.criteria import (
    ClassificationCriterion,
    Criterion,
    LocalCriterion,
    OrderedCriterion,
    Sums,
)
from forestkit.criteria._dispatch import is_symmetric
from forestkit.testing._failures import magnitude, require_close
from forestkit.testing._oracle import Node, all_splits
from forestkit.testing._parameters import check_sharing
from forestkit.testing._samples import Sample, read_only

_SWAPPED = "changes when the sides are swapped. Treat the left and the right alike."


def check_methods(criterion: Criterion, statistics: Floats, sample: Sample) -> None:
    def node(rows: Array | slice) -> Node:
        return Node(criterion, statistics[:, rows], sample.weight[rows])

    def candidates(rows: Array | slice) -> tuple[Sums, Sums]:
        return node(rows).sides(all_splits(sample.X[rows]))

    root = node(slice(None))
    if isinstance(criterion, OrderedCriterion):
        _check_cuts(criterion, root)
        return
    if isinstance(criterion, LocalCriterion):
        _check_localise(criterion, root)
    left, right = map(_join, candidates(slice(None)), candidates(slice(None, None, 2)))
    _check_gain(criterion, left, right)
    if not isinstance(criterion, LocalCriterion):
        _check_batches("value", lambda some: criterion.value(_pick(left, some)), len(left.weight))
    if is_symmetric(criterion) and not overrides(criterion, ClassificationCriterion, "statistics"):
        _check_symmetric(criterion, left, right, np.roll(np.arange(len(statistics)), 1), "order")
        if len(statistics) > 2:
            present = np.arange(1, len(statistics))
            _check_symmetric(criterion, *candidates(sample.y > 0), present, "number")


def _join(first: Sums, second: Sums) -> Sums:
    return Sums(*map(np.hstack, zip(first, second, strict=True)))


def _pick(groups: Sums, some: Array) -> Sums:
    return Sums(groups.weight[some], groups.sums.take(some, axis=1))


def _gain(criterion: Criterion, *sides: Sums) -> Floats:
    """On copies, as in the engine, so `gain` may overwrite them."""
    return criterion.gain(*(Sums(side.weight.copy(), side.sums.copy()) for side in sides))


def _check_batches(method: str, call: Callable[[Array], Floats], n_groups: int) -> None:
    """`call` takes the numbers of some groups."""
    every = np.arange(n_groups)
    check_sharing(method, call, [every, every[::-1]])
    whole = np.array(call(every))
    for some in (every[::-1], every[::3], *every[::7, np.newaxis]):
        require_close(
            call(some),
            whole[..., some],
            f"{method}() gives a group a result that depends on the others in the call. One call "
            "holds groups of many nodes: reduce over axis 0 only.",
            1e-6 * magnitude(whole),
        )


def _check_gain(criterion: Criterion, left: Sums, right: Sums) -> None:
    method = "gain" if overrides(criterion, Criterion, "gain") else "impurity"
    _check_batches(
        method, lambda some: criterion.gain(_pick(left, some), _pick(right, some)), len(left.weight)
    )
    swapped = _gain(criterion, right, left)
    require_close(swapped, _gain(criterion, left, right), f"gain() {_SWAPPED}")


def _check_symmetric(
    criterion: Criterion, left: Sums, right: Sums, classes: Array, what: str
) -> None:
    require_close(
        _gain(criterion, *(Sums(side.weight, side.sums[classes]) for side in (left, right))),
        _gain(criterion, left, right),
        f"it claims to be symmetric, but its gain depends on the {what} of the classes, which a "
        "node may renumber or drop. Set symmetric = False.",
    )


def _check_cuts(criterion: OrderedCriterion, root: Node) -> None:
    def cuts(order: Array) -> Floats:
        return criterion.cut_gains(root.statistics.take(order, axis=1), root.weight[order])

    rng, n_rows = np.random.default_rng(0), len(root.weight)
    order, half = np.arange(n_rows), n_rows // 2
    check_sharing("cut_gains", cuts, [order, order[::-1]])
    gains = cuts(order)
    require_close(
        cuts(order[::-1])[::-1],
        gains,
        f"cut_gains() {_SWAPPED} Gain i scores rows 0 to i against the rest.",
    )
    require_close(
        cuts(np.r_[rng.permutation(half), rng.permutation(order[half:])])[half - 1],
        gains[half - 1],
        "cut_gains() depends on the order of the rows within a side. Only which rows are on each "
        "side may count.",
        1e-6 * magnitude(gains),
    )


def _check_localise(criterion: LocalCriterion, root: Node) -> None:
    def localise(nodes: list[Array]) -> tuple[Floats, Floats]:
        rows, starts = np.concatenate(nodes), np.cumsum([0, *map(len, nodes[:-1])])
        arguments = root.statistics[:, rows], root.weight[rows], starts
        return criterion.localise(*map(read_only, arguments))

    n_rows = len(root.weight)
    nodes = np.split(np.arange(n_rows), [n_rows // 4, n_rows // 4 + 1, n_rows // 2])
    check_sharing("localise", lambda some: localise(some)[1], [nodes, nodes[::-1]])
    apart = zip(*(localise([rows]) for rows in nodes), strict=True)
    for together, parts in zip(localise(nodes), apart, strict=True):
        require_close(
            together,
            np.hstack(parts),
            "localise() gives a node a result that depends on the others in the call. Work on each "
            "run of rows alone, as np.add.reduceat(..., starts) does.",
        )
