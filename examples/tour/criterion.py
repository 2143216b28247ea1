"""The same forest, with a criterion of your own."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from forestkit import RandomForestClassifier, criteria, plot


class Tsallis(criteria.ClassificationCriterion):
    """Gini at q = 2, and entropy as q nears 1. A lower q prizes pure nodes more."""

    def __init__(self, q=1.5):
        self.q = q

    def impurity(self, shares):  # (n_classes, n_candidates) -> (n_candidates,)
        return (1 - (shares**self.q).sum(axis=0)) / (self.q - 1)


X, y = make_moons(400, noise=0.3, random_state=0)
X_new, y_new = make_moons(3000, noise=0.3, random_state=1)
choices = ["gini", Tsallis(q=2), Tsallis(q=0.3)]
forests = [
    RandomForestClassifier(30, criterion=criterion, max_depth=4, random_state=0).fit(X, y)
    for criterion in choices
]
gap = np.abs(forests[0].predict_proba(X_new) - forests[1].predict_proba(X_new)).max()

figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
for ax, forest in zip(axes, forests, strict=True):
    plot.decision_boundary(forest, X, y, ax=ax)
    ax.set_title(f"{forest.criterion}: {forest.score(X_new, y_new):.1%}")

if __name__ == "__main__":
    plt.show()
