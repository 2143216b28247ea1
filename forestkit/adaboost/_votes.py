"""What each kind of AdaBoost makes of a tree's leaves.

A rule gets each class's share of all weight in each leaf, as (n_leaves, n_classes). It returns the
tree's say, and votes that sum to zero in each leaf. A row's weight is then multiplied by
`exp(-learning_rate * say * vote)`, with the vote for its own class.
"""

from collections.abc import Callable

import numpy as np

from forestkit._typing import Floats
from forestkit.losses._links import kernels

# The share of the weight that each class is taken to have in every leaf, so that none is certain.
_SMOOTHING = 1e-5
# And this share of the leaf's own, with over two classes. Otherwise ruling out one class takes the
# weight off rows that are still confused with another.
_DOUBT = 0.05


def misclassified(mass: Floats) -> float:
    """The share of the weight outside each leaf's heaviest class."""
    return float(np.sort(mass, axis=1)[:, :-1].sum())


def _discrete(mass: Floats) -> tuple[float, Floats]:
    """SAMME: each leaf names one class, and the tree's error decides its say."""
    n_classes, error = mass.shape[1], misclassified(mass)
    say = kernels.log(np.array([(1 - error) / error * (n_classes - 1)]))[0] if error else 1.0
    return float(say), (np.arange(n_classes) == mass.argmax(axis=1, keepdims=True)) - 1 / n_classes


def _real(mass: Floats) -> tuple[float, Floats]:
    """SAMME.R: the votes that minimise the exponential loss in each leaf."""
    doubt = _DOUBT * mass.sum(axis=1, keepdims=True) if mass.shape[1] > 2 else 0
    logs = kernels.log(mass + doubt + _SMOOTHING)
    return 1.0, logs - logs.mean(axis=1, keepdims=True)


def _gentle(mass: Floats) -> tuple[float, Floats]:
    """The least-squares fit to 1 for a row's class, and an equal share of -1 for each other."""
    n_classes = mass.shape[1]
    return 1.0, (n_classes * mass / mass.sum(axis=1, keepdims=True) - 1) / max(n_classes - 1, 1)


ALGORITHMS: dict[str, Callable[[Floats], tuple[float, Floats]]] = {
    "discrete": _discrete,
    "real": _real,
    "gentle": _gentle,
}
