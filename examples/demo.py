"""Trains forests and boosted trees on scikit-learn's digits, beside scikit-learn's own."""

import time

from sklearn import ensemble
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import forestkit


class Tsallis(forestkit.criteria.ClassificationCriterion):
    def __init__(self, q=1.5):
        self.q = q

    def impurity(self, shares):
        return (1 - (shares**self.q).sum(axis=0)) / (self.q - 1)


models = {
    "forestkit forest": forestkit.RandomForestClassifier(criterion="gini"),
    "scikit-learn forest": ensemble.RandomForestClassifier(n_jobs=-1),
    "forestkit forest, own criterion": forestkit.RandomForestClassifier(criterion=Tsallis()),
    "forestkit boosting": forestkit.GradientBoostingClassifier(
        n_estimators=100, early_stopping=False
    ),
    "scikit-learn boosting": ensemble.HistGradientBoostingClassifier(l2_regularization=1),
}
X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

print(f"forestkit {forestkit.__version__} ({forestkit.instruction_set}) on {len(X)} digits\n")
print(f"{'':32}{'fit, s':>8}{'accuracy':>10}")
for name, model in models.items():
    start = time.perf_counter()
    model.set_params(random_state=0).fit(X, y)
    print(f"{name:32}{time.perf_counter() - start:8.3f}{model.score(X_test, y_test):10.3f}")
