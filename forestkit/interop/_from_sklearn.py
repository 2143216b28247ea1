"""Reads scikit-learn's trees, forests and boosters."""

import copy
import dataclasses
from typing import Any

import numpy as np
from sklearn import dummy, ensemble, tree
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from forestkit._data.schema import Schema
from forestkit._data.values import is_missing
from forestkit._typing import Integers
from forestkit.adaboost import AdaBoostClassifier
from forestkit.adaboost._rounds import Round
from forestkit.interop._imported import adopt_schema, booster_of, loss_for, refusal, schema_for
from forestkit.interop._nodes import Nodes, set_bits, tree_of
from forestkit.interop._preorder import before_rounding
from forestkit.interop._twins import TWINS, shared_parameters
from forestkit.tree import Tree

_LOSSES = {
    name: name
    for name in (
        *("absolute_error", "exponential", "gamma", "huber"),
        *("log_loss", "poisson", "quantile", "squared_error"),
    )
}
_BITSET, _HASHED = 1, 2
"""Values of a node's `split_kind`."""
_MAX_HASHED_CATEGORIES = 1024
"""Each hashed split becomes a list of half of them."""


def from_sklearn(model: Any) -> Any:
    readers = {
        tuple(TWINS.values()): _averaged,
        (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor): _boosted,
        (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor): _binned,
        (ensemble.AdaBoostClassifier,): _voted,
    }
    for kinds, read in readers.items():
        if isinstance(model, kinds):
            check_is_fitted(model)
            return read(model, _schema(model))
    raise TypeError(
        "from_model takes a tree, forest or booster of scikit-learn, XGBoost or LightGBM, and got "
        f"{type(model).__name__}. Of a pipeline or a search, pass the fitted model that it holds."
    )


def _schema(model: Any) -> Schema:
    named = {}
    if getattr(model, "is_categorical_", None) is not None:
        encoder = model._preprocessor.transformers_[0][1]
        columns = np.flatnonzero(model.is_categorical_).tolist()
        for column, values in zip(columns, encoder.categories_, strict=True):
            # None is a category there, which a missing value cannot be here.
            if any(is_missing(v) and not isinstance(v, float) for v in values.tolist()):
                raise refusal(model, f"column {column} has None as a category, beside NaN")
            named[column] = [value for value in values.tolist() if not is_missing(value)]
    labels = model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None
    return schema_for([], model.n_features_in_, labels, named)


def _nodes(member: Any, schema: Schema) -> Nodes:
    source = member.tree_
    left, right, sets = source.children_left, source.children_right, {}
    if schema.categories:
        bitsets = source.__getstate__()["nodes"]["left_cat_bitset"]
        for node in np.flatnonzero(source.split_kind == _BITSET).tolist():
            sets[node] = set_bits(bitsets[node])
        for node in np.flatnonzero(source.split_kind == _HASHED).tolist():
            if (n := len(schema.categories[source.feature[node]])) > _MAX_HASHED_CATEGORIES:
                raise refusal(member, f"it hashes over {_MAX_HASHED_CATEGORIES} categories")
            sets[node] = _hashed_left(bitsets[node, 0], n)
    values = source.value.reshape(source.node_count, -1)
    if source.n_outputs > 1:
        is_used = np.arange(source.max_n_classes) < source.n_classes[:, np.newaxis]
        values = values[:, is_used.ravel()]
    impurity, weights = source.impurity, source.weighted_n_node_samples
    mass = impurity * weights
    return Nodes(
        left,
        right,
        source.feature,
        before_rounding(source.threshold),
        source.missing_go_to_left,
        sets,
        values,
        source.n_node_samples,
        weights,
        mass - mass[left] - mass[right],
        impurity,
    )


def _hashed_left(seed: np.uint32, n_categories: int) -> Integers:
    """A random split sends a category left if the lowbias32 hash of its seeded code is odd."""
    bits = np.arange(n_categories, dtype=np.uint32) ^ seed
    bits = (bits ^ bits >> 16) * np.uint32(0x7FEB352D)
    bits = (bits ^ bits >> 15) * np.uint32(0x846CA68B)
    return np.flatnonzero((bits ^ bits >> 16) & 1)


def _tree(member: Any, schema: Schema) -> Tree:
    return tree_of(_nodes(member, schema), schema, tuple(member.tree_.n_classes.tolist()))


def _averaged(model: Any, schema: Schema) -> Any:
    kind = next(ours for ours, theirs in TWINS.items() if isinstance(model, theirs))
    result = kind(**shared_parameters(model, kind))
    adopt_schema(result, schema, model.n_outputs_)
    if is_classifier(model):
        result.classes_ = copy.deepcopy(model.classes_)
        result.n_classes_ = np.array(model.n_classes_).tolist()
    if hasattr(model, "tree_"):
        result.max_features_, result.ccp_alpha_ = int(model.max_features_), model.ccp_alpha
        result._adopt([_tree(model, schema)])
        return result
    result.estimator_ = result._tree_class(splitter=result._splitter, **result._tree_parameters())
    result._key, result._n_grown = 0, len(model.estimators_)
    # Which rows a tree drew does not come along.
    result.estimators_ = [
        result._member(
            _tree(member, schema), max_features_=int(member.max_features_), _bag=range(0)
        )
        for member in model.estimators_
    ]
    result._adopt_members()
    return result


def _boosted(model: Any, schema: Schema) -> Any:
    start = model.init_
    is_dummy = isinstance(start, dummy.DummyRegressor | dummy.DummyClassifier)
    if not (start == "zero" or (is_dummy and start.strategy != "stratified")):
        raise refusal(model, f"it starts from the predictions of init={start!r}")
    baseline = model._raw_predict_init(np.zeros((1, schema.n_columns)))[0].astype(np.float64)
    trees = [_nodes(member, schema) for member in model.estimators_.ravel()]
    shrunk = [nodes._replace(values=nodes.values * model.learning_rate) for nodes in trees]
    loss = loss_for(model, model.loss, _LOSSES, level=getattr(model, "alpha", None))
    return booster_of(model, schema, shrunk, baseline, loss, len(model.estimators_))


def _binned(model: Any, schema: Schema) -> Any:
    # Its trees number the categorical columns first.
    columns = np.argsort([i not in schema.categories for i in range(schema.n_columns)], stable=True)
    trees = []
    for predictor in (predictor for stage in model._predictors for predictor in stage):
        nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets
        on_set = np.flatnonzero(nodes["is_categorical"] > nodes["is_leaf"]).tolist()
        trees.append(
            Nodes(
                np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.intp)),
                nodes["right"],
                columns[nodes["feature_idx"]],
                nodes["num_threshold"],
                nodes["missing_go_to_left"],
                {node: set_bits(bitsets[nodes["bitset_idx"][node]]) for node in on_set},
                nodes["value"][:, np.newaxis],
                nodes["count"],
                nodes["count"],
                nodes["gain"],
            )
        )
    loss = loss_for(model, model.loss, _LOSSES, level=getattr(model, "quantile", None))
    baseline = model._baseline_prediction.ravel().astype(np.float64)
    return booster_of(model, schema, trees, baseline, loss, model.n_iter_)


def _voted(model: Any, schema: Schema) -> Any:
    result = AdaBoostClassifier(**shared_parameters(model, AdaBoostClassifier))
    adopt_schema(result, schema, 1)
    result.classes_, result.n_classes_ = model.classes_.copy(), int(model.n_classes_)
    votes = np.eye(result.n_classes_) - 1 / result.n_classes_
    votes = np.diff(votes) if result.n_classes_ == 2 else votes
    rounds = []
    for i, member in enumerate(model.estimators_):
        is_tree = isinstance(member, tree.DecisionTreeClassifier)
        if not is_tree or getattr(member, "is_categorical_", None) is not None:
            raise refusal(model, f"its estimator {member!r} is not a tree on numbers")
        shares, say = _tree(member, schema), model.estimator_weights_[i]
        values = say * votes[shares.values.argmax(axis=1)]
        voter = dataclasses.replace(shares, widths=values.shape[1:], values=values)
        rounds.append(Round(voter, shares.values, say, model.estimator_errors_[i], False))
    result.__dict__.update(result._attributes(rounds))
    return result
