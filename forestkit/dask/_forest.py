"""A forest's trees, spread over workers that each hold all the coded features."""

import pickle
from collections.abc import Generator
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
from dask.utils import format_bytes
from distributed import Future
from scipy import sparse

from forestkit._data.coding import Binning, Parts, code_features
from forestkit._data.pieces import CodedTable, categories_from
from forestkit._data.table import ArrayTable, SparseTable, Table
from forestkit._engine import predict
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats, Integers
from forestkit.dask._partitions import ShardedTable
from forestkit.dask._tasks import Travelling, worker_threads
from forestkit.forest._forest import Grown, Job
from forestkit.forest._out_of_bag import unseen_scores
from forestkit.tree._grower import binning_for

# A task codes so many values, in whole columns.
_VALUES_PER_TASK = 1 << 24
_BATCHES_PER_WORKER = 4
_SAMPLED_ROWS = 4096
# Targets and weights; and a builder's row lists, sort buffers and nodes.
_BYTES_PER_ROW, _BYTES_PER_ROW_AND_THREAD = 32, 160


def refuse_if_too_large(forest: Any, table: ShardedTable) -> None:
    coded = sum(table.gather(partial(_coded_bytes, len(table), forest.max_bins), table.tables))
    for address, worker in table.client.scheduler_info(n_workers=-1)["workers"].items():
        n_threads = forest.n_jobs if (forest.n_jobs or 0) > 0 else worker["nthreads"]
        needed = coded + len(table) * (_BYTES_PER_ROW + n_threads * _BYTES_PER_ROW_AND_THREAD)
        if needed > (worker["memory_limit"] or np.inf):
            raise ValueError(
                f"A forest needs all rows on each worker, about {format_bytes(int(needed))}, but "
                f"the one at {address} may use {format_bytes(worker['memory_limit'])}. Use larger "
                "workers, max_bins=255, fewer rows, or gradient boosting."
            )


def _coded_bytes(n_rows: int, max_bins: int | None, table: Table) -> float:
    """One partition's share. An exact code takes four bytes, and its value eight."""
    if isinstance(table, SparseTable):
        return (4 + (2 if max_bins else 12)) * table.matrix.nnz
    sample = np.sort(table.read(slice(None, None, 1 + len(table) // _SAMPLED_ROWS), slice(None)), 0)
    n_distinct = 1 + (sample[1:] > sample[:-1]).sum(axis=0)
    n_codes = np.minimum(
        np.where(n_distinct > len(sample) / 2, n_rows, n_distinct), max_bins or n_rows
    )
    code_bytes = np.where(n_codes < 2**8, 1, np.where(n_codes < 2**16, 2, 4))
    return float((code_bytes + 8 * n_codes / n_rows).sum() * len(table))


def grow_on_workers(
    forest: Any, table: ShardedTable, job: Job, seeds: list[int]
) -> Generator[Grown, None, None]:
    submit, parts = table.tasks.submit, _coded(forest, table, job.weight)
    shared = submit(partial(_same, cloudpickle.dumps((Travelling(forest), job))))
    threads = table.tasks.threads()
    workers = list(threads)
    # A batch keeps all of a worker's threads busy, so each worker takes one at a time.
    size = max(*threads.values(), -(-len(seeds) // (_BATCHES_PER_WORKER * len(workers))))
    batches: list[Future] = []
    for i, start in enumerate(range(0, len(seeds), size)):
        earlier = batches[i - len(workers)] if i >= len(workers) else None
        home = {"workers": [workers[i % len(workers)]], "allow_other_workers": True}
        grow = partial(_grow, seeds[start : start + size])
        batches.append(submit(grow, shared, earlier, *parts, **home))
    targets = None
    for batch in batches:
        for tree, own in batch.result():
            if "_roster" in own:
                targets = targets or own["_roster"].targets
                own["_roster"] = own["_roster"]._replace(targets=targets)
            yield tree, own


def _coded(forest: Any, table: ShardedTable, weight: Floats | None) -> list[Future]:
    binning = table.tasks.submit(partial(_same, binning_for(forest, len(table), weight)))
    n_tasks = max(len(table.tasks.threads()), len(table) * table.n_features // _VALUES_PER_TASK)
    width = -(-table.n_features // min(n_tasks, 64))
    return [
        table.tasks.submit(
            partial(_code, categories_from(start, width, forest._schema.categories)),
            table.block(slice(None), slice(start, start + width)),
            binning,
        )
        for start in range(0, table.n_features, width)
    ]


def _same(value: Any) -> Any:
    return value


def _code(categories: dict[int, list[Any]], block: Any, binning: Binning | None) -> Parts:
    table = SparseTable(block) if sparse.issparse(block) else ArrayTable(block)
    return code_features(table, categories, binning, Team(1))


def _grow(seeds: list[int], setting: bytes, _earlier: Any, *parts: Any) -> list[Grown]:
    forest, job = pickle.loads(setting)
    forest.n_jobs = worker_threads(forest.n_jobs)
    table = CodedTable([part for some in parts for part in some])
    return list(forest._grown(table, job, seeds, False))


def unseen_on_workers(forest: Any, table: ShardedTable, bags: Integers) -> Floats:
    """Each partition's out-of-bag scores."""
    ensemble = forest._ensemble
    shared = table.tasks.submit(partial(_same, (ensemble, forest._schema)))
    tasks = []
    for run, part in zip(table.runs, table.tables, strict=True):
        own = bags[:, run.start // 8 : (run.stop + 7) // 8]
        tasks.append(table.tasks.submit(partial(_unseen, own, run.start % 8), shared, part))
    return np.concatenate(table.client.gather(tasks))


def _unseen(
    bags: Array, skipped: int, model: tuple["predict.Ensemble", Any], table: Table
) -> Floats:
    drawn = np.unpackbits(bags, axis=1, bitorder="little")[:, skipped : skipped + len(table)]
    return unseen_scores(
        model[0], np.packbits(drawn, axis=1, bitorder="little"), model[1], table, 1
    )
