"""Runs the real daemon on a simulated doorway. It drives no hardware and publishes nothing."""

from contextlib import AbstractContextManager

from lensfr.device.daemon.event_writer import EventCallback
from lensfr.device.daemon.handlers import RequestHandler
from lensfr.device.daemon.ipc import Message, Replies
from lensfr.device.daemon.loop_channel import CancelEnrolment
from lensfr.device.daemon.service import Daemon
from lensfr.device.daemon.startup import DoorProfile, run_daemon
from lensfr.device.decision.pipeline import DecisionPipeline, open_pipeline
from lensfr.device.gallery.schema import compute_identity_hashes
from lensfr.device.simulation import media
from lensfr.device.simulation.queue import VisitorQueue
from lensfr.device.simulation.runner import SimulationRunner, create_credentials
from lensfr.device.storage.home import Home


def serve_simulation(
    home: Home, runner: SimulationRunner, listen: str, on_event: EventCallback
) -> None:
    """Run the simulated door of `home`, with its console at `listen`, until SIGTERM or SIGINT."""
    rig = runner.rig
    visitors = VisitorQueue(rig)

    def open_simulated_pipeline(daemon: Daemon) -> AbstractContextManager[DecisionPipeline]:
        visitors.channel = daemon.channel
        return open_pipeline(
            daemon.home,
            daemon.config,
            rig.calibration,
            source=visitors,
            lamps=rig,
            clock=visitors.clock,
            authoriser=daemon.authoriser,
        )

    if not _was_sample_member_erased(runner):
        for event in runner.enrol_sample_member():
            on_event(event)
    profile = DoorProfile(
        home=home.get_simulation_home(),
        console_home=home,
        load_config=lambda: (runner.pipeline.config, None),
        open_pipeline=open_simulated_pipeline,
        create_handler=lambda daemon: _SimulationHandler(daemon, visitors),
        clock=visitors.clock,
    )
    run_daemon(profile, listen, on_event)


def _was_sample_member_erased(runner: SimulationRunner) -> bool:
    name, _ = media.load_sample_member()
    erased_hashes = runner.pipeline.recognition.people.read_erasure_dates()
    return any(
        identity_hash in erased_hashes for identity_hash in compute_identity_hashes(name, None)
    )


class _SimulationHandler(RequestHandler):
    """Adds the requests that simulate a visitor, a card or PIN, and an input."""

    def __init__(self, daemon: Daemon, visitors: VisitorQueue) -> None:
        super().__init__(daemon)
        self._visitors = visitors
        self._routes |= {
            "send": self._send_visitor,
            "credential": self._present_credentials,
            "input": self._set_input,
        }

    def _enrol_person(self, request: Message) -> Replies:
        with self._visitors.pose_for_enrolment():
            yield from super()._enrol_person(request)

    def _send_visitor(self, request: Message) -> Message:
        self._visitors.add_visitor(request["visitor"], request.get("photo"))
        if self._daemon.channel.snapshot.is_running:
            # Any enrolment has samples of the previous subject, and not of this visitor.
            message = "Someone else came, so nothing was stored. Start again."
            self._daemon.channel.requests.put(CancelEnrolment(message))
        return {}

    def _present_credentials(self, request: Message) -> Message:
        for credential in create_credentials(request.get("card"), request.get("pin")):
            self._daemon.credentials.present_credential(credential)
        self._daemon.events.flush_events()
        return {}

    def _get_preview(self, request: Message) -> Message:
        return super()._get_preview(request) | {
            "waiting": self._visitors.waiting_count,
            "undecided": self._visitors.undecided_count,
            "poser": self._visitors.enrolment_subject_kind,
        }

    def _set_input(self, request: Message) -> Message:
        """Set an input's level. An input that is new counts as having been inactive until now."""
        lock_service = self._daemon.lock_service
        if request["name"] not in lock_service.state.inputs:
            lock_service.update_input(request["name"], False)
        lock_service.update_input(request["name"], request["on"])
        self._daemon.events.flush_events()
        return self._get_state(request)
