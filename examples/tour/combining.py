"""A soft vote, and why a stack must learn from predictions out of fold."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression

from forestkit import DecisionTreeClassifier, RandomForestClassifier, StackingClassifier


def draw(n, seed):
    """Part of the signal is a slope over many columns, and part is a ring on two."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 14))
    return X, X[:, 2:].sum(axis=1) + np.where(np.hypot(X[:, 0], X[:, 1]) < 1.2, 2, -2) > 0


(X, y), (X_new, y_new) = draw(1000, 0), draw(4000, 1)
linear = LogisticRegression()
forest = RandomForestClassifier(50, max_features=0.5, random_state=0)
members = [("linear", linear), ("forest", forest)]
models = {name: member.fit(X, y) for name, member in members}
models["soft vote"] = VotingClassifier(members, voting="soft").fit(X, y)
members = [*members, ("tree", DecisionTreeClassifier(random_state=0).fit(X, y))]
# "prefit" shows the final model what the members predict for rows that they have already seen.
stacks = {
    "stack, in sample": StackingClassifier(members, cv="prefit").fit(X, y),
    "stack, out of fold": StackingClassifier(members, cv=5).fit(X, y),
}
errors = {name: 1 - model.score(X_new, y_new) for name, model in (models | stacks).items()}
says = {name: stack.final_estimator_.coef_[0] for name, stack in stacks.items()}

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3), layout="constrained")
bars = left.barh(list(errors), list(errors.values()), color=["C0", "C1", "0.6", "0.6", "0.6"])
left.bar_label(bars, fmt="{:.1%}", padding=-40, color="white")
left.set(xlabel="error rate on new rows", xticks=[])
left.invert_yaxis()
for i, (name, _) in enumerate(members):
    right.bar(np.arange(2) + 0.28 * (i - 1), [say[i] for say in says.values()], 0.26, label=name)
right.axhline(0, color="0.3", lw=0.5)
right.set_xticks(range(2), list(says))
right.set_ylabel("weight in the final model")
right.legend()

if __name__ == "__main__":
    plt.show()
