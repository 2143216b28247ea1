"""How an ensemble improves, tree by tree or stage by stage."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.metrics import root_mean_squared_error, zero_one_loss
from sklearn.utils.validation import check_is_fitted

from forestkit._data.inputs import check_target
from forestkit._parameters import NONE, check_arguments, instance
from forestkit._typing import Array
from forestkit.boosting import GradientBoostingRegressor
from forestkit.boosting._booster import Booster
from forestkit.inspection._subject import Subject, column_index, schema_of
from forestkit.plot._side import Side, grid_of
from forestkit.plot._style import GREY, as_text, axes
from forestkit.tree._averaged import AveragedTrees


def training_curves(
    model: Any, sets: Mapping[str, tuple[Any, ...]] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw how a model does after each round.

    By default these are the scores that a booster kept of its training and validation rows. For any
    booster or forest, `sets` may instead name pairs of X and y, whose error is then worked out.
    A booster that was fitted with an offset needs that third.
    """
    schema_of(model)
    check_arguments(sets=(sets, [NONE, instance(Mapping, "a dict such as {'held out': (X, y)}")]))
    if sets is None:
        if not len(getattr(model, "validation_score_", ())):
            raise ValueError(
                "The fit kept no scores, as a booster with validation rows does. Pass sets, such "
                "as {'held out': (X, y)}."
            )
        curves = {"training": model.train_score_, "validation": model.validation_score_}
        first, measure = 0, "score (higher is better)"
    else:
        error = zero_one_loss if is_classifier(model) else root_mean_squared_error
        curves = {
            name: [error(y, predictions) for predictions in _staged_predictions(model, X, *offset)]
            for name, (X, y, *offset) in sets.items()
        }
        first, measure = 1, "error rate" if is_classifier(model) else "root mean squared error"
    ax = axes(ax)
    for name, curve in curves.items():
        ax.plot(first + np.arange(len(curve)), curve, label=f" {as_text(name)}")
    if sets is None and model.n_estimators_ < len(model.validation_score_) - 1:
        ax.axvline(model.n_estimators_, color=GREY, ls="--", lw=1, label=" rounds kept")
    ax.set(xlabel="trees" if isinstance(model, AveragedTrees) else "rounds", ylabel=measure)
    ax.legend(frameon=False)
    return ax


def _staged_predictions(model: Any, X: Any, *offset: ArrayLike) -> Iterator[Array]:
    if offset and not isinstance(model, Booster):
        raise ValueError(f"{type(model).__name__} takes no offset.")
    if isinstance(model, AveragedTrees):
        forest: Any = model
        features, members = forest._read_features(X), getattr(forest, "estimators_", [forest])
        sums = itertools.accumulate(member._scores_of(features) for member in members)
        return (forest._predictions(total / count) for count, total in enumerate(sums, 1))
    if not hasattr(model, "staged_predict"):
        raise ValueError(f"{type(model).__name__} has no prediction after each round.")
    return model.staged_predict(X, *offset)


def boosting_stages(
    model: GradientBoostingRegressor,
    X: Any,
    y: ArrayLike,
    stages: Sequence[int] | None = None,
    *,
    feature: Any = 0,
    offset: ArrayLike | None = None,
    feature_names: Sequence[str] | None = None,
    ax: Any = None,
) -> Array:
    """Draw a regression booster's fit along one column after some rounds, over its residuals.

    `stages` counts rounds, and is by default four from the first to the last. The line through the
    residuals is what the next round adds. `ax` is an array of axes, of shape (2, len(stages)).
    """
    if not isinstance(model, GradientBoostingRegressor):
        raise TypeError(f"This needs a GradientBoostingRegressor, not {type(model).__name__}.")
    subject, n_rounds = Subject(model, X, None, offset), model.n_estimators_
    if subject.n_outputs > 1:
        raise ValueError("This needs a booster with a single output.")
    (target,) = check_target(model, y, subject.n_rows, multi_output=False)
    if stages is None:
        stages = np.unique(np.geomspace(1, max(n_rounds, 1), 4).round().astype(int)).tolist()
    if not len(stages) or not all(stage in range(1, n_rounds + 1) for stage in stages):
        raise ValueError(f"stages must count rounds, from 1 to {n_rounds}; got {stages!r}.")
    column = column_index(subject.schema, feature)
    if ax is None:
        size = (0.6 + 2.4 * len(stages), 4.4)
        figure = pyplot.figure(figsize=size, layout="constrained")
        ax = figure.subplots(2, len(stages), sharex=True, sharey="row", squeeze=False)
    if np.size(ax) != 2 * len(stages):
        raise ValueError(f"ax must hold 2 rows of {len(stages)} axes.")
    panels = np.reshape(ax, (2, -1))
    order = subject.column(column).argsort()
    values, target = subject.column(column)[order], target[order]
    rounds = zip(range(1, max(stages) + 2), model.staged_predict(X, offset), strict=False)
    fits = {i: fit[order] for i, fit in rounds if i in stages or i - 1 in stages}
    # With other columns, the fit is no curve along this one.
    is_curve = subject.schema.n_columns == 1 and column not in subject.schema.categories
    is_curve &= offset is None
    line: Any = {"drawstyle": "steps-mid"} if is_curve else {"marker": ".", "ms": 3, "ls": "none"}
    for stage, upper, lower in zip(stages, *panels, strict=True):
        for panel, dots in (upper, target), (lower, target - fits[stage]):
            side = Side(model, column, grid_of(subject, column), axes(panel).xaxis, feature_names)
            x = side.place(values)
            panel.scatter(x, dots, s=6, color=GREY, lw=0)
        upper.plot(x, fits[stage], color="C0", **line)
        upper.set(title=f"after {stage} round{'s' * int(stage > 1)}", xlabel="")
        lower.axhline(0, color="0.3", lw=0.5)
        if stage + 1 in fits:
            lower.plot(x, fits[stage + 1] - fits[stage], color="C1", **line)
    panels[0, 0].set_ylabel("target and fit")
    panels[1, 0].set_ylabel("residual and next round")
    return panels


def cascade_funnel(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the shares of negatives and of positives that are left after each stage.

    `model` is a fitted `CascadeClassifier` or `vision.Detector`. The scale is logarithmic.
    """
    check_is_fitted(model)
    stages = getattr(model, "stages_", None)
    if stages is None:
        raise TypeError(f"This needs a cascade, not {type(model).__name__}.")
    negatives = np.cumprod([1, *(stage.pass_rate for stage in stages)])
    positives = np.cumprod([1, *(stage.recall for stage in stages)])
    if np.isnan(negatives).any():
        raise ValueError("This cascade does not know its pass rates, as one from a file does not.")
    ax = axes(ax, 6.5, 1.2 + 0.35 * len(negatives))
    least = negatives[negatives > 0].min() / 3
    widths, rows = np.log(negatives.clip(least) / least), range(len(negatives))
    widths /= widths[0]
    ax.barh(rows, widths, 0.8, -widths / 2, color="C0", alpha=0.35)
    for row, negative, positive in zip(rows, negatives, positives, strict=True):
        ax.text(0, row, f"{100 * negative:.3g}%", ha="center", va="center")
        ax.text(0.65, row, f"{positive:.1%}", ha="center", va="center", color="C1")
    names = [
        f"stage {i}: {stage.size} tree{'s' * (stage.size != 1)}"
        for i, stage in enumerate(stages, 1)
    ]
    ax.set_yticks(rows, ["all", *names])
    ax.set_xticks([0, 0.65], ["negatives left (log scale)", "positives left"])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.set(xlim=(-0.52, 0.78), ylim=(len(rows) - 0.5, -0.5))
    return ax
