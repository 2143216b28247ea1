"""Each row's predictions by the trees that did not draw it."""

from collections.abc import Iterator

import numpy as np

from forestkit._data.schema import Schema
from forestkit._data.table import Table
from forestkit._engine import predict
from forestkit._typing import Array, Floats, Integers
from forestkit.tree._prediction import run


def as_bits(counts: Array, n_rows: int) -> Integers:
    """A bag, with a bit for each of so many rows."""
    drawn = np.zeros(n_rows, bool)
    drawn[: len(counts)] = counts[:n_rows] > 0
    return np.packbits(drawn, bitorder="little")


def count_unseen(bags: Integers, n_rows: int) -> Integers:
    """How many of the bags lack each row."""
    votes = np.zeros(n_rows, np.min_scalar_type(len(bags)))
    for bag in bags:
        votes += np.unpackbits(~bag, count=n_rows, bitorder="little")
    return votes.astype(np.intp)


def _sums(
    ensemble: "predict.Ensemble",
    bags: Integers,
    schema: Schema,
    X: Table | Array,
    n_jobs: int | None,
) -> tuple[Floats, Integers]:
    """The scores, and how many trees added to each row's."""

    def method(part: "predict.Ensemble", block: Array, n_jobs: int | None, rows: range) -> Floats:
        return part.sum_unseen(block, n_jobs, bags, rows.start)

    return run(method, ensemble, schema, X, n_jobs, range(len(X))), count_unseen(bags, len(X))


def _means(sums: Floats, votes: Integers) -> Floats:
    return sums / np.where(votes, votes, np.nan)[:, np.newaxis]


def unseen_scores(
    ensemble: "predict.Ensemble",
    bags: Integers,
    schema: Schema,
    X: Table | Array,
    n_jobs: int | None,
) -> Floats:
    """NaN for the rows that are in every bag."""
    return _means(*_sums(ensemble, bags, schema, X, n_jobs))


def staged_unseen_scores(
    ensemble: "predict.Ensemble",
    bags: Integers,
    schema: Schema,
    X: Table | Array,
    n_jobs: int | None,
) -> Iterator[Floats]:
    """The same after each tree."""
    sums, votes = np.zeros((len(X), len(ensemble.baseline))), np.zeros(len(X), np.intp)
    for tree, bag in zip(ensemble.trees, bags, strict=True):
        alone = predict.Ensemble([tree], ensemble.baseline, ensemble.n_features)
        own_sums, own_votes = _sums(alone, bag[np.newaxis], schema, X, n_jobs)
        sums, votes = sums + own_sums, votes + own_votes
        yield _means(sums, votes)
