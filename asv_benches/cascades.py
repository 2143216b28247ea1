"""Races cascades against OpenCV, and against forestkit's own booster.

    python -m asv_benches.cascades detect --data FACES CASCADE.xml ...
    python -m asv_benches.cascades crops --data FACES CASCADE.xml ...
    python -m asv_benches.cascades accuracy --data FACES CASCADE.xml ...
    python -m asv_benches.cascades train --data FACES PATH/TO/opencv_traincascade
    python -m asv_benches.cascades tables [--data TABLES]

FACES holds cmu_mit.zip and boxes.csv to test on, and faces24.npz and backgrounds.zip to train on.
TABLES is the race's folder of Parquet files.
"""

import argparse
import csv
import re
import struct
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import make_classification
from sklearn.metrics import precision_recall_curve

from forestkit import CascadeClassifier, GradientBoostingClassifier
from forestkit.vision import Detector

from .race.contest import OURS
from .race.sets import find_sets
from .race.timing import best_times

N_PATCHES, OPENCV_STUMPS = 2000, 5
CROP_SIDES = 32, 64, 128
TIMED_ROWS = 200_000
MAX_ROUNDS = 1000
# Each set's rare class.
RARE = {"mammography": 1, "letter": 0, "shuttle": 2, "covertype_sample": 3, "bank_marketing": 1}


def read_photos(archive: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(archive) as files:
        names = [name for name in sorted(files.namelist()) if not name.endswith("/")]
        return {name: np.asarray(Image.open(files.open(name))) for name in names}


def seconds(ours: object, theirs: object, threads: int, repeats: int) -> tuple[float, float]:
    results = best_times({OURS: ours, "peer": theirs}, threads, repeats)
    return results[OURS].cost, results["peer"].cost


def detect(data: Path, cascades: list[str], threads: int, repeats: int) -> None:
    import cv2

    photos = list(read_photos(data / "cmu_mit.zip").values())
    cv2.setNumThreads(threads)
    found: dict[str, list] = {}

    def run(name: str, find: object) -> None:
        found[name] = [sorted(np.asarray(find(photo)).tolist()) for photo in photos]

    for path in cascades:
        detector, peer = Detector.from_opencv(path, n_jobs=threads), cv2.CascadeClassifier(path)
        ours, theirs = seconds(
            partial(run, OURS, lambda photo, detector=detector: detector.detect(photo)[0]),
            partial(run, "peer", peer.detectMultiScale),
            threads,
            repeats,
        )
        boxes = "the same" if found[OURS] == found["peer"] else "OTHER"
        times = f"{ours:.2f} s against {theirs:.2f}, {theirs / ours:.1f}x"
        print(f"{Path(path).stem}: {times}, {boxes} boxes")


def crops(data: Path, cascades: list[str], threads: int, repeats: int) -> None:
    """What a call costs however small the image: reading a cascade, and each photo's middle."""
    import cv2

    photos = list(read_photos(data / "cmu_mit.zip").values())
    cv2.setNumThreads(threads)
    for path in cascades:
        read = partial(Detector.from_opencv, path, n_jobs=threads)
        races = {"reading": (read, partial(cv2.CascadeClassifier, path))}
        finders = read().detect, cv2.CascadeClassifier(path).detectMultiScale
        for side in CROP_SIDES:
            tops = [np.maximum(np.subtract(photo.shape, side) // 2, 0) for photo in photos]
            parts = [p[y:, x:][:side, :side].copy() for p, (y, x) in zip(photos, tops, strict=True)]
            races[f"{side} x {side}"] = [lambda f=f, x=parts: [*map(f, x)] for f in finders]
        for name, runs in races.items():
            ours, theirs = seconds(*runs, threads, repeats)
            times = f"{1e3 * ours:.1f} ms against {1e3 * theirs:.1f}, {theirs / ours:.2f}x"
            print(f"{Path(path).stem}, {name}: {times}")


def count_hits(found: np.ndarray, true: np.ndarray) -> int:
    """The centre within 0.3 true widths, and 0.5 to 1.5 times the width; nearest pairs first."""
    centres = [boxes[:, :2] + boxes[:, 2:] / 2 for boxes in (found, true)]
    distance = np.linalg.norm(centres[0][:, np.newaxis] - centres[1], axis=-1) / true[:, 2]
    distance[np.abs(found[:, 2:3] / true[:, 2] - 1) > 0.5] = np.inf
    n_hits = 0
    while distance.min(initial=np.inf) <= 0.3:
        row, column = np.unravel_index(distance.argmin(), distance.shape)
        distance[row], distance[:, column], n_hits = np.inf, np.inf, n_hits + 1
    return n_hits


def accuracy(data: Path, cascades: list[str], threads: int, repeats: int) -> None:
    photos = read_photos(data / "cmu_mit.zip")
    with open(data / "boxes.csv", newline="") as file:
        rows = np.array(list(csv.reader(file))[1:])
    truth = [rows[rows[:, 0] == name, 1:].astype(int) for name in photos]
    for path in cascades:
        detector = Detector.from_opencv(path, n_jobs=threads)
        for min_neighbors in (1, 2, 3, 4, 6):
            found = [detector.detect(photo, 1.1, min_neighbors)[0] for photo in photos.values()]
            n_hits = sum(map(count_hits, found, truth))
            print(
                f"{Path(path).stem}, min_neighbors={min_neighbors}: {n_hits} faces "
                f"({n_hits / len(rows):.1%}), {sum(map(len, found)) - n_hits} false positives"
            )


def train(data: Path, programs: list[str], threads: int, repeats: int) -> None:
    """The first stage. Both read the same files, and keep 99.5% of faces and half the rest."""
    faces = np.load(data / "faces24.npz")["faces"][: N_PATCHES * 5 // 4]
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(data / "backgrounds.zip") as zip_:
        backgrounds = [zip_.extract(name, folder) for name in sorted(zip_.namelist())]
        Path(folder, "bg.txt").write_text("\n".join(backgrounds) + "\n")
        patches = b"".join(b"\0" + face.astype("<i2").tobytes() for face in faces)
        Path(folder, "faces.vec").write_bytes(struct.pack("<iihh", len(faces), 576, 0, 0) + patches)
        # 2000 of each class are fitted, and more are held out to set the threshold.
        detector = Detector(
            recall=0.99,
            n_stages=1,
            n_negatives=N_PATCHES * 5 // 4,
            max_features=None,
            max_memory=2048,
            n_jobs=threads,
            random_state=0,
        )
        ours = []
        # First as many stumps as OpenCV grows, which sets its threshold on the faces that it fits.
        for n_estimators in (OPENCV_STUMPS, detector.n_estimators):
            start = time.perf_counter()
            detector.set_params(n_estimators=n_estimators).fit(faces, backgrounds=backgrounds)
            ours.append(time.perf_counter() - start)
            print(f"forestkit: {ours[-1]:.2f} s, {detector.stages_}", flush=True)
        options = (
            f"-data . -vec faces.vec -bg bg.txt -numPos {N_PATCHES} -numNeg {N_PATCHES} "
            "-w 24 -h 24 -numStages 1 -featureType HAAR -mode BASIC -bt GAB -maxDepth 1 "
            "-minHitRate 0.995 -maxFalseAlarmRate 0.5 -precalcValBufSize 3072 "
            f"-precalcIdxBufSize 2048 -numThreads {threads}"
        )
        for program in programs:
            start = time.perf_counter()
            command = [Path(program).resolve(), *options.split()]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            theirs = time.perf_counter() - start
            sizes = re.findall(r"<maxWeakCount>(\d+)", Path(folder, "cascade.xml").read_text())[1:]
            ratios = " and ".join(f"{theirs / own:.1f}x" for own in ours)
            print(f"{Path(program).name}: {theirs:.1f} s, stumps {sizes}, {ratios}")


def rare_tables(data: Path | None) -> Iterator[tuple[str, list[np.ndarray]]]:
    for n_features in (20, 100):
        X, y = make_classification(
            400_000,
            n_features,
            n_informative=10,
            weights=[0.99],
            flip_y=0,
            class_sep=1.5,
            random_state=7,
        )
        X = X.astype(np.float32)
        yield f"synthetic, {n_features} features", [X[::2], y[::2], X[1::2].copy(), y[1::2]]
    for name, load in find_sets(data).items():
        if name in RARE:
            own = load()
            yield name, [own.X, own.y == RARE[name], own.X_test, own.y_test == RARE[name]]


def precision_at(recall: float, y: np.ndarray, scores: np.ndarray) -> float:
    precisions, recalls, _ = precision_recall_curve(y, scores)
    return precisions[recalls >= recall - 1e-12].max()


def tables(data: Path | None, _: list[str], threads: int, repeats: int) -> None:
    """The booster gets the fewest rounds, and the best threshold, that match on the test rows."""
    for name, (X, y, X_test, y_test) in rare_tables(data):
        cascade = CascadeClassifier(recall=0.9, n_jobs=threads, random_state=0).fit(X, y)
        passed = cascade.predict(X_test) == 1
        recall, precision = passed[y_test == 1].mean(), y_test[passed].mean()
        default = partial(GradientBoostingClassifier, random_state=0)
        plain = partial(default, learning_rate=0.1, max_leaf_nodes=31, early_stopping=False)
        longest = plain(n_estimators=MAX_ROUNDS).fit(X, y)
        curve = {
            rounds: precision_at(recall, y_test, scores)
            for rounds, scores in enumerate(longest.staged_decision_function(X_test), 1)
            if rounds % (5 if rounds < 100 else 25) == 0
        }
        matching = min(
            rounds for rounds in curve if curve[rounds] >= min(precision, max(curve.values()))
        )
        many = np.resize(X_test, (TIMED_ROWS, X.shape[1]))
        sizes = [stage.size for stage in cascade.stages_]
        print(f"{name}: recall {recall:.3f}, precision {precision:.3f}, stages of {sizes}")
        for kind, peer in {"matched": plain(n_estimators=matching), "default": default()}.items():
            peer.fit(X, y).set_params(n_jobs=threads)
            reached = precision_at(recall, y_test, peer.decision_function(X_test))
            runs = partial(cascade.predict, many), partial(peer.predict, many)
            ours, theirs = (1e9 * cost / TIMED_ROWS for cost in seconds(*runs, threads, repeats))
            print(
                f"  {kind} booster, {peer.n_estimators_} rounds: precision {reached:.3f}, "
                f"{ours:.0f} ns a row against {theirs:.0f}, {theirs / ours:.1f}x"
            )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (detect, crops, accuracy, train, tables)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=jobs)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    jobs[arguments.job](arguments.data, arguments.files, arguments.threads, arguments.repeats)
