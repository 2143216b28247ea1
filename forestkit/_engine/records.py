"""The plain records that go into the builder and come out of it."""

import math
from typing import NamedTuple

import numpy as np

from forestkit._typing import Array, Floats, Integers

LEFT, RIGHT, MISSING = range(3)
MASK_LEVELS = 52
SPLIT = np.dtype([("threshold", np.float64), ("feature", np.int32), ("child", np.int32, 3)])
"""A row goes to the LEFT child if `x <= threshold`; the MISSING child repeats one of the two.

A positive child lies that many splits further on, and a negative one is the leaf `~child`.

A MISSING child of zero marks a split on a set of categories, which go LEFT; any other value goes
RIGHT. If their codes are below MASK_LEVELS, the threshold is an integer with those bits set. Else
it is `-1 - i`, where the tree's `levels[i]` is their number, and the codes follow in rising order.
"""


class Interactions(NamedTuple):
    """Which features may share a branch: a sparse groups-by-features matrix, in both layouts."""

    group_starts: Integers
    group_features: Integers
    feature_starts: Integers
    feature_groups: Integers


class Limits(NamedTuple):
    """What holds for every tree of a fit."""

    max_depth: int
    max_leaf_nodes: int
    """Growth is best-first if this is less than the number of rows."""
    min_samples_split: int
    min_samples_leaf: int
    max_features: int
    random_thresholds: bool = False
    monotone: Integers | None = None
    interactions: Interactions | None = None
    is_wide: bool = False
    """Whether there are too many features for histograms, so that threads share them instead."""
    max_tree_features: int | None = None
    """How many features a tree draws, of which each node draws `max_features`."""
    grow_policy: str = "leafwise"
    """Which node is next if leaves are limited; "depthwise" and "symmetric" go by levels."""
    clips_to_bounds: bool = False
    """Whether the gain is quadratic in the values, so that monotone bounds need veto no split."""
    min_gain: float = 0
    min_curvature: float = 0
    max_step: float = math.inf
    """These three bind boosting's trees alone."""


class Statistics(NamedTuple):
    """What a criterion adds up for each row, with the statistics of all outputs stacked."""

    starts: Integers
    """The first statistic of each output, then the number of statistics."""
    values: Floats | None = None
    """Of shape (n_statistics, n_rows)."""
    hot: Integers | None = None
    """Instead, for one-hot statistics: the one that is set, of shape (n_outputs, n_rows)."""


class Draft(NamedTuple):
    """A grown tree without its predictions. Splits come in preorder, leaves from left to right."""

    splits: Array
    gains: Floats
    leaf_counts: Integers
    levels: Integers | None
    leaf_bounds: Floats | None
    """Under monotone constraints, each leaf's least and greatest value: (2, n_leaves)."""
    split_descriptions: Floats | None
    """If ordered or local: values and then impurity, (n_nodes, n_outputs, n_values + 1)."""
    leaf_descriptions: Floats | None


class SparseRows(NamedTuple):
    """Rows to predict, as in a CSR matrix. A row may repeat a feature that no split reads."""

    starts: Integers
    features: Integers
    values: Floats
