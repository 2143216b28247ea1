"""`check_criterion`, and its checks on whole trees."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from forestkit import criteria
from forestkit._plugin import overrides
from forestkit._typing import Floats
from forestkit.criteria import Criterion, OrderedCriterion
from forestkit.criteria._dispatch import kernel_of
from forestkit.forest import RandomForestClassifier, RandomForestRegressor
from forestkit.testing._failures import Fault, magnitude, require, require_close
from forestkit.testing._gains import check_methods
from forestkit.testing._oracle import Node, check_node, goes_left, nodes_of
from forestkit.testing._parameters import SHARED, checking
from forestkit.testing._samples import Sample, samples_for
from forestkit.tree import DecisionTreeClassifier, DecisionTreeRegressor

# A least share of the weight, unlike a least number of rows, is the same once rows are repeated.
_LIMITS: dict[str, Any] = {"max_depth": 3, "min_weight_fraction_leaf": 0.0517, "random_state": 0}


def check_criterion(
    criterion: str | Criterion, y: ArrayLike | None = None, **columns: ArrayLike
) -> None:
    """Raise an AssertionError that says what to fix, if a criterion breaks its contract.

    A gain must be the same with its sides swapped, in any batch and on any thread; `symmetric`
    must be true if it is claimed; a weight must equal repeated rows; and every node of a tree must
    be what a brute-force search finds with the NumPy methods, with and without the kernel. The
    object must survive cloning and pickling, and change neither itself nor the caller's arrays.

    Parameters
    ----------
    criterion : str or Criterion
        A registered name or an object.
    y : array-like of shape (n_rows,), default=None
        A target that suits the criterion. By default positive numbers, or two classes and then
        three unless it refuses those. At most 1,000 rows are used, or 200 if it is ordered.
    **columns : array-like
        The columns that the criterion declares, for the same rows as y.
    """
    with checking(criteria.get(criterion)) as plugin:
        max_rows = 200 if isinstance(plugin, OrderedCriterion) else 1000
        first, *others = samples_for(plugin, _classifies(plugin), y, columns, max_rows)
        _check_on(plugin, first)
        for sample in others:
            if _accepts(plugin, sample):
                _check_on(plugin, sample)


def without_kernel(criterion: Criterion) -> Criterion:
    """The same criterion, which the engine runs through its NumPy methods."""
    kind, twin = type(criterion), clone(criterion)
    twin.__class__ = type(kind.__name__, (kind,), {"kernel": lambda self: None})
    return twin


def _classifies(criterion: Criterion) -> bool:
    return criterion.task == "classification"


def _fit(criterion: Criterion, sample: Sample, **limits: Any) -> Any:
    kind = DecisionTreeClassifier if _classifies(criterion) else DecisionTreeRegressor
    model = kind(criterion=criterion, **_LIMITS | limits)
    return model.fit(sample.X, sample.y, sample.weight, **sample.columns)


def _accepts(criterion: Criterion, sample: Sample) -> bool:
    try:
        _fit(criterion, sample, max_depth=1)
    except ValueError:
        return False
    return True


def _check_on(criterion: Criterion, sample: Sample) -> None:
    # First of all, since the engine itself finds wrong shapes and NaN.
    model = _fit(criterion, sample)
    statistics = np.atleast_2d(criterion.statistics(sample.y, **sample.columns)).astype(np.float64)
    is_compiled, is_ordered = kernel_of(criterion), isinstance(criterion, OrderedCriterion)
    base, methods = (
        (OrderedCriterion, ["cut_gains"]) if is_ordered else (Criterion, ["gain", "impurity"])
    )
    # A kernel may be all there is, and then has nothing to be compared with.
    if overrides(criterion, base, *methods):
        in_numpy = _fit(without_kernel(criterion), sample) if is_compiled else model
        check_methods(criterion, statistics, sample)
        _check_tree(
            in_numpy,
            statistics,
            sample,
            "its tree is not what a brute-force search finds with the same methods. Each result "
            "must follow from the group's own sums or rows, whatever else the call holds.",
        )
        if is_compiled:
            _check_tree(
                model,
                statistics,
                sample,
                "its kernel disagrees with its NumPy methods. Compare their formulas, their scale "
                "and their vetoes, and what kernel() passes as parameters and n_gain_statistics.",
            )
    require(
        model.tree_.node_count > 1,
        "it vetoes every split, or scores it below zero. A better split needs a higher gain, and "
        "a lower impurity. If the rows do not suit it, pass your own y.",
    )
    _check_weights(criterion, sample)
    _check_threads(criterion, sample)


def _check_tree(model: Any, statistics: Floats, sample: Sample, fault: str) -> None:
    slack = 1e-5 * magnitude(model.tree_.gain) / sample.weight.sum()
    for node, depth, rows in nodes_of(model.tree_, sample.X):
        output = Node(model.criterion, statistics[:, rows], sample.weight[rows])
        try:
            check_node(model, node, depth, sample.X[rows], [output], slack * output.weight.sum())
        except Fault as detail:
            raise Fault(f"{fault} {detail}") from None


def _check_weights(criterion: Criterion, sample: Sample) -> None:
    """Both trees see every copy, since `statistics` may take a centre or a grid from all rows."""
    counts = np.maximum(sample.counts(), 1)
    copies = sample.take(np.repeat(np.arange(len(counts)), counts))
    on_first_copy = np.zeros(len(copies.y))
    on_first_copy[counts.cumsum() - counts] = counts
    weighted, repeated = (
        _fit(criterion, copies._replace(weight=weight)).tree_
        for weight in (on_first_copy, np.ones(len(copies.y)))
    )
    fault = "a weight of 2 does not give the {} of a repeated row. Count weight, never rows."
    slack = 1e-6 * magnitude(repeated.gain)
    pending = [(0, 0, copies.X[on_first_copy > 0])]
    while pending:
        a, b, X = pending.pop()
        require_close(weighted.value[a], repeated.value[b], fault.format("value"))
        require_close(weighted.gain[a], repeated.gain[b], fault.format("gain"), slack)
        if min(weighted.children_left[a], repeated.children_left[b]) < 0:
            continue
        # Below two splits that tie, the trees may differ.
        left = goes_left(weighted, a, X)
        if np.array_equal(left, goes_left(repeated, b, X)):
            pending.append((weighted.children_left[a], repeated.children_left[b], X[left]))
            pending.append((weighted.children_right[a], repeated.children_right[b], X[~left]))


def _check_threads(criterion: Criterion, sample: Sample) -> None:
    """Only here does a kernel run on several threads."""
    kind: Any = RandomForestClassifier if _classifies(criterion) else RandomForestRegressor
    alone, together = (
        kind(4, criterion=criterion, n_jobs=n_jobs, **_LIMITS | {"max_depth": 2})
        .fit(sample.X, sample.y, **sample.columns)
        .estimators_
        for n_jobs in (1, 4)
    )
    for a, b in zip(alone, together, strict=True):
        require_close(b.tree_.gain, a.tree_.gain, f"its forest depends on n_jobs. {SHARED}")
