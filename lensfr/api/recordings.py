"""Records the camera's frames, and replays them through the decision pipeline."""

import logging
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from lensfr.device.audit.event import Event
from lensfr.device.camera.decoding import JPEG_NOTE, JPEG_SUFFIXES, LINEAR_SUFFIXES, is_jpeg
from lensfr.device.camera.frame import RawFormat
from lensfr.device.camera.live import LiveCamera
from lensfr.device.clock import SystemClock
from lensfr.device.decision.acquisition import FrameQueue
from lensfr.device.decision.illuminated_camera import IlluminatedCamera
from lensfr.device.hardware.illuminators import open_illuminators
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.simulation.replay import open_replay
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.directories import list_files
from lensfr.device.storage.files import write_atomically
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_instance_lock
from lensfr.errors import FrameError, LensfrError

_SETTLING_FRAME_COUNT = 15  # discarded while the exposure adjusts
_MIN_FREE_BYTES = 200 << 20  # left on the disk for the log

_log = logging.getLogger(__name__)


def record_frames(
    home: Home, output_directory: Path, frame_count: int, on_frame: Callable[[], None]
) -> None:
    """Save `frame_count` raw frames in `output_directory`.

    Without a calibration, the frames are in the sensor's default mode and bit depth.
    """
    is_calibrated = home.calibration.exists()
    calibrated_format = Calibration.read_file(home.calibration).format if is_calibrated else None
    config = read_config(home.config)
    output_directory.mkdir(0o700, parents=True, exist_ok=True)
    if any(output_directory.iterdir()):
        raise LensfrError(f"{output_directory} is not empty. Record into a new directory.")
    if calibrated_format:
        _check_free_space(output_directory, calibrated_format, frame_count)
    with (
        acquire_instance_lock(home),
        LiveCamera(calibrated_format, config.camera) as sensor,
        open_illuminators(config.lights) as lamps,
    ):
        camera = IlluminatedCamera(sensor, lamps, SystemClock(trusted=True))
        for _ in range(_SETTLING_FRAME_COUNT):
            frame = camera.capture_frame()
        raw_format = calibrated_format or frame.format
        if not calibrated_format:
            _check_free_space(output_directory, raw_format, frame_count)
            _log.info("There is no calibration yet. The frames are %s.", raw_format)
        with FrameQueue(camera) as frames:
            for index in range(frame_count):
                frame, _ = frames.take_frame(challenge=True)
                side = frame.illumination and frame.illumination.side
                stem = f"{index:06}-{side}" if side else f"{index:06}"
                # A file is read at the calibration's bit depth, which is 16 for a Pi 5's DNG.
                shift = raw_format.bit_depth - frame.format.bit_depth
                with write_atomically(output_directory / f"{stem}.npy", in_home=False) as file:
                    np.save(file, frame.pixels << shift)
                on_frame()


def _check_free_space(output_directory: Path, raw_format: RawFormat, frame_count: int) -> None:
    byte_count = 2 * raw_format.width * raw_format.height * frame_count
    if byte_count + _MIN_FREE_BYTES > shutil.disk_usage(output_directory).free:
        raise LensfrError(
            f"{frame_count:,} frames need {byte_count >> 20:,} MiB, which would fill the disk. "
            "Record fewer."
        )


def replay_frames(
    home: Home, directory: Path, on_error: Callable[[Path, Exception], None] | None
) -> Iterator[Event]:
    # Raw frames take precedence, because rpicam-still saves a JPEG beside each one.
    paths = list_files(directory, LINEAR_SUFFIXES) or list_files(directory, JPEG_SUFFIXES)
    if not paths:
        raise LensfrError(f"{directory} holds no frames. Make some with `lensfr record`.")
    if is_jpeg(paths[0]):
        _log.warning(JPEG_NOTE)
    with open_replay(home) as replay:
        for path in paths:
            try:
                events = replay.play_frame(path)
            except (FrameError, OSError) as error:
                if on_error is None:
                    raise
                on_error(path, error)
            else:
                yield from events
        yield from replay.end_recording()
