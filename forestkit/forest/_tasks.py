"""What regression and classification each add to a forest."""

from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score

from forestkit._data.inputs import weigh_classes
from forestkit._parameters import Rules, between, one_of
from forestkit._typing import Array, Floats
from forestkit.forest._forest import Forest
from forestkit.forest._quantiles import LeafTargets
from forestkit.tree import DecisionTreeClassifier, DecisionTreeRegressor
from forestkit.tree._averaged import CLASS_WEIGHTS, AveragedClassifier, AveragedRegressor


class ForestRegressor(AveragedRegressor, Forest):
    _tree_class = DecisionTreeRegressor

    def predict_quantiles(self, X: ArrayLike, quantiles: ArrayLike = 0.5) -> Floats:
        """Predict quantiles of the target, after a fit with `keep_targets=True`.

        The result has a row for each row, then an axis for the outputs if there are several, and
        last one for the quantiles if those are a list.
        """
        self._fitted_ensemble()
        if self._leaf_targets is None:
            raise ValueError("Quantiles need all trees to be fitted with keep_targets=True.")
        levels = np.asarray(quantiles)
        is_numbers = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size
        if not (is_numbers and 0 <= levels.min() <= levels.max() <= 1):
            raise ValueError(f"quantiles must be numbers in [0, 1], got {quantiles!r}.")
        found = self._run(partial(self._leaf_targets.quantiles, levels.ravel().astype(float)), X)
        outputs = (self.n_outputs_,) if self.n_outputs_ > 1 else ()
        return found.reshape(len(found), *outputs, *levels.shape)

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> Floats:
        """Predict the two quantiles that have this share of the target between them."""
        if not between(0, 1, "(]").accepts(coverage):
            raise ValueError(f"coverage must be a number in (0, 1], got {coverage!r}.")
        return self.predict_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])

    def _adopt_members(self) -> None:
        super()._adopt_members()
        self.__dict__.pop("_leaf_targets", None)

    @cached_property
    def _leaf_targets(self) -> LeafTargets | None:
        rosters = [member._roster for member in self._adopted if hasattr(member, "_roster")]
        return LeafTargets(rosters) if len(rosters) == len(self._adopted) else None

    def _keep_out_of_bag(self, scores: Floats) -> None:
        self.oob_prediction_ = self._predictions(scores)

    def _default_metric(self, y: Array, predictions: Array) -> float:
        return r2_score(y, predictions)


class ForestClassifier(AveragedClassifier, Forest):
    _rules: ClassVar[Rules] = Forest._rules | {
        "class_weight": [*CLASS_WEIGHTS, one_of("balanced", "balanced_subsample")]
    }
    _tree_class = DecisionTreeClassifier
    _balances_sample_weight = True

    def _weighs_classes_once(self) -> bool:
        return self.class_weight is not None and not self._balances_bags()

    def _balances_bags(self) -> bool:
        return self.bootstrap and self.class_weight == "balanced_subsample"

    def _weigh_bag(self, counts: Floats, y: Array) -> Floats:
        if not self._balances_bags():
            return counts
        return counts * weigh_classes("balanced", self._classes_by_output(), y, counts)

    def _classes_by_output(self) -> list[Array]:
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _keep_out_of_bag(self, scores: Floats) -> None:
        shares = np.zeros((len(scores), np.max(self.n_classes_), self.n_outputs_))
        for output, part in enumerate(self._by_output(scores)):
            shares[:, : part.shape[1], output] = part
        self.oob_decision_function_ = shares[:, :, 0] if self.n_outputs_ == 1 else shares

    def _decoded(self, y: Array) -> Array:
        return np.stack(list(map(np.take, self._classes_by_output(), y)))

    def _default_metric(self, y: Array, predictions: Array) -> float:
        return float((y == predictions).reshape(len(y), -1).all(axis=1).mean())
