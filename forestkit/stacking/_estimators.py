"""The stacking estimators. Their parameters, tags and routing are scikit-learn's own."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import ensemble, get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, clone, is_classifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import check_cv
from sklearn.utils import Bunch, _safe_indexing, check_array, column_or_1d, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from forestkit._data.inputs import as_array
from forestkit._parameters import BOOLEAN, N_JOBS, Rules, check_parameters, integer, one_of
from forestkit._typing import Array, Floats
from forestkit.stacking import _held_out
from forestkit.tree._folds import checked_folds

_METHODS = ("predict_proba", "decision_function", "predict")


def _final_has(method: str) -> Callable[["_Stacking"], bool]:
    return lambda stack: hasattr(vars(stack).get("final_estimator_", stack._final()), method)


def _only(name: str, params: dict[str, Any]) -> dict[str, Any]:
    return {name: params[name]} if name in params else {}


def _beside(X: Any, columns: Floats, names: list[str]) -> Any:
    """The predictions and then X. A dataframe stays one if an array would lose its categories."""
    if sparse.issparse(X):
        return sparse.hstack([columns, X], format=X.format)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return np.hstack([columns, X])
    if all(kind.is_numeric() or kind == nw.Boolean for kind in frame.schema.values()):
        return np.hstack([columns, frame.select(nw.all().cast(nw.Float64)).to_numpy()])
    own = nw.from_numpy(columns, names, backend=frame.implementation)
    frame = nw.maybe_reset_index(frame).rename({name: str(name) for name in frame.columns})
    return nw.concat([own, frame], how="horizontal").to_native()


class _Stacking(BaseEstimator):
    _rules: ClassVar[Rules] = {
        "stack_method": [one_of("auto", *_METHODS)],
        "n_jobs": N_JOBS,
        "passthrough": [BOOLEAN],
        "verbose": [BOOLEAN, integer(0)],
    }
    _default_final: ClassVar[type]
    _codes: Array | None = None
    _first_classes: Array | None
    estimators: list[tuple[str, Any]]
    final_estimator: Any
    cv: Any
    stack_method: str
    n_jobs: int | None
    passthrough: bool
    verbose: int

    def fit(self, X: Any, y: ArrayLike, **params: Any) -> Self:
        """Fit the estimators on all rows, and the final one on their held-out predictions.

        `params` may hold `sample_weight` and the `groups` of `cv`, or anything that is routed.
        """
        before = vars(self).copy()
        try:
            self._fit(X, y, params)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def transform(self, X: Any) -> Any:
        """Return what the final estimator sees: the estimators' predictions, side by side."""
        return self._second_features(X)

    @available_if(_final_has("predict"))
    def predict(self, X: Any, **params: Any) -> Array:
        """Predict with the final estimator, which gets `params`."""
        features = self._second_features(X)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "predict", **params).final_estimator_.predict
        return self._decode(self.final_estimator_.predict(features, **params))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of `transform`."""
        check_is_fitted(self)
        # This checks the names against those of the fit, and makes them up if there are none.
        inputs = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array([*self._column_names, *(inputs if self.passthrough else ())], object)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing to the estimators, and to `cv`."""
        to_split = MethodMapping().add(caller="fit", callee="split")
        splitter = self.cv if hasattr(self.cv, "get_n_splits") else None
        return super().get_metadata_routing().add(splitter=splitter, method_mapping=to_split)

    def _fit(self, X: Any, y: ArrayLike, params: dict[str, Any]) -> None:
        check_parameters(self, self._rules)
        if y is None:
            raise ValueError("Stacking requires y to be passed, but the target y is None.")
        members = self._members()
        self.final_estimator_ = clone(self._final())
        kind = get_tags(self).estimator_type
        for estimator in [
            self.final_estimator_,
            *([] if kind == "classifier" else members.values()),
        ]:
            if get_tags(estimator).estimator_type != kind:
                raise ValueError(f"The estimator {type(estimator).__name__} should be a {kind}.")
        self.stack_method_ = [self._method_of(*member) for member in members.items()]
        params = {name: value for name, value in params.items() if value is not None}
        routed, split_params = self._route(members, params)
        features, target = indexable(X, self._encode(y))
        self._first_classes = self._codes
        if isinstance(self.cv, str) and self.cv == "prefit":
            self._first_classes = None if self._codes is None else self.classes_
            self.estimators_ = list(members.values())
            for estimator in self.estimators_:
                check_is_fitted(estimator)
            parts = self._predict_parts(X)
        else:
            parts = self._fit_first(list(members.values()), features, target, routed, split_params)
        self._describe(list(members), parts)
        columns = np.hstack(parts)
        rows = np.flatnonzero(~np.isnan(columns).any(axis=1))
        second = _beside(X, columns, self._column_names) if self.passthrough else columns
        weight = _held_out.take_rows(_only("sample_weight", params), rows, len(target))
        self.final_estimator_.fit(_safe_indexing(*indexable(second), rows), target[rows], **weight)

    def _fit_first(
        self,
        estimators: list[Any],
        X: Any,
        y: Array,
        routed: list[dict[str, Any]],
        split_params: dict[str, Any],
    ) -> list[Floats]:
        """Fit the estimators, and return each one's columns, with NaN in the rows that lack one."""
        parallel = Parallel(n_jobs=self.n_jobs, verbose=self.verbose)
        jobs = [
            (estimator, method, X, y, params)
            for estimator, method, params in zip(
                estimators, self.stack_method_, routed, strict=True
            )
        ]
        results = parallel(delayed(_held_out.fit_whole)(*job, self.cv is None) for job in jobs)
        self.estimators_, parts = map(list, zip(*results, strict=True))
        if lacking := [i for i, part in enumerate(parts) if part is None]:
            cv = check_cv(self.cv, y, classifier=is_classifier(self))
            folds = checked_folds(cv.split(X, y, **split_params), len(y))
            by_fold = iter(
                parallel(
                    delayed(_held_out.predict_fold)(*jobs[i], fold, self._codes)
                    for i in lacking
                    for fold in folds
                )
            )
            for i in lacking:
                labels = self.stack_method_[i] == "predict" and is_classifier(estimators[i])
                own = [next(by_fold) for _ in folds]
                parts[i] = _held_out.join_folds(folds, own, len(y), average=not labels)
        return parts

    def _members(self) -> dict[str, Any]:
        """The estimators that are not dropped, by name."""
        pairs = self.estimators if isinstance(self.estimators, list) else []
        if not pairs or not all(isinstance(p, tuple | list) and len(p) == 2 for p in pairs):
            raise ValueError("estimators must be a non-empty list of (name, estimator) tuples.")
        names, taken = [name for name, _ in pairs], self.get_params(deep=False)
        if len(set(names)) < len(names) or any("__" in name or name in taken for name in names):
            raise ValueError(
                f"The names of estimators must be unique, hold no '__' and differ from those of "
                f"the parameters, got {names}."
            )
        if members := {name: estimator for name, estimator in pairs if estimator != "drop"}:
            return members
        raise ValueError("All estimators are dropped. At least one is required.")

    def _final(self) -> Any:
        return self._default_final() if self.final_estimator is None else self.final_estimator

    def _method_of(self, name: str, estimator: Any) -> str:
        for method in _METHODS if self.stack_method == "auto" else [self.stack_method]:
            if hasattr(estimator, method):
                return method
        raise ValueError(f"Underlying estimator {name} does not implement the method {method}.")

    def _route(
        self, members: dict[str, Any], params: dict[str, Any]
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """The arguments of each estimator's `fit`, and those of `split`."""
        if "groups" in params and (self.cv is None or isinstance(self.cv, Integral)):
            raise ValueError("groups needs a cv that keeps them apart, such as GroupKFold().")
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            return [dict(routed[name].fit) for name in members], dict(routed.splitter.split)
        if unknown := sorted(params.keys() - {"sample_weight", "groups"}):
            raise ValueError(
                f"Passing {unknown} to fit needs sklearn.set_config(enable_metadata_routing=True)."
            )
        return [_only("sample_weight", params)] * len(members), _only("groups", params)

    def _describe(self, names: list[str], parts: list[Floats]) -> None:
        fitted = dict(zip(names, self.estimators_, strict=True))
        self.named_estimators_ = Bunch(**dict(self.estimators) | fitted)
        self.__dict__.pop("feature_names_in_", None)
        for estimator in self.estimators_:
            if hasattr(estimator, "feature_names_in_"):
                self.feature_names_in_ = estimator.feature_names_in_
        self._column_names = [
            f"{type(self).__name__.lower()}_{name}{i if part.shape[1] > 1 else ''}"
            for name, part in zip(names, parts, strict=True)
            for i in range(part.shape[1])
        ]

    def _predict_parts(self, X: Any) -> list[Floats]:
        return [
            _held_out.predict_columns(estimator, method, X, self._first_classes)
            for estimator, method in zip(self.estimators_, self.stack_method_, strict=True)
        ]

    def _second_features(self, X: Any) -> Any:
        check_is_fitted(self)
        columns = np.hstack(self._predict_parts(X))
        return _beside(X, columns, self._column_names) if self.passthrough else columns

    def _encode(self, y: ArrayLike) -> Array:
        return column_or_1d(y, warn=True)

    def _decode(self, prediction: Array) -> Array:
        return prediction


class StackingRegressor(_Stacking, ensemble.StackingRegressor):
    """Combines regressors through a final one, `RidgeCV` by default.

    It takes the parameters of `StackingClassifier`, except `stack_method`.
    """

    _default_final = RidgeCV


class StackingClassifier(_Stacking, ensemble.StackingClassifier):
    """Combines estimators through a final classifier, which learns from held-out predictions.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The first stage. An estimator may be "drop".
    final_estimator : classifier, default=None
        The second stage; None is `LogisticRegression()`.
    cv : int, splitter, iterable of splits or "prefit", default=None
        How rows are held out. None is out-of-bag for forestkit's forests that draw rows with equal
        weight, and five folds for other estimators. Rows that no split tests are left out of the
        second stage. "prefit" takes the estimators as they are; they must have been fitted on
        other rows.
    stack_method : "auto", "predict_proba", "decision_function" or "predict", default="auto"
        What each estimator is asked for; "auto" is the first of these that it has.
    n_jobs : int, default=None
        How many fits run at once, through joblib. None is one, which may use its own threads.
    passthrough : bool, default=False
        Whether the second stage also sees X.
    verbose : int, default=0
        joblib's verbosity.
    """

    _default_final = LogisticRegression

    @available_if(_final_has("predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """Predict each class's probability, or each label's if a row may have several."""
        return self._scores("predict_proba", X)

    @available_if(_final_has("decision_function"))
    def decision_function(self, X: Any) -> Floats:
        """Return the final estimator's scores."""
        return self._scores("decision_function", X)

    def _scores(self, method: str, X: Any) -> Floats:
        features = self._second_features(X)
        if self._codes is None:
            return _held_out.predict_columns(self.final_estimator_, method, features, None)
        scores = getattr(self.final_estimator_, method)(features)
        return _held_out.for_all_classes(self.final_estimator_, method, scores, self._codes)

    def _encode(self, y: ArrayLike) -> Array:
        """As 0, 1 and so on, which is all that some libraries' classifiers take."""
        labels = check_array(as_array(y), dtype=None, ensure_2d=False, input_name="y")
        check_classification_targets(labels)
        self.classes_: Any
        if type_of_target(labels) == "multilabel-indicator":
            self.classes_, self._codes = [np.unique(column) for column in labels.T], None
            return np.column_stack(list(map(np.searchsorted, self.classes_, labels.T)))
        self.classes_, codes = np.unique(column_or_1d(labels, warn=True), return_inverse=True)
        self._codes = np.arange(len(self.classes_))
        return codes

    def _decode(self, prediction: Array) -> Array:
        if self._codes is None:
            return np.column_stack(list(map(np.take, self.classes_, prediction.T)))
        return self.classes_.take(prediction)
