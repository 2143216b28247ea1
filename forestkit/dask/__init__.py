"""Boosting and forests for Dask arrays and dataframes. Needs the extra `dask`."""

from importlib.util import find_spec

if not (find_spec("dask") and find_spec("distributed")):
    raise ImportError("This needs Dask: pip install 'forestkit[dask]'.")

from forestkit.dask._estimators import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

__all__ = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRanker",
    "GradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
