"""`Installation.simulate`: the real decision pipeline behind a simulated camera."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime
from pathlib import Path

from lensfr.api.context import Context
from lensfr.api.enrolling import build_enrolment_access, enrol_from_images
from lensfr.api.results import Enrolment
from lensfr.device.audit.event import Event
from lensfr.device.simulation.rig import Conditions, PresentationType
from lensfr.device.simulation.runner import SimulationRunner, create_credentials, open_simulation

_log = logging.getLogger(__name__)


class Simulator:
    """It has its own gallery, and drives no lock. A scene is a photo, a video or "webcam"."""

    def __init__(self, context: Context, runner: SimulationRunner) -> None:
        self._context = context
        self._runner = runner

    def enroll(
        self,
        name: str,
        scenes: Iterable[str | os.PathLike[str]],
        guide: Callable[[str], None] = print,
        *,
        expires: date | None = None,
        groups: Iterable[str] = (),
    ) -> Enrolment:
        paths = [Path(scenes)] if isinstance(scenes, str) else list(map(Path, scenes))
        with closing(
            Context(self._context.home.get_simulation_home(), self._context.by)
        ) as context:
            return enrol_from_images(
                context,
                name,
                paths,
                lambda path: self._runner.capture_samples(path, guide),
                build_enrolment_access(expires, groups),
            )

    def visit(
        self,
        scene: str | os.PathLike[str] | None = None,
        form: PresentationType = "head",
        *,
        pin: str | None = None,
        card: int | None = None,
        time: datetime | None = None,
    ) -> Iterator[Event]:
        """Yield the decisions on someone who presents `card` and `pin`, and then their face.

        `time` is the local time for the access rules, the lockout and learning. It defaults to now.
        """
        source = None if scene is None else Path(scene)
        return self._runner.play_visit(source, form, create_credentials(card, pin), time)

    def demo(self) -> Iterator[Event]:
        """Enrol a sample member, and then present the member, a stranger and a print."""
        return self._runner.play_demo()

    def serve(self, console: str, on_event: Callable[[Event], None]) -> None:
        """Run the simulated door with its console, until SIGTERM or SIGINT."""
        from lensfr.calibrate import assessment, report
        from lensfr.device.simulation.serve import serve_simulation

        report_path = self._context.home.get_simulation_home().calibration_report
        if measurement := self._runner.rig.measurement:
            report.draw_report(measurement, assessment.assess_calibration(measurement), report_path)
        else:
            report_path.unlink(missing_ok=True)
        serve_simulation(self._context.home, self._runner, console, on_event)


@contextmanager
def open_simulator(
    context: Context, conditions: Conditions, picture: Path | None
) -> Iterator[Simulator]:
    _log.info("Calibrating a simulated camera…")
    with open_simulation(context.home, conditions, picture) as runner:
        try:
            yield Simulator(context, runner)
        finally:
            if runner.sheet.save_image():
                _log.info("See what the sensor saw: %s", runner.sheet.path)
