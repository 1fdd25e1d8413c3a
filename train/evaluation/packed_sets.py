"""Reads InsightFace's .bin verification sets, which are pickles, without running their code."""

import io
import pickle
import pickletools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lensfr.arrays import Array
from lensfr.errors import LensfrError

_MAX_FILE_BYTES = 1 << 30  # the published sets have about 75 MB
_MAX_OPCODE_COUNT = 2_000_000  # a published set has at most 400,000
_MEMO_OPCODES = {"PUT", "BINPUT", "LONG_BINPUT"}
# These hash their operands, and hashing a deeply nested tuple overflows the C stack.
_HASHING_OPCODES = {"DICT", "SETITEM", "SETITEMS", "ADDITEMS", "FROZENSET"}
_DTYPE_CODES = {"b1", "u1", "i1", "i4", "i8", "f4", "f8"}


@dataclass(frozen=True)
class PackedPhoto:
    """An encoded photo of a face that is already aligned."""

    name: str  # the set's file name, and the index of the photo's first occurrence in it
    data: bytes = field(repr=False)


def is_packed_set(path: Path) -> bool:
    return path.suffix.lower() == ".bin" and not path.is_dir()


def read_packed_set(path: Path) -> tuple[list[PackedPhoto], Array, Array]:
    """Return the distinct photos, the N × 2 indices of the pairs, and whether each is genuine."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise LensfrError(f"{path} is over {_MAX_FILE_BYTES >> 20} MiB. Split its pairs.")
    data = path.read_bytes()
    try:
        _validate_opcodes(data)
        images, labels = _DataUnpickler(io.BytesIO(data), encoding="bytes").load()
        is_genuine = _convert_labels(labels)
        if not isinstance(images, list | tuple) or len(images) != 2 * len(is_genuine):
            raise ValueError(f"it does not list two images for each of {len(is_genuine)} labels")
        photos: list[PackedPhoto] = []
        index_by_data: dict[bytes, int] = {}
        indices = []
        for position, encoded in enumerate(map(_convert_image, images)):
            if encoded not in index_by_data:
                index_by_data[encoded] = len(photos)
                photos.append(PackedPhoto(f"{path.name}#{position}", encoded))
            indices.append(index_by_data[encoded])
    except MemoryError:
        raise
    except Exception as error:
        # A corrupt pickle can raise almost any exception type.
        raise LensfrError(
            f"{path} is not an InsightFace verification set ({str(error)[:200]}). Give a pickle of "
            "a list of encoded images, and a list with True or False for each two of them."
        ) from error
    return photos, np.array(indices, int).reshape(-1, 2), is_genuine


def _validate_opcodes(data: bytes) -> None:
    """Raise `ValueError` for a pickle that could exhaust the memory or the stack."""
    for index, (opcode, argument, _) in enumerate(pickletools.genops(data)):
        if index > _MAX_OPCODE_COUNT:
            raise ValueError(f"it has over {_MAX_OPCODE_COUNT:,} opcodes")
        if opcode.name in _HASHING_OPCODES:
            raise ValueError("it holds a dictionary or a set")
        if opcode.name in _MEMO_OPCODES and int(argument or 0) > _MAX_OPCODE_COUNT:
            raise ValueError(f"its memo index {argument} is too large")


def _convert_labels(labels: Any) -> Array:
    values = labels.values.ravel().tolist() if isinstance(labels, _PickledArray) else labels
    if not all(isinstance(value, int | float) and value in (0, 1) for value in values):
        raise ValueError("a label is neither True nor False")
    return np.array(values, bool)


def _convert_image(image: object) -> bytes:
    if isinstance(image, _PickledArray) and image.values.dtype == np.uint8:
        return image.values.tobytes()
    if not isinstance(image, bytes | bytearray):
        raise ValueError(f"an image is a {type(image).__name__}, and not bytes")
    return bytes(image)


class _PickledDtype:
    """Replaces `numpy.dtype`, whose own pickled state can describe arrays of object pointers."""

    def __init__(self, code: str | bytes, *_: object) -> None:
        self.code = _decode_text(code)
        if self.code not in _DTYPE_CODES:
            raise ValueError(f"it holds an array of {self.code}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if _decode_text(state[1]) == ">":
            raise ValueError("it holds a big-endian array")


class _PickledArray:
    """Replaces `numpy.ndarray`. The shape is dropped, since images and labels are both flat."""

    values: Array

    def __init__(self, *_: object) -> None:
        self.values = np.empty(0, np.uint8)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _version, _shape, dtype, _is_fortran, data = state
        self.values = np.frombuffer(data, dtype.code)


def _restore_buffer_array(data: bytes, dtype: _PickledDtype, *_: object) -> _PickledArray:
    array = _PickledArray()
    array.values = np.frombuffer(data, dtype.code)
    return array


def _restore_scalar(dtype: _PickledDtype, data: bytes) -> object:
    return np.frombuffer(data, dtype.code).item()


def _restore_bytes(value: str | bytes, *_: object) -> bytes:
    """Return the bytes that pickle protocol 2 stores as Latin-1 text."""
    if isinstance(value, str):
        return value.encode("latin-1")
    return memoryview(value).tobytes()


def _decode_text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


_REPLACEMENTS: dict[str, object] = {
    "_codecs.encode": _restore_bytes,
    "builtins.bytearray": _restore_bytes,
    "__builtin__.bytearray": _restore_bytes,
    "numpy.dtype": _PickledDtype,
    "numpy.ndarray": _PickledArray,
    "numpy.core.multiarray._reconstruct": _PickledArray,
    "numpy.core.multiarray.scalar": _restore_scalar,
    "numpy.core.numeric._frombuffer": _restore_buffer_array,
}


class _DataUnpickler(pickle.Unpickler):
    """Imports nothing: each permitted global resolves to a replacement from this module."""

    def find_class(self, module: str, name: str) -> Any:
        qualified_name = f"{module}.{name}".replace("numpy._core", "numpy.core")
        if qualified_name not in _REPLACEMENTS:
            raise ValueError(f"it calls {qualified_name}, and only plain data is read")
        return _REPLACEMENTS[qualified_name]
