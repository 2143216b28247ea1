"""Damages saved models, loads them, and uses what loads: `python tests/fuzz.py 10000`."""

import contextlib
import io
import json
import random
import sys
import tempfile
import time
import warnings
import zipfile
from pathlib import Path

import numpy as np
from saved_models import FOLDER, outputs

import forestkit as fk
from forestkit.vision import Detector

ODD = [None, -1, 0, 1, 2, 53, 2**31, 2**40, 2**70, -0.5, 1e300, "", [], {}, [[0]], True]


def damage_bytes(content, rng):
    if rng.random() < 0.3:
        return content[: rng.randrange(len(content))]
    damaged = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        damaged[rng.randrange(len(damaged))] ^= 1 << rng.randrange(8)
    return bytes(damaged)


def _places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from _places(value[key])


def _damage_document(content, rng):
    document = json.loads(content)
    places = list(_places(document))
    # References are few, and the most dangerous.
    links = [place for place in places if place[1] in ("tree", "object", "array")]
    (owner, key), (other, other_key) = rng.choices(rng.choice([places, links]), k=2)
    choice = rng.random()
    if choice < 0.15:
        del owner[key]
    else:
        owner[key] = rng.choice(ODD) if choice < 0.6 else json.loads(json.dumps(other[other_key]))
    return json.dumps(document)


def _damage_array(content, rng):
    array = np.load(io.BytesIO(content))
    choice = rng.random()
    if choice < 0.7 and array.size:
        cells = array.reshape(-1)
        if array.dtype.kind in "iuf" and choice < 0.5:
            odd = rng.choice([-1, 0, 1, 7, 60, 255, -1e9, 2**31 - 1, np.nan, np.inf])
            cells[rng.randrange(len(cells))] = np.array(odd).astype(array.dtype)
        else:
            cells.view(np.uint8)[rng.randrange(array.nbytes)] = rng.randrange(256)
    elif choice < 0.85 or array.dtype.kind not in "iuf":
        array = rng.choice([array[1:], array[:0], array[np.newaxis], np.concatenate([array] * 2)])
    else:
        array = array.astype(rng.choice(["i1", "u8", "f2", ">f8", "U3"]))
    result = io.BytesIO()
    np.save(result, array)
    return result.getvalue()


def damage_contents(content, rng):
    """With checksums that fit, as a faulty writer would leave it."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        victim = rng.choice(["model.json", rng.choice(old.namelist())])
        damage = _damage_document if victim == "model.json" else _damage_array
        for name in old.namelist():
            new.writestr(name, damage(old.read(name), rng) if name == victim else old.read(name))
    return result.getvalue()


def damage_xml(content, rng):
    words = content.split(b" ")
    for _ in range(rng.randint(1, 2)):
        odd = rng.choice([b"", b"-1", b"0", b"9", b"99999", b"1e40", b"nan", rng.choice(words)])
        words[rng.choice([i for i, word in enumerate(words) if word])] = odd
    return b" ".join(words)


def use(model):
    outputs(model)
    with contextlib.suppress(AttributeError):
        assert model.feature_importances_.ndim == 1


def fuzz(n_cases, folder, seed=0):
    """Return how many files were refused, and the longest that one took. A crash is the failure."""
    rng, path, n_refused, longest = random.Random(seed), folder / "damaged", 0, 0.0
    saved = sorted(FOLDER.glob("*/*.forestkit"))
    originals = [(file.read_bytes(), fk.load, damage_contents) for file in saved]
    fk.load(next(file for file in saved if file.stem == "Detector")).to_opencv(path)
    originals += [(path.read_bytes(), Detector.from_opencv, damage_xml)] * 2
    for _ in range(n_cases):
        content, load, damage = rng.choice(originals)
        with warnings.catch_warnings(action="ignore"):
            path.write_bytes(rng.choice([damage_bytes, damage, damage, damage])(content, rng))
            start = time.process_time()
            try:
                model = load(path)
            except ValueError as error:
                assert str(path) in str(error)
                n_refused += 1
            else:
                # A wrong name or number that harms nothing may still end in an ordinary error.
                with contextlib.suppress(Exception):
                    use(model)
        longest = max(longest, time.process_time() - start)
    return n_refused, longest


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        refused, seconds = fuzz(int(sys.argv[1]), Path(name), seed=1)
    print(f"{refused} files were refused, and the slowest case took {seconds:.2f} s.")
