"""A camera's calibration, and its file format (calibration.npz)."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from lensfr.arrays import Array, Floats
from lensfr.device.camera.frame import RawFormat
from lensfr.device.camera.padding import MAX_PADDING_PIXELS, infer_mode_width
from lensfr.device.storage.files import write_atomically
from lensfr.errors import CalibrationError

_FORMAT_VERSION = 1
# Zero padding lies one black level below the image, and the lowest black level is 16 counts.
_MIN_PADDING_STEP_COUNTS = 4
_MIN_BINNED_SIDE_PIXELS = 48
_RECALIBRATION_HINT = "Calibrate with `lensfr-calibrate --point-source FRAME...`."


class PaddedCalibrationError(CalibrationError):
    """The PSF includes the sensor's row padding, which release 0.1.0 did not crop."""


@dataclass(frozen=True, eq=False)
class Calibration:
    format: RawFormat
    # In counts above the black level, with the shape of a raw frame.
    psf: Floats
    # The PSF's centroid, as (x, y) in raw pixels.
    centre: tuple[float, float]
    # Raw pixels along one side of a binned pixel.
    binning: int
    hot_pixels: Array  # N × (row, column)
    # The clockwise rotation, in degrees, that makes the reconstruction upright.
    rotate: int = 0
    # With a lens, the PSF is assumed instead of measured.
    has_lens: bool = False

    def with_binning(self, binning: int) -> "Calibration":
        """Return a copy with another binning factor, or raise if the format does not allow it."""
        raw_format = self.format
        step = raw_format.sites[0].step
        max_binning = min(raw_format.width, raw_format.height) // _MIN_BINNED_SIDE_PIXELS
        allowed = range(step, max_binning + 1, step)
        if binning not in allowed:
            requirement = "an even number" if raw_format.is_bayer else "a whole number"
            raise CalibrationError(
                f"Frames of {raw_format.width}×{raw_format.height} {raw_format.layout} "
                f"cannot be binned by {binning}. "
                f"Give {requirement} from {step} to {allowed[-1]}."
            )
        return replace(self, binning=int(binning))

    def write_file(self, path: Path) -> None:
        metadata = {
            "version": _FORMAT_VERSION,
            "raw_format": asdict(self.format),
            "centre": self.centre,
            "binning": self.binning,
            "rotate": self.rotate,
            "has_lens": self.has_lens,
        }
        with write_atomically(path) as file:
            np.savez_compressed(
                file, facts=json.dumps(metadata), psf=self.psf, hot_pixels=self.hot_pixels
            )

    @classmethod
    def read_file(cls, path: Path) -> "Calibration":
        if not path.exists():
            raise CalibrationError(f"There is no calibration at {path}. {_RECALIBRATION_HINT}")
        try:
            with path.open("rb") as file, np.load(file) as archive:
                metadata = json.loads(str(archive["facts"]))
                if metadata["version"] != _FORMAT_VERSION:
                    raise CalibrationError(
                        f"{path} comes from a newer lensfr (format {metadata['version']}). "
                        "Upgrade lensfr."
                    )
                calibration = cls(
                    RawFormat(**metadata["raw_format"]),
                    archive["psf"],
                    (metadata["centre"][0], metadata["centre"][1]),
                    metadata["binning"],
                    archive["hot_pixels"],
                    metadata["rotate"],
                    metadata.get("has_lens", False),
                )
            return _remove_row_padding(calibration, path)
        except (CalibrationError, PermissionError, MemoryError):
            raise
        except Exception as error:
            # zipfile and NumPy raise many different exception types for a corrupt file.
            fault = "is damaged" if path.suffix == ".npz" else "is not a calibration.npz"
            raise CalibrationError(
                f"The calibration at {path} {fault}. {_RECALIBRATION_HINT}"
            ) from error


def _remove_row_padding(calibration: Calibration, path: Path) -> Calibration:
    """Return `calibration` cropped to the sensor mode's width.

    Cropping suffices if dark frames cancelled the padding. Otherwise the padding's edge corrupted
    the whole PSF, and this raises `PaddedCalibrationError`.
    """
    raw_format = calibration.format
    if _has_padding_edge(calibration.psf):
        rotation_hint = (
            f" Give that command --rotate {calibration.rotate}, as before."
            if calibration.rotate
            else ""
        )
        raise PaddedCalibrationError(
            f"The calibration at {path} was made from frames with the sensor's row padding, and "
            f"spoils every picture. {_RECALIBRATION_HINT} The same frames will do.{rotation_hint}"
        )
    if (width := infer_mode_width(raw_format.width, raw_format.height)) == raw_format.width:
        return calibration
    return replace(
        calibration,
        format=replace(raw_format, width=width),
        psf=np.ascontiguousarray(calibration.psf[:, :width]),
        hot_pixels=calibration.hot_pixels[calibration.hot_pixels[:, 1] < width],
    )


def _has_padding_edge(psf: Floats) -> bool:
    """Return whether over 90% of rows drop at one column near the right edge, as no PSF does."""
    edge = np.atleast_3d(psf[:, -MAX_PADDING_PIXELS - 2 :]).mean(axis=2)
    # A stride of two compares pixels of the same Bayer colour.
    drops = edge[:, :-2] - edge[:, 2:]
    return bool((np.mean(drops > _MIN_PADDING_STEP_COUNTS, axis=0) > 0.9).any())
