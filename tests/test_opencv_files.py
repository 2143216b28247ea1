"""Reading the cascades that OpenCV ships, and refusing damaged ones."""

from pathlib import Path
from xml.etree import ElementTree

import cv2
import pytest
from pictures import accepting_all, as_set, photo

from forestkit.vision import Detector
from forestkit.vision._images import read_grey

SHIPPED = Path(cv2.data.haarcascades)
NEW, OLD = "haarcascade_russian_plate_number.xml", "haarcascade_license_plate_rus_16stages.xml"


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.xml")), ids=lambda path: path.stem[12:])
def test_shipped_cascades_find_opencvs_boxes(path, tmp_path):
    # The photo shows none of their objects, so only the first stages are kept.
    document = ElementTree.parse(path)
    del document.find("*/stages")[3:]
    if (features := document.find("*/features")) is not None:
        used = [tree.text.split()[2::4] for tree in document.iter("internalNodes")]
        del features[1 + max(int(number) for tree in used for number in tree) :]
    short = tmp_path / "short.xml"
    short.write_text(
        '<?xml version="1.0"?>\n' + ElementTree.tostring(document.getroot(), "unicode")
    )
    grey = read_grey(photo())
    expected = cv2.CascadeClassifier(str(short)).detectMultiScale(grey, 1.4, 0)
    assert len(expected)
    assert as_set(Detector.from_opencv(short).detect(grey, 1.4, 0)[0]) == as_set(expected)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (NEW, "</opencv_storage>", "", "no element found"),
        (NEW, ">HAAR<", ">HOG<", "HOG"),
        (NEW, "<width>60", "<width>50", "outside the 50 x 20 window"),
        (NEW, "<width>60", "<width>60000", "sides must be"),
        (NEW, "<width>60</width>", "", "<width> is missing"),
        (NEW, "<width>60", "<width>sixty", "sixty"),
        (NEW, "0 -1 ", "0 -1 9999", "names feature"),
        (NEW, "0 -1 ", "0 ", "has 3 values where 4 belong"),
        (NEW, "<stageThreshold>", "<stageThreshold>1e99 ", "stageThreshold"),
        (NEW, "<tilted>0", "<tilted>1", "outside"),
        (OLD, "32 2 8 6 -1.", "32 -2 8 6 -1.", "outside"),
        (OLD, "32 2 8 6 -1.", "32 2 8 6 nan", "not finite"),
        (OLD, "32 2 8 6 -1.", "32 2 8 99999999999 1", "not a usable"),
        (OLD, "<left_val>", "<left_node>1</left_node><left_val>", "not a later node"),
    ],
)
def test_damage_is_named(name, old, new, message, tmp_path):
    text = (SHIPPED / name).read_text("utf-8")
    assert old in text
    (tmp_path / name).write_text(text.replace(old, new), "utf-8")
    with pytest.raises(ValueError, match=message):
        Detector.from_opencv(tmp_path / name)


def test_what_opencv_would_read_differently_is_not_written(tmp_path):
    detector = accepting_all(24, 24)
    with pytest.raises(ValueError, match="min_contrast is always 10"):
        detector.to_opencv(tmp_path / "cascade.xml")
    detector = accepting_all(300, 300)
    detector.window_ = detector.window_._replace(min_contrast=10)
    with pytest.raises(ValueError, match="overflows"):
        detector.to_opencv(tmp_path / "cascade.xml")
    assert not list(tmp_path.iterdir())
