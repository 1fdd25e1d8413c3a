"""Reads a frame from NumPy's .npy and .npz files, and from MATLAB's .mat files."""

import math
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lensfr.arrays import Array
from lensfr.errors import FrameError

# These hold named arrays. Directories are not searched for them, since most hold no frame.
ARCHIVE_SUFFIXES = (".npz", ".mat")
MIN_SIDE_PIXELS = 96

_MAX_ELEMENT_COUNT = 1 << 26
_CALIBRATION_MEMBER = "facts.npy"


def is_calibration_file(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return _CALIBRATION_MEMBER in archive.namelist()
    except zipfile.BadZipFile:
        return False


def read_array_file(path: Path) -> Array:
    """Return the array in a .npy file, or the only image among the arrays of an archive."""
    reader, description = {
        ".npy": (_read_npy, "an array saved by numpy.save"),
        ".npz": (_read_npz, "an archive saved by numpy.savez"),
        ".mat": (_read_mat, "a MATLAB file saved with -v7 or earlier"),
    }[path.suffix.lower()]
    try:
        return reader(path)
    except (FrameError, PermissionError, IsADirectoryError, MemoryError):
        raise
    except Exception as error:
        # A corrupt header can raise any error from Python's literal parser.
        raise FrameError(f"This is not {description} ({error}).") from error


def _read_npy(path: Path) -> Array:
    return np.array(np.lib.format.open_memmap(path, "r"))


def _read_npz(path: Path) -> Array:
    if is_calibration_file(path):
        raise FrameError("This is a calibration, and not a frame. Give a frame from the camera.")
    with zipfile.ZipFile(path) as archive:
        shapes = {name: _read_member_shape(archive, name) for name in archive.namelist()}
        with archive.open(_select_image_name(shapes)) as member:
            pixels: Array = np.lib.format.read_array(member, allow_pickle=False)
    return pixels


def _read_member_shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    """Return the shape in an array's header, or () unless its elements are real numbers."""
    with archive.open(name) as member:
        if np.lib.format.read_magic(member) != (1, 0):  # later versions are for structured arrays
            return ()
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    return shape if dtype.kind in "iuf" else ()


def _read_mat(path: Path) -> Array:
    from scipy import io  # imported late, because it loads the sparse matrix modules

    variables = io.whosmat(path)
    shapes = {
        name: shape if matlab_class.startswith(("double", "single", "int", "uint")) else ()
        for name, shape, matlab_class in variables
    }
    name = _select_image_name(shapes)
    pixels: Array = io.loadmat(path, variable_names=[name])[name]
    # MATLAB stores whole doubles as integers, which would be read as counts with a white level.
    classes = {name: matlab_class for name, _, matlab_class in variables}
    is_stored_as_integers = classes[name] in ("double", "single") and pixels.dtype.kind in "iu"
    return pixels.astype(np.float64) if is_stored_as_integers else pixels


def _select_image_name(shapes: Mapping[str, Sequence[int]]) -> str:
    """Return the name of the only array that has two sides as long as a frame's."""
    names = [
        name
        for name, shape in shapes.items()
        if sum(side >= MIN_SIDE_PIXELS for side in shape) >= 2
    ]
    if len(names) != 1:
        listed = ", ".join(name.removesuffix(".npy") for name in names[:10]) or "none"
        raise FrameError(
            f"The file must hold exactly one array of real numbers with at least {MIN_SIDE_PIXELS} "
            f"pixels a side, and it has {listed}. Save the frame in a file of its own."
        )
    if math.prod(shapes[names[0]]) > _MAX_ELEMENT_COUNT:
        raise FrameError(
            f"The array has over {_MAX_ELEMENT_COUNT:,} values. Use a binned sensor mode."
        )
    return names[0]
