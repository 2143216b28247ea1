"""Boosting stage by stage, what shrinkage buys, and when more trees do harm."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_friedman1

from forestkit import GradientBoostingRegressor, RandomForestRegressor, plot

figure = plt.figure(figsize=(11, 8), layout="constrained")
above, below = figure.subfigures(2, height_ratios=[4, 3])


def boost(X, y, **parameters):
    return GradientBoostingRegressor(early_stopping=False, random_state=0, **parameters).fit(X, y)


rng = np.random.default_rng(0)
x = rng.uniform(0, 10, (200, 1))
wave = np.sin(x[:, 0]) * x[:, 0] + rng.normal(0, 0.7, 200)
curve = boost(x, wave, n_estimators=40, learning_rate=0.4, max_depth=2, min_samples_leaf=5)
panels = above.subplots(2, 4, sharex=True, sharey="row")
plot.boosting_stages(curve, x, wave, [1, 3, 8, 30], feature_names=["x"], ax=panels)

X, y = make_friedman1(400, noise=3, random_state=0)
X_new, y_new = make_friedman1(1000, noise=3, random_state=1)
size = {"n_estimators": 200, "max_leaf_nodes": 8, "min_samples_leaf": 5}
by_rate = {f"learning_rate={r}": boost(X, y, learning_rate=r, **size) for r in (0.8, 0.2, 0.04)}
by_kind = {
    "boosting": by_rate["learning_rate=0.2"],
    "ordered boosting": boost(X, y, learning_rate=0.2, ordered=True, **size),
    "forest": RandomForestRegressor(200, random_state=0).fit(X, y),
}
titles = "Shrinkage", "More trees, with boosting at a rate of 0.2"
for ax, models, title in zip(below.subplots(1, 2), (by_rate, by_kind), titles, strict=True):
    for name, model in models.items():
        plot.training_curves(model, {name: (X_new, y_new)}, ax=ax)
    ax.set(title=title, xlabel="trees", ylabel="RMSE on new rows", ylim=(3.55, 4.45))

if __name__ == "__main__":
    plt.show()
