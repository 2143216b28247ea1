"""What a model makes of its columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from forestkit import inspection
from forestkit._parameters import check_arguments, integer
from forestkit._typing import Array, Floats
from forestkit.inspection._grid import as_given, as_read
from forestkit.inspection._subject import Subject, column_indices, schema_of
from forestkit.plot._side import MAX_CATEGORIES, Side, grid_of
from forestkit.plot._style import GREY, as_text, axes, class_colours, tint

_MAX_CURVES = 60
_MAX_AVERAGED_ROWS = 50
_MAX_LEGEND = 12


def importances(
    source: Any,
    *,
    top: int = 20,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bar for each of the `top` columns, with a whisker of one standard deviation.

    `source` is a model, for its `impurity_importance`, or the result of an importance function.
    """
    check_arguments(top=(top, [integer(1)]))
    is_model = not isinstance(source, dict)
    result = inspection.impurity_importance(source) if is_model else source
    means = result["importances_mean"]
    names = result.get("feature_names") if feature_names is None else [*feature_names]
    names = [f"x{i}" for i in range(len(means))] if names is None else names
    if len(names) != len(means):
        raise ValueError(f"feature_names has {len(names)} names, for {len(means)} columns.")
    order = np.argsort(-means, kind="stable")[:top]
    ax = axes(ax, 6, 1 + 0.25 * len(order))
    rows, whiskers = np.arange(len(order)), {"ecolor": "0.25", "elinewidth": 1}
    ax.barh(rows, means[order], 0.7, xerr=result["importances_std"][order], error_kw=whiskers)
    ax.set_yticks(rows, [as_text(names[i]) for i in order])
    ax.tick_params(axis="y", length=0)
    ax.set(ylim=(len(order) - 0.5, -0.5), xlabel="share of the gain" if is_model else "importance")
    if means.min() >= 0:
        ax.set_xlim(left=0)
    return ax


def partial_dependence(
    model: Any,
    X: Any,
    features: Any,
    *,
    kind: str = "average",
    output: int | None = None,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw curves for one column, or a map for two.

    `kind="both"` or `"individual"` draws the curves of up to 60 rows. `output` picks one of the
    outputs of `inspection.partial_dependence`, which takes the other `options`. By default, plain
    curves are drawn for all outputs, and anything else for the first.
    """
    schema = schema_of(model)
    columns = column_indices(schema, features)
    if len(columns) > (2 if kind == "average" else 1):
        raise ValueError("A picture has room for two features, or one with individual curves.")
    if any(column in schema.categories for column in columns):
        options.setdefault("grid_resolution", MAX_CATEGORIES)
    result = inspection.partial_dependence(model, X, columns, kind=kind, **options)
    n_outputs = len(result.get("average", result.get("individual")))
    names = _output_names(model, n_outputs, options.get("response_method") == "decision_function")
    outputs = [_checked_output(output, n_outputs)]
    ax = axes(ax)
    sides = [
        Side(model, column, as_read(schema, column, values), axis, feature_names)
        for column, values, axis in zip(
            columns, result.grid_values, (ax.xaxis, ax.yaxis), strict=False
        )
    ]
    if len(sides) == 2:
        mesh = ax.pcolormesh(sides[0].places, sides[1].places, result.average[outputs[0]].T)
        ax.figure.colorbar(mesh, ax=ax, label=names[outputs[0]])
        return ax
    (side,) = sides
    if kind != "average":
        curves = result.individual[outputs[0]]
        some = curves[_spread(len(curves), _MAX_CURVES)]
        ax.plot(side.places, some.T, color=GREY, lw=0.6, alpha=0.5)
    elif output is None:
        outputs = list(range(n_outputs))
    style: Any = {"marker": "o", "ls": "none"} if side.is_categorical else {"lw": 2}
    if side.is_categorical:
        ax.grid(axis="x", color="0.9")
    colours = class_colours(n_outputs)
    for k in outputs if kind != "individual" else []:
        ax.plot(side.places, result.average[k], color=colours[k], label=names[k], **style)
    ax.set_ylabel(names[outputs[0]] if len(outputs) == 1 else "partial dependence")
    if 1 < len(outputs) <= _MAX_LEGEND:
        ax.legend(frameon=False)
    return ax


def decision_boundary(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    features: Any = (0, 1),
    *,
    output: int | None = None,
    grid_resolution: int = 200,
    offset: ArrayLike | None = None,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane of two columns by the prediction, and draw the rows over it if y is given.

    A class's colour is paler where its lead is less. If X has other columns, the prediction is
    averaged over their values in up to 50 rows. `output` picks one of a regressor's outputs.
    `offset` is for a booster that was fitted with one, and is averaged over as a column is.
    """
    subject = Subject(model, X, None, offset)
    schema = subject.schema
    if np.shape(features) != (2,):
        raise ValueError(f"features must name two columns, got {features!r}.")
    if isinstance(getattr(model, "classes_", None), list):
        raise ValueError("A decision boundary needs a classifier of a single output.")
    if y is not None and np.shape(y)[:1] != (subject.n_rows,):
        raise ValueError(f"y has the shape {np.shape(y)}, but X has {subject.n_rows} rows.")
    columns = column_indices(schema, features)
    grids = {column: grid_of(subject, column, grid_resolution) for column in columns}
    has_others = schema.n_columns > 2 or offset is not None
    rows = _spread(subject.n_rows, _MAX_AVERAGED_ROWS if has_others else 1)
    own = {column: as_given(schema, column, grid) for column, grid in grids.items()}
    surface = inspection.partial_dependence(
        model,
        _safe_indexing(X.tocsr() if sparse.issparse(X) else X, rows),
        columns,
        custom_values=own,
        offset=None if offset is None else np.asarray(offset)[rows],
    ).average.T
    ax = axes(ax, 5, 4)
    across, up = (
        Side(model, column, grids[column], axis, feature_names)
        for column, axis in zip(columns, (ax.xaxis, ax.yaxis), strict=True)
    )
    points = across.place(subject.column(columns[0])), up.place(subject.column(columns[1]))
    dots: Any = {"s": np.clip(4000 / subject.n_rows, 2, 20), "edgecolors": "white", "lw": 0.3}
    if is_classifier(model):
        colours = tint(_class_shares(model, surface))
        ax.pcolormesh(across.places, up.places, colours, rasterized=True)
        if y is not None:
            _scatter_classes(ax, points, np.ravel(y), model.classes_, dots)
    else:
        k = _checked_output(output, surface.shape[2])
        scale = Normalize()
        mesh = ax.pcolormesh(across.places, up.places, surface[..., k], norm=scale, rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label="prediction")
        if y is not None:
            targets = np.reshape(y, (subject.n_rows, -1))
            ax.scatter(*points, c=targets[:, min(k, targets.shape[1] - 1)], norm=scale, **dots)
    return ax


def _spread(n: int, most: int) -> Array:
    """Evenly spaced indices below n."""
    return np.linspace(0, n - 1, min(n, most)).astype(np.intp)


def _checked_output(output: int | None, n_outputs: int) -> int:
    if output is not None and output not in range(n_outputs):
        raise ValueError(f"output must be an index below {n_outputs}, got {output!r}.")
    return output or 0


def _output_names(model: Any, n_outputs: int, is_raw: bool) -> list[str]:
    classes = getattr(model, "classes_", None)
    if isinstance(classes, np.ndarray) and len(classes) >= n_outputs:
        kind = "score" if is_raw or not hasattr(model, "predict_proba") else "probability"
        return [f"{kind} of {as_text(name)}" for name in classes[-n_outputs:]]
    kind = "raw score" if is_raw else "prediction"
    return [kind] if n_outputs == 1 else [f"{kind} {k}" for k in range(n_outputs)]


def _class_shares(model: Any, surface: Floats) -> Floats:
    has_probabilities = hasattr(model, "predict_proba")
    if len(model.classes_) == 2:
        second = surface if has_probabilities else 1.0 * (surface > 0)
        return np.concatenate([1 - second, second], axis=2)
    return surface if has_probabilities else np.eye(surface.shape[2])[surface.argmax(axis=2)]


def _scatter_classes(ax: Axes, points: Any, y: Array, classes: Array, style: Any) -> None:
    dots = [
        ax.scatter(points[0][y == name], points[1][y == name], color=colour, **style)
        for name, colour in zip(classes, class_colours(len(classes)), strict=True)
    ]
    if len(classes) <= _MAX_LEGEND:
        labels = [f" {as_text(name)}" for name in classes]  # a leading "_" would hide one
        ax.legend(dots, labels, loc="upper right", fontsize="small", handletextpad=0)
