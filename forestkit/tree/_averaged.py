"""Targets and predictions of the estimators that average their trees: forests, and a tree alone."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Tags

from forestkit import criteria
from forestkit._data.inputs import check_target, check_weights, encode_classes, with_class_weights
from forestkit._data.table import Table
from forestkit._engine import predict
from forestkit._parameters import NON_NEGATIVE, NONE, Rules, between, instance, integer, share
from forestkit._plugin import check_task
from forestkit._typing import Array, Floats
from forestkit.criteria import Criterion
from forestkit.tree._limits import LIMIT_RULES
from forestkit.tree._model import TreeModel, normalised
from forestkit.tree._tree import Tree

TREE_RULES: Rules = LIMIT_RULES | {
    "min_samples_split": [integer(2), share("(]")],
    "min_weight_fraction_leaf": [between(0, 0.5, "[]")],
    "min_impurity_decrease": [NON_NEGATIVE],
    "ccp_alpha": [between(0, np.inf, "[]")],
    "max_bins": [NONE, integer(2)],
}
CLASS_WEIGHTS = [NONE, instance((dict, list), "a dict or a list of dicts")]


class AveragedTrees(TreeModel):
    monotonic_cst: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the gain, averaged over the trees."""
        shares = [normalised(tree.feature_gains()) for tree in self._fitted_ensemble().trees]
        return normalised(self._schema.by_column(np.sum(shares, axis=0)))

    def _paths(self, X: ArrayLike) -> list[Any]:
        """For each tree, a sparse matrix of the nodes that each row passes."""
        leaves = self._leaf_ids(X)
        return list(map(Tree.paths_to, self._ensemble.trees, leaves.T))

    def _read(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Criterion, Table, Array, Floats | None]:
        """The criterion, the features, the target of each output, and the rows' weights."""
        criterion = clone(criteria.get(self.criterion))
        task = "classification" if isinstance(self, ClassifierMixin) else "regression"
        check_task(criterion, f"criterion {self.criterion!r}", task, type(self).__name__)
        features = self._learn_features(X)
        target = check_target(self, y, len(features), multi_output=True)
        self.n_outputs_ = len(target)
        weight = check_weights(sample_weight, len(features))
        return criterion, features, *self._read_target(target, weight)

    def _read_target(self, y: Array, weight: Floats | None) -> tuple[Array, Floats | None]:
        return y, weight

    def _predictions(self, scores: Floats) -> Array:
        raise NotImplementedError

    def _adopt(self, trees: list[Tree]) -> None:
        baseline = np.zeros(trees[0].values.shape[1])
        self._ensemble = predict.Ensemble(trees, baseline, self._schema.n_features, len(trees))

    def _clip_values(self, values: Floats, lower: Floats, upper: Floats) -> Floats:
        """Hold the leaves' last value within what monotone constraints allow."""
        return np.column_stack([values[:, :-1], values[:, -1].clip(lower, upper)])


class AveragedRegressor(RegressorMixin, AveragedTrees):
    def predict(self, X: ArrayLike) -> Floats:
        """Predict the target, with a column for each output if there are several."""
        return self._predictions(self._scores(X))

    def _predictions(self, scores: Floats) -> Floats:
        return scores.ravel() if scores.shape[1] == 1 else scores


class AveragedClassifier(ClassifierMixin, AveragedTrees):
    class_weight: Any
    _balances_sample_weight: ClassVar[bool]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict(self, X: ArrayLike) -> Array:
        """Predict the likeliest class, with a column for each output if there are several."""
        return self._predictions(self._scores(X))

    def predict_proba(self, X: ArrayLike) -> Floats | list[Floats]:
        """Predict each class's probability; for several outputs, as a list."""
        scores = self._scores(X)
        return scores if self.n_outputs_ == 1 else self._by_output(scores)

    def predict_log_proba(self, X: ArrayLike) -> Floats | list[Floats]:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            logs = np.log(self._scores(X))
        return logs if self.n_outputs_ == 1 else self._by_output(logs)

    def _by_output(self, scores: Floats) -> list[Floats]:
        return np.split(scores, np.cumsum(self.n_classes_)[:-1], axis=1)

    def _predictions(self, scores: Floats) -> Array:
        if self.n_outputs_ == 1:
            return self.classes_.take(scores.argmax(1))
        outputs = zip(self.classes_, self._by_output(scores), strict=True)
        return np.column_stack([classes.take(part.argmax(1)) for classes, part in outputs])

    def _read_target(self, y: Array, weight: Floats | None) -> tuple[Array, Floats | None]:
        classes, codes = encode_classes(y)
        self.classes_: Any = classes if len(y) > 1 else classes[0]
        self.n_classes_: Any = [len(names) for names in classes] if len(y) > 1 else len(classes[0])
        if self.monotonic_cst is not None and len(classes[0]) > 2:
            raise ValueError(f"monotonic_cst needs two classes, but y has {len(classes[0])}.")
        if self._weighs_classes_once():
            weight = with_class_weights(
                weight, self.class_weight, classes, codes, self._balances_sample_weight
            )
        return codes, weight

    def _weighs_classes_once(self) -> bool:
        return self.class_weight is not None

    def _adopt(self, trees: list[Tree]) -> None:
        widths = (self.n_classes_,) if self.n_outputs_ == 1 else tuple(self.n_classes_)
        if trees[0].widths != widths:
            raise ValueError(
                f"The criterion {self.criterion!r} must give a value for each of the "
                f"{self.n_classes_} classes, not {trees[0].widths}."
            )
        super()._adopt(trees)

    def _clip_values(self, values: Floats, lower: Floats, upper: Floats) -> Floats:
        values = super()._clip_values(values, lower, upper)
        values[:, :-1] = 1 - values[:, -1:]
        return values
