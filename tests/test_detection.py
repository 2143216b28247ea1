"""Scanning, grouping and reading images, held to OpenCV."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pictures import accepting_all, as_set, detector_of, photo
from PIL import Image
from sklearn.exceptions import NotFittedError

from forestkit.cascade import Stage
from forestkit.vision import Detector, _pyramid
from forestkit.vision._boxes import group
from forestkit.vision._features import fits_window
from forestkit.vision._images import read_grey
from forestkit.vision._kernels import windows
from forestkit.vision._records import FEATURE, NODE, OPENCV_CONTRAST, Window


def random_tree(rng, window, n_nodes):
    features = np.zeros(3000, FEATURE)
    features["rects"] = rng.integers(
        [0, 0, 1, 1], [window.width, window.height, 6, 6], (3000, 3, 4)
    )
    if window.kind == "haar":
        areas = features["rects"][..., 2:].prod(-1)
        features["weights"] = np.where(rng.random((3000, 1)) < 0.5, [-2, 1, 1], [-1, 1, 0]) / areas
        features["tilted"] = rng.random(3000) < 0.8
    tree = np.zeros(n_nodes, NODE)
    tree["feature"] = features[fits_window(features, window)][:n_nodes]
    tree["threshold"] = rng.normal(0, 1e-4, n_nodes)
    tree["patterns"] = rng.integers(2**32, size=(n_nodes, 8))
    tree["leaves"] = rng.normal(size=(n_nodes, 2))
    for node in range(1, n_nodes):
        tree["children"][tuple(rng.choice(np.argwhere(tree["children"][:node] == 0)))] = node
    return tree


def random_detector(kind="haar", seed=0, size=(20, 17), **parameters):
    rng, window = np.random.default_rng(seed), Window(*size, kind, OPENCV_CONTRAST[kind])
    stages = [
        Stage([random_tree(rng, window, rng.integers(1, 5)) for _ in range(4)], -0.5)
        for _ in range(4)
    ]
    return detector_of(window, stages, **parameters)


@pytest.mark.parametrize("kind", ["haar", "lbp"])
@pytest.mark.parametrize(
    "search",
    [
        (1.1, 0, None, None),
        (1.37, 2, None, None),
        (1.2, 1, (30, 25), (70, 90)),
        (1.5, 0, (33, 28), (35, 30)),
    ],
)
def test_random_cascades_find_opencvs_boxes(kind, search, tmp_path):
    detector, grey = random_detector(kind, search[1]), read_grey(photo())
    detector.to_opencv(tmp_path / "cascade.xml")
    theirs = cv2.CascadeClassifier(str(tmp_path / "cascade.xml"))
    boxes, _ = detector.detect(grey, *search)
    assert len(boxes)
    assert as_set(boxes) == as_set(theirs.detectMultiScale(grey, *search[:2], 0, *search[2:]))
    again = Detector.from_opencv(tmp_path / "cascade.xml")
    assert_array_equal(again.detect(grey, *search)[0], boxes)


def test_bands_and_threads_change_nothing(tmp_path):
    image = np.tile(read_grey(photo()), (2, 5))
    one, three = (random_detector(n_jobs=n).detect(image, 2.0, 0) for n in (1, 3))
    assert_array_equal(one[0], three[0])
    assert_array_equal(one[1], three[1])
    random_detector().to_opencv(tmp_path / "cascade.xml")
    theirs = cv2.CascadeClassifier(str(tmp_path / "cascade.xml")).detectMultiScale(image, 2.0, 0)
    assert as_set(one[0]) == as_set(theirs)


@pytest.mark.parametrize("size", [(203, 151), (184, 137), (101, 75), (7, 3), (1, 1)])
def test_shrinking_gives_opencvs_pixels(size):
    grey = read_grey(photo())
    ours = windows.Resampler(grey, *size).crop(np.zeros((1, 2), np.int64), *size)[0]
    assert_array_equal(ours, cv2.resize(grey, size, interpolation=cv2.INTER_LINEAR_EXACT))


@pytest.mark.parametrize("min_neighbors", [1, 2, 5])
def test_grouping_is_opencvs(min_neighbors):
    rng = np.random.default_rng(min_neighbors)
    sides = rng.choice([20, 22, 25, 29, 36, 60, 66], (2000, 1))
    boxes = np.hstack([rng.integers(0, 250, (2000, 2)), sides, sides * 3 // 4])
    expected, counts = cv2.groupRectangles(boxes.tolist(), min_neighbors, 0.2)
    merged, scores = group(boxes, rng.exponential(size=2000), min_neighbors)
    assert len(merged) > 3
    assert as_set(np.c_[merged, scores.astype(int)]) == as_set(np.c_[expected, counts])


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((24, 24), [[0, 0, 24, 24]]), ((23, 40), []), ((1, 1), []), ((0, 5), [])],
)
def test_images_no_larger_than_the_window(shape, expected):
    boxes, scores = accepting_all(24, 24).detect(np.zeros(shape, np.uint8), min_neighbors=0)
    assert boxes.tolist() == expected
    assert boxes.shape == (len(scores), 4)


@pytest.mark.parametrize("min_neighbors", [0, 1])
def test_boxes_lie_inside_the_image(min_neighbors):
    boxes, _ = accepting_all(24, 24).detect(photo()[:37, :53], 1.13, min_neighbors)
    assert len(boxes)
    assert (boxes[:, :2] >= 0).all()
    assert (boxes[:, :2] + boxes[:, 2:] <= (53, 37)).all()


def test_sums_do_not_overflow_in_a_large_white_window():
    feature = ([[0, 0, 300, 300], [0] * 4, [0] * 4], [1, 0, 0], 0)
    # A flat window has a norm of one, so its value is its sum. Floats there lie 2 apart.
    stages = [
        Stage([np.array([(feature, threshold, 0, 0, leaves)], NODE)], 0.5)
        for threshold, leaves in [(22_950_000, [0, 1]), (22_950_002, [1, 0])]
    ]
    white, window = np.full((4200, 4200), 255, np.uint8), Window(300, 300, "haar", 0.0)
    last_row = _pyramid.levels_of(window, white.shape, np.ones(1, np.float32))[0], 1950, 1
    scanner = windows.Scanner(windows.Stages(window, stages), 2, 4200, 1)
    corners, margins = scanner.scan(white, *last_row)
    assert len(corners) == 1951
    assert corners[-1].tolist() == [3900, 3900]
    assert np.isfinite(margins).all()
    assert not len(detector_of(window._replace(min_contrast=0.01), stages).detect(white[:300])[0])


def test_threads_may_share_a_detector():
    detector, images = random_detector(), [photo()[:n, : n + 40] for n in (150, 40, 111, 75)] * 3
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(detector.detect, images))
    for image, (boxes, scores) in zip(images, results, strict=True):
        assert_array_equal(np.c_[boxes, scores], np.column_stack(detector.detect(image)))


def test_scores_come_best_first_and_survive_pickling():
    detector = random_detector()
    boxes, scores = detector.detect(photo(), min_neighbors=1)
    assert (np.diff(scores) <= 0).all()
    assert scores[0] > scores[-1] >= 2
    assert_array_equal(pickle.loads(pickle.dumps(detector)).detect(photo(), 1.1, 1)[0], boxes)


def saved(pixels, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file


def turned(pixels):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(np.rot90(pixels), exif=exif)


FORMS = {
    "rgb": lambda grey: photo(),
    "rgba": lambda grey: np.dstack([photo(), grey]),
    "float rgb": lambda grey: photo() / 255,
    "one channel": lambda grey: grey[..., None],
    "unit floats": lambda grey: (grey / 255).astype(np.float32),
    "byte floats": lambda grey: grey.astype(">f8"),
    "16 bits": lambda grey: grey.astype(np.uint16) * 257,
    "12 bits": lambda grey: np.rint(grey * (4095 / 255)).astype(np.uint16),
    "list": lambda grey: grey.tolist(),
    "fortran": np.asfortranarray,
    "pillow": lambda grey: Image.fromarray(photo()),
    "palette": lambda grey: Image.fromarray(grey).convert("P"),
    "file": lambda grey: saved(photo()),
    "16-bit file": lambda grey: saved(grey.astype(np.uint16) * 257),
    "float file": lambda grey: saved((grey / 255).astype(np.float32), "TIFF"),
    "turned file": turned,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_image_gives_the_same_pixels(form):
    grey = cv2.cvtColor(photo(), cv2.COLOR_RGB2GRAY)
    assert_array_equal(read_grey(FORMS[form](grey)), grey, strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": np.zeros((3, 40, 40))}, "shape"),
        ({"image": None}, "NoneType"),
        ({"image": np.full((40, 40), np.nan)}, "nan"),
        ({"image": np.linspace(-1, 1, 1600).reshape(40, 40)}, "from -1 to 1"),
        ({"image": np.zeros((40, 40), complex)}, "real numbers"),
        ({"scale_factor": 1}, "scale_factor"),
        ({"min_neighbors": -1}, "min_neighbors"),
        ({"min_size": (1, 2, 3)}, "min_size"),
        ({"min_size": 50, "max_size": 40}, "min_size"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        accepting_all(24, 24).detect(**{"image": photo()} | arguments)


def test_a_new_detector_is_not_fitted():
    with pytest.raises(NotFittedError):
        Detector().detect(photo())


@pytest.mark.parametrize("size", [(40, 40), [40, 40], np.array([40, 40]), np.array(40)])
def test_a_search_does_not_depend_on_earlier_ones(size):
    image, detector = photo()[:60, :70], accepting_all(24, 24)
    every = detector.detect(image, min_neighbors=0)[0]
    limited = detector.detect(image, min_neighbors=0, min_size=size)[0]
    assert len(every) > len(limited) > 0
    assert_array_equal(limited, accepting_all(24, 24).detect(image, 1.1, 0, 40)[0])
    assert_array_equal(detector.detect(image, min_neighbors=0)[0], every)
