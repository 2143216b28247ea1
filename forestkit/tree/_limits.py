"""From an estimator's parameters to the limits that the builder takes."""

import math
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from forestkit._engine.records import Interactions, Limits
from forestkit._parameters import N_JOBS, NONE, RANDOM_STATE, Rules, integer, one_of, share
from forestkit._typing import Integers

LIMIT_RULES: Rules = {
    "max_depth": [NONE, integer(1)],
    "max_leaf_nodes": [NONE, integer(2)],
    "min_samples_leaf": [integer(1), share("()")],
    "max_features": [NONE, integer(1), share("(]"), one_of("sqrt", "log2")],
    "random_state": RANDOM_STATE,
}
ENSEMBLE_RULES: Rules = {"n_estimators": [integer(1)], "n_jobs": N_JOBS}


def limits_of(
    estimator: Any,
    n_rows: int,
    min_samples_split: float = 2,
    random_thresholds: bool = False,
    origins: Integers | None = None,
) -> Limits:
    """For an estimator that has seen its columns, or for features with these `Schema.origins`."""

    n_features = estimator.n_features_in_ if origins is None else len(origins)
    directions, groups = _directions(estimator), interaction_groups(estimator)
    if origins is not None and directions is not None:
        directions = directions[origins[:, 0]]
    if origins is not None and groups is not None:
        groups = groups[:, origins[:, 0]].multiply(groups[:, origins[:, 1]])
    return Limits(
        max_depth=min(estimator.max_depth or n_rows, n_rows),
        max_leaf_nodes=min(estimator.max_leaf_nodes or n_rows, n_rows),
        min_samples_split=row_count(min_samples_split, n_rows),
        min_samples_leaf=row_count(estimator.min_samples_leaf, n_rows),
        max_features=feature_count(estimator.max_features, n_features),
        random_thresholds=random_thresholds,
        monotone=directions,
        interactions=None if groups is None else _interactions(groups),
    )


def row_count(size: float, n_rows: int) -> int:
    """From a count, or a share of the rows."""
    return min(int(size) if isinstance(size, Integral) else math.ceil(size * n_rows), n_rows + 1)


def feature_count(max_features: Any, n_features: int) -> int:
    count: Any
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        count = math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)
    else:
        count = max_features if isinstance(max_features, Integral) else max_features * n_features
    return min(max(1, int(count)), n_features)


def _directions(estimator: Any) -> Integers | None:
    constraints = estimator.monotonic_cst
    if constraints is None:
        return None
    if isinstance(constraints, dict):
        names = list(getattr(estimator, "feature_names_in_", []))
        if unknown := [name for name in constraints if name not in names]:
            raise ValueError(f"monotonic_cst names {unknown}, which are not column names of X.")
        constraints = [
            constraints.get(name, 0) for name in names or range(estimator.n_features_in_)
        ]
    directions = np.asarray(constraints, dtype=object)
    if directions.shape != (estimator.n_features_in_,) or not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must hold -1, 0 or 1 for each of the {estimator.n_features_in_} "
            f"features, got {constraints!r}."
        )
    for column in estimator._schema.categories:
        if directions[column]:
            name = estimator._schema.name(column)
            raise ValueError(f"{name} is categorical, so it has no order for monotonic_cst.")
    return directions.astype(np.int8) if directions.any() else None


def interaction_groups(estimator: Any) -> Any:
    """A sparse matrix of groups by columns, or None."""
    constraints, n_features = getattr(estimator, "interaction_cst", None), estimator.n_features_in_
    if constraints is None:
        return None
    if isinstance(constraints, str) and constraints in ("pairwise", "no_interactions"):
        constraints = combinations(range(n_features), 2 if constraints == "pairwise" else 1)
    try:
        index_of = {name: i for i, name in enumerate(getattr(estimator, "feature_names_in_", ()))}
        groups = [{index_of.get(f, f) for f in group} for group in constraints]
    except TypeError:
        groups = [{None}]
    listed = set().union(*groups)
    if not all(isinstance(f, Integral) and 0 <= int(f) < n_features for f in listed):
        raise ValueError(
            "interaction_cst must be 'pairwise', 'no_interactions' or a list of groups of feature "
            f"names or indices below {n_features}, got {constraints!r}."
        )
    # As in scikit-learn, the features that no group lists form one more.
    groups.append(set(range(n_features)) - listed)
    members = np.array([f for group in groups for f in group], np.int32)
    starts = np.cumsum([0, *map(len, groups)], dtype=np.int32)
    shape = len(groups), n_features
    return sparse.csr_array((np.ones(len(members)), members, starts), shape).tocsc()


def _interactions(groups: Any) -> Interactions:
    layouts = groups.tocsr(), groups.tocsc()
    return Interactions(*(a.astype(np.int32) for m in layouts for a in (m.indptr, m.indices)))
