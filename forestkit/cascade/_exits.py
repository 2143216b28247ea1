"""Prediction that leaves each row at the first stage that rejects it."""

from typing import Any

import numpy as np

from forestkit._engine import predict
from forestkit._native.threads import Team, thread_count
from forestkit._typing import Array, Floats
from forestkit.cascade._stage import Stage

# A block stays in the cache from stage to stage, and is worth a round of calls.
_VALUES_PER_BLOCK = 1 << 19
_MIN_BLOCK_ROWS = 4096


class Exits:
    """A row's margin is its sum so far, less the threshold of the stage that it is in."""

    def __init__(self, stages: list[Stage], ensemble: "predict.Ensemble", sign: int) -> None:
        """`ensemble` has the trees of all stages in turn."""
        self.sign = sign
        trees, rises = iter(ensemble.trees), np.diff([0, *(stage.threshold for stage in stages)])
        self.stages = [
            predict.Ensemble([next(trees) for _ in stage.trees], [-rise], ensemble.n_features)
            for stage, rise in zip(stages, rises, strict=True)
        ]

    def predict(self, X: Array, n_jobs: int | None) -> Floats:
        """A column of scores, which have `sign` for the rows that pass all stages."""
        scores = self._decide(X, n_jobs)[:, np.newaxis]
        return scores if self.sign > 0 else -scores

    def _decide(self, X: Array, n_jobs: int | None) -> Floats:
        if not self.stages:
            return np.ones(len(X))
        if len(X) == 1:
            return self._decide_row(X)
        scores = np.empty(len(X))
        n_blocks = -(-len(X) // max(_VALUES_PER_BLOCK // X.shape[1], _MIN_BLOCK_ROWS))

        def decide_block(i: int) -> None:
            rows = slice(len(X) * i // n_blocks, len(X) * (i + 1) // n_blocks)
            self._decide_block(X[rows], scores[rows])

        with Team(min(thread_count(n_jobs), n_blocks)) as team:
            team.each(decide_block, n_blocks)
        return scores

    def _decide_block(self, X: Array, scores: Floats) -> None:
        margins, rows = self.stages[0].predict(X)[:, 0], None
        scores[:] = _score(margins, len(self.stages) - 1)
        for number, stage in enumerate(self.stages[1:], 2):
            if not len(passed := (margins > 0).nonzero()[0]):
                return
            rows = passed if rows is None else rows[passed]
            # `take` is the quicker, but would copy all of X first if it were not contiguous.
            left = X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]
            margins = margins[passed] + stage.predict(left)[:, 0]
            scores[rows] = _score(margins, len(self.stages) - number)

    def _decide_row(self, X: Array) -> Floats:
        """Work on arrays would take several times as long as the trees do."""
        margin, n_later = 0.0, len(self.stages)
        for stage in self.stages:
            margin, n_later = margin + stage.predict(X).item(), n_later - 1
            if margin <= 0:
                break
        return np.array([_score(margin, n_later)])


def _score(margin: Any, n_later_stages: int) -> Any:
    return margin / (1 + abs(margin)) - n_later_stages
