"""LambdaRank against a pair-by-pair oracle, and NDCG against scikit-learn's."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.metrics import ndcg_score

import forestkit as fk
from forestkit._native.threads import Team
from forestkit.losses import LambdaRank


def queries(sizes):
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.integers(4, size=len(group)), rng.normal(size=len(group)), group


def pair_by_pair(y, raw, depth):
    places = np.lexsort((y, -raw)).argsort()
    places[places >= depth] = (depth + len(y)) // 2
    gain, discount = 2.0**y - 1, 1 / np.log2(2 + places)
    best = np.sort(gain)[::-1][:depth] @ np.sort(discount)[::-1][:depth]
    gradient, curvature, total = np.zeros(len(y)), np.zeros(len(y)), 0
    for low, high in combinations(np.argsort(y), 2):
        stake = (gain[high] - gain[low]) * abs(discount[high] - discount[low]) / (best or 1)
        stake /= 0.01 + abs(raw[high] - raw[low]) if np.ptp(raw) else 1
        wrong = special.expit(raw[low] - raw[high])
        gradient[[low, high]] += stake * wrong * np.array([1, -1])
        curvature[[low, high]] += stake * wrong * (1 - wrong)
        total += 2 * stake * wrong
    return np.array([gradient, curvature]) * (np.log2(1 + total) / total if total else 0)


@pytest.mark.parametrize("depth", [1, 5, 8, 100])
@pytest.mark.parametrize("spread", [0, 1, 20])
def test_gradients(depth, spread):
    y, raw, group = queries([1, 2, 2, 2, 3, 7, 8, 9, 21])
    raw = (raw * spread).round()
    found = np.array(LambdaRank(1, depth).bind(y, None, group=group).gradient(raw))
    for rows in group == np.unique(group)[:, np.newaxis]:
        assert_allclose(found[:, rows], pair_by_pair(y[rows], raw[rows], depth), atol=1e-12)


@pytest.mark.parametrize("k", [1, 3, 10, 100])
@pytest.mark.parametrize("spread", [0, 1, 1e9])
@pytest.mark.parametrize("gain", ["exponential", "linear"])
def test_the_loss_is_one_less_ndcg(k, spread, gain):
    y, raw, group = queries([4, 9, 12, 40])
    raw, gains = (raw * spread).round(), y if gain == "linear" else 2.0**y - 1
    scores = [ndcg_score([gains[group == q]], [raw[group == q]], k=k) for q in range(4)]
    loss = LambdaRank(k, gain=gain).bind(y, 1.0 + group, group=group).loss(raw)
    assert_allclose(1 - loss, np.average(scores, weights=[1, 2, 3, 4]), rtol=1e-12)


def test_threads_change_nothing():
    y, raw, group = queries([3000, *[17] * 200])
    objective = LambdaRank().bind(y, None, group=group)
    with Team(3) as team:
        assert_array_equal(objective.threaded_gradient(raw, team.each), objective.gradient(raw))


def test_learning_with_any_ids_and_weightless_rows():
    _, noise, group = queries([12] * 60)
    X = np.random.default_rng(1).normal(size=(len(group), 3))
    y, kept = np.digitize(X[:, 0] + noise / 4, [0, 1, 1.5]), (group % 5 > 0) & (noise < 1.5)

    def fitted(rows, y, weight, ids):
        model = fk.GradientBoostingRanker(
            "lambdarank", n_estimators=15, early_stopping=False, random_state=0
        )
        return model.fit(X[rows], y[rows], weight, group=ids[rows]).predict(X)

    scores = fitted(kept, y, None, group)
    assert LambdaRank().bind(y, 1.0 * ~kept, group=group).loss(scores) < 0.08
    mixed = np.array([f"q{q}" if q % 2 else q for q in group], object)
    for ids in (group.astype(str), -group / 3, mixed):
        scrambled = np.where(kept, y, 3 - y)
        assert_allclose(fitted(slice(None), scrambled, 1.0 * kept, ids), scores, atol=1e-9)


@pytest.mark.parametrize(
    ("loss", "y", "group", "message"),
    [
        (LambdaRank(), [0, -1], [0, 0], "lambdarank.*0 or more"),
        (LambdaRank(), [0, 5000], [0, 0], "gain='linear'"),
        (LambdaRank(), [0, 1], [0, np.nan], "missing"),
        (LambdaRank(), [0, 1], ["a", None], "missing"),
        (LambdaRank(), [0, 1], [[0], [0]], "one query id"),
        (LambdaRank(k=0), [0, 1], [0, 0], "k of LambdaRank"),
    ],
)
def test_refusals(loss, y, group, message):
    with pytest.raises(ValueError, match=message):
        fk.GradientBoostingRanker(loss).fit([[0], [1]], y, group=group)
