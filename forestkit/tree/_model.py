"""What every estimator made of trees shares."""

import contextlib
from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest
from sklearn.utils.validation import check_is_fitted

from forestkit import criteria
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
    criterion: str | criteria.Criterion
    n_features_in_: int
    n_jobs: int | None = 1

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_ensemble")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def get_metadata_routing(self) -> MetadataRequest:
        """Return scikit-learn's routing, in which `fit` requests the columns that plugins need."""
        routing = super().get_metadata_routing()
        for name in self._columns():
            if name not in routing.fit.requests:
                routing.fit.add_request(param=name, alias=True)
        return routing

    def set_fit_request(self, **aliases: bool | str | None) -> Self:
        """Say how metadata routing passes `sample_weight` and the plugins' columns to `fit`."""
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError("This needs sklearn.set_config(enable_metadata_routing=True).")
        known = self.get_metadata_routing().fit.requests
        if unknown := sorted(set(aliases) - set(known)):
            raise TypeError(f"fit() takes {sorted(known)}, and not {unknown}.")
        # Without the plugins' default requests, which must not outlive a change of plugin.
        routing = super().get_metadata_routing()
        for name, alias in aliases.items():
            if alias != UNCHANGED:
                routing.fit.add_request(param=name, alias=alias)
        # Where scikit-learn's own setters keep it, and `clone` finds it.
        self._metadata_request = routing
        return self

    def _columns(self) -> tuple[str, ...]:
        return tuple(criteria.get(self.criterion).columns)

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """All that scikit-learn lets `__init__` do, given its `locals()`."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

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
