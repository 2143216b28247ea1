"""`check_criterion` and `check_loss` pass sound plugins, and catch each way of being broken."""

import threading

import numpy as np
import pytest
from custom import Exposed, Gaussian, Hellinger, LinEx, MeanGap, Quantile, Spread, Tsallis, Uplift
from scipy.special import expit
from support import built_in_names, run_python

from forestkit import criteria, losses
from forestkit.criteria import FromLoss
from forestkit.testing import check_criterion, check_loss

RNG = np.random.default_rng(0)
TIMES = (0.1 + RNG.exponential(size=150)).round(1)
FLAGS = RNG.integers(2, size=150)


class LogRank(criteria.OrderedCriterion):
    columns = ("event",)

    def statistics(self, y, event):
        return np.stack([y, event])

    def cut_gains(self, statistics, weight):
        time, event = statistics
        grid = np.unique(time)[:, np.newaxis]
        at_risk, died = (
            w.cumsum(axis=1) for w in ((time >= grid) * weight, (time == grid) * event * weight)
        )
        n, d = at_risk[:, -1:], died[:, -1:]
        share = at_risk[:, :-1] / n
        excess = (died[:, :-1] - share * d).sum(axis=0)
        variance = (share * (1 - share) * d * (n - d) / np.maximum(n - 1, 1e-9)).sum(axis=0)
        return np.where(variance > 1e-9, excess**2 / np.maximum(variance, 1e-9), -np.inf)


class Standardised(criteria.LocalCriterion):
    """Splits on the spread about each node's own mean."""

    def localise(self, statistics, weight, starts):
        means = np.add.reduceat(statistics * weight, starts, axis=1) / np.add.reduceat(
            weight, starts
        )
        return means, (statistics - means.repeat(np.diff(starts, append=len(weight)), axis=1)) ** 2

    def gain(self, left, right):
        return MeanGap().gain(left, right)


class BinaryOnly(Tsallis):
    def statistics(self, y):
        if y.max() > 1:
            raise ValueError("Two classes only.")
        return super().statistics(y)


class Scribbler(MeanGap):
    """The engine hands `gain` copies."""

    def gain(self, left, right):
        gain = super().gain(left, right)
        left.sums[...] = right.weight[...] = np.nan
        return gain


class KernelOnly(criteria.ClassificationCriterion):
    def kernel(self):
        return criteria.Gini().kernel()


class Focal(losses.PointwiseLoss):
    link = "logit"

    def loss(self, y, raw):
        margin = (2 * y - 1) * raw
        return expit(-margin) ** 2 * np.logaddexp(0, -margin)

    def gradient(self, y, raw):
        sign = 2 * y - 1
        p, q, surprise = expit(sign * raw), expit(-sign * raw), np.logaddexp(0, -sign * raw)
        curvature = p * q**2 * (2 * surprise * (2 * p - q) + 5 * q)
        return -sign * q**2 * (2 * p * surprise + q), self.clip(curvature)

    def clip(self, curvature):
        return np.maximum(curvature, 1e-3)


class Breslow:
    def __init__(self, y, weight, event):
        self.weight = np.ones(len(y)) if weight is None else weight
        self.event, self.at_risk = event, y >= y[:, np.newaxis]

    def baseline(self):
        return 0.0

    def risk(self, raw):
        return np.maximum(self.at_risk @ (self.weight * np.exp(raw)), 1e-300)

    def gradient(self, raw):
        hazard = np.exp(raw) * (self.weight * self.event / self.risk(raw) @ self.at_risk)
        return hazard - self.event, hazard

    def loss(self, raw):
        return np.average(self.event * (np.log(self.risk(raw)) - raw), weights=self.weight)


class Cox(losses.Loss):
    columns = ("event",)

    def bind(self, y, weight, event):
        return Breslow(y, weight, event)


POINTWISE = [name for name in built_in_names("losses") if name != "lambdarank"]
SOUND_CRITERIA = [
    *built_in_names("criteria"),
    *map(FromLoss, ["squared_error", "log_loss", "exponential", "quantile", "tweedie"]),
    FromLoss(losses.Huber(0.7)),
    criteria.Newton(3.0),
    *(kind() for kind in (Tsallis, Hellinger, MeanGap, Spread, Standardised)),
    *(kind() for kind in (BinaryOnly, Scribbler, KernelOnly)),
    FromLoss(LinEx()),
    FromLoss(Focal()),
    FromLoss(Quantile(0.3)),
]


@pytest.mark.parametrize("criterion", SOUND_CRITERIA, ids=str)
def test_sound_criteria_pass(criterion):
    assert check_criterion(criterion) is None


@pytest.mark.parametrize(
    "loss",
    [
        *POINTWISE,
        *(
            losses.Quantile([0.1, 0.5, 0.8], smoothing=0),
            losses.AbsoluteError(smoothing=0),
            losses.Huber(0.01),
            losses.Tweedie(3),
        ),
        *(LinEx(), Quantile(), Quantile(0.9), Focal(), Gaussian()),
    ],
    ids=str,
)
def test_sound_losses_pass(loss):
    assert check_loss(loss) is None


@pytest.mark.parametrize(
    ("check", "plugin", "y", "columns"),
    [
        (check_criterion, LogRank(), TIMES, {"event": FLAGS}),
        (check_criterion, Uplift(20), TIMES * FLAGS, {"treated": FLAGS}),
        (check_criterion, FromLoss(Exposed()), 1 + FLAGS, {"exposure": TIMES}),
        (check_criterion, "squared_error", 1e9 + TIMES, {}),
        (check_criterion, "entropy", ["rare", *"abc" * 2000], {}),
        (check_loss, Cox(), TIMES, {"event": FLAGS}),
        (check_loss, "lambdarank", np.arange(60) % 4, {"group": np.arange(60) % 5}),
        (check_loss, Exposed(), FLAGS, {"exposure": list(TIMES)}),
        (check_loss, Gaussian(), 1e4 * TIMES, {}),
        (check_loss, Gaussian(), 1e-4 * TIMES, {}),
        (check_loss, "squared_error", 1e6 * TIMES, {}),
        (check_loss, Quantile(0.9), 1e4 * TIMES, {}),
        (check_loss, "log_loss", ["rare", *"abc" * 2000], {}),
    ],
)
def test_sound_plugins_pass_on_their_own_rows(check, plugin, y, columns):
    assert check(plugin, y, **columns) is None


def broken(base, **members):
    """Each gets a name in this module, by which pickle finds it."""
    name = f"Broken{len(globals())}"
    globals()[name] = type(name, (base,), {"__module__": __name__, **members})
    return globals()[name]()


def gap(left, right):
    return MeanGap().gain(left, right)


def with_gain(gain, base=MeanGap, **members):
    return broken(base, gain=lambda _, left, right: gain(left, right), **members)


def renames(self, q=1.5):
    self.order = q


def converts(self, q=1.5):
    self.q = q + 1


def counts_calls(self, shares):
    self.n_calls = getattr(self, "n_calls", 0) + 1
    return Tsallis.impurity(self, shares)


def centres_in_place(self, y):
    y -= 1
    return y[np.newaxis]


def divides_in_place(self, nodes):
    nodes.sums[...] /= nodes.weight
    return nodes.sums


BUFFERS = {}


def in_a_buffer(result):
    buffer = BUFFERS.setdefault(result.shape, np.empty_like(result))
    buffer[...] = result
    return buffer


def on_the_main_thread(result):
    """Stands in for a race, which no test could be sure to lose."""
    return result * (1 if threading.current_thread() is threading.main_thread() else 2)


def minds_other_threads(self, statistics, weight):
    """On bootstraps only, whose weights are whole, so that no direct call shows it."""
    factor = 1 if (weight % 1).any() else threading.active_count()
    return factor * Spread.cut_gains(self, statistics, weight)


def ignores_weight(self, statistics, weight):
    return Spread.cut_gains(self, statistics, np.ones(len(weight)))


def centres_on_all_rows(self, statistics, weight, starts):
    values, _ = Standardised.localise(self, statistics, weight, starts)
    return values, (statistics - np.average(statistics[0], weights=weight)) ** 2


def with_attribute(plugin, **attributes):
    vars(plugin).update(attributes)
    return plugin


BROKEN_CRITERIA = {
    "empty": (criteria.Criterion(), "must define impurity"),
    "shape": (with_gain(lambda left, right: 1.0), r"gain\(\) returned the shape"),
    "nan": (with_gain(lambda left, right: left.weight * np.nan), "NaN"),
    "columns": (broken(Uplift, columns="treated"), r"tuple of names: write \('treated',\)"),
    "task": (broken(MeanGap, task="survival"), "task must be"),
    "renamed_parameter": (broken(Tsallis, __init__=renames), "cannot be cloned.*own name"),
    "changed_parameter": (broken(Tsallis, __init__=converts), "cannot be cloned.*unchanged"),
    "set_later": (with_attribute(Tsallis(), extra=1), r"cloning loses.*\['extra'\]"),
    "local_class": (type("Local", (Tsallis,), {})(), "cannot be pickled.*top level"),
    "lossy_pickle": (broken(Tsallis, __getstate__=lambda _: {"q": 2}), r"pickling loses.*'q'"),
    "state": (broken(Tsallis, impurity=counts_calls), r"keeps state in \['n_calls'\]"),
    "buffer": (with_gain(lambda *sides: in_a_buffer(gap(*sides))), "overwrites its earlier"),
    "random": (
        with_gain(lambda left, right: RNG.random(len(left.weight))),
        "same call differently",
    ),
    "threads": (with_gain(lambda *sides: on_the_main_thread(gap(*sides))), "on several threads"),
    "n_jobs": (broken(Spread, cut_gains=minds_other_threads), "forest depends on n_jobs"),
    "changes_y": (broken(MeanGap, statistics=centres_in_place), "changes its arguments"),
    "changes_sums": (broken(MeanGap, value=divides_in_place), "changes its arguments"),
    "gain_batch": (
        with_gain(lambda left, right: gap(left, right) / (left.weight + right.weight).max()),
        r"gain\(\) .* depends on the others",
    ),
    "impurity_batch": (
        broken(Tsallis, impurity=lambda _, shares: shares.max() - (shares**2).sum(axis=0)),
        r"impurity\(\) .* depends on the others",
    ),
    "value_batch": (
        broken(MeanGap, value=lambda _, nodes: nodes.sums / nodes.weight.sum()),
        r"value\(\) .* depends on the others",
    ),
    "localise_batch": (
        broken(Standardised, localise=centres_on_all_rows),
        r"localise\(\) .* depends on the others",
    ),
    "sides": (with_gain(lambda left, right: left.means[0] - right.means[0]), "sides are swapped"),
    "cuts_shifted": (
        broken(Spread, cut_gains=lambda self, *rows: np.roll(Spread.cut_gains(self, *rows), 1)),
        "sides are swapped.*Gain i",
    ),
    "cuts_order": (
        broken(Spread, cut_gains=lambda _, statistics, weight: np.abs(np.diff(statistics[0]))),
        "order of the rows within a side",
    ),
    "class_order": (
        broken(Tsallis, symmetric=True, impurity=lambda _, p: p[0] * (1 - p[0]) ** 2),
        "symmetric.*order of the classes",
    ),
    "class_count": (
        broken(Tsallis, symmetric=True, impurity=lambda _, p: (p * (1 - p)).mean(axis=0)),
        "symmetric.*number of the classes",
    ),
    "upside_down": (
        broken(Tsallis, impurity=lambda _, shares: (shares**2).sum(axis=0)),
        "scores it below zero",
    ),
    "vetoes_all": (with_gain(lambda left, right: left.weight - np.inf), "vetoes every split"),
    "gain_weights": (broken(Spread, cut_gains=ignores_weight), "weight of 2.*gain"),
    "value_weights": (
        broken(Spread, node_value=lambda _, statistics, weight: statistics[0].mean()),
        "weight of 2.*value",
    ),
    "impurity_batch_beside_a_gain": (
        with_gain(gap, impurity=lambda _, means: means[0] - means.min()),
        "brute-force.*another impurity",
    ),
    "kernel_formula": (
        broken(Tsallis, kernel=lambda _: criteria.Gini().kernel()),
        "kernel disagrees.*Node 0",
    ),
    "kernel_parameters": (
        broken(criteria.Newton, kernel=lambda _: criteria.Newton(1.0).kernel()),
        "kernel disagrees.*Node 0",
    ),
    "capsule": (broken(Tsallis, kernel=lambda _: criteria.Kernel(None)), "needs a capsule"),
}


@pytest.mark.parametrize("mistake", BROKEN_CRITERIA)
def test_broken_criteria_are_caught(mistake):
    criterion, message = BROKEN_CRITERIA[mistake]
    with pytest.raises(AssertionError, match=message) as caught:
        check_criterion(criterion)
    assert type(criterion).__name__ in str(caught.value)


def with_gradient(change, base=LinEx, **members):
    """`change` takes the true gradient and curvature."""
    return broken(
        base, gradient=lambda self, y, raw: change(*base.gradient(self, y, raw)), **members
    )


def with_objective(**members):
    objective = type("Objective", (Breslow,), members)
    return broken(losses.Loss, bind=lambda _, y, weight: objective(y, weight, np.ones(len(y))))


def subtracts_in_place(self, y, raw):
    raw -= y
    return raw, 1.0


def remembers(self, y, raw):
    self.last = raw
    return LinEx.loss(self, y, raw)


def weighs_the_gradient(self, raw):
    return tuple(self.weight * part for part in Breslow.gradient(self, raw))


def divides_by_weight(self, raw):
    return tuple(np.where(self.weight > 0, part, np.nan) for part in Breslow.gradient(self, raw))


SQUARED, DERIVATIVE = losses.SquaredError, "gradient is not the derivative"
BROKEN_LOSSES = {
    "empty": (losses.PointwiseLoss(), "must define gradient"),
    "no_curvature": (with_gradient(lambda g, h: g), r"must return \(gradient, curvature\)"),
    "mean_loss": (broken(LinEx, loss=lambda *row: LinEx.loss(*row).mean()), "one number a row"),
    "link": (broken(LinEx, link="probit"), "link must be one of"),
    "local_class": (type("Local", (LinEx,), {})(), "cannot be pickled"),
    "state": (broken(LinEx, loss=remembers), r"keeps state in \['last'\]"),
    "buffer": (with_gradient(lambda g, h: (in_a_buffer(g), h), SQUARED), "overwrites its earlier"),
    "threads": (with_gradient(lambda g, h: (on_the_main_thread(g), h)), "on several threads"),
    "changes_raw": (broken(SQUARED, gradient=subtracts_in_place), "changes its arguments"),
    "chunks": (with_gradient(lambda g, h: (g / len(g), h)), r"gradient\(\) .* in its chunk"),
    "loss_chunks": (
        broken(LinEx, loss=lambda self, y, raw: LinEx.loss(self, y, raw) / y.max()),
        r"loss\(\) .* in its chunk",
    ),
    "sign": (with_gradient(lambda g, h: (-g, h)), DERIVATIVE),
    "factor": (with_gradient(lambda g, h: (1.001 * g, h)), DERIVATIVE),
    "second_output": (
        with_gradient(lambda g, h: (g * [[1], [2]], h), Gaussian),
        f"{DERIVATIVE}.*of output 1",
    ),
    "three_classes_only": (
        with_gradient(lambda g, h: (g * g.ndim, h), losses.LogLoss),
        f"{DERIVATIVE}.*of output 0",
    ),
    "curvature": (
        with_gradient(lambda g, h: (g, 2 * h), SQUARED),
        "curvature is not the derivative",
    ),
    "unclipped": (broken(Focal, clip=lambda _, curvature: curvature), "negative curvature.*clip"),
    "baseline_shape": (broken(Gaussian, baseline=lambda *_: 0.0), r"baseline\(\) must return 2"),
    "baseline_infinite": (broken(SQUARED, baseline=lambda *_: np.inf), r"baseline\(\).*finite"),
    "baseline_link": (
        broken(losses.LogLoss, baseline=lambda _, y, weight: np.average(y, weights=weight)),
        r"baseline\(\) does not minimise.*before the link",
    ),
    "baseline_weights": (
        broken(SQUARED, baseline=lambda _, y, weight: y.mean()),
        r"baseline\(\) does not minimise.*weights",
    ),
    "leaf_value_shape": (broken(Quantile, leaf_value=lambda _, y, *rest: y), "one number"),
    "leaf_value_no_step": (
        broken(Quantile, leaf_value=lambda _, y, *rest: np.median(y)),
        r"leaf_value\(\) does not minimise.*step to add",
    ),
    "leaf_value_weights": (
        broken(SQUARED, leaf_value=lambda _, y, raw, weight: (y - raw).mean()),
        r"leaf_value\(\) does not minimise.*weights",
    ),
    "leaf_values_shape": (broken(LinEx, leaf_values=lambda *_: [0.0]), "each leaf one number"),
    "leaf_values_output": (
        broken(
            losses.Quantile,
            __init__=lambda self: losses.Quantile.__init__(self, [0.2, 0.8]),
            leaf_values=lambda _, y, raw, leaves: leaves.quantile(y - raw[0], 0.2),
        ),
        r"leaf_values\(\) does not minimise",
    ),
    "uphill": (
        broken(SQUARED, exact_gradient=False, gradient=lambda _, y, raw: (y - raw, 1.0)),
        "against the gradient",
    ),
    "scale": (broken(LinEx, curvature_scale=lambda *_: 0.0), r"curvature_scale\(\).*positive"),
    "scale_weights": (
        broken(LinEx, curvature_scale=lambda _, y, weight: 1 / y.var()),
        r"curvature_scale\(\) differs between a weight",
    ),
    "unweighted_mean": (
        with_objective(loss=lambda self, raw: np.mean(np.log(self.risk(raw)) - raw)),
        r"loss\(\) differs between a weight",
    ),
    "weighted_gradient": (with_objective(gradient=weighs_the_gradient), "per unit of the row's"),
    "no_weight": (with_objective(gradient=divides_by_weight), "even on rows without weight"),
    "link_shape": (broken(Gaussian, inverse_link=lambda _, raw: raw.T), "rows on the last axis"),
    "probabilities": (broken(losses.LogLoss, inverse_link=lambda _, raw: raw), "probabilities"),
}


@pytest.mark.parametrize("mistake", BROKEN_LOSSES)
def test_broken_losses_are_caught(mistake):
    loss, message = BROKEN_LOSSES[mistake]
    with pytest.raises(AssertionError, match=message) as caught:
        check_loss(loss)
    assert type(loss).__name__ in str(caught.value)


def test_a_plugins_own_exception_passes_through():
    with pytest.raises(ZeroDivisionError):
        check_loss(with_gradient(lambda g, h: 1 / 0))
    with pytest.raises(ValueError, match="Two classes only"):
        check_criterion(BinaryOnly(), np.arange(30) % 3)


@pytest.mark.parametrize(("check", "plugin"), [(check_criterion, LogRank()), (check_loss, Cox())])
@pytest.mark.parametrize(
    ("y", "columns", "message"),
    [
        (None, {}, r"declares the columns \['event'\]"),
        (None, {"event": FLAGS}, "Pass y"),
        (TIMES, {"event": FLAGS, "other": FLAGS}, r"got \['event', 'other'\]"),
        (TIMES, {"event": FLAGS[1:]}, "event has the shape"),
        (TIMES[:5], {"event": FLAGS[:5]}, "20 rows or more"),
    ],
)
def test_unfit_rows_are_the_callers_mistake(check, plugin, y, columns, message):
    with pytest.raises(ValueError, match=message):
        check(plugin, y, **columns)


def test_the_checks_need_no_test_tools_and_survive_optimisation():
    script = """
import sys
sys.modules["pytest"] = sys.modules["pandas"] = None
from forestkit import losses, testing

class Halved(losses.SquaredError):
    def loss(self, y, raw):
        return super().loss(y, raw) / 2

testing.check_criterion("gini")
testing.check_loss(Halved())
"""
    last_line = run_python("-O", "-c", script, check=False).stderr.splitlines()[-1]
    assert last_line.startswith("AssertionError: Halved(): the gradient is not")
