"""From a booster's chosen parameters to what the engine takes, and which of them go together."""

import math
from typing import Any

from sklearn.base import clone

from forestkit import criteria
from forestkit._engine import grow
from forestkit._engine.records import Limits
from forestkit._plugin import check_task
from forestkit.boosting._rounds import uses_histograms
from forestkit.boosting._start import Start
from forestkit.criteria import Criterion, Newton
from forestkit.losses import PointwiseLoss
from forestkit.losses._contract import has_line_search
from forestkit.tree._limits import feature_count, limits_of


def criterion_and_step(booster: Any) -> tuple[Criterion, Newton]:
    criterion = clone(criteria.get(booster.criterion))
    user = "boosting, whose trees fit residuals"
    check_task(criterion, f"criterion {booster.criterion!r}", "regression", user)
    step = criterion if isinstance(criterion, Newton) else Newton()
    for name in ("l2_regularization", "l1_regularization", "max_step"):
        if getattr(step, name, None) is None:
            setattr(step, name, getattr(booster, name))
    return criterion, step


def boosting_limits(booster: Any, source: "grow.Source", criterion: Criterion) -> Limits:
    origins = booster._schema.origins[source.columns]
    limits = limits_of(booster, source.n_all_rows, 2, booster.splitter == "random", origins)
    n_tree_features = feature_count(booster.max_features_per_tree, source.n_features)
    if booster.grow_policy == "symmetric":
        if booster.max_depth is None and booster.max_leaf_nodes is None:
            raise ValueError("grow_policy='symmetric' needs max_depth or max_leaf_nodes.")
        depth = min(limits.max_depth, int(booster.max_leaf_nodes or 2**31).bit_length() - 1)
        limits = limits._replace(max_depth=depth, max_leaf_nodes=source.n_all_rows + 1)
    return limits._replace(
        max_features=feature_count(booster.max_features, n_tree_features),
        max_tree_features=n_tree_features,
        grow_policy=booster.grow_policy,
        clips_to_bounds=type(criterion) is Newton,
        min_gain=booster.min_split_gain,
        min_curvature=booster.min_curvature_leaf,
        max_step=booster.max_step or math.inf,
    )


def check_combinations(
    booster: Any, start: Start, source: "grow.Source", criterion: Criterion, limits: Limits
) -> None:
    line_search = (
        has_line_search(start.loss),
        f"the loss {booster.loss!r}, which finds its own leaf values",
    )
    is_monotone, is_goss = limits.monotone is not None, booster.sampling == "goss"
    has_classes = len(start.baseline) > 1 and start.loss.link == "logit"
    obstacles = {
        (booster.l1_regularization > 0, "l1_regularization"): [line_search],
        (is_goss, "sampling='goss'"): [line_search],
        (is_monotone, "monotonic_cst"): [(has_classes, "more than two classes")],
        (booster.vector_leaves and len(start.baseline) > 1, "vector_leaves"): [
            line_search,
            (is_monotone, "monotonic_cst"),
        ],
        (booster.ordered, "ordered"): [
            line_search,
            (is_goss, "sampling='goss'"),
            (not isinstance(start.loss, PointwiseLoss), "a loss that couples rows"),
        ],
        (booster.grow_policy == "symmetric", "grow_policy='symmetric'"): [
            (booster.splitter != "best", "random thresholds"),
            (source.has_sets, "categories under target_statistics=False"),
            (not source.fits_bytes, "more than 255 bins"),
            (not uses_histograms(source, criterion), f"the criterion {booster.criterion!r}"),
        ],
    }
    for (is_asked, option), others in obstacles.items():
        for is_present, other in others:
            if is_asked and is_present:
                raise ValueError(f"{option} does not work with {other}.")
