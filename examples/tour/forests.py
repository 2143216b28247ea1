"""Why a forest beats its trees, how to tune it, and what its importances mean."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_classification, make_moons

from forestkit import DecisionTreeClassifier, RandomForestClassifier, inspection, plot

figure, axes = plt.subplots(2, 3, figsize=(11, 6.5), layout="constrained")

X, y = make_moons(400, noise=0.3, random_state=0)
X_new, y_new = make_moons(3000, noise=0.3, random_state=1)
halves = [(X[:200], y[:200]), (X[200:], y[200:])]
trees = [DecisionTreeClassifier(random_state=0).fit(*half) for half in halves]
forests = [RandomForestClassifier(random_state=0).fit(*half) for half in halves]
disagreement = {
    name: np.mean(first.predict(X_new) != second.predict(X_new))
    for name, (first, second) in {"trees": trees, "forests": forests}.items()
}
titles = "A tree on one half", "A tree on the other", "A forest on the first half"
for ax, model, half, title in zip(
    axes[0], [*trees, forests[0]], [*halves, halves[0]], titles, strict=True
):
    plot.decision_boundary(model, *half, ax=ax)
    ax.set(title=f"{title}: {model.score(X_new, y_new):.1%}", xlim=(-1.4, 2.3), ylim=(-0.9, 1.4))

X, y = make_classification(800, 30, n_informative=8, n_redundant=0, random_state=0)
choices = [1, 2, 4, 8, 16, 30]
out_of_bag = [
    RandomForestClassifier(60, max_features=n, oob_score=True, random_state=0).fit(X, y).oob_score_
    for n in choices
]
axes[1, 0].semilogx(choices, out_of_bag, "o-")
axes[1, 0].set_xticks(choices, choices)
axes[1, 0].minorticks_off()
axes[1, 0].set(xlabel="max_features", ylabel="out-of-bag accuracy", title="Tuning")

rng = np.random.default_rng(0)
strong, weak, noise = rng.normal(size=(3, 1000))
y = strong + 0.7 * weak + 0.4 * rng.normal(size=1000) > 0
columns = {"strong": strong, "weak": weak, "noise": noise}
copies = {f"copy {i} of strong": strong + 0.05 * rng.normal(size=1000) for i in (1, 2)}
shares = []
for ax, table, title in (
    (axes[1, 1], columns, "Importances"),
    (
        axes[1, 2],
        columns | copies,
        "With redundant columns",
    ),
):
    forest = RandomForestClassifier(60, random_state=0).fit(np.transpose([*table.values()]), y)
    shares.append(inspection.impurity_importance(forest).importances_mean)
    plot.importances(forest, feature_names=list(table), ax=ax).set(title=title, xlim=(0, 0.65))

if __name__ == "__main__":
    plt.show()
