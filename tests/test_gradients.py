"""Offsets and several outputs, where a fit meets its loss."""

import numpy as np
import pytest
from custom import Exposed, Gaussian, LinEx, Quantile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from forestkit import losses
from forestkit._native.threads import Team
from forestkit.boosting._gradients import Gradients
from forestkit.losses._contract import checked_steps

RNG = np.random.default_rng(0)
N = 301
AMOUNTS, CLASSES = RNG.gamma(2, size=(3, N)), RNG.integers(2, size=(3, N))
WEIGHT, OFFSETS = RNG.integers(4, size=N) / 2, RNG.normal(size=(4, N))
NAMES = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]
COLUMNWISE = [
    *((losses.get(name), AMOUNTS) for name in NAMES),
    (LinEx(), AMOUNTS),
    (losses.LogLoss(), CLASSES),
]


class Coupled(losses.Loss):
    def bind(self, y, weight):
        return LinEx().bind(y, weight)


class Centred(losses.Loss):
    """Blind to constants, but for a rounding error."""

    def bind(self, y, weight):
        self.y = y
        return self

    def baseline(self):
        return 0.0

    def gradient(self, raw):
        return raw - self.y - (raw - self.y).mean() + 1e-11, 1.0

    def loss(self, raw):
        return (raw - self.y).var() / 2


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        *COLUMNWISE,
        *((loss, y[0]) for loss, y in COLUMNWISE),
        (losses.LogLoss(), CLASSES.sum(axis=0)),
        (losses.Exponential(), CLASSES[0]),
        *((loss, AMOUNTS[0]) for loss in (losses.Quantile([0.1, 0.7]), losses.Huber(1e-3))),
        *((loss, AMOUNTS[0]) for loss in (Quantile(0.9), Gaussian(), Exposed(), Coupled())),
    ],
    ids=lambda each: str(getattr(each, "shape", each)),
)
@pytest.mark.parametrize(("weight", "spread"), [(None, 1), (WEIGHT, 5)])
def test_the_baseline_is_the_best_constant_given_the_offset(loss, y, weight, spread):
    offset = 7 + spread * OFFSETS[: loss.n_outputs(y)]
    gradients = Gradients(loss, y, weight, dict.fromkeys(loss.columns, AMOUNTS[1]), offset)
    assert_array_equal(gradients.raw, offset + gradients.baseline[:, np.newaxis])
    objective = gradients.bind(slice(None), weight)
    least = objective.loss(gradients.raw.squeeze())
    for step in np.kron([[1e-4], [-1e-4], [1], [-1]], np.eye(len(offset))):
        assert objective.loss((gradients.raw + step[:, np.newaxis]).squeeze()) >= least * (
            1 - 1e-12
        )


def test_exposure_as_an_offset():
    counts, exposure = AMOUNTS[0].round(), AMOUNTS[1]
    gradients = Gradients(losses.Poisson(), counts, None, {}, np.log(exposure))
    assert_allclose(np.exp(gradients.baseline), counts.sum() / exposure.sum(), rtol=1e-12)


def test_a_loss_that_is_blind_to_constants_keeps_its_baseline():
    assert Gradients(Centred(), AMOUNTS[0], None, {}, OFFSETS[0]).baseline == 0


@pytest.mark.parametrize(("loss", "y"), [*COLUMNWISE, (Quantile(), AMOUNTS)], ids=repr)
def test_several_outputs_are_each_on_their_own(loss, y):
    def results(y, offset, outputs):
        gradients = Gradients(loss, y, WEIGHT, {}, offset)
        gradients.update(Team(1), 1)
        raw = gradients.raw_scores(slice(None))
        steps = [
            checked_steps(loss, y, raw, losses.Leaves(k, 2, CLASSES[0], None), {})
            for k in range(outputs * gradients.fits_leaves)
        ]
        parts = gradients.descent, gradients.curvature, gradients.loss.inverse_link(raw), steps
        each = np.hstack([np.reshape(part, (outputs, -1)) for part in parts])
        return each, gradients.bind(slice(None), WEIGHT).loss(raw)

    together, total = results(y, OFFSETS[:3], 3)
    alone, shares = zip(*(results(y[k], OFFSETS[k], 1) for k in range(3)), strict=True)
    assert_allclose(together, np.vstack(alone), rtol=1e-9, atol=1e-10)
    assert_allclose(total, sum(shares), rtol=1e-9)


def test_each_label_has_its_own_sigmoid():
    loss = losses.LogLoss()
    fitted = Gradients(loss, CLASSES, None, {}).loss
    assert (loss.link, fitted.link) == ("logit", "each_logit")
    assert fitted.gives_probabilities()
    assert_allclose(fitted.inverse_link(OFFSETS), special.expit(OFFSETS), rtol=1e-14)
    assert Gradients(fitted, CLASSES[0], None, {}).loss.link == "logit"


@pytest.mark.parametrize(
    ("loss", "y", "offset", "message"),
    [
        (losses.Exponential(), CLASSES, None, "exponential.*one column"),
        (losses.LogLoss(), 2 * CLASSES, None, "2 classes each"),
        (losses.Quantile([0.1, 0.2, 0.3]), AMOUNTS, None, "several levels"),
        (Coupled(), AMOUNTS, None, "Coupled.*one column"),
        (losses.Gamma(), AMOUNTS, OFFSETS, "offset has the shape"),
    ],
)
def test_refusals(loss, y, offset, message):
    with pytest.raises(ValueError, match=message):
        Gradients(loss, y, None, {}, offset)
