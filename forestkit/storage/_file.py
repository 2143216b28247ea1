"""The file: a ZIP archive of one JSON document and of arrays in NumPy's format."""

import functools
import io
import json
import math
import os
import shutil
import uuid
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from forestkit._plugin import PluginError
from forestkit._typing import Array
from forestkit.storage._classes import ESTIMATORS
from forestkit.storage._decoding import check_version, model_of
from forestkit.storage._encoding import state_of, stored_class
from forestkit.storage._state import Budget, ModelFileError, State, require

FilePath = str | os.PathLike[str]

_DOCUMENT = "model.json"
_LEAST_BUDGET = 2**28
_BUDGET_PER_BYTE = 200
_PARSED_BYTES_PER_BYTE = 16


def save(model: Any, path: FilePath) -> None:
    """Write an estimator or a detector to a file that later versions can read.

    The file is replaced only once the new one is whole. What cannot be stored safely raises
    `ValueError`.
    """
    if isinstance(model, str | os.PathLike):
        raise ValueError("save takes the model first and the path second: save(model, path).")
    if stored_class(model) not in ESTIMATORS.values():
        raise ValueError(
            f"save takes one of forestkit's own estimators, not {type(model).__name__}. Save its "
            "parts, or use pickle."
        )
    state, target = state_of(model, for_pickle=False), Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            _write(state, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def load(path: FilePath, max_bytes: float | None = None) -> Any:
    """Read what `save` wrote. No code from the file runs, and damage raises `ModelFileError`.

    So does a model that would take over `max_bytes` of memory: by default, 256 MiB and 200 times
    the file's size.
    """
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        budget = Budget(_LEAST_BUDGET + _BUDGET_PER_BYTE * size if max_bytes is None else max_bytes)
        try:
            with np.errstate(all="ignore"):
                model = model_of(_read(file, budget), budget)
            require(type(model) in ESTIMATORS.values(), "its kind of model")
        except (PluginError, ImportError, MemoryError):
            raise
        except Exception as error:
            cause = (
                error if isinstance(error, ModelFileError) else f"it is damaged ({error!r:.200})"
            )
            raise ModelFileError(f"{os.fspath(path)} cannot be loaded: {cause}.") from error
    return model


def _write(state: State, file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        # An entry made like this has no date, so the same model gives the same bytes.
        text = json.dumps(state.document, allow_nan=False, separators=(",", ":"))
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text, zipfile.ZIP_DEFLATED)
        for name, array in state.arrays.items():
            content = io.BytesIO()
            npy.write_array(content, np.asarray(array, order="C"), (1, 0), allow_pickle=False)
            # Long runs of floats hardly shrink, and would be slow to read.
            is_plain = array.dtype.kind == "f" and array.nbytes > 2**16 and array.all()
            method = zipfile.ZIP_STORED if is_plain else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content.getbuffer(), method, 4)


def _read(file: IO[bytes], budget: Budget) -> State:
    with zipfile.ZipFile(file) as archive:

        def content(entry: zipfile.ZipInfo, bytes_per_byte: int) -> bytes:
            require(
                entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "its archive"
            )
            budget.spend(bytes_per_byte * entry.file_size)
            with archive.open(entry) as member:
                return member.read(entry.file_size + 1)

        document = json.loads(content(archive.getinfo(_DOCUMENT), _PARSED_BYTES_PER_BYTE))
        check_version(document)
        layout_of = functools.cache(_layout_of)  # a detector has thousands of like arrays
        arrays = {
            entry.filename.removesuffix(".npy"): _array_of(content(entry, 2), layout_of)
            for entry in archive.infolist()
            if entry.filename != _DOCUMENT
        }
    return State(document, arrays, [])


def _layout_of(header: bytes) -> tuple[tuple[int, ...], np.dtype, np.dtype]:
    stream = io.BytesIO(header)
    require(npy.read_magic(stream) == (1, 0), "an array")
    shape, is_fortran, dtype = npy.read_array_header_1_0(stream)
    require(dtype.itemsize and not is_fortran, "an array")
    native = dtype.newbyteorder("=")
    return shape, native if native == dtype else dtype, native


def _array_of(content: bytes, layout_of: Callable[[bytes], Any]) -> Array:
    """NumPy's own reader would allocate whatever the header asks for."""
    start = npy.MAGIC_LEN + 2 + int.from_bytes(content[npy.MAGIC_LEN : npy.MAGIC_LEN + 2], "little")
    shape, dtype, native = layout_of(content[:start])
    require(math.prod(shape) * dtype.itemsize == len(content) - start, "an array")
    array = np.frombuffer(bytearray(memoryview(content)[start:]), dtype).reshape(shape)
    return array if dtype is native else array.astype(native)
