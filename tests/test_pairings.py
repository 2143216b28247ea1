"""Each cell of the table in docs/plugins.md that says what plugs into what."""

from pathlib import Path

import pytest
from support import BOOSTERS, CLASSIFIERS, ESTIMATORS, REGRESSORS, data_for, small

import forestkit as fk

FAMILIES = {
    "Tree and forest classifiers": [kind for kind in CLASSIFIERS if kind not in BOOSTERS],
    "Tree and forest regressors": [kind for kind in REGRESSORS if kind not in BOOSTERS],
    "Boosting classifier": [fk.GradientBoostingClassifier],
    "Boosting regressor": [fk.GradientBoostingRegressor],
}


def read_table():
    page = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text(encoding="utf-8")
    section = page.split("## What plugs into what\n")[1].split("\n## ")[0]
    lines = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line] for line in lines)
    return [
        (example.strip("`"), kind, answer)
        for _, example, *answers in rows
        for family, answer in zip(header[2:], answers, strict=True)
        for kind in FAMILIES[family]
    ]


CELLS = read_table()


def cells(wanted):
    chosen = [(example, kind) for example, kind, answer in CELLS if answer == wanted]
    ids = [f"{kind.__name__}({example})" for example, kind in chosen]
    return pytest.mark.parametrize(("example", "kind"), chosen, ids=ids)


def parameters_of(example):
    return eval(f"dict({example})", dict(vars(fk.criteria)))


def test_the_table_answers_for_every_estimator():
    assert {kind for _, kind, _ in CELLS} == set(ESTIMATORS)
    assert {answer for *_, answer in CELLS} == {"yes", "no"}


@cells("yes")
def test_each_yes_learns(example, kind):
    limits = {"learning_rate": 0.4} if kind in BOOSTERS else {"max_depth": 5, "max_features": None}
    model = small(kind, **limits, **parameters_of(example))
    model.fit(*data_for(kind, 300, 3, n_classes=2))
    # Guessing has an accuracy of 0.5, or an R² of 0.
    assert model.score(*data_for(kind, 300, 3, n_classes=2, seed=1)) > 0.75


@cells("no")
def test_each_no_is_refused_by_name(example, kind):
    ((name, plugin),) = parameters_of(example).items()
    with pytest.raises(ValueError, match=r"does not suit|Invalid parameter 'loss'") as caught:
        small(kind).set_params(**{name: plugin}).fit(*data_for(kind))
    assert repr(plugin if name in kind().get_params() else name) in str(caught.value)
