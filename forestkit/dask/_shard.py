"""A worker's part in boosting: its rows, and sums over them. It decides nothing."""

import pickle
import weakref
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from forestkit._data.coding import CodedFeatures
from forestkit._data.pieces import one_below_another
from forestkit._engine import grow
from forestkit._engine.records import Limits
from forestkit._engine.sharing import share_histograms
from forestkit._engine.weighing import Weighing
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats, Integers
from forestkit.boosting._rounds import guide_for
from forestkit.boosting._rows import Rows
from forestkit.boosting._start import Start
from forestkit.criteria import Newton
from forestkit.dask._tasks import worker_threads

Piece = tuple[CodedFeatures, Rows]
Call = tuple[int | None, str, tuple[Any, ...]]
"""A model's number, or None for the shard itself; a method; and its arguments."""


class Whole(NamedTuple):
    """What all shards together know of the features, so that each lays them out alike."""

    n_rows: int
    has_missing: Array
    off_zero: Integers
    min_rows: int
    unused: int

    def source(self, coded: CodedFeatures) -> "grow.Source":
        parts = [coded._replace(has_missing=self.has_missing)]
        return grow.Source(parts, self.min_rows, self.unused, (self.n_rows, self.off_zero))


class Report(NamedTuple):
    """A shard's state at the start of a round."""

    measures: Floats
    n_sampled: int
    witnessed: Floats
    """Its witnesses' descent and curvature: (2, n_outputs, n_witnesses)."""
    followed: list[Floats]


class Shard:
    def __init__(self, setting: bytes, *pieces: Piece) -> None:
        whole, self.runs, n_jobs = pickle.loads(setting)
        coded, rows = zip(*pieces, strict=True)
        self.source, self.rows = whole.source(one_below_another(coded)), Rows.joined(rows)
        self.team = Team(worker_threads(n_jobs)).__enter__()
        weakref.finalize(self, self.team.__exit__)
        self.models: list[_Model] = []
        self.plan: grow.Plan | None = None

    def run(self, calls: bytes) -> Any:
        """Return what the last call does, or an OSError, which if raised means a lost worker."""
        try:
            for model, name, arguments in pickle.loads(calls):
                result = getattr(self if model is None else self.models[model], name)(*arguments)
        except OSError as error:
            return cloudpickle.dumps(error)
        # Dask sends an array as it is, and would search anything else item by item.
        return result if isinstance(result, np.ndarray) else pickle.dumps(result)

    def total_weight(self, left_out: Integers) -> float:
        return self.rows.without(own_rows(self.runs, left_out)).total_weight

    def add_model(
        self, start: Start, limits: Limits, left_out: Integers, weighing: Weighing
    ) -> None:
        if self.plan is None:
            sharing = share_histograms(self.source, limits, self.team.size, is_one_portion=True)
            self.plan = grow.Plan(self.source, limits, sharing, self.team)
        rows = self.rows.without(own_rows(self.runs, left_out))
        self.models.append(_Model(self.runs, rows, start, self.plan, limits, weighing, self.team))


def own_rows(runs: list[range], positions: Integers) -> Integers:
    """The numbers within these runs of the positions that fall in them."""
    starts, stops = np.array([(run.start, run.stop) for run in runs]).T
    run = starts.searchsorted(positions, "right") - 1
    shifts = (stops - starts).cumsum() - stops
    return (positions + shifts[run])[(run >= 0) & (positions < stops[run])]


class _Model:
    def __init__(
        self,
        runs: list[range],
        rows: Rows,
        start: Start,
        plan: "grow.Plan",
        limits: Limits,
        weighing: Weighing,
        team: Team,
    ) -> None:
        self.runs, self.team, self.n_tasks = runs, team, plan.n_workers
        self.gradients = rows.gradients(start.loss, start)
        self.gradients.total_weight = weighing.total
        self.active = self.sample = rows.active
        self.witnesses = own_rows(runs, weighing.witnesses)
        self.followed: list[Integers] = []
        # Nothing is scanned here, so any criterion will do.
        self.bucketer = grow.ShardBucketer(
            plan, grow.Scorer(Newton(0)), limits, rows.weight, False, team, weighing
        )
        leaves = grow.LeafRows(self.bucketer, self.gradients, team, self.n_tasks)
        self.accept, self.sums, self.add_values = (
            self.gradients.accept,
            leaves.sums,
            leaves.add_values,
        )
        self.carry_out, self.label = self.bucketer.carry_out, self.bucketer.label_rows

    def follow(self, positions: Integers) -> None:
        self.followed.append(own_rows(self.runs, positions))

    def report(self, key: int, fraction: float) -> Report:
        """Work out the gradients, and draw the round's sample."""
        gradients, sample = self.gradients, self.active
        measures = gradients.measure(self.team, self.n_tasks)
        if fraction < 1:
            draws = [grow.draw_rows(key, fraction, len(run), run.start) for run in self.runs]
            sample = np.concatenate(draws)
            sample = sample if self.active is None else sample & self.active
        self.sample = sample
        return Report(
            measures,
            gradients.raw.shape[1] if sample is None else int(np.count_nonzero(sample)),
            np.stack(
                [gradients.descent[:, self.witnesses], gradients.curvature[:, self.witnesses]]
            ),
            [gradients.raw.take(rows, axis=1) for rows in self.followed],
        )

    def add_to_sample(self, positions: Integers) -> None:
        assert self.sample is not None
        self.sample[own_rows(self.runs, positions)] = True

    def begin(self, output: int | None, key: int, scales: Any) -> None:
        descent, curvature, _ = guide_for(self.gradients, output, key)
        self.bucketer.begin_tree(key, self.sample, descent, curvature, scales)
