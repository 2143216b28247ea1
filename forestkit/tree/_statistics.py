"""Asks a criterion for its rows' statistics, and picks the way to bucket them."""

import numpy as np

from forestkit._engine import grow
from forestkit._engine.localiser import Localiser
from forestkit._engine.records import Limits, Statistics
from forestkit._plugin import Columns, PluginError, overrides, take
from forestkit._typing import Array, Floats
from forestkit.criteria import ClassificationCriterion, Criterion, LocalCriterion, OrderedCriterion


def statistics_of(
    criterion: Criterion, y: Array, weight: Floats | None, columns: Columns
) -> Statistics:
    """y has a row for each output."""
    if (
        isinstance(criterion, ClassificationCriterion)
        and not isinstance(criterion, OrderedCriterion | LocalCriterion)
        and not overrides(criterion, ClassificationCriterion, "statistics")
    ):
        starts = np.cumsum([0, *(y.max(axis=1) + 1)], dtype=np.int32)
        return Statistics(starts, hot=np.add(y, starts[:-1, np.newaxis], dtype=np.int32))
    n_rows, present = y.shape[1], None
    # A weightless row may hold a fill value. Classes stay, so that none goes missing.
    needs_all_rows = criterion.needs_all_rows or criterion.task == "classification"
    if weight is not None and not needs_all_rows and not weight.all():
        present = weight > 0
        y, columns = y[:, present], take(columns, present)
    parts = [np.atleast_2d(criterion.statistics(target, **columns)) for target in y]
    for part in parts:
        if part.shape[1:] != y.shape[1:] or not len(part):
            raise PluginError(
                f"{criterion!r}.statistics() returned the shape {part.shape}, not "
                f"(n_statistics, {y.shape[1]})."
            )
    values = np.ascontiguousarray(np.concatenate(parts), np.float64)
    if not np.isfinite(values).all():
        raise PluginError(f"{criterion!r}.statistics() returned NaN or infinity.")
    if present is not None:
        values, of_present = np.zeros((len(values), n_rows)), values
        values[:, present] = of_present
    return Statistics(np.cumsum([0, *map(len, parts)], dtype=np.int32), values)


def row_bucketer(
    source: "grow.Source", scorer: "grow.Scorer", limits: Limits, statistics: Statistics
) -> "grow.RowBucketer":
    if scorer.is_ordered:
        return grow.OrderedBucketer(source, scorer, limits, statistics)
    if not isinstance(scorer.criterion, LocalCriterion):
        kind = grow.WideBucketer if limits.is_wide else grow.PanelBucketer
        return kind(source, scorer, limits, statistics)
    if limits.monotone is not None:
        raise ValueError(f"monotonic_cst does not work with the local {scorer.criterion!r}.")
    return grow.LocalBucketer(source, scorer, limits, Localiser(scorer.criterion, statistics))
