"""What every estimator made of trees shares."""

import contextlib
from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from forestkit._data.inputs import check_features
from forestkit._engine import grow, predict
from forestkit._parameters import Rules, check_parameters
from forestkit._typing import Array, Floats, Integers, RandomState


def key_of(random_state: RandomState) -> int:
    """The key that all of a fit's random numbers derive from."""
    if isinstance(random_state, Integral):
        return grow.derive_key(int(random_state), 0)
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


def normalised(gains: Floats) -> Floats:
    return gains / gains.sum() if gains.any() else gains


class TreeModel(BaseEstimator):
    """An estimator whose fit leaves an ensemble of one or more trees."""

    _rules: ClassVar[Rules]
    _ensemble: "predict.Ensemble"
    n_features_in_: int
    n_jobs: int | None = 1

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_ensemble")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """All that scikit-learn lets `__init__` do, given its `locals()`."""
        vars(self).update({name: value for name, value in arguments.items() if name != "self"})

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the parameters. A fit that fails or is interrupted leaves the earlier one whole."""
        check_parameters(self, self._rules)
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fitted_ensemble(self) -> "predict.Ensemble":
        if not hasattr(self, "_ensemble"):
            check_is_fitted(self)
        return self._ensemble

    def _features(self, X: ArrayLike) -> Array:
        # The full check would take fifty times as long as predicting one row does.
        if self._ensemble.accepts(X) and not hasattr(self, "feature_names_in_"):
            return X  # type: ignore[return-value]
        return check_features(self, X)

    def _scores(self, X: ArrayLike) -> Floats:
        return self._fitted_ensemble().predict(self._features(X), self.n_jobs)

    def _leaf_ids(self, X: ArrayLike) -> Integers:
        ensemble = self._fitted_ensemble()
        leaves = ensemble.find_leaves(self._features(X), self.n_jobs)
        for column, tree in zip(leaves.T, ensemble.trees, strict=True):
            column[:] = tree.leaf_ids[column]
        return leaves
