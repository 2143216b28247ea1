"""A grid search over rate and trees, and partial dependence, on the prices of houses.

Give it a Parquet file of the California housing data, with the prices as `target`. Without one, it
makes up districts that have the same columns.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold

from forestkit import GradientBoostingRegressor, plot


def made_up_districts(n=600):
    rng = np.random.default_rng(0)
    north, inland, income = rng.uniform(33, 41, n), rng.exponential(1, n), rng.gamma(4, 1, n)
    age = rng.integers(1, 53, n)
    return pd.DataFrame(
        {
            "longitude": -80.5 - 1.1 * north + inland,
            "latitude": north,
            "housing_median_age": age,
            "median_income": income,
            "ocean_proximity": np.where(inland > 1, "INLAND", "NEAR OCEAN"),
            "target": 1000 * (35 * income + 150 / (1 + inland) + age / 2 + rng.normal(0, 40, n)),
        }
    )


has_file = __name__ == "__main__" and len(sys.argv) > 1
X = pd.read_parquet(sys.argv[1]) if has_file else made_up_districts()
y = X.pop("target") / 1000

rates, sizes = [0.03, 0.1, 0.3, 1.0], [10, 40, 160]
search = GridSearchCV(
    GradientBoostingRegressor(max_leaf_nodes=16, early_stopping=False, random_state=0),
    {"learning_rate": rates, "n_estimators": sizes},
    scoring="neg_root_mean_squared_error",
    cv=KFold(2, shuffle=True, random_state=0),
).fit(X, y)
errors = -search.cv_results_["mean_test_score"].reshape(len(rates), len(sizes))
model = search.best_estimator_

figure, axes = plt.subplots(2, 3, figsize=(11, 6.5), layout="constrained")
for rate, own in zip(rates, errors, strict=True):
    axes[0, 0].semilogx(sizes, own, "o-", label=f"rate {rate}")
axes[0, 0].set(xlabel="trees", ylabel="cross-validated RMSE")
axes[0, 0].set_xticks(sizes, sizes)
axes[0, 0].minorticks_off()
axes[0, 0].legend()
plot.importances(model, ax=axes[0, 1])
plot.partial_dependence(model, X, "median_income", kind="both", ax=axes[0, 2])
plot.partial_dependence(model, X, "housing_median_age", ax=axes[1, 0])
plot.partial_dependence(model, X, "ocean_proximity", ax=axes[1, 1])
plot.partial_dependence(model, X, ["longitude", "latitude"], percentiles=(0, 1), ax=axes[1, 2])

if __name__ == "__main__":
    plt.show()
