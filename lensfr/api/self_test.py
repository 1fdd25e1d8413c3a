"""`Installation.run_self_test`: runs the hardware checks, and stores their results."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from typing import Literal

from pydantic import BaseModel, ValidationError

from lensfr.api.controller import ControllerApi
from lensfr.api.door_health import check_system
from lensfr.api.health import check_clock
from lensfr.api.results import Finding
from lensfr.device.camera.illumination import Side
from lensfr.device.camera.picamera import PiCamera, list_sensor_modes
from lensfr.device.hardware.illuminators import open_illuminators
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.self_test import camera as camera_checks
from lensfr.device.self_test.illuminators import check_illuminator
from lensfr.device.self_test.outcome import Confirm, SkippedCheckError
from lensfr.device.self_test.wiring import check_indicators, check_input, check_relay
from lensfr.device.storage.config import Config, LightSettings
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.files import write_atomically
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_instance_lock
from lensfr.errors import LensfrError


class SelfTestRecord(BaseModel):
    """The content of self-test.json."""

    format: Literal[1] = 1
    time: datetime
    camera_modes: list[str] = []
    findings: list[Finding] = []


def run_self_test(
    home: Home,
    controller: ControllerApi,
    confirm: Confirm,
    on_finding: Callable[[Finding], None],
) -> list[Finding]:
    config = read_config(home.config)
    record = SelfTestRecord(time=datetime.now().astimezone())
    with acquire_instance_lock(home):
        with suppress(LensfrError):  # the check of the raw format reports the cause
            record.camera_modes = list_sensor_modes()
        with closing(_run_checks(home, config, controller, confirm)) as findings:
            for finding in findings:
                record.findings.append(finding)
                on_finding(finding)
    with write_atomically(home.self_test) as file:
        file.write(record.model_dump_json(indent=2).encode())
    return record.findings


def read_self_test(home: Home) -> SelfTestRecord | None:
    """Return the last self-test's record, or None if it is missing or unreadable."""
    try:
        return SelfTestRecord.model_validate_json(home.self_test.read_bytes())
    except (OSError, ValidationError):
        return None


def _run_checks(
    home: Home, config: Config, controller: ControllerApi, confirm: Confirm
) -> Generator[Finding, None, None]:
    yield from check_system({})
    yield _run_check("clock", partial(check_clock, home, None))
    yield from _check_camera(home, config)
    for name, settings in config.inputs.items():
        yield _run_check(name.replace("_", " "), partial(check_input, name, settings, confirm))
    if config.signals:
        yield _run_check("signals", partial(check_indicators, config.signals, confirm))
    yield _run_check("lock", partial(check_relay, config.lock, controller.unlock, confirm))


def _check_camera(home: Home, config: Config) -> Iterator[Finding]:
    """Open the camera, which the listing of its modes has just closed, and check it."""
    try:
        is_calibrated = home.calibration.exists()
        raw_format = Calibration.read_file(home.calibration).format if is_calibrated else None
        camera = PiCamera(raw_format, camera_checks.MAX_EXPOSURE)
    except LensfrError as error:
        yield Finding("raw format", False, f"{error} The camera's other checks did not run.")
        return
    with closing(camera):
        for name, check in (
            ("raw format", camera_checks.check_raw_format),
            ("timestamps", camera_checks.check_timestamps),
            ("black level", camera_checks.check_black_level),
            ("exposure", camera_checks.check_exposure_control),
        ):
            yield _run_check(name, partial(check, camera))
        for side in ("left", "right"):
            yield _run_check(f"{side} lamp", partial(_check_lamp, camera, config.lights, side))


def _check_lamp(camera: PiCamera, settings: LightSettings | None, side: Side) -> str:
    with open_illuminators(settings) as lamps:
        if not (settings and lamps):
            raise SkippedCheckError("No lamps are configured under [lights].")
        pin = settings.left_pin if side == "left" else settings.right_pin
        return check_illuminator(camera, lamps, side, pin)


def _run_check(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, True, check())
    except SkippedCheckError as error:
        return Finding(name, True, f"Not tested. {error}", warning=True)
    except (LensfrError, OSError) as error:
        return Finding(name, False, str(error))
