"""AdaBoost, one tree at a time, over any source of coded features."""

from typing import Any, NamedTuple

import numpy as np

from forestkit._engine import grow
from forestkit._engine.records import Limits
from forestkit._engine.sharing import share_histograms
from forestkit._native.threads import Team
from forestkit._plugin import Columns
from forestkit._typing import Floats, Integers
from forestkit.adaboost import _reweigh
from forestkit.adaboost._votes import ALGORITHMS, misclassified
from forestkit.criteria import Criterion, Gini, Newton
from forestkit.losses._links import kernels
from forestkit.tree import Tree
from forestkit.tree._statistics import row_bucketer, statistics_of


class Round(NamedTuple):
    tree: Tree
    """Its leaves hold scores to add up: a column for each class, or the log odds of two."""
    shares: Floats
    """Each class's share of each leaf's weight."""
    say: float
    error: float
    """The share of the weight that the tree, on its own, puts in the wrong class."""
    is_last: bool
    """Whether the tree is perfect or no better than chance, so that the next would be the same."""


class AdaBoostRounds:
    """Holds the rows' weights between trees. Rows without weight choose nothing, but get a leaf.

    `y` holds the classes 0 to `n_classes - 1`. If the features are binned as bytes, Gini on two
    classes uses histograms, and the whole team.
    """

    def __init__(
        self,
        source: "grow.Source",
        y: Integers,
        n_classes: int,
        weight: Floats | None,
        *,
        algorithm: str,
        criterion: Criterion,
        limits: Limits,
        team: Team,
        learning_rate: float = 1.0,
        columns: Columns | None = None,
        is_binned: bool = True,
    ) -> None:
        self.y, self.n_classes = np.ascontiguousarray(y, np.int32), n_classes
        self.vote, self.learning_rate = ALGORITHMS[algorithm], learning_rate
        self.n_features = source.n_columns
        self.weight = np.ones(len(y)) if weight is None else weight
        self.total_weight = self.weight.sum()
        self.active = None if self.weight.all() else self.weight > 0
        # What multiplies each row's weight. Its weighted mean stays at one.
        self.emphasis, self.signed_emphasis = np.ones(len(y)), 2.0 * self.y - 1
        self.bucketer: Any
        self.statistics = None
        fits_histograms = is_binned and source.fits_bytes and not limits.is_wide
        if fits_histograms and n_classes == 2 and type(criterion) is Gini:
            # Gini's impurity is half the variance of the signs, which histograms can add up.
            plan = grow.Plan(source, limits, share_histograms(source, limits, team.size), team)
            scorer = grow.Scorer(Newton(0.0))
            self.bucketer = grow.HistogramBucketer(plan, scorer, limits, weight, True, team)
        else:
            self.statistics = statistics_of(criterion, self.y[np.newaxis], weight, columns or {})
            self.bucketer = row_bucketer(source, grow.Scorer(criterion), limits, self.statistics)
        self.builder = grow.Builder(self.bucketer, team)

    def add_tree(self, key: int) -> Round:
        """Grow a tree on the present weights, and shift them to the rows that it gets wrong."""
        if self.statistics is None:
            self.bucketer.load(self.signed_emphasis, self.emphasis, 1, 1)
        else:
            self.bucketer.load(self.statistics, self.weight * self.emphasis)
        # A split must gain something, and nothing less can be told from zero.
        splits, gains, counts, levels, *_ = self.builder.grow(key, self.active, 1e-300, 0, True)
        leaves = self.builder.leaf_of_row
        mass = _reweigh.weigh_leaves(
            leaves, self.y, self.weight, self.emphasis, len(counts), self.n_classes
        )
        leaf_weights = mass.sum(axis=1)
        mass /= leaf_weights.sum()
        say, votes = self.vote(mass)
        say *= self.learning_rate
        votes *= say
        self._reweigh(leaves, mass, votes, leaf_weights.sum())
        values = votes[:, 1:] - votes[:, :1] if self.n_classes == 2 else votes
        gains = gains / 2 if self.statistics is None else gains
        tree = Tree(
            self.n_features,
            (values.shape[1],),
            splits,
            gains,
            counts,
            leaf_weights,
            values,
            levels=levels,
        )
        error = misclassified(mass)
        is_last = error == 0 or error > (1 - 1 / self.n_classes) * (1 - 1e-12)
        return Round(tree, mass / mass.sum(axis=1, keepdims=True), say, error, is_last)

    def scores(self, last: Round) -> Floats:
        """What the latest tree gives each row, with or without weight: (n_rows, n_values)."""
        return last.tree.values.take(self.builder.leaf_of_row, axis=0, mode="wrap")

    def _reweigh(self, leaves: Integers, mass: Floats, votes: Floats, total: float) -> None:
        # Relative to the largest that any row gets, no factor overflows at any learning rate.
        factors = kernels.exp(np.minimum(votes[mass > 0].min() - votes, 0))
        factors *= self.total_weight / (total * (factors * mass).sum())
        _reweigh.reweigh(leaves, self.y, factors, self.emphasis, self.signed_emphasis)
