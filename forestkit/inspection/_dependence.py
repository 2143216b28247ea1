"""Partial dependence, and individual curves."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from forestkit._data.inputs import check_weights
from forestkit._native.threads import Team
from forestkit._parameters import check_arguments, integer, one_of
from forestkit._plugin import overrides
from forestkit._typing import Array, Floats
from forestkit.inspection._grid import as_given, as_read, default_axis
from forestkit.inspection._subject import Subject, column_index, column_indices, derive, kernels
from forestkit.losses import Loss
from forestkit.tree._averaged import AveragedTrees

_MAX_BLOCK_ROWS = 4096
_VALUES_PER_BLOCK = 100_000
_MIN_BLOCK_ROWS = 32
_MAX_POINTS = 2**24


def partial_dependence(
    model: Any,
    X: Any,
    features: Any,
    *,
    kind: str = "average",
    response_method: str = "auto",
    grid_resolution: int = 100,
    percentiles: tuple[float, float] = (0.05, 0.95),
    custom_values: Mapping[Any, ArrayLike] | None = None,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> Bunch:
    """Predict with some columns of every row of X set to each point of a grid.

    The result is that of `sklearn.inspection.partial_dependence` with `method="brute"`.

    Parameters
    ----------
    model : a fitted tree, forest or booster
    X : anything that the model predicts from
    features : a column's name or index, or a list of them
    kind : "average", "individual" or "both", default="average"
    response_method : "auto", "predict_proba" or "decision_function", default="auto"
        "auto" is a regressor's prediction and a classifier's probabilities, if it has those.
        "decision_function" is the sum of the trees, before any link.
    grid_resolution : int, default=100
        The most values of each column. Of more categories, the commonest are taken.
    percentiles : (float, float), default=(0.05, 0.95)
        The ends of the grid of a column with more values than that.
    custom_values : dict, default=None
        Your own values for some of `features`, which may include missing ones.
    sample_weight : array, default=None
        Weighs the rows in the average.
    offset : array, default=None
        For a booster that was fitted with one.
    n_jobs : int, default=None
        The number of threads, if not the model's. The result does not depend on it.

    Returns
    -------
    Bunch
        `grid_values`, with an array for each feature; and by `kind`, `average`, shaped
        `(n_outputs, *grid)`, and `individual`, shaped `(n_outputs, n_rows, *grid)`. Of two classes,
        only the second is an output.
    """
    check_arguments(
        kind=(kind, [one_of("average", "individual", "both")]),
        response_method=(response_method, [one_of("auto", "predict_proba", "decision_function")]),
        grid_resolution=(grid_resolution, [integer(2)]),
    )
    if np.shape(percentiles) != (2,) or not 0 <= percentiles[0] < percentiles[1] <= 1:
        raise ValueError(f"percentiles must be two rising numbers in [0, 1], got {percentiles!r}.")
    subject = Subject(model, X, n_jobs, offset)
    schema = subject.schema
    columns = column_indices(schema, features)
    if not columns or len(set(columns)) < len(columns):
        raise ValueError(f"features must name one or more different columns, got {features!r}.")
    custom = {column_index(schema, key): own for key, own in (custom_values or {}).items()}
    axes = [
        as_read(schema, column, custom[column])
        if column in custom
        else default_axis(schema, column, subject.column(column), grid_resolution, percentiles)
        for column in columns
    ]
    shape = tuple(map(len, axes))
    if np.prod(shape, dtype=float) > _MAX_POINTS:
        raise ValueError(f"The grid has the shape {shape}; the limit is {_MAX_POINTS:,} points.")
    weight = check_weights(sample_weight, subject.n_rows)
    weight = (
        np.full(subject.n_rows, 1 / subject.n_rows) if weight is None else weight / weight.sum()
    )
    points = dict(zip(columns, map(np.ravel, np.meshgrid(*axes, indexing="ij")), strict=True))
    average, individual = _Grid(subject, points, response_method).run(weight, kind != "average")
    result = Bunch(
        grid_values=[
            np.asarray(custom[column]) if column in custom else as_given(schema, column, axis)
            for column, axis in zip(columns, axes, strict=True)
        ]
    )
    if kind != "individual":
        result.average = average.T.reshape(-1, *shape)
    if individual is not None:
        result.individual = np.moveaxis(individual, 2, 0).reshape(-1, subject.n_rows, *shape)
    return result


def _link_method(model: Any, response_method: str) -> str | None:
    """The method that gives the response; None if that is just the sum of the trees."""
    has_probabilities = hasattr(model, "predict_proba")
    if response_method == "predict_proba" and not has_probabilities:
        raise ValueError(f"This {type(model).__name__} has no predict_proba.")
    if response_method == "decision_function" or isinstance(model, AveragedTrees):
        return None
    if is_classifier(model):
        return "predict_proba" if has_probabilities else None
    is_linear = model.loss_.link == "identity" and not overrides(model.loss_, Loss, "inverse_link")
    return None if is_linear else "predict"


class _Grid:
    """Pairs a subject's rows with points, which give values to some columns."""

    def __init__(self, subject: Subject, points: dict[int, Floats], response_method: str) -> None:
        self.subject, self.points = subject, points
        self.link_method = _link_method(subject.model, response_method)
        self.n_points = len(next(iter(points.values())))
        features = derive(subject.schema, points)
        self.values = np.array(list(features.values()))
        row_of = np.full(subject.schema.n_features, -1)
        row_of[list(features)] = range(len(features))
        self.row_of_used = row_of[subject.trees.used]
        # A split on a pair of columns, with just one on the grid, divides neither rows nor points.
        self.is_separable = not np.diff(np.isin(subject.origins, list(points))).any()
        self.is_separable &= subject.is_sum
        self.row_offset, self.point_offset = subject.whole_offset(), np.zeros((self.n_points, 1))
        if (column := subject.offset_column) in points:
            self.row_offset, self.point_offset = subject.offset, points[column][:, np.newaxis]

    def run(self, weight: Floats, keeps_rows: bool) -> tuple[Floats, Floats | None]:
        """The weighted response, (n_points, n_outputs), and perhaps each row's."""
        subject = self.subject
        by_row = keeps_rows or self.link_method is not None or not self.is_separable
        height = _VALUES_PER_BLOCK // (self.n_points * subject.n_outputs if by_row else 1)
        height = min(height, 10 * _VALUES_PER_BLOCK // (len(subject.trees.used) + 1))
        blocks = subject.blocks(min(max(height, _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS))

        def run_block(rows: slice) -> tuple[Floats, Floats | None]:
            if not by_row:
                return self._respond(self._scores(rows, weight[rows], team))[0], None
            responses = self._respond(self._scores(rows, None, team))
            return np.einsum(
                "i,ijk->jk", weight[rows], responses
            ), responses if keeps_rows else None

        with subject.team(len(blocks)) as team:
            sums, responses = zip(*team.map(run_block, blocks), strict=True)
        return np.sum(sums, axis=0), np.concatenate(responses) if keeps_rows else None

    def _scores(self, rows: slice, weight: Floats | None, team: Team) -> Floats:
        """(n_rows, n_points, n_outputs); with weights, their weighted sum as a single row."""
        scores = self._walked(rows, weight, team) if self.is_separable else self._predicted(rows)
        if weight is None:
            scores += self.row_offset[rows, np.newaxis]
        else:
            scores += np.einsum("i,ik->k", weight, self.row_offset[rows])
        if self.point_offset.any():
            scores += self.point_offset * (1 if weight is None else weight.sum())
        return scores

    def _walked(self, rows: slice, weight: Floats | None, team: Team) -> Floats:
        subject, ensemble = self.subject, self.subject.ensemble
        X = np.ascontiguousarray(subject.read(rows).T)
        scores = np.empty((X.shape[1] if weight is None else 1, self.n_points, subject.n_outputs))
        scores[:] = ensemble.baseline * (1 if weight is None else weight.sum())
        kernels.add_on_grid(subject.trees, X, self.values, self.row_of_used, weight, scores, team)
        scores /= ensemble.divisor
        return scores

    def _predicted(self, rows: slice) -> Floats:
        """The same by brute force."""
        schema, model = self.subject.schema, copy.copy(self.subject.model)
        model.n_jobs = 1
        own = self.subject.columns(rows)
        scores = np.empty((len(own) * self.n_points, self.subject.n_outputs))
        height = 10 * _VALUES_PER_BLOCK // schema.n_features + 1
        for start in range(0, len(scores), height):
            pairings = np.arange(start, min(start + height, len(scores)))
            row, point = np.divmod(pairings, self.n_points)
            block = np.empty((schema.n_features, len(row)))
            block[: schema.n_columns] = own.T[:, row]
            for column, values in self.points.items():
                block[column] = values[point]
            schema.look_up(block.T)
            scores[pairings] = model._scores_of(block.T)
        return scores.reshape(len(own), self.n_points, -1)

    def _respond(self, scores: Floats) -> Floats:
        model = self.subject.model
        if self.link_method:
            stand_in = self.subject.answering(None, scores.reshape(-1, scores.shape[2]))
            flat: Array = getattr(stand_in, self.link_method)(None)
            scores = flat.reshape(*scores.shape[:2], -1)
        classes = getattr(model, "classes_", None)  # a list, for several outputs
        is_binary = isinstance(classes, np.ndarray) and len(classes) == 2
        return scores[..., -1:] if is_binary else scores
