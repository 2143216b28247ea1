"""The tour's scripts run, and show what the tour says they show."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import root_mean_squared_error

TOUR = Path(__file__).parents[1] / "examples" / "tour"
plt.switch_backend("agg")


def run(name):
    found = runpy.run_path(str(TOUR / f"{name}.py"))
    plt.close(found["figure"])
    return found


def test_accuracy_levels_off_with_depth():
    found = run("trees")
    on_new = found["on_new"]
    assert found["on_training"][-1] == 1
    assert on_new[0] + 0.05 < on_new[-1] <= max(on_new[:6])


def test_forests_agree_more_and_copies_share_importance():
    found = run("forests")
    alone, with_copies = found["shares"]
    assert found["disagreement"]["forests"] < 0.75 * found["disagreement"]["trees"]
    assert max(found["out_of_bag"][1:-1]) > max(found["out_of_bag"][0], found["out_of_bag"][-1])
    assert with_copies[0] < 0.6 * alone[0] < with_copies[[0, 3, 4]].sum()


def test_boosting_overfits_where_a_forest_does_not_and_ordered_boosting_less():
    found = run("boosting")
    by_rate, by_kind = ([line.get_ydata() for line in ax.lines] for ax in found["below"].axes)
    plain, ordered, forest = (curve[-1] - min(curve) for curve in by_kind)
    assert min(by_rate[2]) < min(by_rate[0])
    assert plain > 2 * max(ordered, forest)
    last = root_mean_squared_error(
        found["y_new"], found["by_kind"]["forest"].predict(found["X_new"])
    )
    assert np.isclose(by_kind[2][-1], last)


def test_a_lower_rate_needs_more_trees():
    best_sizes = run("housing")["errors"].argmin(axis=1)
    assert best_sizes[0] > best_sizes[-1]


def test_votes_and_stacks_beat_their_members():
    found = run("combining")
    errors, says = found["errors"], found["says"]
    assert errors["soft vote"] < min(errors["linear"], errors["forest"])
    assert errors["stack, out of fold"] < errors["stack, in sample"]
    assert says["stack, in sample"].argmax() == says["stack, out of fold"].argmin() == 2


def test_tsallis_at_two_is_gini():
    assert run("criterion")["gap"] < 1e-12
