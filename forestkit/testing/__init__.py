"""Checks that a plugin's own tests call. They need no test framework."""

from forestkit.testing._criterion import check_criterion
from forestkit.testing._loss import check_loss

__all__ = ["check_criterion", "check_loss"]
