"""Which rows a booster holds out, for each of its models."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object

from forestkit._engine import grow
from forestkit._typing import Array, Integers


class Split(NamedTuple):
    trained: Array
    """A mask."""
    held: Integers


class Units(NamedTuple):
    """The rows that have weight, shuffled, in units that must stay whole: groups, or rows alone."""

    n_rows: int
    rows: Integers
    unit_of_row: Integers
    """For each of `rows`. Negative for the first of each stratum, which always trains."""

    @property
    def n_spare(self) -> int:
        return int(self.unit_of_row.max()) + 1

    def folds(self, n_folds: int) -> list[Split]:
        spare = self.unit_of_row >= 0
        return [self._split(spare & (self.unit_of_row % n_folds == k)) for k in range(n_folds)]

    def holdout(self, size: float) -> Split:
        """A share, or a number, of the rows; with groups, about that."""
        count = int(size) if size >= 1 else int(np.ceil(size * len(self.rows)))
        n_spare_rows = np.count_nonzero(self.unit_of_row >= 0)
        if count > n_spare_rows:
            raise ValueError(
                f"validation_fraction asks for {count} rows, and only {n_spare_rows} of the "
                f"{len(self.rows)} samples can be spared."
            )
        n_units = -(-count * self.n_spare // n_spare_rows)
        is_held = np.zeros(self.n_spare + 1, bool)
        is_held[np.arange(n_units) * self.n_spare // n_units] = True
        return self._split(is_held[self.unit_of_row])

    def _split(self, is_held: Array) -> Split:
        trained, held = np.zeros((2, self.n_rows), bool)
        trained[self.rows], held[self.rows] = ~is_held, is_held
        return Split(trained, np.flatnonzero(held))


def units_of(key: int, active: Array, strata: Array | None, groups: Integers | None) -> Units:
    """`groups` are numbered from zero, and take the place of the strata."""
    rows = np.flatnonzero(active)
    if groups is not None:
        present, group_of_row = np.unique(groups[rows], return_inverse=True)
        return Units(len(active), rows, shuffled(key, len(present))[group_of_row] - 1)
    rows = rows[shuffled(key, len(rows))]
    is_spare = np.arange(len(rows)) > 0
    if strata is not None:
        rows = rows[strata[rows].astype(np.uint16).argsort(kind="stable")]
        is_spare[1:] = strata[rows[1:]] == strata[rows[:-1]]
    return Units(len(active), rows, np.where(is_spare, is_spare.cumsum() - 1, -1))


def shuffled(key: int, n: int) -> Integers:
    # NumPy promises that this generator's numbers will never change.
    return np.random.RandomState(grow.derive_key(key, 0) % 2**32).permutation(n)


def last_split(
    splitter: Any, X: Any, y: Array, active: Array, groups: Any, queries: Integers | None
) -> Split:
    """A time-ordered splitter's last trains on the most. A query goes whole to the held side."""
    if groups is None and get_routing_for_object(splitter).consumes("split", ["groups"]):
        groups = queries
    *_, (train, test) = splitter.split(X, y, groups)
    trained, held = np.zeros((2, len(active)), bool)
    trained[train], held[test] = True, True
    if queries is not None:
        held = np.isin(queries, queries[held])
    trained &= active & ~held
    if not trained.any() or not (held & active).any():
        raise ValueError(f"validation_splitter {splitter!r} leaves one side without a weighty row.")
    return Split(trained, np.flatnonzero(held & active))
