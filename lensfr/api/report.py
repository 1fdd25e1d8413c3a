"""`Installation.write_report`: a zip file of diagnostics without personal data or secrets.

Only allow-listed messages are included, so a new component's messages are omitted by default.
"""

import json
import os
import platform
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, get_origin, get_type_hints

from lensfr.api.results import Finding
from lensfr.api.self_test import SelfTestRecord, read_self_test
from lensfr.calibrate.summary import read_summary
from lensfr.device.audit.event import EventType
from lensfr.device.audit.log import AuditLog
from lensfr.device.camera.picamera import list_sensor_modes
from lensfr.device.hardware.system import read_board_model
from lensfr.device.storage.config import INPUTS
from lensfr.device.storage.config_file import read_config_or_wiring
from lensfr.device.storage.files import write_atomically
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_instance_lock
from lensfr.errors import LensfrError

_FORMAT_VERSION = 1
_COUNTED_EVENT_COUNT = 1000
_LISTED_FAILURE_COUNT = 50
_REDACTED_VALUE = "<set>"
_SECRET_NUMBER_KEYS = {"facility"}
# The components whose messages are safe to report. Any other message can hold a person's name, a
# host, or a value from config.toml.
_IMPERSONAL_COMPONENTS = {
    *("daemon", "recognition", "camera", "window", "contrast", "mask", "lights", "visits"),
    *("liveness", "calibration"),
    *("models", "clock", "timings", "log", "lock", "signals", "system", *INPUTS),
    *("raw_format", "timestamps", "black_level", "exposure", "left_lamp", "right_lamp"),
}
# Matches where the safe part of a message ends. What follows can quote a name or a secret.
_UNSAFE_SUFFIX_PATTERN = re.compile(
    r"(Correct this in|is not valid TOML|The panel cannot let|Recognition failed with \w+).*",
    re.DOTALL,
)
_PATH_PATTERN = re.compile(r"(?<![\w/])/(?!dev/tty|sys/|boot/)[^\s,()']+")


def write_report(home: Home, findings: list[Finding], output_path: Path) -> None:
    if output_path.suffix.lower() != ".zip":
        raise LensfrError(f"The report is a zip file, so end {output_path} in .zip.")
    if not output_path.parent.is_dir():
        raise LensfrError(f"There is no directory {output_path.parent}. Create it first.")
    _check_replaceable(output_path)
    summary = read_summary(home.calibration_report)
    self_test = read_self_test(home)
    sections = {
        "report": {"format": _FORMAT_VERSION},
        "system": _describe_system(),
        "settings": _redact_settings(read_config_or_wiring(home)[0]),
        "health": _redact_findings(findings, home),
        "camera": _describe_camera(home, self_test),
        "self-test": self_test
        and {
            "time": self_test.time.isoformat(),
            "findings": _redact_findings(self_test.findings, home),
        },
        "calibration": summary and summary._asdict(),
        "events": _summarise_events(home),
    }
    with (
        write_atomically(output_path, in_home=False) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, content in sections.items():
            archive.writestr(f"{name}.json", json.dumps(content, indent=2) + "\n")


def _check_replaceable(path: Path) -> None:
    """Raise if `path` exists and is not an earlier report. It could be a backup."""
    if not path.exists():
        return
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if "report.json" in archive.namelist():
            return
    raise LensfrError(f"{path} exists, and is not a report. Choose another name.")


def _describe_system() -> dict[str, Any]:
    distribution = None
    with suppress(OSError):
        distribution = platform.freedesktop_os_release().get("PRETTY_NAME")
    return {
        "board": read_board_model(),
        "distribution": distribution,
        "platform": platform.platform(),
        "processor_count": os.cpu_count(),
        "python": platform.python_version(),
        "packages": dict(sorted(_list_package_versions())),
    }


def _list_package_versions() -> Iterator[tuple[str, str]]:
    """Yield the name and version of lensfr, picamera2 and each installed dependency."""
    requirements = ["lensfr", "picamera2", *(metadata.requires("lensfr") or [])]
    for name in {re.split(r"[^\w.-]", requirement)[0] for requirement in requirements}:
        with suppress(metadata.PackageNotFoundError):
            yield name, metadata.version(name)


def _describe_camera(home: Home, self_test: SelfTestRecord | None) -> dict[str, Any]:
    """Return the sensor's modes. While the camera is in use, they are the last self-test's."""
    try:
        with acquire_instance_lock(home):
            return {"modes": list_sensor_modes()}
    except (LensfrError, OSError) as error:
        return {
            "modes": self_test and self_test.camera_modes,
            "error": _redact_message("camera", str(error), home),
        }


def _redact_findings(findings: list[Finding], home: Home) -> list[dict[str, Any]]:
    return [
        asdict(finding) | {"detail": _redact_message(finding.part, finding.detail, home)}
        for finding in findings
    ]


def _redact_settings(table: Any) -> dict[str, Any]:
    """Return `table` with only its numbers, booleans and fixed choices readable."""
    settings: dict[str, Any] = {}
    for key, annotation in get_type_hints(type(table)).items():
        value = getattr(table, key)
        is_choice = get_origin(annotation) is Literal
        is_plain_number = isinstance(value, int | float) and key not in _SECRET_NUMBER_KEYS
        if is_dataclass(value):
            settings[key] = _redact_settings(value)
        elif is_choice or is_plain_number or value in (None, []):
            settings[key] = value
        else:
            settings[key] = _REDACTED_VALUE
    return settings


def _redact_message(component: str, message: str | None, home: Home) -> str | None:
    """Return `message` without paths, which can hold a user's name, or None if it is unsafe."""
    if not message or component.replace(" ", "_") not in _IMPERSONAL_COMPONENTS:
        return None
    message = message.replace(f"{home.path}/", "$LENSFR_HOME/")
    return _PATH_PATTERN.sub("<path>", _UNSAFE_SUFFIX_PATTERN.sub(r"\1 ...", message))


def _summarise_events(home: Home) -> dict[str, Any] | None:
    """Return the recent events' counts and the latest failures, or None if the log is unusable."""
    failure_types = tuple(str(kind) for kind in EventType if kind.endswith("failed"))
    try:
        with AuditLog(home.log) as log:
            recent = list(log.search_events(last=_COUNTED_EVENT_COUNT))
            failures = list(log.search_events(kinds=failure_types, last=_LISTED_FAILURE_COUNT))
    except (LensfrError, OSError):
        return None  # the finding for the log has the cause
    # A denial's reason is a fixed code.
    reasons = [entry.reason or "" for entry in recent if entry.event == EventType.DENIED]
    return {
        "counts": Counter(entry.event for entry in recent),
        "denial_reasons": Counter(reason for reason in reasons if re.fullmatch("[a-z_]+", reason)),
        "failures": [
            {
                "time": entry.time.isoformat(),
                "event": entry.event,
                "reason": _redact_message(_get_component(entry.event), entry.reason, home),
            }
            for entry in failures
        ],
    }


def _get_component(failure_type: str) -> str:
    return "daemon" if failure_type == EventType.FAILED else failure_type.removesuffix("_failed")
