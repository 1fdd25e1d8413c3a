"""Keeps a running door's replica up to date, on threads that no access decision waits for."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from lensfr.device.audit.log import AuditLog
from lensfr.device.gallery.replica import Replica
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.site.membership import is_member, read_membership
from lensfr.device.site.retention import prune_events
from lensfr.device.site.session import SessionFactory, SiteSession, connect_as_member
from lensfr.device.site.sync import DivergenceError
from lensfr.device.storage.home import Home
from lensfr.errors import LensfrError

if TYPE_CHECKING:
    from lensfr.device.site.connection import SiteConnection

_POLL_INTERVAL_SECONDS = 0.5  # how often to look for local revocations and events
_HEARTBEAT_INTERVAL_SECONDS = 5.0
_RETRY_INTERVAL_SECONDS = 1.0
_PRUNE_INTERVAL_SECONDS = 3600.0
_STOP_TIMEOUT_SECONDS = 2.0
# A fault is reported only after this long, so that an intermittent network does not fill the log.
_REPORT_DELAY_SECONDS = 30.0
_logger = logging.getLogger(__name__)

FaultReporter = Callable[[str | None], None]  # is called repeatedly with the fault, or with None
# Is called at each poll, with True on a new connection, a notification or a heartbeat.
StateExchange = Callable[["SiteConnection", bool], None]
_Task = Callable[[], None]


class _Fault(NamedTuple):
    start_time: float
    error: Exception


@contextmanager
def run_replicator(
    home: Home, report_fault: FaultReporter, exchange_state: StateExchange
) -> Iterator[None]:
    """Replicate in the background. The home may join or leave a site meanwhile."""
    replicator = Replicator(home, report_fault, exchange_state)
    # Samples have their own thread, so that embedding them never delays a revocation.
    threads = [
        threading.Thread(target=replicator.repeat_task, args=[task], name="site", daemon=True)
        for task in (
            replicator.replicate_records,
            replicator.download_samples,
            replicator.prune_log,
        )
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        replicator.stop_event.set()
        for thread in threads:
            thread.join(_STOP_TIMEOUT_SECONDS)


class Replicator:
    def __init__(
        self, home: Home, report_fault: FaultReporter, exchange_state: StateExchange
    ) -> None:
        self.stop_event = threading.Event()
        self._home = home
        self._report_fault = report_fault
        self._exchange_state = exchange_state
        self._next_prune_time = 0.0
        self._faults: dict[_Task, _Fault] = {}

    def repeat_task(self, task: _Task) -> None:
        """Run `task` whenever the home is in a site, until `stop_event` is set."""
        while not self.stop_event.is_set():
            try:
                if is_member(self._home):
                    task()
                self._set_fault(task, None)
            except Exception as error:  # if the thread ended, revocations would stop arriving
                self._set_fault(task, error)
            self.stop_event.wait(_RETRY_INTERVAL_SECONDS)

    def replicate_records(self) -> None:
        """Exchange records and send events, until the membership changes."""
        home = self._home
        membership = read_membership(home)
        with ExitStack() as stack:
            connection = stack.enter_context(connect_as_member(membership))
            connection.execute("LISTEN lensfr")
            # A lockdown must also reach a door whose gallery is damaged or has diverged.
            self._exchange_state(connection, True)
            people = stack.enter_context(GalleryRepository(home.gallery))
            session = SiteSession(home, membership, connection, Replica(people))
            session.exchange_records()  # before the log is opened, because it may be damaged
            log = stack.enter_context(AuditLog(home.log))
            is_notified = True
            next_heartbeat_time = 0.0
            while not self.stop_event.is_set():
                if not is_member(home) or read_membership(home) != membership:
                    return
                for store in (people.database, log.database):
                    store.get_data_version()  # raises if a restore has replaced the file
                is_heartbeat_due = time.monotonic() > next_heartbeat_time
                self._exchange_state(connection, is_notified or is_heartbeat_due)
                if is_notified or is_heartbeat_due or session.replica.queue.count_records():
                    session.exchange_records()
                    session.confirm_position()
                    next_heartbeat_time = time.monotonic() + _HEARTBEAT_INTERVAL_SECONDS
                has_more_events = session.send_events(log)
                self._set_fault(self.replicate_records, None)
                timeout = 0 if has_more_events else _POLL_INTERVAL_SECONDS
                is_notified = connection.wait_for_notification(timeout)

    def download_samples(self) -> None:
        with GalleryRepository(self._home.gallery) as gallery:
            replica = Replica(gallery)
            if not replica.samples.count_missing():
                return
            with SessionFactory(self._home).open_session(gallery) as session:
                # These import OpenCV and onnxruntime.
                from lensfr.device.inference.registry import ModelRegistry
                from lensfr.device.recognition.pipeline import Pipeline
                from lensfr.device.site.samples import download_missing_samples

                # The frame loop's pipeline is not shared, because it may be failing or reloading.
                pipeline = Pipeline.from_registry(ModelRegistry(self._home.models))
                for _ in download_missing_samples(session.connection, replica, pipeline, {}):
                    if self.stop_event.is_set():
                        return

    def prune_log(self) -> None:
        if time.monotonic() > self._next_prune_time:
            with connect_as_member(read_membership(self._home)) as connection:
                prune_events(connection)
            self._next_prune_time = time.monotonic() + _PRUNE_INTERVAL_SECONDS

    def _set_fault(self, task: _Task, error: Exception | None) -> None:
        """Set or clear the fault of `task`, and report the first fault that is due."""
        now = time.monotonic()
        previous = self._faults.get(task)
        if error is None:
            self._faults.pop(task, None)
        else:
            self._faults[task] = _Fault(previous.start_time if previous else now, error)
            if previous is None:
                is_expected = isinstance(error, LensfrError | OSError)
                _logger.warning(
                    "The door decides from its copy. %s", error, exc_info=not is_expected
                )
        messages = [
            str(fault.error)
            for fault in self._faults.copy().values()
            if isinstance(fault.error, DivergenceError)
            or now - fault.start_time > _REPORT_DELAY_SECONDS
        ]
        self._report_fault(messages[0] if messages else None)
