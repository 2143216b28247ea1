"""Which rows a booster holds out, for each of its models."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object

from forestkit._data.inputs import check_columns
from forestkit._engine import grow
from forestkit._typing import Array, Integers
from forestkit.boosting._defaults import Problem
from forestkit.boosting._panel import Panel
from forestkit.boosting._sampling import shuffled
from forestkit.losses._ranking import query_numbers

_SCORED_TRAINING_ROWS = 2_000
_ROWS_PER_FOLD = 5


class Split(NamedTuple):
    left_out: Integers
    """The rows that have weight, but do not train."""
    held: Integers


class Holdout:
    """Holds out units that stay whole: groups, else queries, else rows alone, by strata."""

    def __init__(self, panel: Panel, strata: Array | None, groups: Any, key: int) -> None:
        rows, self.n_active = panel.rows, panel.n_active
        self.rows, self.strata, self.groups = rows, strata, groups
        self.key = grow.derive_key(key, 1)
        self.active = np.ones(rows.count, bool) if rows.weight is None else rows.weight > 0
        self.queries = query_numbers(rows.columns["group"]) if "group" in rows.columns else None
        self.wholes = self.queries
        if groups is not None:
            (checked,) = check_columns({"groups": groups}, ["groups"], rows.count).values()
            try:
                self.wholes = query_numbers(checked)
            except ValueError:
                raise ValueError(
                    "groups must hold one id for each row, and none missing."
                ) from None
            if self.queries is not None:
                group_of_query = np.empty_like(self.wholes)
                group_of_query[self.queries] = self.wholes
                if (group_of_query[self.queries] != self.wholes).any():
                    raise ValueError("groups must not part a query.")

    def problem(self, has_own_validation: bool) -> Problem:
        n_rows, weight = int(np.count_nonzero(self.active)), self.rows.weight
        rows = slice(None) if weight is None else self.active
        counts = None if self.strata is None else np.bincount(self.strata[rows])
        if self.wholes is None:
            n_spare = n_rows - (1 if counts is None else np.count_nonzero(counts))
        else:
            sizes = np.bincount(self.wholes[rows])
            sizes = sizes[self._spare_groups(sizes)]
            n_spare = min(len(sizes), sizes.sum() // _ROWS_PER_FOLD)
        has_groups = self.wholes is not None
        shares = None if counts is None else counts / n_rows
        mean_weight = self.rows.total_weight / n_rows
        return Problem(
            self.n_active, shares, mean_weight, int(n_spare), has_groups, has_own_validation
        )

    def splits(self, booster: Any, X: Any, as_given: Callable[[Array], Array]) -> list[Any]:
        """For each of the booster's models a `Split`, or None if it trains on all rows."""
        if booster.validation_splitter is not None:
            return [self._last_split(booster.validation_splitter, X, as_given(self.rows.y))]
        if not booster.early_stopping:
            return [None]
        units, n_models = self._units(), booster.n_models
        if n_models == 1:
            return [self._split(self._share(units, booster.validation_fraction))]
        return [self._split((units >= 0) & (units % n_models == k)) for k in range(n_models)]

    def scored_training_rows(self, split: Split | None) -> Integers:
        """A sample, in whole queries."""
        trained = self.active.copy()
        trained[[] if split is None else split.left_out] = False
        numbers = np.arange(len(trained)) if self.queries is None else self.queries
        share = min(1, _SCORED_TRAINING_ROWS / np.count_nonzero(trained))
        drawn = grow.draw_rows(self.key, share, len(trained))
        rows = np.flatnonzero(trained)
        # A row of each stratum, since many scorers need every class.
        firsts = [0] if self.strata is None else np.unique(self.strata[rows], return_index=True)[1]
        drawn[numbers[rows[firsts]]] = True
        return np.flatnonzero(drawn[numbers] & trained)

    def _units(self) -> Integers:
        """Each row's unit. One group, or one row of each stratum, has -1."""
        rows, units = np.flatnonzero(self.active), np.full(len(self.active), -1)
        if self.wholes is not None:
            sizes = np.bincount(self.wholes[rows])
            spare, unit_of_group = self._spare_groups(sizes), np.full(len(sizes), -1)
            unit_of_group[spare] = np.arange(len(spare))
            units[rows] = unit_of_group[self.wholes[rows]]
            return units
        rows = rows[shuffled(self.key, len(rows))]
        spare = rows[1:]
        if self.strata is not None:
            rows = rows[self.strata[rows].astype(np.uint16).argsort(kind="stable")]
            spare = rows[1:][np.diff(self.strata[rows]) == 0]
        units[spare] = np.arange(len(spare))
        return units

    def _spare_groups(self, sizes: Integers) -> Integers:
        """All but the largest, by falling size, so that folds that take turns come out even."""
        order = shuffled(self.key, len(sizes))
        order = order[np.argsort(-sizes[order], kind="stable")][1:]
        return order[sizes[order] > 0]

    def _share(self, units: Integers, size: float) -> Array:
        """A mask of a share, or a number, of the rows; with groups, of about that."""
        n_rows, n_spare = self.n_active, np.count_nonzero(units >= 0)
        count = int(size) if size >= 1 else int(np.ceil(size * n_rows))
        if count > n_spare:
            raise ValueError(
                f"validation_fraction asks for {count} rows, and only {n_spare} of the "
                f"{n_rows} samples can be spared."
            )
        n_units = int(units.max()) + 1
        n_held = -(-count * n_units // n_spare)
        is_held = np.zeros(n_units + 1, bool)
        is_held[np.arange(n_held) * n_units // n_held] = True
        return is_held[units]

    def _split(self, is_held: Array) -> Split:
        held = np.flatnonzero(is_held)
        return Split(held, held)

    def _last_split(self, splitter: Any, X: Any, y: Array) -> Split:
        """A time-ordered splitter's last trains the most. A query goes whole to the held side."""
        groups = self.groups
        if groups is None and get_routing_for_object(splitter).consumes("split", ["groups"]):
            groups = self.queries
        trained, held = np.zeros((2, len(self.active)), bool)
        try:
            *_, (train, test) = splitter.split(X, y, groups)
            trained[train], held[test] = True, True
            if len(getattr(splitter, "test_fold", held)) != len(held):
                raise IndexError(f"it is made for {len(splitter.test_fold)}")
        except (IndexError, ValueError) as error:
            raise ValueError(
                f"validation_splitter gives no split of these {len(held)} rows: {error}"
            ) from error
        if self.queries is not None:
            held = np.isin(self.queries, self.queries[held])
        split = Split(*(np.flatnonzero(rows & self.active) for rows in (held | ~trained, held)))
        if len(split.left_out) == self.n_active or not len(split.held):
            raise ValueError(f"validation_splitter {splitter!r} leaves a side without any weight.")
        return split
