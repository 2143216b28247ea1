"""`check_loss`."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from forestkit import losses
from forestkit._plugin import overrides
from forestkit._typing import Array, Floats
from forestkit.boosting import (
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)
from forestkit.losses import Leaves, Loss, Objective, PointwiseLoss
from forestkit.losses._contract import checked_gradient, checked_steps, has_line_search
from forestkit.losses._links import INVERSE_LINKS, PROBABILITY_LINKS
from forestkit.testing._differences import check_derivative
from forestkit.testing._failures import Fault, magnitude, require, require_close
from forestkit.testing._parameters import check_sharing, checking
from forestkit.testing._samples import Sample, read_only, samples_for

_MAX_ROWS = 200


def check_loss(loss: str | Loss, y: ArrayLike | None = None, **columns: ArrayLike) -> None:
    """Raise an AssertionError that says what to fix, if a loss breaks its contract.

    The gradient must match finite differences of the loss, and so must a curvature that is
    declared exact; `baseline` and a line search must be minima; a weight must equal repeated rows;
    and a pointwise loss must give a row the same result in any chunk and on any thread. The object
    must survive cloning and pickling, and change neither itself nor the caller's arrays.

    Parameters
    ----------
    loss : str or Loss
        A registered name or an object.
    y : array-like of shape (n_rows,), default=None
        A target that suits the loss. By default positive numbers, or two classes and then three
        if it has an output for each. At most 200 rows are used.
    **columns : array-like
        The columns that the loss declares, for the same rows as y.
    """
    with checking(losses.get(loss)) as plugin:
        require(plugin.link in INVERSE_LINKS, f"link must be one of {list(INVERSE_LINKS)}.")
        first, *others = samples_for(plugin, _classifies(plugin), y, columns, _MAX_ROWS)
        _Trial(plugin, first).run()
        for sample in others:
            if _takes_many_classes(plugin, sample.y):
                _Trial(plugin, sample).run()


def _classifies(loss: Loss) -> bool:
    return loss.task == "classification" or (loss.task is None and loss.link in PROBABILITY_LINKS)


def _takes_many_classes(loss: Loss, y: Array) -> bool:
    try:
        return loss.n_outputs(y) == y.max() + 1
    except ValueError:
        return False


def _check_minimum(loss_at: Callable[[float], float], unit: float, fault: str) -> None:
    """`loss_at` takes a step away from the claimed minimum."""
    least = loss_at(0)
    for step in np.outer(10.0 ** np.arange(0, -5, -1), [unit, -unit]).ravel():
        with np.errstate(all="ignore"):
            loss = loss_at(step)
        # Well above rounding, and above what a numerical search leaves.
        if loss < least - 1e-8 * max(abs(least), abs(loss)):
            raise Fault(f"{fault} (Adding {step:.3g} takes it from {least:.9g} to {loss:.9g}.)")


class _Trial:
    """A loss on one sample."""

    def __init__(self, loss: Loss, sample: Sample) -> None:
        self.n_outputs, n_rows = loss.n_outputs(sample.y), len(sample.y)
        loss = loss.adapt(sample.y, sample.weight, None, **sample.columns)
        require(isinstance(loss, Loss), f"adapt() must return a loss, not {loss!r}.")
        self.loss, self.sample = loss, sample
        self.shape = (n_rows,) if self.n_outputs == 1 else (self.n_outputs, n_rows)
        self.objective = self.bind(sample, sample.weight)
        scale = np.ravel(loss.curvature_scale(sample.y, sample.weight, **sample.columns))
        require(
            len(scale) in (1, self.n_outputs) and np.all((scale > 0) & (scale < np.inf)),
            f"curvature_scale() must give one positive number, or one for each output: {scale}.",
        )
        self.units = np.broadcast_to(scale**-0.5, self.n_outputs)
        """For each output, a change of the raw score that the loss notices."""
        noise = np.random.default_rng(0).uniform(-1, 1, self.shape)
        self.raw = read_only(self.centre() + noise * self.constant(self.units))

    def run(self) -> None:
        if isinstance(self.loss, PointwiseLoss):
            self.check_pointwise(self.loss)
        self.check_weights()
        self.check_derivatives()
        for weight in (None, self.sample.weight):
            self.check_baseline(weight)
            if isinstance(self.loss, PointwiseLoss) and has_line_search(self.loss):
                for output in range(self.n_outputs):
                    self.check_line_search(self.loss, weight, output)
        self.check_link()
        self.check_fit()

    def bind(self, sample: Sample, weight: Floats | None) -> Objective:
        weight = None if weight is None else read_only(weight)
        return self.loss.bind(sample.y, weight, **sample.columns)

    def constant(self, scores: ArrayLike) -> Floats:
        """The same raw scores for every row."""
        return read_only(np.repeat(np.ravel(scores), self.shape[-1]).reshape(self.shape))

    def baseline(self, objective: Objective) -> Floats:
        scores = np.array(objective.baseline(), np.float64).ravel()
        require(
            len(scores) == self.n_outputs,
            f"baseline() must return {self.n_outputs} numbers, one for each output: {scores}.",
        )
        return scores

    def centre(self) -> Floats:
        """The baseline, unless a wrong gradient has sent the search for it astray."""
        best, zero = self.constant(self.baseline(self.objective)), read_only(np.zeros(self.shape))
        if isinstance(self.loss, PointwiseLoss):
            with np.errstate(all="ignore"):
                each = self.loss.loss(self.sample.y, best, **self.sample.columns)
            require(
                np.shape(each) in (self.shape[-1:], self.shape),
                f"loss() must return one number a row, not the shape {np.shape(each)}.",
            )
        with np.errstate(all="ignore"):
            at_best, at_zero = self.objective.loss(best), self.objective.loss(zero)
        return best if np.isfinite(at_best) and not at_zero < at_best else zero

    def derivatives(self, objective: Objective, raw: Floats) -> Floats:
        """The gradient, stacked on the curvature."""
        raw = read_only(raw)
        result = checked_gradient(self.loss, objective.gradient(raw), raw)
        return np.stack(np.broadcast_arrays(*result))

    def check_pointwise(self, loss: PointwiseLoss) -> None:
        y, columns = self.sample.y, self.sample.columns

        def on(rows: Array) -> tuple[Floats, Floats]:
            part, raw = self.sample.take(rows), read_only(self.raw[..., rows])
            each = np.array(loss.loss(part.y, raw, **part.columns))
            return each, self.derivatives(self.bind(part, None), raw)

        every = np.arange(len(y))
        wholes, raws = on(every), [self.raw, read_only(np.flip(self.raw, -1))]
        check_sharing("loss", lambda raw: loss.loss(y, raw, **columns), raws)
        check_sharing("gradient", lambda raw: loss.gradient(y, raw, **columns)[0], raws)
        for rows in (every[::-1], every[::3], np.flatnonzero(y == y.min()), every[-1:]):
            for method, part, whole in zip(("loss", "gradient"), on(rows), wholes, strict=True):
                require_close(
                    part,
                    whole[..., rows],
                    f"{method}() gives a row a result that depends on the others in its chunk. "
                    "Take no mean, length or maximum over rows; to couple them, subclass Loss.",
                    1e-9 * magnitude(whole),
                )

    def check_weights(self) -> None:
        sample, counts = self.sample, self.sample.counts()
        if self.loss.task == "ranking":
            # A repeated row would take a place of its own.
            counts = np.minimum(counts, 1)
        rows = np.repeat(np.arange(len(counts)), counts)
        copies, raw = sample.take(rows), read_only(self.raw[..., rows])
        weight = read_only(counts.astype(np.float64))
        weighted, repeated = self.bind(sample, weight), self.bind(copies, None)
        fault = "{} differs between a weight of 2 and a repeated row, or 0 and an absent one. {}"
        require_close(
            weighted.loss(self.raw),
            repeated.loss(raw),
            fault.format("loss()", "It must be the weighted mean."),
        )
        derivatives = self.derivatives(weighted, self.raw)
        require(
            np.isfinite(derivatives).all(),
            "gradient() returned NaN or infinity. It must be finite, even on rows without weight.",
        )
        # Where rows are coupled, an exact curvature does differ: a row's copies move one by one.
        require_close(
            derivatives[0][..., rows],
            self.derivatives(repeated, raw)[0],
            fault.format("gradient()", "It is per unit of the row's own weight."),
        )
        scales = (
            np.log(self.loss.curvature_scale(part.y, w, **part.columns))
            for part, w in ((sample, weight), (copies, None))
        )
        require_close(
            next(scales), next(scales), fault.format("curvature_scale()", "Use weight."), 1e-6
        )

    def check_derivatives(self) -> None:
        objective, unit = self.objective, self.constant(self.units)
        share = self.sample.weight / self.sample.weight.sum()
        gradient, curvature = self.derivatives(objective, self.raw)
        # A second derivative is often negative only far from the minimum.
        with np.errstate(all="ignore"):
            afar = [self.derivatives(objective, self.raw + n * unit)[1] for n in (-6, -3, 3, 6)]
        require(
            not (np.array([curvature, *afar]) < 0).any(),
            "gradient() returned a negative curvature. Any non-negative step scale will do: clip "
            "it, and leave exact_curvature False.",
        )
        if not self.loss.exact_gradient:
            downhill = -unit * gradient / magnitude(gradient)
            least = min(objective.loss(read_only(self.raw + n * downhill)) for n in (0.01, 0.3, 3))
            require(
                least < objective.loss(self.raw),
                "a step against the gradient does not lower loss(). Check its sign.",
            )
            return
        check_derivative(
            gradient,
            lambda raw, index: objective.loss(read_only(raw)) / share[index[-1]],
            self.raw,
            unit,
            "the gradient is not the derivative of loss() in the raw score. Check its sign, "
            "constant factors and the link's chain rule.",
        )
        if self.loss.exact_curvature:
            check_derivative(
                curvature,
                lambda raw, index: self.derivatives(objective, raw)[0][index],
                self.raw,
                unit,
                "the curvature is not the derivative of the gradient. Correct it, or set "
                "exact_curvature = False.",
            )

    def check_baseline(self, weight: Floats | None) -> None:
        objective = self.bind(self.sample, weight)
        best = self.baseline(objective)
        require(np.isfinite(best).all(), f"baseline() must be finite, not {best}.")
        hint = "It is a raw score, before the link." if weight is None else "Use the weights."
        for direction, unit in zip(np.eye(self.n_outputs), self.units, strict=True):

            def loss_at(step: float, direction: Floats = direction) -> float:
                return objective.loss(self.constant(best + step * direction))

            _check_minimum(loss_at, unit, f"baseline() does not minimise the loss. {hint}")

    def check_line_search(self, loss: PointwiseLoss, weight: Floats | None, output: int) -> None:
        """On two leaves, and some rows that are in neither."""
        sample, unit = self.sample, self.units[output]
        raw = read_only(self.raw + self.constant(self.units))
        leaves = Leaves(output, 2, read_only(np.arange(len(sample.y)) % 3), weight)
        steps = checked_steps(loss, sample.y, raw, leaves, sample.columns)
        name = "leaf_value()" if overrides(loss, PointwiseLoss, "leaf_value") else "leaf_values()"
        require(np.isfinite(steps).all(), f"{name} must give each leaf one number: {steps}.")
        hint = "It is the step to add to raw." if weight is None else "Use the weights."
        direction = self.constant(np.eye(self.n_outputs)[output])
        for rows, best in zip(leaves.rows(), steps, strict=True):
            objective = self.bind(sample.take(rows), None if weight is None else weight[rows])

            def loss_at(step: float) -> float:
                moved = raw + (best + step) * direction  # noqa: B023
                return objective.loss(read_only(moved[..., rows]))  # noqa: B023

            _check_minimum(loss_at, unit, f"{name} does not minimise the leaf's loss. {hint}")

    def check_link(self) -> None:
        predictions = np.asarray(self.loss.inverse_link(self.raw))
        require(
            predictions.shape[-1:] == self.shape[-1:] and np.isfinite(predictions).all(),
            "inverse_link() must return finite predictions, with the rows on the last axis.",
        )
        if _classifies(self.loss) and self.loss.gives_probabilities():
            both = np.stack([1 - predictions, predictions]) if self.n_outputs == 1 else predictions
            require(
                both.min() >= 0 and np.allclose(both.sum(axis=0), 1),
                "a classifier's inverse_link() must give probabilities.",
            )

    def check_fit(self) -> None:
        """The engine's own checks, on the calls that a booster really makes."""
        kind = GradientBoostingClassifier if _classifies(self.loss) else GradientBoostingRegressor
        if self.loss.task == "ranking":
            kind = GradientBoostingRanker
        X, y, weight, columns = self.sample
        model = kind(
            self.loss,
            n_estimators=3,
            early_stopping=False,
            min_samples_leaf=5,
            n_jobs=1,
            random_state=0,
        )
        model.fit(X, y, weight, **columns)
