"""Trees as text, Graphviz and tables say what the trees do, in the data's own words."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from explained import case, every_case

import forestkit as fk
from forestkit.inspection import export_graphviz, export_text, node_table
from forestkit.interop import from_model


def test_text_reads_as_questions():
    X = pd.DataFrame({"age": [20, 30, 40, np.nan, 20, 40], "town": [*"aaaa", "b", "c"]})
    tree = fk.DecisionTreeRegressor(random_state=0).fit(X, [1, 1, 2, 2, 90, 90])
    assert export_text(tree).splitlines() == [
        "town in {b, c}?",
        "├─ yes: 90 (2 rows)",
        "└─ no: age ≤ 35?",
        "   ├─ yes: 1 (2 rows)",
        "   └─ no: 2 (2 rows)",
    ]
    assert export_text(tree, max_depth=0) == "31 (6 rows) … 3 leaves"


@pytest.mark.parametrize(
    ("column", "rule"),
    [
        ([1, 2, 2, np.nan, np.nan], "x is not missing"),
        ([5, 5, 5, 1, np.nan], "x ≤ 3 or missing"),
        ([1, 1, 1, 5, np.nan], "x ≤ 3 and not missing"),
        (1_700_000_000 + np.arange(5), "x ≤ 1700000002.5"),
        (pd.date_range("2020-01-01", periods=5, freq="2D"), "x ≤ 2020-01-06"),
        (pd.to_timedelta(range(5), "h"), "x ≤ 2:30:00"),
    ],
)
def test_rules_name_missing_values_and_times(column, rule):
    tree = fk.DecisionTreeClassifier().fit(pd.DataFrame({"x": column}), [*"nnnyy"])
    assert export_text(tree).splitlines()[0] == rule + "?"
    assert "y (100% of 2 rows)" in export_text(tree)


@pytest.mark.parametrize("name", ["tree", "booster", "sets", "adaboost"])
def test_following_the_table_leads_to_each_rows_leaf(name):
    model, X, _ = case(name)
    X = X[:80].assign(shop=X["shop"].where(X.index % 7 > 0))
    table, leaves = node_table(model), model.apply(X).reshape(len(X), -1)[:, 0]
    seconds = (X["since"] - pd.Timestamp(0)).dt.total_seconds()
    for row, leaf in zip(X.assign(since=seconds).to_dict("records"), leaves, strict=True):
        node = 0
        while table["left"][node] >= 0:
            x, categories = row[table["feature"][node]], table["categories"][node]
            goes_left = x <= table["threshold"][node] if categories is None else x in categories
            goes_left = table["missing_goes_left"][node] if pd.isna(x) else goes_left
            node = table["left" if goes_left else "right"][node]
        assert node == leaf


@every_case
def test_every_form_has_every_node(name):
    model = case(name)[0]
    n_nodes = model._ensemble.trees[0].node_count
    assert len(export_text(model, max_depth=None).splitlines()) == n_nodes
    assert export_graphviz(model).count(" -> ") == n_nodes - 1
    assert len(pd.DataFrame(node_table(model))) == len(pl.DataFrame(node_table(model))) == n_nodes


def test_pairs_are_named_by_their_columns():
    assert "statistic(a, b) ≤" in export_text(case("pairs")[0])


def test_odd_names_stay_text():
    name = 'a"];\n9 [label="<b>&lt;\\N'
    tree = fk.DecisionTreeClassifier().fit(pd.DataFrame({name: [name, "größe"]}), [name, "z"])
    assert len(export_text(tree).splitlines()) == 3
    source = export_graphviz(tree)
    assert r"a\"];\\n9 [label=\"<b>&amp;lt;\\N" in source
    assert re.sub(r'"(\\.|[^"\\])*"', "", source).count("[label=") == 5
    assert node_table(tree)["feature"][0] == name


def test_a_long_chain_needs_no_recursion():
    tree = fk.DecisionTreeRegressor().fit(np.arange(1500)[:, np.newaxis], np.arange(1500) % 2)
    assert node_table(tree)["depth"].max() == 1499
    assert "… 1,490 leaves" in export_text(tree)
    assert export_graphviz(tree).count(" -> ") == 2998


def test_bad_arguments_are_named():
    model = case("forest")[0]
    with pytest.raises(ValueError, match="has 6 trees"):
        export_text(model, 6)
    with pytest.raises(ValueError, match="feature_names has 1 names"):
        node_table(model, feature_names=["a"])
    with pytest.raises(ValueError, match="max_depth"):
        export_graphviz(model, max_depth=-1)


@pytest.mark.parametrize("name", ["logit", "softmax", "vectors"])
def test_a_boosted_classifiers_nodes_hold_scores_and_no_shares(name):
    model = case(name)[0]
    shown = export_text(model, max_depth=0, digits=8).split(" (")[0].split(", ")
    assert list(map(float, shown)) == pytest.approx(node_table(model)["value"][0])


def test_a_tree_without_counts_shows_weights():
    X = np.arange(10.0)[:, np.newaxis]
    model = from_model(xgboost.XGBRegressor(n_estimators=1, n_jobs=1).fit(X, X[:, 0]))
    assert "(weight 10)" in export_text(model, max_depth=0)
