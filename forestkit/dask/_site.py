"""Boosting's rows on a cluster: what it refuses, and how they are coded and dealt to shards."""

from functools import partial
from typing import Any

import numpy as np

from forestkit import criteria
from forestkit._data.coding import Binning, CodedFeatures, code_features
from forestkit._data.pieces import categories_from, coded_like, rows_of, side_by_side
from forestkit._data.table import ArrayTable, Table
from forestkit._engine import grow
from forestkit._engine.records import Limits
from forestkit._native.threads import Team
from forestkit._typing import Array, Integers
from forestkit.boosting._learner import Learner, Recipe
from forestkit.boosting._rounds import adds_gradients
from forestkit.boosting._rows import Rows
from forestkit.boosting._site import Coding
from forestkit.dask._learner import FedLearner
from forestkit.dask._partitions import ShardedTable
from forestkit.dask._shard import Piece, Whole
from forestkit.dask._shards import Shards
from forestkit.dask._targets import gather_panel, read_rows
from forestkit.losses import PointwiseLoss
from forestkit.losses._contract import has_line_search
from forestkit.losses._ranking import query_numbers

_MOST_CODES = 255
_SAMPLED_COLUMNS = 64  # that the client holds at once


def refuse_options(booster: Any) -> None:
    loss, bins = booster.loss_, booster.max_bins
    refusals = {
        "warm_start=True": booster.warm_start,
        "ordered=True": booster.ordered,
        "sampling='goss'": booster.sampling == "goss",
        f"max_bins={bins}, which is over {_MOST_CODES}": bins is None or bins > _MOST_CODES,
        f"the loss {booster.loss!r}, which finds its own leaf values": has_line_search(loss),
        f"the loss {booster.loss!r}, which couples all rows": (
            not isinstance(loss, PointwiseLoss) and "group" not in loss.columns
        ),
        f"the criterion {booster.criterion!r}, which needs more than sums of gradients": (
            not adds_gradients(criteria.get(booster.criterion))
        ),
    }
    _refuse(refusals)


def _refuse_data(booster: Any, table: ShardedTable) -> None:
    refusals = {"a sparse X": table.is_sparse}
    for column, values in booster._schema.categories.items():
        name = f"target_statistics=False, as {booster._schema.name(column)} has over 255 categories"
        refusals[name] = len(values) > _MOST_CODES and not booster.target_statistics
    _refuse(refusals)


def _refuse(refusals: dict[str, bool]) -> None:
    for option, is_asked in refusals.items():
        if is_asked:
            raise ValueError(f"Boosting on Dask does not work with {option}.")


class ClusterSite:
    """The client holds the panel and runs the loop. The rows are in shards, on the workers."""

    n_threads = 1

    def __init__(
        self, booster: Any, table: ShardedTable, y: Any, given: dict[str, Any], has_groups: bool
    ) -> None:
        _refuse_data(booster, table)
        self.booster, self.table, self.given = booster, table, table.collection
        self.take_given = table.take_given
        self.rows = read_rows(booster, table, y, given)
        self.panel = gather_panel(booster, table, self.rows, has_groups)
        if not isinstance(booster.loss_, PointwiseLoss):
            _check_queries(query_numbers(self.panel.rows.columns["group"]), table.runs)
        self.shards: Shards | None = None
        self.n_models = 0

    def source(self, coding: Coding, team: Team) -> "grow.Source":
        """One with a single row, and all that the builder needs to know of the others."""
        table = self.table
        assert coding.binning is not None
        bins = self._bins(coding.sets, coding.binning, team)
        pieces = [
            table.tasks.submit(
                partial(_piece, bins, [rows_of(part, run) for part in coding.derived]),
                *inputs,
            )
            for run, *inputs in zip(table.runs, table.tables, self.rows, strict=True)
        ]
        surveys = table.gather(partial(_survey, coding.min_rows), pieces)
        has_missing = np.max([gaps for gaps, _ in surveys], axis=0)
        off_zero = np.sum([counts for _, counts in surveys], axis=0)
        whole = Whole(len(table), has_missing, off_zero, coding.min_rows, coding.unused)
        self.shards = Shards(table.tasks, pieces, table.runs, whole, self.booster.n_jobs)
        self.rows = []
        if self.booster.scoring in (None, "loss"):
            table.release()
        return whole.source(
            side_by_side([bins, *(rows_of(part, range(1)) for part in coding.derived)])
        )

    def _bins(self, sets: dict[int, list[Any]], binning: Binning, team: Team) -> CodedFeatures:
        """One row, coded by the bins of the sample."""
        positions, parts = self.panel.locate(binning.rows), []
        weight = None if binning.weight is None else binning.weight[binning.rows]
        for first in range(0, self.table.n_features, _SAMPLED_COLUMNS):
            sample = ArrayTable(self.table.read(positions, slice(first, first + _SAMPLED_COLUMNS)))
            own = categories_from(first, sample.n_features, sets)
            (coded,) = code_features(sample, own, Binning(binning.max_bins, weight=weight), team)
            assert isinstance(coded, CodedFeatures)
            parts.append(rows_of(coded, range(1)))
        return side_by_side(parts)

    def learner(self, recipe: Recipe, source: "grow.Source", limits: Limits, team: Team) -> Learner:
        shards, model = self.shards, self.n_models
        assert shards is not None
        weighing = recipe.weighing
        if self.panel.positions is not None:
            question = None, "total_weight", (self.panel.locate(recipe.left_out),)
            weighing = weighing._replace(total=sum(shards.attempt(partial(shards.ask, question))))
        self.n_models += 1
        return FedLearner(recipe, source, limits, self.panel, weighing, shards, model)

    def close(self) -> None:
        if self.shards:
            self.shards.close()


def _check_queries(queries: Integers, runs: list[range]) -> None:
    if sum(len(np.unique(queries[run.start : run.stop])) for run in runs) > queries.max() + 1:
        raise ValueError(
            "On Dask, all rows of a query must be in one partition. For a dataframe, "
            "shuffle(on=...) by the column that is passed as group brings them together."
        )


def _piece(bins: CodedFeatures, derived: list[CodedFeatures], table: Table, rows: Rows) -> Piece:
    return side_by_side([coded_like(bins, table, Team(1)), *derived]), rows


def _survey(min_rows: int, piece: Piece) -> tuple[Array, Integers]:
    return piece[0].has_missing, grow.Source([piece[0]]).count_off_zero(min_rows)
