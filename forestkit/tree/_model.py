"""What every estimator made of trees shares."""

import contextlib
from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest
from sklearn.utils.validation import check_is_fitted

from forestkit import criteria
from forestkit._data.features import learn_features, read_features
from forestkit._data.schema import Schema
from forestkit._data.table import Table
from forestkit._engine import grow, predict
from forestkit._parameters import Rules, check_parameters
from forestkit._typing import Array, Floats, Integers, RandomState
from forestkit.tree._prediction import Method, add_tree, leaves_by_tree, run
from forestkit.tree._progress import Progress, reporting


def key_of(random_state: RandomState) -> int:
    """The key that all of a fit's random numbers derive from."""
    if isinstance(random_state, Integral):
        return grow.derive_key(int(random_state), 0)
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


def normalised(gains: Floats) -> Floats:
    return gains / gains.sum() if gains.any() else gains


class TreeModel(BaseEstimator, CallbackSupportMixin):
    """An estimator whose fit leaves an ensemble of one or more trees."""

    _rules: ClassVar[Rules]
    _ensemble: "predict.Ensemble"
    _schema: Schema
    categorical_features: Any
    criterion: str | criteria.Criterion
    n_features_in_: int
    n_jobs: int | None = 1

    def __copy__(self) -> Self:
        """Shallow, where `copy` would otherwise go through the pickled state."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_ensemble")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def is_categorical_(self) -> Array | None:
        """A mask of the categorical features, or None if there are none."""
        self._fitted_ensemble()
        mask = np.isin(np.arange(self.n_features_in_), list(self._schema.categories))
        return mask if mask.any() else None

    @property
    def categories_(self) -> list[Array | None]:
        """For each categorical feature, the values that the fit saw, in order; None for others."""
        self._fitted_ensemble()
        found = map(self._schema.categories.get, range(self.n_features_in_))
        return [None if values is None else np.fromiter(values, object) for values in found]

    def get_metadata_routing(self) -> MetadataRequest:
        """Return scikit-learn's routing, in which `fit` requests the columns that plugins need."""
        routing = super().get_metadata_routing()
        for name in self._columns():
            if routing.fit.requests.get(name) is None:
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
    def _fitting(self, X: Any, y: Any) -> Iterator[Progress]:
        """Check the parameters. A fit that fails or is interrupted leaves the earlier one whole."""
        check_parameters(self, self._rules)
        before = vars(self).copy()
        try:
            with reporting(self, X, y) as progress:
                yield progress
        except BaseException:
            self.__dict__ = before
            raise

    def _fitted_ensemble(self) -> "predict.Ensemble":
        if not hasattr(self, "_ensemble"):
            check_is_fitted(self)
        return self._ensemble

    def _as_member(self, member: Any, tree: Any) -> Any:
        """Make an unfitted tree estimator that of one of this model's trees."""
        member.n_features_in_, member.n_outputs_ = self.n_features_in_, 1
        member._schema = self._schema.unlabelled
        member._adopt([tree])
        return member

    def _learn_features(self, X: Any) -> Table:
        self._schema, table = learn_features(self, X)
        return table

    def _read_features(self, X: Any) -> Table | Array:
        ensemble, schema = self._fitted_ensemble(), self._schema
        # The full check would take fifty times as long as predicting one row does.
        if ensemble.accepts(X) and schema.labels is None and not schema.kinds:
            return X
        return read_features(self, schema, X)

    def _run(self, method: Method, X: Any) -> Array:
        features = self._read_features(X)
        return run(method, self._ensemble, self._schema, features, self.n_jobs)

    def _staged_sums(self, X: Any, trees_per_stage: int) -> Iterator[Floats]:
        return self._staged_sums_of(self._read_features(X), trees_per_stage)

    def _staged_sums_of(self, features: Table | Array, trees_per_stage: int) -> Iterator[Floats]:
        """The baseline plus the trees so far, after each stage. Each tree is walked once."""
        trees, output = self._ensemble.trees, 0
        total = np.repeat(self._ensemble.baseline[:, np.newaxis], len(features), axis=1)
        for i, leaves in enumerate(leaves_by_tree(trees, self._schema, features, self.n_jobs)):
            output = add_tree(total, output, trees[i], leaves)
            if (i + 1) % trees_per_stage == 0:
                yield total.T.copy()

    def _scores(self, X: ArrayLike) -> Floats:
        return self._scores_of(self._read_features(X))

    def _scores_of(self, features: Table | Array) -> Floats:
        return run(predict.Ensemble.predict, self._ensemble, self._schema, features, self.n_jobs)

    def _leaf_ids(self, X: ArrayLike) -> Integers:
        leaves = self._run(predict.Ensemble.find_leaves, X)
        for column, tree in zip(leaves.T, self._ensemble.trees, strict=True):
            column[:] = tree.leaf_ids[column]
        return leaves
