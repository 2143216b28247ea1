"""Ordered target statistics: features for columns that have too many categories to split on.

A category's statistic is the Newton step that its rows would take from the baseline, which suits
any loss, weights and offsets. In training, each row gets that of the rows before it in a random
order, and so never sees its own label.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

import numpy as np

from forestkit._data import _lookups
from forestkit._data.schema import Lookup, Schema
from forestkit._data.table import Table
from forestkit._engine import grow
from forestkit._typing import Array, Floats, Integers
from forestkit.boosting._gradients import Gradients
from forestkit.boosting._sampling import shuffled

_MAX_OUTPUTS = 32
_PLENTY = 100
_MAX_PAIRED_COLUMNS = 16
_SCREENED_ROWS = 1 << 15
# How many standard errors of evidence make a pair useful.
_MIN_EVIDENCE = 4

Pair = tuple[int, int]


def summarised_columns(booster: Any) -> list[int]:
    """The categorical columns that get statistics, in place of splits on sets."""
    # The nodes of a symmetric tree cannot each order the categories in their own way.
    most = 2 if booster.grow_policy == "symmetric" else grow.MOST_FEW_LEVELS
    categories = booster._schema.categories if booster.target_statistics else {}
    return [column for column, values in categories.items() if len(values) > most]


class TargetStatistics:
    """`gradients` must have been updated at the baseline."""

    def __init__(self, schema: Schema, table: Table, gradients: Gradients, key: int) -> None:
        self.schema, self.table, self.gradients = schema, table, gradients
        self.order = shuffled(key, len(table))
        if gradients.weight is not None:
            self.order = self.order[gradients.weight[self.order] > 0]
        heaviest = np.argsort([-curvature for _, curvature in gradients.magnitudes], kind="stable")
        self.outputs = heaviest[:_MAX_OUTPUTS].tolist()
        self._codes: dict[int, Integers] = {}

    def features(
        self, summarised: list[int], max_pairs: int, may_meet: Callable[[int, int], bool]
    ) -> Iterator[tuple[Lookup, Array]]:
        """Each lookup, with the values that the table's rows train on."""
        singles = [(column, column) for column in summarised]
        terms = [self._terms(output) for output in self.outputs]
        n_pairs = -(-max_pairs // len(self.outputs))
        for columns in singles + self._useful_pairs(terms[0], n_pairs, may_meet):
            keys, places = _lookups.number_keys(self._keys(columns, slice(None)))
            counts, others = self._counts(places, len(keys))
            by_row, by_key = zip(
                *(_ratios(places, len(keys), self.order, each) for each in terms), strict=True
            )
            n_levels = self._n_levels(columns[0]), self._n_levels(columns[1])
            lookup = Lookup(columns, n_levels, keys, np.column_stack([counts, *by_key]))
            yield lookup, np.stack([others, *by_row]).T

    def _counts(self, places: Integers, n_places: int) -> tuple[Array, Array]:
        """By place and by row. Where rows are plenty they say nothing, and are left at zero."""
        if len(self.order) >= _PLENTY * n_places:
            return np.zeros(n_places, np.float32), np.zeros(len(places), np.float32)
        counts = np.bincount(places[self.order], minlength=n_places).astype(np.float32)
        # A new row is not among those counted, so neither is a training row.
        others = counts[places]
        others[self.order] -= 1
        return counts, others

    def _terms(self, output: int) -> Floats:
        """Each row's weighted descent and curvature, in the order, and in units of their means."""
        gradients = self.gradients
        terms = np.empty((len(self.order), 2))
        arrays = gradients.descent[output], gradients.curvature[output]
        for term, array, mean in zip(terms.T, arrays, gradients.magnitudes[output], strict=True):
            term[:] = array[self.order] / (mean or 1)
        if gradients.weight is not None:
            terms *= gradients.weight[self.order, None] * (len(terms) / gradients.total_weight)
        return terms

    def _n_levels(self, column: int) -> int:
        return len(self.schema.categories[column])

    def _keys(self, columns: Pair, rows: slice | Integers) -> Integers:
        for column in set(columns) - set(self._codes):
            values, n = (
                self.table.read(slice(None), slice(column, column + 1)),
                self._n_levels(column),
            )
            self._codes[column] = np.fmin(values[:, 0], n).astype(np.min_scalar_type(n))
        first, second = columns
        keys = self._codes[first][rows].astype(np.int64)
        if second != first:
            keys *= self._n_levels(second) + 1
            keys += self._codes[second][rows]
        return keys

    def _useful_pairs(
        self, terms: Floats, count: int, may_meet: Callable[[int, int], bool]
    ) -> list[Pair]:
        """Those whose statistic explains the most of what the columns' own leave unexplained.

        Trees find for themselves how two columns of few levels act together.
        """
        columns = sorted(self.schema.categories, key=self._n_levels, reverse=True)
        pairs = [
            (first, second)
            for first, second in combinations(columns[:_MAX_PAIRED_COLUMNS], 2)
            if count and self._n_levels(first) > grow.MOST_FEW_LEVELS and may_meet(first, second)
        ]
        rows, terms = self.order[:_SCREENED_ROWS], terms[:_SCREENED_ROWS]
        in_turn = np.arange(len(rows))

        def statistic(pair: Pair) -> Floats:
            keys, places = _lookups.number_keys(self._keys(pair, rows))
            return _ratios(places, len(keys), in_turn, terms)[0].astype(np.float64)

        paired = sorted({column for pair in pairs for column in pair})
        singles = {column: statistic((column, column)) for column in paired}
        unexplained = _without(terms[:, 0], *singles.values())
        evidence = {}
        for pair in pairs:
            products = unexplained * _without(statistic(pair), singles[pair[0]], singles[pair[1]])
            evidence[pair] = products.sum() / (np.sqrt(_dot(products, products)) or 1)
        best = sorted(pairs, key=evidence.__getitem__, reverse=True)[:count]
        return sorted(pair for pair in best if evidence[pair] > _MIN_EVIDENCE)


def _ratios(places: Integers, n_places: int, order: Integers, terms: Floats) -> tuple[Array, Array]:
    """Shrunk as if each category had one more row of mean curvature and no descent."""
    return _lookups.ordered_ratios(places, n_places, order, terms, 1)


def _dot(a: Floats, b: Floats) -> float:
    # Not through BLAS, whose sums depend on the machine and its threads.
    return float((a * b).sum())


def _without(vector: Floats, *others: Floats) -> Floats:
    """Less its projection on the others, by Gram and Schmidt's method."""
    done: list[tuple[Floats, float]] = []
    for each in (*others, vector):
        original = _dot(each, each)
        for base, size in done:
            each = each - base * (_dot(each, base) / size)
        if (size := _dot(each, each)) > 1e-12 * original:
            done.append((each, size))
        else:
            each = np.zeros_like(each)
    return each
