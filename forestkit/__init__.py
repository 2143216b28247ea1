"""Decision trees, forests and gradient boosting that take your own criteria and losses."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from forestkit import criteria, inspection, losses
from forestkit._native.isa import instruction_set
from forestkit._plugin import PluginError
from forestkit.adaboost import AdaBoostClassifier
from forestkit.boosting import (
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)
from forestkit.cascade import CascadeClassifier
from forestkit.forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from forestkit.stacking import StackingClassifier, StackingRegressor
from forestkit.storage import ModelFileError, load, save
from forestkit.tree import DecisionTreeClassifier, DecisionTreeRegressor

__version__ = "0.1.0.dev0"

__all__ = [
    "AdaBoostClassifier",
    "CascadeClassifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRanker",
    "GradientBoostingRegressor",
    "ModelFileError",
    "PluginError",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "StackingClassifier",
    "StackingRegressor",
    "criteria",
    "get_include",
    "inspection",
    "instruction_set",
    "load",
    "losses",
    "save",
]


def get_include() -> str:
    """Return the folder of `forestkit_criterion.h`, for building compiled criteria."""
    return str(Path(__file__).with_name("include"))


def __getattr__(name: str) -> ModuleType:
    """These subpackages are imported on first use, as most programs need none of them."""
    if name in ("interop", "plot", "testing", "vision"):
        return import_module(f"forestkit.{name}")
    raise AttributeError(f"module 'forestkit' has no attribute {name!r}")
