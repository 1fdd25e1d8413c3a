"""Checks each component of an installation. The message of a fault says how to fix it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache

from lensfr.api.door_health import check_door, check_system
from lensfr.api.results import CalibrationResult, Finding
from lensfr.api.site import check_site_health
from lensfr.calibrate.summary import read_summary
from lensfr.device.audit.log import AuditLog
from lensfr.device.clock import UNSYNCHRONISED_MESSAGE, SystemClock
from lensfr.device.daemon import ipc
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.hardware.wiegand import encode_wiegand
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.inference.install import get_upgrade_hint
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.recognition.embedding_cache import EmbeddingCache
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.thresholds import Thresholds
from lensfr.device.site.membership import is_member
from lensfr.device.storage.config import DEFAULT_LIGHT_CHANGES, Config
from lensfr.device.storage.config_file import read_config, read_lock_settings, validate_config
from lensfr.device.storage.database import SqliteDatabase
from lensfr.device.storage.home import Home
from lensfr.errors import LensfrError, NotRunningError, RefusedError, StorageError

_MAX_LISTED_NAMES = 20
# A larger database is not read whole, which would take many seconds on a Pi's SD card.
_MAX_SCANNED_BYTES = 250_000_000
_UNSCANNED_NOTE = "; too large to check for damage here, which `lensfr backup` does"
_HARDWARE_COMPONENTS = {"configuration", "lock", "liveness", "clock"}
_SLOW_COMPONENTS = {"calibration", "models", "gallery", "log", "site"}


class _WarningError(Exception):
    """The component works, but needs attention."""


def check_health(home: Home, which: str) -> list[Finding]:
    """Return a finding for each component in the set `which`: "all", "quick" or "slow"."""
    daemon_status: ipc.Message = {}
    pipeline = cache(lambda: Pipeline.from_registry(ModelRegistry(home.models)))

    def get_fault(component: str) -> str | None:
        return daemon_status["state"]["problems"].get(component) if daemon_status else None

    def check_daemon() -> str:
        try:
            daemon_status.update(*ipc.send_request(home, {"command": "status"}))
        except NotRunningError:
            raise LensfrError(_explain_stopped_daemon(home)) from None
        if fault := get_fault("recognition"):
            raise LensfrError(f"It keeps the lock, but recognises nobody. {fault}")
        return f"running; {daemon_status['frames']:,} frames so far"

    def check_configuration() -> str:
        config = read_config(home.config)
        if daemon_status and daemon_status["config"] != asdict(config):
            raise LensfrError(
                "Changed since the service started. Run: sudo systemctl restart lensfr"
            )
        return str(home.config) if home.config.exists() else "the defaults"

    def check_camera() -> str:
        if get_fault("camera") or not daemon_status.get("camera"):
            raise LensfrError(get_fault("camera") or "Unknown until recognition runs.")
        return str(daemon_status["camera"])

    def check_lock() -> str:
        settings = (
            daemon_status["config"]["lock"]
            if daemon_status
            else asdict(read_lock_settings(home.config))
        )
        if settings["kind"] == "none":
            raise LensfrError(f"None is configured, so nothing opens. Set [lock] in {home.config}.")
        if fault := get_fault("lock"):
            raise LensfrError(fault)
        if settings["kind"] == "osdp":
            _check_cards(home, settings["card_bits"], settings["facility"])
            return f"a reader at OSDP address {settings['address']}; the panel holds the lock"
        state = daemon_status["state"]["lock"] if daemon_status else "not tried until the door runs"
        return f"{settings['kind']}, opens for {settings['seconds']:g} s; {state}"

    def check_models() -> str:
        names = daemon_status.get("models") or _load_model_names(pipeline())
        if advice := get_upgrade_hint(names[-1]):
            raise _WarningError(f"{', '.join(names)}. {advice}")
        return ", ".join(names)

    def check_timings() -> str:
        measured = daemon_status.get("frame_ms")
        return f"{measured:.1f} ms from a frame to its verdict" if measured else "none yet"

    checks: dict[str, Callable[[], str]] = {
        "daemon": check_daemon,
        "configuration": check_configuration,
        "camera": check_camera,
        "calibration": lambda: _check_calibration(home),
        "models": check_models,
        "gallery": lambda: _check_gallery(home, pipeline, get_fault("gallery")),
        "log": lambda: _check_log(home, get_fault("log")),
        "lock": check_lock,
        "liveness": lambda: _check_liveness(
            home, validate_config(daemon_status["config"]) if daemon_status else None
        ),
        "clock": lambda: check_clock(home, get_fault("clock")),
        "timings": check_timings,
    }
    if is_member(home):
        checks["site"] = lambda: check_site_health(home)
    findings = []
    for component, check in checks.items():
        if daemon_status.get("simulated") and component in _HARDWARE_COMPONENTS:
            continue
        # The daemon's check always runs, since it fetches the status that the others read.
        if component == "daemon" or which in (
            "all",
            "slow" if component in _SLOW_COMPONENTS else "quick",
        ):
            findings.append(_run_check(component, check))
    system = check_system(daemon_status) if which != "quick" else []
    if which == "slow":
        return findings[1:] + system
    findings += [*check_door(home, daemon_status), *system]
    integration_faults = daemon_status.get("integrations", {}).items()
    return findings + [
        Finding(component, not fault_message, fault_message or "working")
        for component, fault_message in integration_faults
    ]


def read_last_calibration(home: Home) -> CalibrationResult | None:
    summary = read_summary(home.calibration_report)
    return summary and CalibrationResult(*summary, home.calibration_report)


def _run_check(component: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(component, True, check())
    except _WarningError as warning:
        return Finding(component, True, str(warning), warning=True)
    except (LensfrError, OSError) as error:
        return Finding(component, False, str(error))


def _explain_stopped_daemon(home: Home) -> str:
    with suppress(LensfrError), AuditLog(home.log) as log:
        for row in list(log.search_events(last=1)):
            if row.event == "failed":
                return f"The service stopped at {row.time.isoformat()}. {row.reason}"
    return "The service is not running. Start it: sudo systemctl start lensfr"


def _check_liveness(home: Home, running: Config | None) -> str:
    config = running or read_config(home.config)
    if config.liveness == "off":
        raise _WarningError("off: a photo of a member is taken for the member")
    if config.lights is None:
        raise LensfrError(
            "No lamps are configured, so nobody passes liveness detection. "
            f"Set left_pin and right_pin under [lights] in {home.config}."
        )
    pins = f"lamps on GPIO {config.lights.left_pin} (left) and {config.lights.right_pin} (right)"
    pins += ", dimmed" if config.lights.pwm else ", switched; dimming would shorten the wait"
    if config.changes < DEFAULT_LIGHT_CHANGES:
        raise _WarningError(
            f"{pins}. With changes = {config.changes}, a video can get in by luck. "
            f"Set it to {DEFAULT_LIGHT_CHANGES} under [lights]."
        )
    return pins


def _check_cards(home: Home, bits: int, facility: int | None) -> None:
    with GalleryRepository(home.gallery) as gallery:
        for person in gallery.list_people():
            try:
                encode_wiegand(person.access.card, bits, facility)
            except RefusedError as error:
                if person.access.enabled and person.may_use_this_door:
                    raise LensfrError(f"The panel cannot let {person.name} in. {error}") from error


def _check_calibration(home: Home) -> str:
    calibration = Calibration.read_file(home.calibration)
    details, last = (
        f"{calibration.format}; binned by {calibration.binning}",
        read_last_calibration(home),
    )
    if last and last.advice:
        raise _WarningError(
            f"{details}. It is usable, but could be better. {' '.join(last.advice)}"
        )
    return details


def _load_model_names(pipeline: Pipeline) -> list[str]:
    Thresholds(pipeline.recogniser.manifest)
    return pipeline.model_names


def _check_gallery(home: Home, pipeline: Callable[[], Pipeline], write_fault: str | None) -> str:
    with GalleryRepository(home.gallery) as gallery:
        is_scanned = _scan_if_small(gallery.database)
        try:
            gallery.verify_writable()
        except StorageError as error:
            write_fault = str(error)
        if write_fault:
            raise LensfrError(f"Nobody is let in until it can be written. {write_fault}")
        if not (everyone := gallery.list_people()):
            raise LensfrError("Nobody is enrolled. Add someone with `lensfr enroll NAME`.")
        embeddings = EmbeddingCache(gallery.database, pipeline())
        embeddings.compute_missing_embeddings()
        if is_scanned:
            owners = {owner for _, owner in embeddings.samples.find_unusable_samples()}
        else:
            rows = embeddings.samples.read_embeddings()
            owners = {owner for _, owner, embedding in rows if embedding == b""}
    problems = {
        "The access rules stored for {} are damaged, so they are refused. Disable them, set their "
        "hours and expiry date again, and then enable them.": [p for p in everyone if p.is_damaged],
        "A face sample of {} shows sunglasses or a mask, is damaged or is not an upright face, and "
        "cannot be used. Enrol them again, which replaces it.": [
            p for p in everyone if p.id in owners
        ],
    }
    if messages := [
        text.format(_format_names(affected)) for text, affected in problems.items() if affected
    ]:
        raise LensfrError(" ".join(messages))
    return f"{len(everyone):,} enrolled{'' if is_scanned else _UNSCANNED_NOTE}"


def _scan_if_small(database: SqliteDatabase) -> bool:
    """Check the integrity of `database` unless it exceeds the limit. Return whether it was."""
    is_small = database.path.stat().st_size <= _MAX_SCANNED_BYTES
    if is_small:
        database.check_integrity()
    return is_small


def _format_names(people: list[Person]) -> str:
    more = f" and {len(people) - _MAX_LISTED_NAMES:,} more" if people[_MAX_LISTED_NAMES:] else ""
    return ", ".join(person.name for person in people[:_MAX_LISTED_NAMES]) + more


def _check_log(home: Home, write_fault: str | None) -> str:
    if write_fault:
        raise LensfrError(f"Nobody is let in until it can be written. {write_fault}")
    with AuditLog(home.log) as log:
        is_scanned = _scan_if_small(log.database)
        last = next(iter(list(log.search_events(last=1))), None)
    detail = f"last entry {last.time.isoformat()}" if last else "empty"
    return detail if is_scanned else detail + _UNSCANNED_NOTE


def check_clock(home: Home, daemon_fault: str | None) -> str:
    now = SystemClock(read_config(home.config).trust_clock).get_local_time()
    if daemon_fault or now is None:
        raise LensfrError(UNSYNCHRONISED_MESSAGE)
    return now.strftime("%Y-%m-%d %H:%M %Z")
