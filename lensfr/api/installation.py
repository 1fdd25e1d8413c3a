"""One door, as a Python object.

This is the API's lazy import boundary. A method imports the modules that load OpenCV,
onnxruntime or pydantic when it runs, so that a quick call does not wait for those libraries.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from lensfr.api.context import Context
from lensfr.api.groups import GroupsApi
from lensfr.api.holidays import HolidaysApi
from lensfr.api.people import PeopleApi
from lensfr.api.results import CalibrationResult, Enrolment, Finding, Revision
from lensfr.api.site import SiteApi
from lensfr.api.tokens import TokensApi
from lensfr.device.audit.entry import EventFilters, LogEntry
from lensfr.device.audit.event import Event
from lensfr.device.audit.log import AuditLog
from lensfr.device.gallery.names import clean_name
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.imaging.methods import Method
from lensfr.device.storage.home import Home
from lensfr.errors import CalibrationError

if TYPE_CHECKING:
    from lensfr.api.backups import BackupsApi
    from lensfr.api.controller import ControllerApi
    from lensfr.api.daemon import DaemonApi
    from lensfr.api.models import ModelsApi
    from lensfr.api.simulator import Simulator
    from lensfr.arrays import Array, Floats, Image
    from lensfr.calibrate.lights_report import LightsReport
    from lensfr.calibrate.live import Installer
    from lensfr.calibrate.view import CameraView
    from lensfr.device.imaging.reconstruction import Reconstruction
    from lensfr.device.recognition.observation import FaceObservation
    from lensfr.device.recognition.results import Verdict

Source: TypeAlias = "str | os.PathLike[str] | Array"


class Installation:
    """The command line's operations, with each change logged. It is not thread-safe."""

    def __init__(self, home: str | os.PathLike[str] | Home | None = None, by: str | None = None):
        """`home` defaults to the command line's. The log names `by`, or else the current user."""
        if not isinstance(home, Home):
            path = home or os.environ.get("LENSFR_HOME")
            home = Home.open(Path(path) if path else None)
        self.home = home
        self._context = Context(home, by)
        self.people = PeopleApi(self._context)
        self.groups = GroupsApi(self._context)
        self.holidays = HolidaysApi(self._context)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the models and the gallery. A later call opens them again."""
        self._context.close()

    @property
    def models(self) -> ModelsApi:
        from lensfr.api.models import ModelsApi

        return ModelsApi(self._context)

    @property
    def backups(self) -> BackupsApi:
        from lensfr.api.backups import BackupsApi

        return BackupsApi(self._context)

    @property
    def controller(self) -> ControllerApi:
        from lensfr.api.controller import ControllerApi

        return ControllerApi(self.home, self._context.by)

    @property
    def daemon(self) -> DaemonApi:
        from lensfr.api.daemon import DaemonApi

        return DaemonApi(self._context)

    @property
    def site(self) -> SiteApi:
        return SiteApi(self._context)

    @property
    def tokens(self) -> TokensApi:
        return TokensApi(self._context)

    def simulated(self) -> Installation:
        """Return the simulator's installation, which shares only the models with this one."""
        return Installation(self.home.get_simulation_home(), self._context.by)

    def simulate(
        self, *, picture: str | os.PathLike[str] | None = None, **conditions: Any
    ) -> AbstractContextManager[Simulator]:
        """Open a simulator. `conditions` are the options of `run --simulate`, such as `lux`."""
        from lensfr.api.simulator import open_simulator
        from lensfr.device.simulation.rig import Conditions

        return open_simulator(
            self._context, Conditions(**conditions), Path(picture) if picture else None
        )

    def calibrate(
        self,
        frames: Source | Iterable[Source],
        *,
        dark: Source | Iterable[Source] = (),
        rotate: int | None = None,
        bayer: str | None = None,
        bit_depth: int | None = None,
        black_level: float | None = None,
    ) -> CalibrationResult:
        """Calibrate from `frames` of a point source. A failure keeps the previous calibration."""
        from lensfr.api.calibration import calibrate_camera, read_frames
        from lensfr.api.frames import warn_about_jpegs
        from lensfr.api.inputs import to_sources
        from lensfr.calibrate.live import PointSourceFrames
        from lensfr.device.camera.decoding import PartialFormat

        known = PartialFormat(bayer and bayer.upper(), bit_depth, black_level)
        if not (lit_frames := to_sources(frames)):
            raise CalibrationError("There are no frames. Give at least one of the point source.")
        warn_about_jpegs(self._context, lit_frames)
        return calibrate_camera(
            self._context,
            rotate,
            lambda _: PointSourceFrames(
                read_frames(lit_frames, known), read_frames(to_sources(dark), known)
            ),
        )

    def calibrate_at_camera(
        self, installer: Installer, *, rotate: int | None = None
    ) -> CalibrationResult:
        from lensfr.api.calibration import calibrate_camera, capture_point_source

        return calibrate_camera(
            self._context, rotate, partial(capture_point_source, self.home, installer)
        )

    def calibrate_lens(
        self,
        frame: Source | None = None,
        *,
        rotate: int | None = None,
        bayer: str | None = None,
        bit_depth: int | None = None,
        black_level: float | None = None,
    ) -> CalibrationResult:
        """Calibrate a camera that has a lens, from any lit `frame` or else the device's camera."""
        from lensfr.api.calibration import read_frames
        from lensfr.api.camera_setup import calibrate_lens
        from lensfr.api.inputs import to_source
        from lensfr.device.camera.decoding import PartialFormat

        known = PartialFormat(bayer and bayer.upper(), bit_depth, black_level)
        scene = None if frame is None else read_frames([to_source(frame)], known)[0]
        return calibrate_lens(self._context, scene, rotate)

    def watch_camera(self, *, rotate: int | None = None) -> Generator[CameraView]:
        """Yield live views for aiming and focusing. Recognition is suspended until it is closed."""
        from lensfr.api.camera_setup import watch_camera

        return watch_camera(self.home, rotate)

    def last_calibration(self) -> CalibrationResult | None:
        """Return the stored report's result. None if it is missing or from release 0.1.0."""
        from lensfr.api.health import read_last_calibration

        return read_last_calibration(self.home)

    def enroll(
        self,
        name: str,
        pictures: Source | Iterable[Source],
        *,
        photo: bool = False,
        expires: date | None = None,
        groups: Iterable[str] = (),
        before_commit: Callable[[], None] = lambda: None,
    ) -> Enrolment:
        """Enrol a person from raw frames or photos, or add samples to an enrolled person.

        `expires` and `groups` are stored together with the samples. `before_commit` is called just
        before anything is stored, and may raise to cancel.
        """
        from lensfr.api.enrolling import (
            build_enrolment_access,
            enrol_from_images,
            extract_matching_faces,
        )
        from lensfr.api.inputs import to_sources

        return enrol_from_images(
            self._context,
            name,
            to_sources(pictures),
            lambda source: extract_matching_faces(
                self._context.get_pipeline(), self._observe_faces(source, photo, thorough=True)
            ),
            build_enrolment_access(expires, groups),
            before_commit,
        )

    def enroll_at_camera(
        self,
        name: str,
        guide: Callable[[str], None] = print,
        *,
        expires: date | None = None,
        groups: Iterable[str] = (),
    ) -> Person:
        """Enrol a person live. `guide` gets each instruction for them, and may raise to cancel."""
        from lensfr.api.enrolling import build_enrolment_access, enrol_at_camera

        return enrol_at_camera(self._context, name, guide, build_enrolment_access(expires, groups))

    def identify(self, picture: Source, *, photo: bool = False) -> Verdict:
        """Identify the face in a raw frame or a photo, without a liveness test or an unlock."""
        return self._context.get_recognition().identify_person(self._observe_faces(picture, photo))

    def compute_embedding(self, picture: Source, *, photo: bool = False) -> Floats | None:
        """Return the nearest face's embedding without whitening, or None if there is no face.

        It needs no thresholds, and makes no quality check.
        """
        from lensfr.api.frames import compute_raw_embedding

        return compute_raw_embedding(self._context, self._observe_faces(picture, photo))

    def reconstruct(
        self, frame: Source, *, method: Method = "wiener", binning: int | None = None
    ) -> Floats:
        """Return the upright scene as height × width × linear RGB, at the frame's scale.

        `binning` is the number of sensor pixels along one side of an output pixel.
        The "iterative" `method` is slower, and sharper where the PSF extends beyond the sensor.
        """
        from lensfr.api.frames import reconstruct_linear
        from lensfr.api.inputs import to_source

        return reconstruct_linear(self._context, to_source(frame), method, binning)

    def reconstruct_image(
        self, frame: Source, *, method: Method = "wiener", binning: int | None = None
    ) -> Image:
        """Return the result of `reconstruct`, exposed and gamma-encoded as uint8 for display."""
        return self._deconvolve_frame(frame, method, binning).render_image()

    def reconstruct_face(
        self,
        frame: Source,
        *,
        method: Method = "wiener",
        binning: int | None = None,
        unet: bool = True,
    ) -> Image | None:
        """Return the recogniser's 112×112 input, or None if there is no face."""
        pipeline = self._context.get_pipeline()
        if (
            face := pipeline.process_reconstruction(
                self._deconvolve_frame(frame, method, binning)
            ).face
        ) is None:
            return None
        return pipeline.get_restored_pixels(face) if unet else face.pixels

    def check_lights(self) -> LightsReport:
        """Test the illuminators on a motionless face. The service must be stopped."""
        from lensfr.api.lights import check_lights

        return check_lights(self.home)

    def record(
        self,
        folder: str | os.PathLike[str],
        frames: int = 45,
        on_frame: Callable[[], None] = lambda: None,
    ) -> None:
        """Save raw frames, under alternating illuminators, in the empty directory `folder`."""
        from lensfr.api.recordings import record_frames

        record_frames(self.home, Path(folder), frames, on_frame)

    def replay(
        self,
        folder: str | os.PathLike[str],
        on_error: Callable[[Path, Exception], None] | None = None,
    ) -> Iterator[Event]:
        """Yield the decisions for a recording. With `on_error`, an unusable frame is skipped."""
        from lensfr.api.recordings import replay_frames

        return replay_frames(self.home, Path(folder), on_error)

    def events(
        self,
        since: datetime | None = None,
        before: datetime | None = None,
        name: str | None = None,
        kinds: Iterable[str] = (),
        last: int | None = None,
        *,
        person: str | None = None,
        by: str | None = None,
        door: str | None = None,
        older_than: int | None = None,
        site: bool = False,
    ) -> Iterator[LogEntry]:
        """Yield the audit log's events, oldest first. A time without a zone is local.

        `name` is any part of a name, and `person` a whole one. `by` is any part of the name
        of the administrator who caused the event. To page backwards, pass the
        page size as `last`, and the `id` of the current page's first entry as `older_than`. With
        `site` or a `door`, the events come from the site's server.
        """
        if last is not None and last < 0:
            raise ValueError(f"`last` is a number of events, so it cannot be {last}.")
        if last == 0:
            return
        filters = EventFilters(
            since=since,
            before=before,
            name=name and clean_name(name),
            person=person and clean_name(person),
            by=by and clean_name(by),
            kinds=(kinds,) if isinstance(kinds, str) else tuple(kinds),
            door=door,
            last=last,
            older_than=older_than,
        )
        if self.home.restore_staging.exists():
            self.backups.finish_interrupted()
        if site or door:
            yield from self.site.events(filters)
            return
        with AuditLog(self.home.log) as log:
            yield from log.search_events(**filters)

    def send_test_notification(self) -> list[Finding]:
        """Send a message to each address under `[notifications]`, and return each outcome."""
        from lensfr.api.notifications import send_test_notification

        return send_test_notification(self.home)

    def revision(self) -> Revision:
        """Return a value that changes with the gallery or the log. It is cheap to poll."""
        with GalleryRepository(self.home.gallery) as gallery, AuditLog(self.home.log) as log:
            return Revision(gallery.get_revision(), log.get_revision())

    def status(self, checks: Literal["all", "quick", "slow"] = "all") -> list[Finding]:
        """Check each component. The slow `checks` read the stored files and contact the site."""
        from lensfr.api.health import check_health

        self.backups.finish_interrupted()
        return check_health(self.home, checks)

    def run_self_test(
        self,
        confirm: Callable[[str], bool] = lambda _question: False,
        on_finding: Callable[[Finding], None] = lambda _finding: None,
    ) -> list[Finding]:
        """Test the hardware. The service must be stopped.

        `confirm` answers each question, and the door is unlocked only if it agrees to that. A
        check that could not run is a warning.
        """
        from lensfr.api.self_test import run_self_test

        return run_self_test(self.home, self.controller, confirm, on_finding)

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write a zip file for a bug report. It holds no face, name or credential."""
        from lensfr.api.report import write_report

        write_report(self.home, self.status(), Path(path))

    def _observe_faces(
        self, source: Source, photo: bool, thorough: bool = False
    ) -> list[FaceObservation]:
        from lensfr.api.frames import observe_faces
        from lensfr.api.inputs import to_source

        return observe_faces(self._context, to_source(source), photo, thorough)

    def _deconvolve_frame(
        self, source: Source, method: Method, binning: int | None
    ) -> Reconstruction:
        from lensfr.api.frames import reconstruct_source
        from lensfr.api.inputs import to_source

        return reconstruct_source(self._context, to_source(source), method, binning)
