"""SHAP values."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from forestkit._data.table import SparseTable
from forestkit._typing import Array, Floats
from forestkit.inspection._subject import Subject, column_names, kept, kernels, trees_of

_BLOCK_ROWS = 1024
_ROWS_AT_ONCE = 64


@dataclasses.dataclass(eq=False, frozen=True)
class Explanation:
    """SHAP values, in the shapes of `shap.Explanation`. One output has no axis of its own."""

    values: Floats
    """(n_rows, n_columns, n_outputs)"""
    base_values: Floats
    """(n_rows, n_outputs)"""
    data: Any
    """X as numbers, with each category as its index in `categories_`. A sparse X stays sparse."""
    feature_names: list[str]
    categories: dict[int, list[Any]] = dataclasses.field(repr=False)

    def to_shap(self) -> Any:
        """Return a `shap.Explanation`, which the plots of the shap package take."""
        import shap

        data = self.data if isinstance(self.data, np.ndarray) else self.data.toarray()
        shown: Array = data.astype(object)
        for column, categories in self.categories.items():
            codes = np.nan_to_num(data[:, column], nan=len(categories)).astype(np.intp)
            shown[:, column] = np.fromiter([*categories, np.nan], object)[codes]
        return shap.Explanation(
            self.values,
            self.base_values,
            data,
            shown if self.categories else None,
            feature_names=self.feature_names,
        )


@functools.cache
def _quadrature(n_players: int) -> Floats:
    """Points, weights, and 1 / (1 - point).

    Half as many points as players are exact. The polynomials are bounded in Bernstein's basis, so
    on long paths those of degree 9 √n match them to rounding, and fewer points will do.
    """
    n_points = math.ceil(min(n_players / 2, 4.5 * math.sqrt(n_players)))
    points, weights = special.roots_sh_legendre(n_points)
    return np.array([points, weights, 1 / (1 - points)])


@kept
def _shapley_of(model: Any) -> "kernels.Shapley":
    """A column and its lookups are one player. So is a pair, whose columns get half each."""
    trees, n = trees_of(model), model._schema.n_columns
    pairs, players = np.unique(model._schema.origins[trees.used] @ [n, 1], return_inverse=True)
    return kernels.Shapley(trees, players, np.column_stack(np.divmod(pairs, n)), _quadrature)


def shap_values(
    model: Any, X: Any, *, offset: ArrayLike | None = None, n_jobs: int | None = None
) -> Explanation:
    """Share each row's prediction among its columns, by exact TreeSHAP.

    A row's values and its base value add up to the sum of the model's trees: the prediction or
    probabilities of a tree or forest, and the raw score of a booster. A column that is left out
    follows the training weights down each tree, so no background data is needed.

    Parameters
    ----------
    model : a fitted tree, forest or booster
    X : anything that the model predicts from
    offset : array, default=None
        For a booster that was fitted with one. It goes into the base values.
    n_jobs : int, default=None
        The number of threads, if not the model's. The values do not depend on it.
    """
    subject = Subject(model, X, n_jobs, offset)
    schema, ensemble = subject.schema, subject.ensemble
    shapley = _shapley_of(model)
    values: Floats = np.zeros((subject.n_rows, schema.n_columns, subject.n_outputs))
    height = math.ceil(subject.n_rows / subject.n_threads / 4 / _ROWS_AT_ONCE) * _ROWS_AT_ONCE
    blocks = subject.blocks(min(height, _BLOCK_ROWS))
    with subject.team(len(blocks)) as team:
        team.map(lambda rows: shapley.add(subject.read(rows), values[rows], team), blocks)
    values /= ensemble.divisor
    if subject.offset_column is not None:
        values[:, subject.offset_column] += subject.column(subject.offset_column)[:, np.newaxis]
    base_values = (ensemble.baseline + shapley.expectation) / ensemble.divisor + subject.offset
    if subject.n_outputs == 1:
        values, base_values = values[..., 0], base_values[:, 0]
    table = subject.table
    data = table.matrix if isinstance(table, SparseTable) else subject.columns(slice(None))
    return Explanation(values, base_values, data, column_names(model), schema.categories)
