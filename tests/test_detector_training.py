"""Training detectors, on drawings of keys in clutter."""

import functools
import io
import runpy
import sys
import tracemalloc
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from custom import Hellinger
from numpy.testing import assert_allclose, assert_array_equal
from pictures import as_bytes, as_set, clutter, key, key_scenes
from PIL import Image
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from test_registry import install  # noqa: F401

from forestkit._native.threads import Team
from forestkit.vision import Detector, _training
from forestkit.vision._coding import Coding, bytes_per_feature
from forestkit.vision._features import Catalogue, fits_window
from forestkit.vision._kernels import windows
from forestkit.vision._negatives import Scene, mine
from forestkit.vision._positives import cut_out, views_of
from forestkit.vision._records import Window

IMAGES, BOXES = key_scenes(24)


def small(**parameters):
    defaults = {"n_negatives": 300, "max_features": 150, "jitter": 8, "n_estimators": 20}
    defaults |= {"n_stages": 3, "pass_rate": 0.2, "recall": 0.95, "random_state": 0, "n_jobs": 1}
    return Detector(**{"window_size": (20, 10)} | defaults | parameters)


@functools.cache
def trained(**parameters):
    return small(**parameters).fit(IMAGES, BOXES)


def contents(detector):
    return [(b"".join(map(bytes, stage.trees)), *stage[1:]) for stage in detector.stages_]


def patches_and_backgrounds(n=40, height=10):
    rng = np.random.default_rng(0)
    return as_bytes(np.array([key(rng, height) for _ in range(n)])), [as_bytes(clutter(rng))] * 2


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"features": "tilted", "max_depth": 2},
        {"features": "lbp"},
        {"algorithm": "discrete"},
        {"loss": "log_loss"},
        {"criterion": Hellinger(), "algorithm": "real"},
    ],
    ids=str,
)
def test_keys_are_found_and_opencv_agrees(parameters, tmp_path):
    detector, (images, boxes) = trained(**parameters), key_scenes(8, seed=1)
    # Three small stages leave some clutter, out of 40,000 windows.
    result = detector.evaluate(images, boxes)
    assert result.recall >= 0.75
    assert result.n_false <= 20
    detector.to_opencv(tmp_path / "keys.xml")
    theirs = cv2.CascadeClassifier(str(tmp_path / "keys.xml")).detectMultiScale(images[0], 1.1, 0)
    assert as_set(detector.detect(images[0], 1.1, 0)[0]) == as_set(theirs)


PLUGINS = """
import numpy as np
import forestkit

calls = []

class Mine(forestkit.criteria.ClassificationCriterion):
    def impurity(self, shares):
        calls.append("criterion")
        return np.sqrt(shares.prod(axis=0))

class MyLoss(forestkit.losses.PointwiseLoss):
    def loss(self, y, raw):
        return np.exp((1 - 2 * y) * raw)

    def gradient(self, y, raw):
        calls.append("loss")
        return (1 - 2 * y) * np.exp((1 - 2 * y) * raw), np.exp((1 - 2 * y) * raw)
"""


@pytest.mark.parametrize(
    ("parameter", "group", "target"),
    [("criterion", "criteria", "Mine"), ("loss", "losses", "MyLoss")],
)
def test_installed_plugins_train_a_detector(install, parameter, group, target):  # noqa: F811
    install("fake_vision", "mine", PLUGINS, group, target)
    detector = small(**{parameter: "mine"}).fit(IMAGES, BOXES)
    assert set(sys.modules["fake_vision"].calls) == {parameter}
    assert detector.score(*key_scenes(8, seed=1)) > 0.5


def test_threads_and_files_change_nothing(tmp_path):
    paths = [tmp_path / f"{i}.png" for i in range(len(IMAGES))]
    for image, path in zip(IMAGES, paths, strict=True):
        Image.fromarray(image).convert("RGB").save(path)
    # There is no room to keep all the files' pixels.
    other = small(n_jobs=3, max_memory=1.2).fit(iter(paths), np.array(BOXES))
    assert contents(other) == contents(trained())


@pytest.mark.parametrize("by_file", [False, True])
def test_an_interrupted_fit_resumes_to_the_same_detector(by_file, monkeypatch, tmp_path):
    def mine_or_stop(stages, *arguments):
        if len(stages.stages) == 2:
            raise KeyboardInterrupt
        return mine(stages, *arguments)

    detector, path = small(), tmp_path / "keys.xml" if by_file else None
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_training, "mine", mine_or_stop)
        detector.fit(IMAGES, BOXES, checkpoint=path)
    assert contents(detector) == contents(trained())[:2]
    first = detector.detect(IMAGES[0], 1.1, 0)[0]
    detector = small() if by_file else detector.set_params(warm_start=True)
    assert contents(detector.fit(IMAGES, BOXES, checkpoint=path)) == contents(trained())
    assert len(detector.detect(IMAGES[0], 1.1, 0)[0]) < len(first)
    with pytest.raises(ValueError, match="stages to go on from"):
        detector.set_params(window_size=12).fit(IMAGES, BOXES, checkpoint=path)
    assert contents(detector) == contents(trained())


def test_negatives_run_out():
    patches, backgrounds = patches_and_backgrounds()
    detector, blank = small(n_stages=15, n_negatives=500), [np.full((30, 30), 9)]
    with pytest.raises(ValueError, match=r"No stage could be trained\. Negatives ran out"):
        detector.fit(patches, backgrounds=blank)
    with pytest.raises(NotFittedError):
        detector.detect(IMAGES[0])
    with pytest.warns(ConvergenceWarning, match="Negatives ran out"):
        detector.fit(patches, backgrounds=backgrounds)
    stages = contents(detector)
    assert 0 < len(stages) < 15
    with pytest.raises(ValueError, match="Negatives ran out"):
        detector.fit(patches, backgrounds=blank)
    assert contents(detector) == stages
    assert detector.evaluate(IMAGES[:3], BOXES[:3], min_neighbors=1).recall > 0.5


def test_low_contrast_is_counted():
    patches, backgrounds = patches_and_backgrounds()
    patches[:3] //= 16
    with pytest.warns(UserWarning, match="3 of the 40 objects"):
        assert small(n_stages=1).fit(patches, backgrounds=backgrounds).n_low_contrast_ == 3
    detector = small(n_stages=1, min_contrast=1).fit(patches, backgrounds=backgrounds)
    assert detector.n_low_contrast_ == 0
    assert detector.evaluate(patches[:3], [[0, 0, 20, 10]] * 3, min_neighbors=0).recall == 1


@pytest.mark.parametrize(("height", "size"), [(10, (20, 10)), (50, (34, 17))])
def test_the_window_follows_the_objects(height, size):
    patches, backgrounds = patches_and_backgrounds(10, height)
    detector = small(window_size=None, n_stages=1).fit(patches, backgrounds=backgrounds)
    assert detector.window_[:2] == size


def test_memory_is_bounded():
    tracemalloc.start()
    detector = small(window_size=(60, 30), max_features=None, max_memory=8, jitter=2)
    detector.set_params(n_stages=1, n_estimators=2).fit(IMAGES[:8], BOXES[:8])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 4 * 2**20 < peak < 10 * 2**20


def test_negatives_keep_away_from_boxes():
    image = np.zeros((60, 60), np.uint8)
    image[20:40, 10:50] = 255
    stages = windows.Stages(Window(20, 10, "haar", 0), [])
    for boxes, touches in [([], True), ([[10, 20, 40, 20]], False)]:
        found = mine(stages, [Scene(image, np.reshape(boxes, (-1, 4)))], 2000, 1, 0, Team(1))
        assert len(found) > 500
        assert (found.mean(axis=(1, 2)) > 0.8 * 255).any() == touches


def test_views_are_exact_mirrored_and_jittered():
    patches, window = patches_and_backgrounds(3)[0], Window(20, 10, "haar", 10)
    cuts = np.concatenate([cut_out(patch, np.array([[0, 0, 20, 10]]), window) for patch in patches])
    views, shown = views_of(cuts, window, 2, True, 0, Team(1))
    assert_array_equal(views[:6], np.concatenate([patches, patches[..., ::-1]]))
    assert shown.tolist() == [0, 1, 2] * 6
    changes = np.abs(views[6:].astype(int) - np.tile(views[:6], (2, 1, 1))).mean(axis=(1, 2))
    assert 2 < changes.min() < changes.max() < 45


@pytest.mark.parametrize(("family", "count"), [("haar", 162_336), ("lbp", 8464)])
def test_the_number_of_features(family, count):
    assert len(Catalogue(family, Window(24, 24, family, 0))) == count


def rectangle_mask(shape, x, y, w, h, tilted):
    row, column = np.indices(shape) - np.reshape([y, x], (2, 1, 1))
    if tilted:
        row, column, w, h = row - column - 1, row + column + 1, 2 * w, 2 * h
    return (column >= 0) & (column < w) & (row >= 0) & (row < h)


def test_haar_codes_are_bins_of_the_pixel_sums():
    window = Window(7, 6, "haar", 0)
    catalogue = Catalogue("tilted", window)
    features = catalogue[np.arange(len(catalogue))]
    assert fits_window(features, window).all()
    assert len(set(map(bytes, features))) == len(features)
    patches = np.random.default_rng(0).integers(0, 256, (139, 6, 7), np.uint8)
    coding = Coding(window, features, patches)
    memory = np.empty(len(features) * bytes_per_feature(window, 139), np.uint8)
    codes = coding.code(patches, memory, Team(1)).codes
    for i in range(0, len(features), 7):
        rects, weights, tilted = features[i]
        mask = sum(
            w * rectangle_mask((6, 7), *r, tilted) for r, w in zip(rects, weights, strict=True)
        )
        assert mask.sum() == 0
        values = (patches * mask).sum(axis=(1, 2)) / (20 * patches[:, 1:-1, 1:-1].std(axis=(1, 2)))
        start, scale = coding.bins[i]
        assert_allclose(codes[i] + 0.5, ((values - start) * scale).clip(0, 64), atol=0.501)


def test_evaluation_matches_one_to_one(monkeypatch):
    found = np.array([[0, 0, 10, 10], [1, 0, 10, 10], [50, 50, 10, 10], [24, 20, 10, 10]])
    monkeypatch.setattr(Detector, "detect", lambda *_: (found, None))
    true = [[[0, 0, 10, 10], [20, 20, 10, 10]], []]
    assert Detector().evaluate(IMAGES[:2], true) == (1 / 8, 1 / 2, 1, 7, 1)
    assert Detector().evaluate(IMAGES[:2], true, min_overlap=0.4).n_hits == 2


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {"boxes": None}, "needs negatives"),
        ({}, {"boxes": [[]] * 24}, "needs objects"),
        ({}, {"boxes": BOXES[:5]}, "5 lists of boxes for 24"),
        ({}, {"boxes": [[[0, 0, -1, 5]]] * 24}, "positive width"),
        ({}, {"boxes": [[[100, 70, 118, 85]]] * 24}, "outside image 0"),
        ({}, {"images": "photos/"}, "list of images"),
        ({}, {"groups": [1, 2]}, "groups"),
        ({}, {"checkpoint": "no/such/folder.xml"}, "checkpoint"),
        ({"max_memory": 0.1}, {}, "max_memory"),
        ({"min_contrast": 200}, {}, "48 of the 48"),
        ({"window_size": 2}, {}, "window_size"),
        ({"max_depth": 9}, {}, "max_depth"),
        ({"loss": "log_loss", "algorithm": "real"}, {}, "loss needs"),
    ],
)
def test_bad_input_is_named(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        small(**parameters).fit(**{"images": IMAGES, "boxes": BOXES} | arguments)


def test_the_example_trains_and_draws(tmp_path, monkeypatch, capsys):
    patches, backgrounds = patches_and_backgrounds(12, 6)
    np.savez(tmp_path / "faces24.npz", faces=patches, group=np.arange(12))
    Image.fromarray(backgrounds[0]).save(tmp_path / "photo.png")
    with zipfile.ZipFile(tmp_path / "backgrounds.zip", "w") as archive:
        archive.write(tmp_path / "photo.png", "photo.png")
    example = Path(__file__).resolve().parents[1] / "examples" / "faces.py"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["faces.py", ".", "photo.png", "--stages=1", "--negatives=50"])
    runpy.run_path(str(example), run_name="__main__")
    assert "Stage(size=" in capsys.readouterr().out
    with Image.open("faces.png") as picture:
        assert picture.height == 90 + 5 * 6
    assert len(Detector.from_opencv("faces.xml").stages_) == 1


def test_a_single_colour_image_and_an_empty_patch_are_refused():
    patches, backgrounds = patches_and_backgrounds()
    colour = np.dstack([backgrounds[0]] * 3)
    with pytest.raises(ValueError, match=r"backgrounds must be a list.*single one with channels"):
        small().fit(patches, backgrounds=colour)
    with pytest.raises(ValueError, match=r"images must be a list.*single one with channels"):
        small().fit(colour, backgrounds=backgrounds)
    with pytest.raises(ValueError, match="no pixels"):
        small().fit([*patches, patches[0][:0]], backgrounds=backgrounds)


def test_floats_past_one_are_not_taken_for_a_black_image():
    detector, image = trained(), IMAGES[0] / 255
    image[0, 0] = 1
    expected = detector.detect(image)[0]
    image[0, 0] = 3
    assert len(expected)
    assert_array_equal(detector.detect(image)[0], expected)
    with pytest.raises(ValueError, match="must run from 0"):
        detector.detect((image - image.mean()) / image.std())


def test_an_open_file_as_path_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TypeError, match="PathLike"):
        trained().to_opencv(io.BytesIO())
    assert not list(tmp_path.iterdir())
