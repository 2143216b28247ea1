"""From patches to coded features for the tree builder, and from its trees to a detector's."""

import numpy as np

from forestkit._data.coding import CodedFeatures
from forestkit._engine.records import LEFT, RIGHT
from forestkit._native.threads import Team
from forestkit._typing import Array
from forestkit.cascade import Stage
from forestkit.tree import Tree
from forestkit.vision._kernels import windows
from forestkit.vision._records import NODE, Window

_HAAR_BINS = 64
_PATTERNS = 256
_MEASURED_PATCHES = 128


def bytes_per_feature(window: Window, n_patches: int) -> int:
    return (n_patches + 128) * (2 if window.kind == "lbp" else 1)


def _stacks(window: Window, n_patches: int) -> list[slice]:
    """As many patches at a time as keep their tables small."""
    size = 128 if window.width * window.height <= 1024 else 32
    return [slice(start, start + size) for start in range(0, n_patches, size)]


def passing(window: Window, stages: list[Stage], patches: Array, team: Team) -> Array:
    """Which patches have contrast enough, and pass all stages."""
    compiled = windows.Stages(window, stages)

    def test(rows: slice) -> Array:
        return windows.Stack(patches[rows], window, compiled.has_tilted).passes(compiled)

    return np.concatenate(team.map(test, _stacks(window, len(patches))))


class Coding:
    """Haar values fall in equal bins over their range in a sample. LBP patterns are categories."""

    def __init__(self, window: Window, features: Array, patches: Array) -> None:
        self.window, self.features, self.bins = window, features, None
        self.has_tilted = bool(features["tilted"].any())
        if window.kind == "haar":
            sample = patches[:: -(-len(patches) // _MEASURED_PATCHES)].copy()
            self.bins = np.tile(np.array([np.inf, -np.inf], np.float32), (len(features), 1))
            for rows in _stacks(window, len(sample)):
                windows.Stack(sample[rows], window, self.has_tilted).measure(features, self.bins)
            self.bins[:, 1] = _HAAR_BINS / np.maximum(self.bins[:, 1] - self.bins[:, 0], 1e-5)

    def code(self, patches: Array, memory: Array, team: Team) -> CodedFeatures:
        """`memory` has `bytes_per_feature` for each."""
        is_lbp, n_features = self.bins is None, len(self.features)
        n_codes = _PATTERNS if is_lbp else _HAAR_BINS
        # An odd number of cache lines, or a stack's writes would all compete for one set.
        stride = (-(-len(patches) // 64) | 1) * 64
        codes = np.ndarray((n_features, stride), np.min_scalar_type(n_codes), memory)

        def code_stack(rows: slice) -> None:
            stack = windows.Stack(patches[rows], self.window, self.has_tilted)
            stack.code(self.features, self.bins, n_codes, codes[:, rows.start :])

        team.map(code_stack, _stacks(self.window, len(patches)))
        bounds = [np.append(np.arange(n_codes - 1) + 0.5, np.inf)] * n_features
        has_missing = np.zeros(n_features, np.uint8)
        columns = list(codes[:, : len(patches)])
        return CodedFeatures(columns, bounds, has_missing, False, np.full(n_features, is_lbp))

    def nodes_of(self, tree: Tree) -> Array:
        splits, nodes = tree.splits, np.zeros(len(tree.splits), NODE)
        children = splits["child"][:, [LEFT, RIGHT]]
        nodes["feature"] = self.features[splits["feature"]]
        nodes["children"] = np.where(children > 0, children + np.arange(len(nodes))[:, None], 0)
        nodes["leaves"][children < 0] = tree.values[~children[children < 0], 0]
        if self.bins is not None:
            start, scale = self.bins[splits["feature"]].T
            nodes["threshold"] = start + (splits["threshold"] + 0.5) / scale
            return nodes
        goes_left = np.arange(_PATTERNS) <= splits["threshold"][:, None]
        for row, listed in zip(goes_left, tree.left_categories[tree.feature >= 0], strict=True):
            if listed is not None:
                row[:] = np.isin(np.arange(_PATTERNS), listed)
        nodes["patterns"] = np.packbits(goes_left, axis=1, bitorder="little").view("<u4")
        return nodes
