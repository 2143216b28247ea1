"""Trains a face detector, and draws its detections and its first features.

    python examples/faces.py DATA PHOTO

DATA is a folder with faces24.npz (`faces` of shape (n, 24, 24), and the `group` of each: views of
one face share one) and backgrounds.zip (photos without faces). This writes faces.xml, which OpenCV
can load too, and faces.png. If it is stopped, the next run goes on from faces.xml.
"""

import argparse
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from forestkit.vision import Detector

ZOOM, N_DRAWN = 5, 6


def train(detector: Detector, data: Path, checkpoint: str) -> np.ndarray:
    """Returns the mean face."""
    patches = np.load(data / "faces24.npz")
    with zipfile.ZipFile(data / "backgrounds.zip") as archive:
        photos = [np.asarray(Image.open(archive.open(name))) for name in sorted(archive.namelist())]
    # Turned, flipped and inverted, a photo still has no face, and late stages need all there is.
    turned = [np.rot90(photo, turns) for photo in photos for turns in range(4)]
    backgrounds = turned + [255 - photo.swapaxes(0, 1) for photo in turned]
    detector.fit(
        patches["faces"], groups=patches["group"], backgrounds=backgrounds, checkpoint=checkpoint
    )
    return patches["faces"].mean(axis=0)


def face_detector(n_stages: int = 20, n_negatives: int = 6000) -> Detector:
    return Detector(
        mirror=True,
        jitter=1,
        n_stages=n_stages,
        n_negatives=n_negatives,
        n_estimators=400,
        max_features=6000,
        random_state=0,
    )


def draw_feature(feature: np.ndarray, mean_face: np.ndarray) -> Image.Image:
    """Its light rectangles are set against the dark rest."""
    face = Image.fromarray(mean_face.astype(np.uint8)).convert("RGB")
    tile = face.resize((ZOOM * face.width, ZOOM * face.height))
    pen = ImageDraw.Draw(tile, "RGBA")
    for (x, y, w, h), weight in zip(ZOOM * feature["rects"], feature["weights"], strict=True):
        if weight:
            pen.rectangle((x, y, x + w, y + h), "#ffffffd0" if weight > 0 else "#000000b0")
    return tile


def draw(detector: Detector, photo: Image.Image, mean_face: np.ndarray) -> Image.Image:
    trees = [tree for stage in detector.stages_ for tree in stage.trees][:N_DRAWN]
    tiles = [draw_feature(tree[0]["feature"], mean_face) for tree in trees]
    width, height = tiles[0].size
    picture = Image.new("RGB", (max(photo.width, N_DRAWN * width), photo.height + height))
    picture.paste(photo)
    for i, tile in enumerate(tiles):
        picture.paste(tile, (i * width, photo.height))
    for x, y, w, h in detector.detect(photo)[0]:
        ImageDraw.Draw(picture).rectangle((x, y, x + w, y + h), outline="yellow", width=2)
    return picture


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--stages", type=int, default=20)
    parser.add_argument("--negatives", type=int, default=6000)
    arguments = parser.parse_args()
    photo = ImageOps.exif_transpose(Image.open(arguments.photo))
    detector = face_detector(arguments.stages, arguments.negatives).set_params(verbose=1)
    mean_face = train(detector, arguments.data, "faces.xml")
    print(*detector.stages_, sep="\n")
    draw(detector, photo, mean_face).save("faces.png")
