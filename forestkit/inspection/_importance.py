"""How much each column matters."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from forestkit._data.inputs import check_weights
from forestkit._parameters import (
    BOOLEAN,
    CALLABLE,
    NONE,
    RANDOM_STATE,
    check_arguments,
    instance,
    integer,
)
from forestkit._typing import RandomState
from forestkit.inspection._scoring import Score
from forestkit.inspection._shuffling import falls_of
from forestkit.inspection._subject import Subject, column_names, schema_of
from forestkit.tree._averaged import AveragedTrees
from forestkit.tree._model import normalised


def impurity_importance(model: Any) -> Bunch:
    """Each column's share of the gain of the splits, and how that varies from tree to tree.

    It is measured on the training rows, so it flatters columns with many values.

    Returns
    -------
    Bunch
        `feature_names`; `importances`, each tree's shares as (n_columns, n_trees); and their
        `importances_mean` and `importances_std`. The mean is `model.feature_importances_`: a
        booster's trees count by their gain, and AdaBoost's by their say.
    """
    schema, trees = schema_of(model), model._ensemble.trees
    gains = np.reshape([tree.feature_gains() for tree in trees], (-1, schema.n_features))
    gains = np.array([*map(schema.by_column, gains)]) if schema.lookups and trees else gains
    weights = gains.sum(axis=1)
    shares = gains[:, : schema.n_columns].T / np.where(weights, weights, 1)
    if isinstance(model, AveragedTrees) or hasattr(model, "estimator_weights_"):
        weights = (weights > 0) * getattr(model, "estimator_weights_", 1.0)
    mean = np.einsum("ct,t->c", shares, normalised(weights))
    variance = np.einsum("ct,t->c", (shares - mean[:, np.newaxis]) ** 2, normalised(weights))
    return Bunch(
        feature_names=column_names(model),
        importances=shares,
        importances_mean=mean,
        importances_std=np.sqrt(variance),
    )


def permutation_importance(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    out_of_bag: bool = False,
    scoring: Any = None,
    n_repeats: int = 5,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    **columns: ArrayLike,
) -> Bunch:
    """How far the model's score falls when each column is shuffled.

    Parameters
    ----------
    model : a fitted tree, forest or booster
    X, y : rows that the model has not seen, or with `out_of_bag`, those of its fit
    out_of_bag : bool, default=False
        Predict each training row of a forest by the trees that did not draw it.
    scoring : str or callable, default=None
        One of scikit-learn's scorers; by default the model's `score`.
    n_repeats : int, default=5
        How often each column is shuffled.
    sample_weight : array, default=None
        Weighs the rows in the score.
    offset : array, default=None
        For a booster that was fitted with one.
    random_state : int or RandomState, default=None
        Gives the shuffles of `sklearn.inspection.permutation_importance`.
    n_jobs : int, default=None
        The number of threads, if not the model's. The result does not depend on it.
    **columns : arrays
        Whatever else the scorer takes for each row, such as a ranker's `group`.

    Returns
    -------
    Bunch
        `feature_names`; `importances`, as (n_columns, n_repeats); and their
        `importances_mean` and `importances_std`.
    """
    check_arguments(
        out_of_bag=(out_of_bag, [BOOLEAN]),
        scoring=(scoring, [NONE, instance(str, "a scorer's name"), CALLABLE]),
        n_repeats=(n_repeats, [integer(1)]),
        random_state=(random_state, RANDOM_STATE),
    )
    subject = Subject(model, X, n_jobs, offset)
    if (weight := check_weights(sample_weight, subject.n_rows)) is not None:
        columns["sample_weight"] = weight
    score = Score(subject, X, y, scoring, columns, out_of_bag)
    importances = falls_of(subject, score, n_repeats, random_state)
    return Bunch(
        feature_names=column_names(model),
        importances=importances,
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
    )
