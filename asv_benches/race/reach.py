"""How many rounds it takes to reach LightGBM's best log loss. They are found off the clock."""

import numpy as np

from ..suite.data import held_out_error
from .boosters import ROUNDS, booster
from .contest import OURS, Case, Contestant

_STEP = 5
# Vector leaves make a round cheaper, and may need more of them.
_MOST_ROUNDS = {False: 2 * ROUNDS, True: 10 * ROUNDS}


def rounds_to_reach(case: Case) -> list[Contestant]:
    """Return LightGBM, and forestkit with each kind of leaf that gets there, at those rounds."""
    X = case.data.X_test

    def error(prediction: np.ndarray) -> float:
        return held_out_error(case.data, prediction, boosted=True)

    peer = case.fit(booster("lightgbm", {})).estimator
    goal, rounds = min(
        (error(peer.predict(X, num_iteration=n)), n) for n in range(_STEP, ROUNDS + 1, _STEP)
    )
    contestants = [booster("lightgbm", {"n_estimators": rounds})]
    for vector, most in _MOST_ROUNDS.items():
        model = case.fit(booster(OURS, {"vector_leaves": vector, "n_estimators": most})).estimator
        stages = enumerate(model.staged_predict_proba(X), 1)
        if rounds := next((n for n, prediction in stages if error(prediction) <= goal), 0):
            changes = {"vector_leaves": vector, "n_estimators": rounds}
            variant = f" {rounds} rounds" + vector * " of vector leaves"
            contestants.append(booster(OURS, changes, variant=variant))
    return contestants
