"""A cascade for tables."""

import functools
import itertools
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from forestkit._data.inputs import check_columns, check_target, check_weights, encode_classes
from forestkit._data.table import Table
from forestkit._engine import predict
from forestkit._native.threads import Team, thread_count
from forestkit._parameters import Rules, integer
from forestkit._typing import Array, Floats, Integers, RandomState
from forestkit.cascade._exits import Exits
from forestkit.cascade._stage import Stage
from forestkit.cascade._survivors import Survivors
from forestkit.cascade._trainer import Cascade
from forestkit.criteria import Criterion
from forestkit.losses import Loss
from forestkit.tree._limits import LIMIT_RULES
from forestkit.tree._model import TreeModel, normalised
from forestkit.tree._prediction import run

if TYPE_CHECKING:
    from forestkit._engine._predict import Ensemble


class CascadeClassifier(ClassifierMixin, Cascade, TreeModel):
    """Finds a rare class with stages of boosted trees, so that most rows need only the first few.

    Each stage adds its trees to the sum of the earlier ones, and rejects rows whose sum is low.

    Parameters
    ----------
    recall : float, default=0.95
        The share of new positives that all stages together are to let through. Thresholds are set
        on held-out rows, low enough for this to hold in about nine fits of ten.
    pass_rate : float, default=0.25
        A stage is finished once it lets through no more than this share of its negatives.
    n_stages : int, default=5
        The most stages. Each has an equal share of the positives that may be missed.
    n_estimators : int, default=200
        The most trees in a stage. One that needs more, or stops improving, is the last. It takes
        the shares left, and keeps only as many trees as help on the held-out rows.
    algorithm : "auto", "gradient", "discrete", "real" or "gentle", default="auto"
        Gradient boosting, or a kind of AdaBoost. "auto" is "gentle" for a classification
        criterion, and else "gradient".
    criterion : str, Criterion or None, default=None
        Chooses the splits: "newton" for gradient boosting and "gini" for AdaBoost, unless given.
    loss : str, Loss or None, default=None
        For gradient boosting: "log_loss", unless given.
    validation_fraction : float, default=0.25
        The share of each class that is held out, to set the thresholds.
    pos_label : label or None, default=None
        The class to find. None is the one with fewer rows, or the second if they tie.
    **others
        As in `GradientBoostingClassifier`.

    Attributes
    ----------
    stages_ : list of Stage
        Each has its `size`, `recall` and `pass_rate`, and its `trees` and `threshold`.
    pos_label_ : label
        The class that passes the stages.
    """

    _rules: ClassVar[Rules] = {**LIMIT_RULES, **Cascade._cascade_rules, "max_bins": [integer(2)]}
    _usual_algorithm = "gradient"
    monotonic_cst = None
    max_bins: int
    pos_label: Any
    stages_: list[Stage]

    def __init__(
        self,
        *,
        recall: float = 0.95,
        pass_rate: float = 0.25,
        n_stages: int = 5,
        n_estimators: int = 200,
        algorithm: str = "auto",
        criterion: str | Criterion | None = None,
        loss: str | Loss | None = None,
        learning_rate: float = 0.2,
        max_leaf_nodes: int | None = 16,
        max_depth: int | None = None,
        min_samples_leaf: float = 10,
        max_features: float | str | None = 1.0,
        max_bins: int = 255,
        validation_fraction: float = 0.25,
        pos_label: Any = None,
        categorical_features: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> Self:
        """Grow the stages. `columns` are the extra per-row arrays that the plugins declare."""
        with self._fitting(X, y) as progress:
            table = self._learn_features(X)
            target = check_target(self, y, len(table), multi_output=False)
            weight = check_weights(sample_weight, len(table))
            weight = np.ones(len(table)) if weight is None else weight
            checked = check_columns(columns, self._columns(), len(table))
            is_positive = self._read_target(target, weight)
            with Team(thread_count(self.n_jobs)) as team:
                rows = Survivors(self, table, is_positive, weight, checked, team)
                self._keep([])
                self._add_stages([], rows, team, progress, self._keep)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return scores that are above zero for the second class.

        For `pos_label_`, each stage that a row fell short of the end takes 1 off, and its margin in
        the last stage that it reached adds between -1 and 1.
        """
        return self._scores(X).ravel()

    def predict(self, X: ArrayLike) -> Array:
        """Predict `pos_label_` for the rows that pass every stage."""
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if self._positive else scores >= 0)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the gain of all splits."""
        gains = (tree.feature_gains() for tree in self._fitted_ensemble().trees)
        return normalised(sum(gains, np.zeros(self.n_features_in_)))

    @functools.cached_property
    def _exits(self) -> Exits:
        return self._exits_of(self._ensemble)

    def _exits_of(self, ensemble: "Ensemble") -> Exits:
        return Exits(self.stages_, ensemble, 1 if self._positive else -1)

    def _scores_of(self, features: Table | Array) -> Floats:
        # Sparse input comes with a copy of the trees, on the columns that they use.
        exits_of = functools.cache(self._exits_of)

        def decide(own: "Ensemble", block: Array, n_jobs: int | None) -> Floats:
            return (self._exits if own is self._ensemble else exits_of(own)).predict(block, n_jobs)

        return run(decide, self._ensemble, self._schema, features, self.n_jobs)

    def _columns(self) -> tuple[str, ...]:
        return self._recipe().columns

    def _read_target(self, y: Array, weight: Floats) -> Integers:
        (self.classes_,), (codes,) = encode_classes(y)
        labels = self.classes_.tolist()
        if len(labels) > 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(labels)} classes."
            )
        if self.pos_label is not None and self.pos_label not in labels:
            raise ValueError(f"pos_label is {self.pos_label!r}, but y holds {labels}.")
        counts = np.bincount(codes[weight > 0], minlength=len(labels))
        if not counts.all() or len(labels) == 1:
            # No stage can be trained, so every row passes.
            self._positive = int(counts.argmax())
        elif self.pos_label is None:
            self._positive = int(counts[1] <= counts[0])
        else:
            self._positive = labels.index(self.pos_label)
        self.pos_label_ = self.classes_[self._positive]
        return (codes == self._positive).astype(np.intp)

    def _keep(self, stages: list[Stage]) -> dict[str, Any]:
        trees = list(itertools.chain.from_iterable(stage.trees for stage in stages))
        ensemble = predict.Ensemble(trees, [0.0], self.n_features_in_)
        fitted = {"stages_": stages, "_ensemble": ensemble}
        self.__dict__.update(fitted)
        self._exits = self._exits_of(ensemble)
        return fitted
