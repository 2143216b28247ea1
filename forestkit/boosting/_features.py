"""A booster's features: the columns, and after them any target statistics."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from forestkit._data.coding import Binning, code_features
from forestkit._data.schema import Lookup, Schema
from forestkit._data.table import ArrayTable, ColumnTable, Table
from forestkit._engine import grow
from forestkit._native.threads import Team
from forestkit._typing import Array
from forestkit.boosting._rows import Rows
from forestkit.boosting._sampling import rows_for_bins
from forestkit.boosting._site import Coding, Site
from forestkit.boosting._start import Start
from forestkit.boosting._target_statistics import TargetStatistics, summarised_columns
from forestkit.tree._limits import interaction_groups, row_count


class Features(NamedTuple):
    schema: Schema
    source: "grow.Source"
    as_trained: Table
    """Under a warm start, the values that old trees are to split the training rows by."""


def code_for_boosting(
    booster: Any, site: Site, rows: Rows, start: Start, team: Team, is_warm: bool
) -> Features:
    """`booster` has its parameters chosen. `rows` are the panel's, with the weights that count."""
    schema, X, key, binning = booster._schema, site.table, grow.derive_key(booster._key, 0), None
    if booster.max_bins is not None:
        binned = rows_for_bins(key, rows.count, rows.active)
        binning = Binning(min(booster.max_bins, len(X)), binned, rows.weight)
    summarised = summarised_columns(booster)
    sets = {i: values for i, values in schema.categories.items() if i not in summarised}
    derived: list[Any] = []
    lookups: list[Lookup] = []
    kept: list[Array] = []
    if summarised:
        groups, gradients = interaction_groups(booster), rows.gradients(start.loss, start)
        gradients.update(team, team.size)
        for lookup, values in TargetStatistics(schema, X, gradients, key).features(
            summarised,
            booster.max_category_pairs,
            lambda a, b: groups is None or groups[:, [a]].multiply(groups[:, [b]]).nnz > 0,
        ):
            lookups.append(lookup)
            derived += code_features(ArrayTable(values), {}, binning, team)
            kept += list(values.T) if is_warm else []
    if is_warm and not _are_same(lookups, schema.lookups):
        raise ValueError("warm_start needs the earlier fit's data, since it has target statistics.")
    unused = -1 if booster._offset_column is None else booster._offset_column
    min_rows = row_count(booster.min_samples_leaf, len(X))
    source = site.source(Coding(sets, binning, derived, min_rows, unused), team)
    if kept and isinstance(X, ColumnTable):
        X = ColumnTable(X.readers + [values.__getitem__ for values in kept], len(X))
    return Features(dataclasses.replace(schema, lookups=tuple(lookups)), source, X)


def _are_same(new: list[Lookup], old: tuple[Lookup, ...]) -> bool:
    return len(new) == len(old) and all(
        a.columns == b.columns
        and np.array_equal(a.keys, b.keys)
        and np.array_equal(a.values, b.values)
        for a, b in zip(new, old, strict=True)
    )
