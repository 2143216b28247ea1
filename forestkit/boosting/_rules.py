"""The values that a booster's parameters may take."""

from forestkit._parameters import (
    BOOLEAN,
    CALLABLE,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Rule,
    Rules,
    between,
    instance,
    integer,
    one_of,
    share,
)
from forestkit.tree._limits import ENSEMBLE_RULES, LIMIT_RULES

_AUTOMATIC: Rules = {
    **{name: LIMIT_RULES[name] for name in ("max_leaf_nodes", "min_samples_leaf", "max_features")},
    "n_estimators": ENSEMBLE_RULES["n_estimators"],
    "learning_rate": [POSITIVE],
    "subsample": [between(0, 1, "(]")],
    "l2_regularization": [NON_NEGATIVE],
    "early_stopping": [BOOLEAN],
    "validation_fraction": [share("()"), integer(1)],
    "n_iter_no_change": [integer(1)],
}

BOOSTING_RULES: Rules = {
    **LIMIT_RULES,
    **ENSEMBLE_RULES,
    **{name: [*rules, one_of("auto")] for name, rules in _AUTOMATIC.items()},
    "grow_policy": [one_of("leafwise", "depthwise", "symmetric")],
    "splitter": [one_of("best", "random")],
    "sampling": [one_of("uniform", "goss")],
    "max_features_per_tree": LIMIT_RULES["max_features"],
    "l1_regularization": [NON_NEGATIVE],
    "min_split_gain": [NON_NEGATIVE],
    "min_curvature_leaf": [NON_NEGATIVE],
    "max_step": [NONE, POSITIVE],
    "max_bins": [NONE, integer(2)],
    "ordered": [BOOLEAN],
    "vector_leaves": [BOOLEAN],
    "target_statistics": [BOOLEAN],
    "max_category_pairs": [integer(0)],
    "offset_column": [NONE, integer(0), instance(str, "a column's name")],
    "validation_splitter": [
        NONE,
        Rule(lambda x: hasattr(x, "split") and not isinstance(x, str), "a splitter"),
    ],
    "scoring": [NONE, instance(str, "'loss' or a scorer's name"), CALLABLE],
    "tol": [NON_NEGATIVE, one_of("auto")],
    "warm_start": [BOOLEAN],
    "verbose": [BOOLEAN, integer(0)],
}
