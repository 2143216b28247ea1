"""Survival forests and Cox boosting for forestkit, on right-censored times."""

from forestkit_survival._cox import Cox
from forestkit_survival._curves import SurvivalCurves
from forestkit_survival._logrank import LogRank

__all__ = ["Cox", "LogRank", "SurvivalCurves"]
