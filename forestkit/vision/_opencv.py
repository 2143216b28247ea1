"""OpenCV's cascade files: both XML formats are read, and the newer one is written."""

import os
import struct
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from forestkit._typing import Array
from forestkit.cascade import Stage
from forestkit.vision._checks import check_stages, check_window
from forestkit.vision._records import NODE, OPENCV_CONTRAST, Window

FilePath = str | os.PathLike[str]

# OpenCV adds up squared pixels in 32 bits.
_MAX_OPENCV_AREA = 2**32 // 255**2
# FEATURE, and the rest of a NODE. NumPy is slow to fill nested records.
_FEATURE, _TEST = struct.Struct("=12i3fi"), struct.Struct("=f8I2i2f")
_NO_PATTERNS = [0] * 8
_DAMAGE = ElementTree.ParseError, struct.error, ValueError, ArithmeticError, LookupError


def read(path: FilePath) -> tuple[Window, list[Stage]]:
    try:
        cascade = ElementTree.parse(path).find("*")
        if cascade is None:
            raise ValueError("it is empty")
        with np.errstate(over="raise"):
            is_old = cascade.find("size") is not None
            window, stages = _read_old(cascade) if is_old else _read_new(cascade)
        if not stages:
            raise ValueError("it has no stages")
        check_stages(window, stages)
    except _DAMAGE as error:
        raise ValueError(f"{path} is not a usable OpenCV cascade: {error}.") from None
    return window, stages


def _child(parent: Element, tag: str) -> Element:
    if (child := parent.find(tag)) is None:
        raise ValueError(f"<{tag}> is missing")
    return child


def _words(element: Element, count: int | None = None) -> list[str]:
    words = (element.text or "").split()
    if count is not None and len(words) != count:
        raise ValueError(f"<{element.tag}> has {len(words)} values where {count} belong")
    return words


def _word(parent: Element, tag: str) -> str:
    return _words(_child(parent, tag), 1)[0].strip('"')


def _single(parent: Element, tag: str) -> float:
    return float(np.float32(float(_word(parent, tag))))


def _window(width: str, height: str, kind: str) -> Window:
    window = Window(int(width), int(height), kind, OPENCV_CONTRAST.get(kind, 0))
    check_window(window)
    return window


def _read_feature(feature: Element, kind: str) -> bytes:
    if kind == "lbp":
        return _FEATURE.pack(*map(int, _words(_child(feature, "rect"), 4)), *[0] * 12)
    items = _child(feature, "rects")
    if not 1 <= len(items) <= 3:
        raise ValueError(f"a feature has {len(items)} rectangles, and may have up to 3")
    rects = ["0"] * 15
    for i, item in enumerate(items):
        rects[5 * i : 5 * i + 5] = _words(item, 5)
    weights = map(float, rects[4::5])
    del rects[4::5]
    return _FEATURE.pack(*map(int, rects), *weights, int(feature.findtext("tilted", "0")) != 0)


def _tree_of(nodes: Iterable[bytes]) -> Array:
    return np.frombuffer(bytearray().join(nodes), NODE)


def _read_new(cascade: Element) -> tuple[Window, list[Stage]]:
    if (stage_type := _word(cascade, "stageType")) != "BOOST":
        raise ValueError(f"its stages are {stage_type}, and only BOOST is supported")
    kind = _word(cascade, "featureType").lower()
    window = _window(_word(cascade, "width"), _word(cascade, "height"), kind)
    features = [_read_feature(feature, kind) for feature in _child(cascade, "features")]
    stages = [
        Stage(
            [_read_tree(tree, features, kind) for tree in _child(stage, "weakClassifiers")],
            _single(stage, "stageThreshold"),
            float(stage.findtext("recall", "nan")),
            float(stage.findtext("passRate", "nan")),
            stage.find("isLast") is not None,
        )
        for stage in _child(cascade, "stages")
    ]
    return window, stages


def _read_tree(tree: Element, features: list[bytes], kind: str) -> Array:
    leaves = list(map(float, _words(_child(tree, "leafValues"))))
    width = 11 if kind == "lbp" else 4
    words = _words(_child(tree, "internalNodes"), width * max(len(leaves) - 1, 1))
    nodes = []
    for start in range(0, len(words), width):
        left, right, feature = map(int, words[start : start + 3])
        if not 0 <= feature < len(features):
            raise ValueError(f"a node names feature {feature}, and there are {len(features)}")
        if len(words) == width and (left, right) != (-1, 0):
            left, right = 0, -1  # OpenCV does not read the children of stumps
        if (leaf := -min(left, right)) >= len(leaves):
            raise ValueError(f"a node names leaf {leaf}, and there are {len(leaves)}")
        if kind == "lbp":
            test: list[float] = [
                0,
                *(int(word) % 2**32 for word in words[start + 3 : start + width]),
            ]
        else:
            test = [float(words[start + 3]), *_NO_PATTERNS]
        left, left_leaf = (left, 0) if left > 0 else (0, leaves[-left])
        right, right_leaf = (right, 0) if right > 0 else (0, leaves[-right])
        nodes.append(features[feature] + _TEST.pack(*test, left, right, left_leaf, right_leaf))
    return _tree_of(nodes)


def _read_old(cascade: Element) -> tuple[Window, list[Stage]]:
    width, height = _words(_child(cascade, "size"), 2)
    stages = [
        Stage(
            [_tree_of(map(_read_old_node, tree)) for tree in _child(stage, "trees")],
            _single(stage, "stage_threshold"),
        )
        for stage in _child(cascade, "stages")
    ]
    return _window(width, height, "haar"), stages


def _read_old_node(node: Element) -> bytes:
    children, leaves = [0, 0], [0.0, 0.0]
    for i, side in enumerate(("left", "right")):
        if node.find(f"{side}_node") is None:
            leaves[i] = float(_word(node, f"{side}_val"))
        else:
            children[i] = int(_word(node, f"{side}_node"))
    feature = _read_feature(_child(node, "feature"), "haar")
    return feature + _TEST.pack(float(_word(node, "threshold")), *_NO_PATTERNS, *children, *leaves)


def write(path: FilePath, window: Window, stages: list[Stage]) -> None:
    """Replace the file at once, so that an interruption leaves the earlier one whole."""
    storage = Element("opencv_storage")
    cascade = SubElement(storage, "cascade", type_id="opencv-cascade-classifier")
    _add(cascade, stageType=["BOOST"], featureType=[window.kind.upper()])
    _add(cascade, height=[window.height], width=[window.width], stageNum=[len(stages)])
    _add(SubElement(cascade, "featureParams"), maxCatCount=[256 if window.kind == "lbp" else 0])
    stage_list, features = SubElement(cascade, "stages"), SubElement(cascade, "features")
    for stage in stages:
        item = SubElement(stage_list, "_")
        _add(item, maxWeakCount=[len(stage.trees)], stageThreshold=[np.float32(stage.threshold)])
        if not np.isnan(stage.recall):
            # OpenCV passes over these.
            _add(item, recall=[stage.recall], passRate=[stage.pass_rate])
        if stage.is_last:
            _add(item, isLast=[1])
        trees = SubElement(item, "weakClassifiers")
        for tree in stage.trees:
            _write_tree(SubElement(trees, "_"), tree, features, window.kind)
    ElementTree.indent(storage)
    text = ElementTree.tostring(storage, "unicode")
    draft = Path(f"{os.fspath(path)}.partial")
    draft.write_text(f'<?xml version="1.0"?>\n{text}\n', "ascii")
    draft.replace(path)


def check_agreement(window: Window) -> None:
    if window.min_contrast != OPENCV_CONTRAST[window.kind]:
        raise ValueError(
            f"OpenCV would find other boxes: with {window.kind} features its min_contrast is "
            f"always {OPENCV_CONTRAST[window.kind]:g}, and not {window.min_contrast:g}."
        )
    if window.kind == "haar" and (window.width - 2) * (window.height - 2) > _MAX_OPENCV_AREA:
        raise ValueError(
            "OpenCV would find other boxes: its measure of contrast overflows in a window of "
            f"{window.width} x {window.height}."
        )


def _add(parent: Element, **children: Iterable[object]) -> None:
    for tag, values in children.items():
        SubElement(parent, tag).text = " ".join(map(_text, values))


def _text(value: object) -> str:
    # Nine digits restore any float32, and OpenCV tells floats from integers by their point.
    return f"{value:.8e}" if isinstance(value, np.floating) else str(value)


def _write_tree(item: Element, tree: Array, features: Element, kind: str) -> None:
    words: list[object] = []
    leaves: list[object] = []
    for node in tree:
        for child, leaf in zip(node["children"], node["leaves"], strict=True):
            words.append(child or -len(leaves))
            leaves += [] if child else [leaf]
        test = node["patterns"].view(np.int32) if kind == "lbp" else [node["threshold"]]
        words += [len(features), *test]
        _write_feature(SubElement(features, "_"), node["feature"], kind)
    _add(item, internalNodes=words, leafValues=leaves)


def _write_feature(item: Element, feature: Array, kind: str) -> None:
    if kind == "lbp":
        return _add(item, rect=feature["rects"][0])
    rects = SubElement(item, "rects")
    for i in range(3 if feature["weights"][2] else 2):
        _add(rects, _=[*feature["rects"][i], feature["weights"][i]])
    _add(item, tilted=[feature["tilted"]])
