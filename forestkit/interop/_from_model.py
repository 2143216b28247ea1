"""Finds the reader for another library's model."""

from collections.abc import Iterable, Mapping
from typing import Any

from forestkit.interop._from_lightgbm import from_lightgbm
from forestkit.interop._from_sklearn import from_sklearn
from forestkit.interop._from_xgboost import from_xgboost


def from_model(model: Any, *, categories: Mapping[int | str, Iterable[Any]] | None = None) -> Any:
    """Return a forestkit estimator that predicts as another library's fitted model does.

    Parameters
    ----------
    model : a tree, forest or booster of scikit-learn, XGBoost or LightGBM
        An estimator, or a `Booster`.
    categories : dict, default=None
        For a model of XGBoost or LightGBM that does not record them: the categories of each
        categorical column, by its name or position, in the order of their codes.
    """
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "xgboost" in libraries:
        return from_xgboost(model, dict(categories or {}))
    if "lightgbm" in libraries:
        return from_lightgbm(model, dict(categories or {}))
    if categories is not None:
        raise ValueError("categories is only for models of XGBoost and LightGBM.")
    return from_sklearn(model)
