"""Runs the door controller, and makes the relay, the log and the overrides file follow it.

No code waits for the disk, the camera or a model while it holds the service's mutex.
"""

import copy
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from lensfr.device.audit.event import Event, EventType
from lensfr.device.clock import SystemClock
from lensfr.device.daemon.event_writer import EventWriter
from lensfr.device.daemon.overrides_file import OverridesFile
from lensfr.device.door.commands import MAX_REQUEST_AGE_SECONDS, DoorCommand
from lensfr.device.door.controller import DoorController, LockOutput
from lensfr.device.door.overrides import DoorOverrides, ScheduledUnlock
from lensfr.device.door.state import DoorState, LockState
from lensfr.device.gallery.person import Person
from lensfr.device.hardware.lock import LockDriver
from lensfr.device.storage.config import Config, InputName
from lensfr.device.worker import Worker
from lensfr.errors import LockError, RefusedError, StorageError

_TICK_INTERVAL_SECONDS = 0.5
_MAX_TICK_AGE_SECONDS = 5.0  # beyond this, the systemd watchdog is no longer fed
_log = logging.getLogger(__name__)


class LockService:
    """The only user of the lock's driver. Every method is thread-safe.

    Outside `drive_lock`, it accepts inputs and commands but sends nothing to the relay.
    """

    state: DoorState  # replaced after every update

    def __init__(
        self,
        config: Config,
        overrides_file: OverridesFile,
        events: EventWriter,
        clock: SystemClock,
        is_simulated: bool = False,
    ) -> None:
        # Subscribers are called with the mutex held, so they must not block.
        self.subscribers: list[Callable[[DoorState], None]] = []
        self.has_relay = config.lock.is_relay or is_simulated
        self.driver = LockDriver(config.lock)
        self._has_panel = config.lock.kind == "osdp"
        self._controller = DoorController(config, overrides_file.stored)
        self._overrides_file = overrides_file
        self._events = events
        self._clock = clock
        self._mutex = threading.RLock()
        self._sent_output: LockOutput | None = None  # None while the relay's state is unknown
        self._updated_at = self._ticked_at = time.monotonic()
        self._is_clock_trusted = False
        self._is_driving = False
        self._is_stopped = False
        self._timer = Worker("lock", self._run_tick, _TICK_INTERVAL_SECONDS)
        with self._update_controller():
            pass

    @property
    def is_responsive(self) -> bool:
        return time.monotonic() - self._updated_at < _MAX_TICK_AGE_SECONDS

    @property
    def overrides(self) -> DoorOverrides:
        with self._mutex:  # so that a command is never seen half executed
            return self._controller.overrides

    @property
    def active_period(self) -> ScheduledUnlock | None:
        return self._controller.overrides.active_period

    @contextmanager
    def drive_lock(self) -> Iterator[None]:
        """Drive the relay during the block. The caller must hold the door lock."""
        self._try_synchronise_overrides()
        with self._update_controller():
            self._is_driving = not self._is_stopped
        saver = Worker("overrides", self._try_synchronise_overrides, _TICK_INTERVAL_SECONDS)
        try:
            with saver, self._timer:
                try:
                    yield
                finally:
                    self.stop_driving()
        finally:
            self.driver.close()
            self._try_synchronise_overrides()

    def stop_driving(self) -> None:
        """Lock the door, unless the fire alarm is on, and send the relay nothing more."""
        with self._mutex:
            if self._is_driving and self._controller.reason != "fire":
                self._sent_output = None
                with suppress(LockError):
                    self.driver.send_lock()
                    self._sent_output = LockOutput("locked")
            self._is_driving = False
            self._is_stopped = True
            self._publish_state()

    def update_input(self, name: InputName, is_active: bool) -> None:
        with self._update_controller() as controller:
            controller.update_input(name, is_active)
            self.driver.reader.is_tampered = controller.inputs.get("tamper", False)

    def grant_access(self, person: Person, seen_at: float) -> None:
        """Unlock for `person`, whose grant is already logged, or raise `LockError`.

        `seen_at` is the monotonic time at which they were last seen at the door.
        """
        self._try_synchronise_overrides()
        with self._update_controller() as controller:
            self._require_fresh_request(seen_at)
            controller.grant_access()
            self._drive_relay(person.access.card)
            controller.expect_entry(person)

    def execute_command(self, command: DoorCommand, actor: str | None, sent_at: float) -> None:
        """Execute `command`, which `actor` sent at the monotonic time `sent_at`.

        Raises `LockError` if it is refused, and `StorageError` if it cannot be logged or saved.
        """
        # A restriction that arrives late has already been executed and logged by its sender.
        if command.gives_access or time.monotonic() - sent_at > MAX_REQUEST_AGE_SECONDS:
            self._try_synchronise_overrides()
        if command.gives_access:
            self._log_and_execute(command, actor, sent_at)
        else:
            with self._update_controller(actor) as controller:
                controller.execute_command(command)
                if command.kind != "set_hours" and controller.output.kind == "locked":
                    # Resend the output, in case the relay was switched by hand.
                    self._sent_output = None
        if command.kind == "unlock":
            return
        try:
            self._overrides_file.synchronise_overrides(self._merge_overrides)
        except StorageError as error:
            raise StorageError(f"The command took effect, but is not saved. {error}") from error

    def end_scheduled_unlock(self, period: ScheduledUnlock, cause: str) -> None:
        """End `period`, unless another has replaced it."""
        with self._update_controller() as controller:
            if controller.overrides.period == period:
                controller.end_scheduled_unlock(cause)

    def cancel_pulses(self) -> None:
        with self._update_controller() as controller:
            controller.cancel_pulses()

    def _log_and_execute(self, command: DoorCommand, actor: str | None, sent_at: float) -> None:
        """Log the command's events first. A dry run on a copy of the controller finds them."""
        with self._update_controller() as controller:
            if command.kind != "end_lockdown":
                self._require_relay()
            self._require_fresh_request(sent_at)
            dry_run = copy.deepcopy(controller)
        dry_run.execute_command(command)
        try:
            self._events.write_events(*dry_run.take_events(), actor=actor)
        except StorageError as error:
            message = f"The command cannot be logged, so it was not executed. {error}"
            raise StorageError(message) from error
        try:
            with self._update_controller() as controller:
                self._require_fresh_request(sent_at)
                controller.execute_command(command)
                controller.take_events()
                if command.kind == "unlock":
                    self._drive_relay()
                elif command.kind == "hold_open":
                    self._drive_relay_or_cancel(controller)
        except LockError as error:
            self._events.enqueue_event(Event(EventType.NOT_OPENED, reason=str(error)), actor)
            raise

    def _drive_relay_or_cancel(self, controller: DoorController) -> None:
        """Drive the relay. On failure, cancel any hold-open, so that it cannot start later."""
        try:
            self._drive_relay()
        except LockError:
            controller.end_hold_open("the relay cannot be reached")
            raise

    def _require_relay(self) -> None:
        if self._has_panel:
            raise RefusedError("The access-control panel controls the lock. Use the panel instead.")
        if not self.has_relay:
            raise RefusedError("No lock is configured. Set [lock] in config.toml.")

    def _require_fresh_request(self, sent_at: float) -> None:
        if self._is_stopped:
            raise RefusedError("The service is stopping.")
        if (age := self._updated_at - sent_at) > MAX_REQUEST_AGE_SECONDS:
            raise RefusedError(
                f"The request came too late: it is {age:.1f} s old, and the limit is "
                f"{MAX_REQUEST_AGE_SECONDS:g} s. Try again."
            )

    @contextmanager
    def _update_controller(self, actor: str | None = None) -> Iterator[DoorController]:
        """Acquire the mutex, advance the controller's time, and yield the controller.

        On exit, drive the relay, enqueue the new events under `actor`, and publish the state.
        """
        with self._mutex:
            self._updated_at = time.monotonic()
            local_time = self._clock.get_local_time()
            self._is_clock_trusted = local_time is not None
            self._controller.advance_time(self._updated_at, local_time)
            self._enqueue_events(None)
            try:
                yield self._controller
            finally:
                with suppress(LockError):  # `state.problems` reports the failure
                    self._drive_relay()
                self._enqueue_events(actor)
                self._publish_state()

    def _drive_relay(self, card_number: int | None = None) -> None:
        output = self._controller.output
        if output == self._sent_output or not self._is_driving:
            return
        self._sent_output = None
        try:
            if output.kind == "locked":
                self.driver.send_lock()
            elif output.kind == "pulse":
                self.driver.send_pulse(output.until - self._updated_at, card_number)
                self._timer.interrupt_wait()  # the pulse may end before the next tick
            else:
                self.driver.send_hold(latched=output.kind == "latch")
        except LockError:
            self._controller.cancel_pulses()
            raise
        self._sent_output = output
        # A panel is sent one card read, so there is no pulse to end.
        if self._has_panel and output.kind == "pulse":
            self._controller.cancel_pulses()

    def _enqueue_events(self, actor: str | None) -> None:
        for event in self._controller.take_events():
            self._events.enqueue_event(event, actor)

    def _publish_state(self) -> None:
        controller = self._controller
        overrides = controller.overrides
        if self._is_driving:
            self._events.set_fault("lock", self.driver.fault)
            self._events.set_fault("orders", self._overrides_file.fault)
        faults = self._events.faults
        if file_fault := self._overrides_file.fault:
            faults["orders"] = file_fault
        period = overrides.period if controller.is_unlocked_by_schedule else None
        cancelled_period = None if overrides.active_period else overrides.period
        self.state = DoorState(
            running=self._is_driving,
            lock=self._get_lock_state(),
            reason=controller.reason,
            hold_open_until=overrides.hold_open_until,
            lockdown=overrides.lockdown,
            lockdown_until=overrides.lockdown_until,
            unlocked_hours=overrides.hours,
            unlocked_hours_until=period.end.astimezone() if period else None,
            unlocked_hours_cancelled_until=cancelled_period.end.astimezone()
            if cancelled_period
            else None,
            clock_is_trusted=self._is_clock_trusted,
            inputs=controller.inputs.copy(),
            alarms=controller.alarms.active.copy(),
            problems=faults,
        )
        for subscriber in self.subscribers:
            try:
                subscriber(self.state)
            except Exception:
                _log.exception("A subscriber to the door's state failed.")

    def _get_lock_state(self) -> LockState:
        if not self.has_relay:
            return "panel" if self._has_panel else "none"
        if self._sent_output is None:
            return "unknown"
        return "shut" if self._sent_output.kind == "locked" else "open"

    def _run_tick(self) -> float:
        """Expire pulses and overrides, check the relay, and return the seconds to the next tick."""
        if time.monotonic() - self._ticked_at > MAX_REQUEST_AGE_SECONDS:
            # This process was frozen. Another process may have ended the hold-open that this tick
            # would renew.
            self._try_synchronise_overrides()
        with self._update_controller() as controller:
            output = controller.output
            # A slow check must not delay the end of a pulse.
            has_time_to_check = output.until - time.monotonic() > _TICK_INTERVAL_SECONDS
            if self._is_driving and output == self._sent_output and has_time_to_check:
                try:
                    self.driver.check_connection()
                except LockError:
                    self._sent_output = None
                    controller.cancel_pulses()
        self._ticked_at = time.monotonic()
        return min(_TICK_INTERVAL_SECONDS, output.until - self._ticked_at)

    def _try_synchronise_overrides(self) -> None:
        with suppress(StorageError):  # `state.problems` reports the failure
            self._overrides_file.synchronise_overrides(self._merge_overrides)

    def _merge_overrides(self, previous: DoorOverrides, stored: DoorOverrides) -> DoorOverrides:
        """Adopt what another process has restricted in the file, and return the overrides."""
        if stored != previous:
            with self._update_controller() as controller:
                controller.adopt_restrictions(previous, stored)
        return self._controller.overrides
