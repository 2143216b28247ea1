"""Pictures hold the model's own numbers and names, and draw."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from explained import BOOSTED, cascade, case, every_case
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from support import data_for

import forestkit as fk
from forestkit import inspection, plot
from forestkit.plot._style import class_colours

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def texts(artists):
    return [artist.get_text() for artist in artists]


@every_case
def test_every_model_has_its_pictures_on_the_axes_given(name):
    model, X, y = case(name)
    a, b, c, d = Figure().subplots(1, 4)
    assert plot.tree(model, max_depth=1, ax=a) is a
    assert plot.importances(model, ax=b) is b
    assert plot.partial_dependence(model, X, 0, grid_resolution=5, ax=c) is c
    assert plot.decision_boundary(model, X, y, (0, 2), grid_resolution=4, ax=d) is d
    assert_allclose([bar.get_width() for bar in b.patches], -np.sort(-model.feature_importances_))
    expected = inspection.partial_dependence(model, X, 0, grid_resolution=5).average
    assert_allclose([line.get_ydata() for line in c.lines], expected)


def test_a_deep_tree_is_cut_off_and_its_boxes_stay_apart():
    ax = plot.tree(case("tree")[0])
    ax.figure.canvas.draw()
    boxes = [text for text in ax.texts if text.get_bbox_patch()]
    extents = [box.get_bbox_patch().get_window_extent() for box in boxes]
    assert 20 < len(boxes) <= 31
    assert any("leaves" in label for label in texts(boxes))
    assert min(box.get_size() for box in boxes) > 8
    assert not any(a.overlaps(b) for a, b in itertools.combinations(extents, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in extents for corner in box.corners())


def test_the_plane_has_the_colour_of_the_predicted_class():
    X, y = data_for(fk.DecisionTreeClassifier, n_features=2)
    tree = fk.DecisionTreeClassifier().fit(X, y)
    mesh = plot.decision_boundary(tree, X, y, grid_resolution=20).collections[0]
    corners = mesh.get_coordinates()
    centres = np.asarray(corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2) / 2
    darkness = 1 - mesh.get_array().reshape(-1, 3)
    assert_allclose(darkness, 0.45 * (1 - class_colours(3)[tree.predict(centres)]))


def test_categories_and_dates_are_named_on_the_axes():
    model, X, _ = case("logit")
    ax = plot.partial_dependence(model, X[:50], ["since", "town"], grid_resolution=9)
    ax.figure.canvas.draw()
    assert texts(ax.get_yticklabels()) == ["Kyiv", "Lima", "Oslo", "Pune"]
    assert {"Mar", "Apr"} & set(texts(ax.get_xticklabels()))
    ax = plot.partial_dependence(model, X, "shop", kind="both")
    assert (len(ax.lines), len(ax.get_xticks()), ax.get_ylabel()) == (61, 30, "probability of b")


def test_names_are_never_read_as_mathematics():
    name = "_$\\nonsense{$\n"
    X, y = pd.DataFrame({name: [name, "b"] * 5, "x": range(10)}), [name, "z"] * 5
    tree, (a, b, c) = fk.DecisionTreeClassifier().fit(X, y), plt.subplots(3)[1]
    plot.tree(tree, ax=a), plot.importances(tree, ax=b), plot.decision_boundary(tree, X, y, ax=c)
    a.figure.canvas.draw()
    assert texts(c.get_legend().texts) == [r" _\$\nonsense{\$\n", " z"]


def test_curves_are_the_kept_scores_or_the_errors_of_the_sets():
    X, y = data_for(fk.GradientBoostingClassifier)
    booster = fk.GradientBoostingClassifier(**BOOSTED | {"early_stopping": True}).fit(X, y)
    training, validation, *_ = plot.training_curves(booster).lines
    assert_allclose(training.get_ydata(), booster.train_score_)
    assert_allclose(validation.get_ydata(), booster.validation_score_)
    for model, X, y in map(case, ["forest", "adaboost", "softmax"]):
        (line,) = plot.training_curves(model, {"all": (X, y)}).lines
        assert_allclose(line.get_xydata()[-1], [6, 1 - model.score(X, y)])


def test_stages_show_the_fit_and_what_is_left():
    model, X, y = case("booster")
    panels = plot.boosting_stages(model, X, y, [1, 6], feature="since")
    assert panels.shape == (2, 2)
    assert_allclose(np.sort(panels[0, 1].lines[0].get_ydata()), np.sort(model.predict(X)))
    residuals = panels[1, 1].collections[0].get_offsets()[:, 1]
    assert_allclose(np.sort(residuals), np.sort(y - model.predict(X)))


def test_the_funnel_ends_at_the_product_of_the_stages():
    model, X, y = cascade()
    ax = plot.cascade_funnel(model)
    passed, found = np.prod([(stage.pass_rate, stage.recall) for stage in model.stages_], axis=0)
    assert texts(ax.texts[-2:]) == [f"{100 * passed:.3g}%", f"{found:.1%}"]
    assert len(ax.patches) == len(model.stages_) + 1
    assert len(plot.decision_boundary(model, X, y, grid_resolution=4).collections) == 3


def test_what_cannot_be_drawn_is_refused():
    tree, X, y = case("tree")
    with pytest.raises(ValueError, match="limit is 256"):
        plot.tree(tree, max_depth=None)
    with pytest.raises(ValueError, match="kept no scores"):
        plot.training_curves(tree)
    with pytest.raises(ValueError, match="room for two"):
        plot.partial_dependence(tree, X, [0, 1, 2])
    with pytest.raises(ValueError, match="output must be"):
        plot.partial_dependence(tree, X, 0, output=1)
    with pytest.raises(ValueError, match="from 1 to 6"):
        plot.boosting_stages(*case("booster"), [7])
    with pytest.raises(TypeError, match="GradientBoostingRegressor"):
        plot.boosting_stages(tree, X, y)
    with pytest.raises(TypeError, match="cascade"):
        plot.cascade_funnel(tree)


def test_scikit_learns_displays_work():
    from sklearn.inspection import DecisionBoundaryDisplay, PartialDependenceDisplay

    X, y = data_for(fk.RandomForestClassifier, n_features=2, n_classes=2)
    forest = fk.RandomForestClassifier(5).fit(X, y)
    curves = PartialDependenceDisplay.from_estimator(forest, X, [0, (0, 1)], grid_resolution=4)
    plane = DecisionBoundaryDisplay.from_estimator(forest, X, grid_resolution=4)
    assert curves.pd_results[1].average.shape == (1, 4, 4)
    points = np.c_[plane.xx0.ravel(), plane.xx1.ravel()]
    assert_allclose(plane.response.ravel(), forest.predict_proba(points)[:, 1])


def test_a_booster_with_an_offset_has_its_pictures():
    X, y = data_for(fk.GradientBoostingRegressor, n_features=2)
    X, y, offset = X[:40], y[:40], np.arange(40.0)
    model = fk.GradientBoostingRegressor(**BOOSTED).fit(X, y + offset, offset=offset)
    fit = model.predict(X, offset)
    curve = plot.training_curves(model, {"all": (X, y + offset, offset)}).lines[0]
    assert_allclose(curve.get_ydata()[-1], np.sqrt(np.mean((y + offset - fit) ** 2)))
    panels = plot.boosting_stages(model, X, y + offset, [6], offset=offset)
    assert_allclose(np.sort(panels[0, 0].lines[0].get_ydata()), np.sort(fit))
    moved, still = (
        plot.decision_boundary(model, X, grid_resolution=3, offset=own).collections[0].get_array()
        for own in (offset, 0 * offset)
    )
    assert_allclose(moved - still, offset.mean())
    with pytest.raises(ValueError, match="sets must be"):
        plot.training_curves(model, (X, y))


def test_a_boundary_takes_any_sparse_format():
    model, X, _ = case("sparse")
    ours, expected = (
        plot.decision_boundary(model, own, grid_resolution=3).collections[0].get_array()
        for own in (sparse.coo_matrix(X), X.toarray())
    )
    assert_allclose(ours, expected)


def test_a_long_class_name_keeps_its_start():
    tree = fk.DecisionTreeClassifier().fit([[0], [1]], ["z" * 100, "a  b"])
    assert {"z" * 77 + "…", "a  b (100% of 1 row)"} <= set(texts(plot.tree(tree).texts))
