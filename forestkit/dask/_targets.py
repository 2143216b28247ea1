"""Reads a booster's y, weights and other per-row arguments where their partitions are."""

from functools import partial
from typing import Any

import numpy as np
from distributed import Future
from scipy import sparse

from forestkit._data.inputs import check_target, check_weights, encode_classes, weigh_classes
from forestkit._data.table import Table
from forestkit._typing import Array, Floats, Integers
from forestkit.boosting._panel import Panel, PanelDraw, landmarks, panel_draw
from forestkit.boosting._rows import Rows
from forestkit.dask._partitions import ShardedTable
from forestkit.dask._tasks import Travelling

Targets = tuple[Array, Floats | None]
"""y with a row for each output, and the weights."""


def read_rows(booster: Any, table: ShardedTable, y: Any, given: dict[str, Any]) -> list[Future]:
    """Each partition's `Rows`. The booster learns its classes and outputs on the way."""
    if y is None or sparse.issparse(y):
        check_target(booster, y, len(table), multi_output=True)
    weights = table.aligned(given.pop("sample_weight"), "sample_weight")
    targets = table.submit(partial(_checked, Travelling(booster)), table.aligned(y, "y"), weights)
    has_classes = booster._task == "classification"
    found = np.concatenate(table.gather(partial(_range_of, has_classes), targets), axis=1)
    # Twice, or so many classes in so few rows would look like regression.
    examples = np.tile(_range_of(has_classes, (found, None)), 2)
    encoded, _ = booster._read_target(examples, None, True)
    booster._n_outputs = booster.loss_.n_outputs(encoded)
    travelling = Travelling(booster)
    if getattr(booster, "class_weight", None) == "balanced":
        travelling.attributes["class_weight"] = _balance(table, booster._labels_by_code, targets)
    # The workers refuse other arguments by their names alone.
    known = ("offset", *booster._plugin_columns())
    extras = [table.aligned(a if name in known else None, name) for name, a in given.items()]
    return table.submit(
        partial(_rows_of, travelling, examples, list(given)), table.tables, targets, *extras
    )


def _checked(booster: Any, y: Array, weight: Any) -> Targets:
    target = check_target(booster, y, len(y), multi_output=booster._task != "ranking")
    if weight is None:
        return target, None
    if np.shape(weight)[1:] not in ((), (1,)):
        raise ValueError(f"sample_weight must be one column, and not {np.shape(weight)[1]}.")
    # With one more row of weight, since a partition need have none. The panel must.
    padded = np.append(np.broadcast_to(np.ravel(weight), len(y)), 1)
    return target, check_weights(padded, len(padded))[:-1]  # type: ignore[index]


def _range_of(has_classes: bool, targets: Targets) -> Array:
    """A few rows of y that span it."""
    y = targets[0]
    if has_classes:
        return np.tile(encode_classes(y.reshape(1, -1))[0][0], (len(y), 1))
    return y[:, landmarks(Rows(y, None, None, {}), has_classes)]


def _balance(table: ShardedTable, labels: Array, targets: list[Future]) -> list[dict[Any, float]]:
    """The classes' weights are added up in the order of the rows, which gives the local bits."""
    totals: Any = None
    for each in targets:
        totals = table.tasks.submit(partial(_add_weights, labels), totals, each)
    codes = np.arange(len(labels))[np.newaxis]
    factors = (weigh_classes("balanced", [labels], codes, each) for each in totals.result())
    return [dict(zip(labels.tolist(), each.tolist(), strict=True)) for each in factors]


def _add_weights(labels: Array, totals: Floats | None, targets: Targets) -> Floats:
    y, weight = targets
    weight = np.ones(y.shape[1]) if weight is None else weight
    starts = np.zeros((len(y), len(labels))) if totals is None else totals
    return np.array(
        [
            np.bincount(
                encode_classes(np.append(labels, row)[None])[1][0], np.append(start, weight)
            )
            for row, start in zip(y, starts, strict=True)
        ]
    )


def _rows_of(
    booster: Any, examples: Array, names: list[str], table: Table, targets: Targets, *extras: Any
) -> Rows:
    """Read with the examples behind them, so that no class and no weight is found wanting."""
    (y, weight), n_rows = targets, len(table)
    if weight is not None:
        weight = np.append(weight, np.ones(examples.shape[1]))
    y, weight = booster._read_target(np.concatenate([y, examples], axis=1), weight, False)
    extra = booster._read_extras(table, dict(zip(names, extras, strict=True)), "")
    return Rows(y[..., :n_rows], None if weight is None else weight[:n_rows], *extra)


def gather_panel(booster: Any, table: ShardedTable, rows: list[Future], has_groups: bool) -> Panel:
    n_active = sum(table.gather(_count_active, rows))
    draw = panel_draw(booster, len(table), n_active, has_groups)
    if draw is None:
        panel = Panel(Rows.joined(table.client.gather(rows)), None, n_active)
    else:
        firsts = [run.start for run in table.runs]
        parts, positions, drawn = zip(
            *table.gather(partial(_members, draw), rows, firsts), strict=True
        )
        joined = Rows.joined(parts)
        kept = draw.members(joined, np.concatenate(drawn))
        panel = Panel(joined.take(kept), np.concatenate(positions)[kept], n_active)
    check_weights(panel.rows.weight, panel.rows.count)
    return panel


def _count_active(rows: Rows) -> int:
    return rows.n_active


def _members(draw: PanelDraw, rows: Rows, first: int) -> tuple[Rows, Integers, Array]:
    drawn = draw.drawn(rows, first)
    members = draw.members(rows, drawn)
    return rows.take(members), members + first, drawn[members]
