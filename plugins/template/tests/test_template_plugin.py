import re
from pathlib import Path

import numpy as np
import pytest
from forestkit_template import CompiledGini, PseudoHuber, Tsallis
from numpy.testing import assert_allclose, assert_array_equal

import forestkit
from forestkit.testing import check_criterion, check_loss


def test_the_names_are_registered():
    assert type(forestkit.criteria.get("template_gini")) is CompiledGini
    assert type(forestkit.criteria.get("template_tsallis")) is Tsallis
    assert type(forestkit.losses.get("template_pseudo_huber")) is PseudoHuber


@pytest.mark.parametrize("criterion", [Tsallis(), Tsallis(q=3), CompiledGini()], ids=repr)
def test_the_criteria_keep_the_contract(criterion):
    check_criterion(criterion)


@pytest.mark.parametrize("loss", [PseudoHuber(), PseudoHuber(delta=0.3)], ids=repr)
def test_the_loss_keeps_the_contract(loss):
    check_loss(loss)


@pytest.mark.parametrize("n_classes", [2, 3, 12])
@pytest.mark.parametrize("criterion", [Tsallis(q=2), CompiledGini()], ids=repr)
def test_gini_restated_grows_the_trees_of_gini(criterion, n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 5)), rng.integers(n_classes, size=500)
    X[rng.random(X.shape) < 0.1] = np.nan
    ours, built_in = (
        forestkit.RandomForestClassifier(3, criterion=each, random_state=0).fit(X, y)
        for each in (criterion, "gini")
    )
    for a, b in zip(ours.estimators_, built_in.estimators_, strict=True):
        assert_array_equal(a.tree_.feature, b.tree_.feature)
        assert_array_equal(a.tree_.threshold, b.tree_.threshold)
        assert_allclose(a.tree_.gain, b.tree_.gain, atol=1e-12)


@pytest.mark.parametrize("q", [0, 1, np.nan])
def test_a_meaningless_order_is_refused(q):
    with pytest.raises(ValueError, match="q must be"):
        forestkit.DecisionTreeClassifier(criterion=Tsallis(q)).fit([[0], [1]], [0, 1])


def test_the_loss_shrugs_off_outliers():
    X = np.random.default_rng(0).normal(size=(1000, 1))
    y = X[:, 0] + 1000 * (np.arange(1000) % 50 == 0)
    model = forestkit.GradientBoostingRegressor(PseudoHuber(), random_state=0).fit(X, y)
    assert np.abs(model.predict(X) - X[:, 0]).mean() < 0.1


def test_the_readme_example_runs():
    page = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, {})
