"""What "auto" stands for. `docs/boosting.md` has the rules as a table."""

from typing import Any, NamedTuple

import numpy as np

from forestkit._plugin import overrides
from forestkit._typing import Floats
from forestkit.boosting._target_statistics import summarised_columns
from forestkit.losses import PointwiseLoss

# With fewer rows, none can be spared for validation.
_TINY = 80
# With fewer, sampling the rows calms the trees more than it starves them.
_SCANT = 2_000
# With more, one model's luck matters little, and several would take long.
_LARGE = 100_000
_N_MODELS = 4
_MOST_ROUNDS = 2000


class Problem(NamedTuple):
    n_rows: int
    """Those that have weight."""
    class_shares: Floats | None
    mean_weight: float
    n_spare_units: int
    """How many rows or groups could be held out."""
    has_groups: bool
    has_own_validation: bool


def choose(estimator: Any, problem: Problem) -> dict[str, Any]:
    """A value for each automatic parameter, and `n_models`. Explicit ones come back as they are."""
    chosen: dict[str, Any] = {}

    def settle(name: str, value: Any) -> Any:
        given = getattr(estimator, name)
        chosen[name] = value if isinstance(given, str) and given == "auto" else given
        return chosen[name]

    n_rows = problem.n_rows
    can_spare = n_rows >= _TINY and problem.n_spare_units >= _N_MODELS
    loss = estimator.loss_
    can_score = not isinstance(loss, PointwiseLoss) or overrides(loss, PointwiseLoss, "loss")
    can_score = can_score or estimator.scoring not in (None, "loss")
    is_asked = problem.has_own_validation or estimator.validation_fraction != "auto"
    is_asked = is_asked or estimator.n_iter_no_change != "auto"
    stops = settle("early_stopping", can_score and (is_asked or can_spare))
    is_free = estimator.n_estimators == "auto" and n_rows >= _TINY
    averages = is_free and stops and can_spare and n_rows <= _LARGE
    averages = averages and not problem.has_own_validation and not estimator.warm_start
    averages = averages and estimator.validation_fraction == "auto"
    # Models share their target statistics, which would tell held-out rows of their own group.
    averages = averages and not (problem.has_groups and summarised_columns(estimator))
    chosen["n_models"] = _N_MODELS if averages else 1
    settle("validation_fraction", min(0.1, 100_000 / n_rows) if n_rows > 2000 else 0.2)

    rate = float(np.clip(0.06 * (n_rows / 10_000) ** 0.2, 0.03, 0.2)) if is_free else 0.1
    if estimator.n_estimators != "auto":
        rate = float(np.clip(10 / estimator.n_estimators, 0.03, 0.1))
    rate = settle("learning_rate", rate)
    rounds = max(10 / rate, n_rows / 2) if stops and is_free else 10 / rate
    settle("n_estimators", int(np.clip(rounds, 100, _MOST_ROUNDS)))
    settle("n_iter_no_change", int(np.clip(1.5 / rate, 10, 200)))

    n_telling = float(n_rows)
    if problem.class_shares is not None:
        # A rare class makes for as little evidence as fewer rows of balanced ones would.
        n_telling *= min(1, 2 - 2 * (problem.class_shares**2).sum())
    is_symmetric = estimator.grow_policy == "symmetric"
    leaves: int | None = 64 if is_symmetric else 31
    if is_free and not is_symmetric:
        leaves = int(np.clip(n_telling**0.5 / 3, 8, 255))
    if estimator.grow_policy != "leafwise" and estimator.max_depth is not None:
        leaves = None
    settle("max_leaf_nodes", leaves)
    settle("min_samples_leaf", int(np.clip(n_rows // 40, 1, 5 if is_free else 20)))
    settle("max_features", 0.5 if is_free else 1.0)
    share = 0.8 if is_free and n_telling < _SCANT else 1.0
    settle("subsample", 0.3 if estimator.sampling == "goss" else share)
    # Weights that sum to one would be swamped by a penalty of one.
    settle("l2_regularization", min(1.0, problem.mean_weight))
    return chosen
