"""One tree: its depth, its other limits, and its criterion."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from forestkit import DecisionTreeClassifier, plot

X, y = make_moons(300, noise=0.3, random_state=0)
X_new, y_new = make_moons(3000, noise=0.3, random_state=1)


def grow(**limits):
    return DecisionTreeClassifier(random_state=0, **limits).fit(X, y)


settings = [
    *({"max_depth": depth} for depth in (1, 2, 3, 10)),
    {"max_leaf_nodes": 6},
    {"min_samples_leaf": 20},
    {"min_samples_split": 60},
    {"min_weight_fraction_leaf": 0.1},
    {"min_impurity_decrease": 0.005},
    {"ccp_alpha": 0.01},
    {"criterion": "gini", "max_depth": 5},
    {"criterion": "entropy", "max_depth": 5},
]
figure = plt.figure(figsize=(11, 10), layout="constrained")
grid = figure.add_gridspec(4, 4, height_ratios=[1, 1, 1, 1.3])
for place, setting in enumerate(settings):
    tree = grow(**setting)
    ax = plot.decision_boundary(tree, X, y, ax=figure.add_subplot(grid[place]))
    limits = ", ".join(f"{name}={value}" for name, value in setting.items())
    ax.set_title(f"{limits}\n{tree.get_n_leaves()} leaves, {tree.score(X_new, y_new):.1%}", size=10)
    ax.set_axis_off()
    ax.get_legend().remove()

depths = range(1, 13)
trees = [grow(max_depth=depth) for depth in depths]
on_training = [tree.score(X, y) for tree in trees]
on_new = [tree.score(X_new, y_new) for tree in trees]
ax = figure.add_subplot(grid[3, :2])
ax.plot(depths, on_training, "o-", label="training rows")
ax.plot(depths, on_new, "o-", label="new rows")
ax.set(xlabel="max_depth", ylabel="accuracy")
ax.legend()
plot.tree(trees[1], ax=figure.add_subplot(grid[3, 2:])).set_title("max_depth=2", size=10)

if __name__ == "__main__":
    plt.show()
