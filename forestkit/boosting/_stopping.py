"""Early stopping on held-out rows."""

from forestkit._plugin import PluginError
from forestkit._typing import Floats, Integers
from forestkit.boosting._gradients import Gradients


class EarlyStopping:
    """Follows the validation loss, from the baseline's on."""

    def __init__(
        self, gradients: Gradients, rows: Integers, weight: Floats | None, patience: int, tol: float
    ) -> None:
        self.gradients, self.rows, self.patience, self.tol = gradients, rows, patience, tol
        self.objective = gradients.bind(rows, weight)
        self.losses: list[float] = []
        self.best_round = 0
        self.is_over()

    def is_over(self) -> bool:
        """Record the round just finished, and say whether patience has run out."""
        loss = float(self.objective.loss(self.gradients.raw_scores(self.rows)))
        if loss != loss:
            raise PluginError(f"{self.gradients.loss!r}.loss() returned NaN.")
        self.losses.append(loss)
        if loss < self.losses[self.best_round] - self.tol:
            self.best_round = len(self.losses) - 1
        return len(self.losses) - 1 - self.best_round >= self.patience
