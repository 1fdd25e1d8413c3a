"""The state machine that decides when the door is unlocked, and why.

It has no clock, thread or I/O. Its caller calls `advance_time`, reports what has happened, drives
the relay according to `output`, and logs the result of `take_events`.
"""

import math
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from lensfr.device.audit.event import Event, EventType
from lensfr.device.door.alarms import AlarmMonitor
from lensfr.device.door.commands import DoorCommand
from lensfr.device.door.overrides import DoorOverrides, Restriction, find_restrictions
from lensfr.device.door.schedule import compute_scheduled_unlock, reschedule_unlock
from lensfr.device.door.state import REASONS_BY_PRECEDENCE, Reason
from lensfr.device.gallery.person import Person
from lensfr.device.storage.config import Config, InputName
from lensfr.errors import RefusedError

MAX_HOLD_OPEN = timedelta(days=7)
# From the door's opening to the end of a pulse. Any sooner, a magnetic lock would pull it closed.
RELOCK_DELAY_SECONDS = 0.5
# After an unlock has ended, an opening within this time still counts as authorised.
ENTRY_GRACE_SECONDS = 1.0
MIN_DOORBELL_INTERVAL_SECONDS = 30.0  # so that a visitor cannot flood the log or the recipients

_EXPIRED = "end time reached"
_CLOCK_STEPPED_BACK = "the clock was set back"


class LockOutput(NamedTuple):
    """The state that the relay must have.

    A "pulse" unlocks until the monotonic time `until`. A "hold" unlocks indefinitely but should
    end if the host dies. A "latch" unlocks indefinitely and should survive that.
    """

    kind: Literal["locked", "pulse", "hold", "latch"]
    until: float = math.inf


class _PendingEntry(NamedTuple):
    """A person who was granted access and has not yet opened the door."""

    person: Person
    deadline: float


class DoorController:
    def __init__(self, config: Config, overrides: DoorOverrides) -> None:
        self.overrides = overrides
        self.inputs: dict[InputName, bool] = {}  # an input is absent until its first reading
        self.alarms = AlarmMonitor(config.door_contact)
        self._pulse_seconds = config.lock.seconds
        self._now = 0.0  # monotonic
        self._local_time: datetime | None = None
        self._last_unlocked_at = -math.inf
        self._last_rung_at = -math.inf
        self._pulse_deadlines: dict[Reason, float] = {}
        # The monotonic equivalent of each override's end time, which a clock step cannot move.
        self._hold_open_deadline: float | None = None
        self._lockdown_deadline: float | None = None
        self._pending_entries: dict[str, _PendingEntry] = {}
        self._events: list[Event] = []

    @property
    def reason(self) -> Reason | None:
        """The cause with the highest precedence. Every cause except "lockdown" unlocks."""
        is_in_force = {
            "fire": self.inputs.get("fire_alarm", False),
            "lockdown": self.overrides.lockdown,
            "administrator": self._is_held_open,
            "schedule": self.is_unlocked_by_schedule,
        }
        for reason in REASONS_BY_PRECEDENCE:
            if is_in_force.get(reason) or reason in self._pulse_deadlines:
                return reason
        return None

    @property
    def output(self) -> LockOutput:
        if self.reason == "fire":
            return LockOutput("latch")
        if not self.overrides.lockdown and (self._is_held_open or self.is_unlocked_by_schedule):
            return LockOutput("hold")
        if self._pulse_deadlines:
            return LockOutput("pulse", max(self._pulse_deadlines.values()))
        return LockOutput("locked")

    @property
    def is_unlocked_by_schedule(self) -> bool:
        period = self.overrides.active_period
        return bool(period and self._local_time and period.covers_time(self._local_time))

    @property
    def _is_held_open(self) -> bool:
        return bool(self._local_time and self.overrides.hold_open_until)

    def take_events(self) -> list[Event]:
        """Return the events since the previous call."""
        events = self._events
        self._events = []
        return events

    def advance_time(self, now: float, local_time: datetime | None) -> None:
        """Expire whatever has ended by the monotonic time `now` and by `local_time`.

        `local_time` is None while the clock is not synchronised. No override expires then, and
        none unlocks the door.
        """
        if (output := self.output).kind != "locked":
            self._last_unlocked_at = min(now, output.until)
        self._now = now
        self._local_time = local_time
        self._pulse_deadlines = {
            reason: deadline for reason, deadline in self._pulse_deadlines.items() if deadline > now
        }
        for name, entry in list(self._pending_entries.items()):
            if entry.deadline < now:
                del self._pending_entries[name]
                self._events.append(Event(EventType.NOT_ENTERED, name))
        if local_time:
            self._expire_hold_open(local_time)
            self._expire_lockdown(local_time)
            self._expire_scheduled_unlock(local_time)
        self._events += self.alarms.advance_time(now, self.output.kind in ("hold", "latch"))

    def update_input(self, name: InputName, is_active: bool) -> None:
        """Record an input's level. Its first reading is not an edge, so it unlocks nothing."""
        was_active = self.inputs.get(name)
        self.inputs[name] = is_active
        if was_active == is_active:
            return
        is_rising_edge = is_active and was_active is not None
        is_authorised = (
            self.output.kind != "locked"
            or self._now - self._last_unlocked_at <= ENTRY_GRACE_SECONDS
        )
        self._events += self.alarms.update_input(
            name, is_active, self._now, is_rising_edge and not is_authorised
        )
        if is_rising_edge and name == "exit_button":
            if "exit" not in self._pulse_deadlines:
                self._events.append(Event(EventType.EXIT_PRESSED))
            self._start_pulse("exit")
        elif is_rising_edge and name == "door_contact":
            self._handle_door_opened()
        elif is_rising_edge and name == "doorbell":
            self._ring_doorbell()

    def grant_access(self) -> None:
        """Start a pulse for a recognised person. Raises `RefusedError` in a lockdown."""
        self._require_no_lockdown()
        self._start_pulse("face")

    def expect_entry(self, person: Person) -> None:
        """Record that the pulse for `person` has reached the relay.

        Without a door contact, the person counts as having entered.
        """
        if "door_contact" not in self.inputs:
            self._start_scheduled_unlock(person)
        elif not self.inputs["door_contact"]:
            deadline = self._now + self._pulse_seconds + ENTRY_GRACE_SECONDS
            self._pending_entries[person.name] = _PendingEntry(person, deadline)

    def execute_command(self, command: DoorCommand) -> None:
        """Apply `command`, or raise `RefusedError` and change nothing."""
        match command.kind:
            case "unlock":
                self._require_no_lockdown()
                self._start_pulse("administrator")
                self._events.append(Event(EventType.UNLOCKED))
            case "hold_open":
                self._start_hold_open(command.until)
            case "lock" if not command.keep_overrides:
                self._restrict_access("lock", "locked")
            case "lock_down" if command.site_lockdown_id:
                self._start_site_lockdown(command.site_lockdown_id)
            case "lock_down":
                self._start_lockdown(command.until)
                self._update_overrides(is_site_lockdown=False)
            case "end_lockdown" if command.site_lockdown_id:
                self._end_site_lockdown(command.site_lockdown_id)
            case "end_lockdown":
                self._end_lockdown(None)
            case "set_hours" if command.hours != self.overrides.hours:
                self._set_schedule(command.hours)

    def adopt_restrictions(self, old: DoorOverrides, new: DoorOverrides) -> None:
        """Apply the restrictions by which another process has changed `old` into `new`.

        That process has logged them. A change that would give access is ignored.
        """
        restrictions = find_restrictions(old, new) & find_restrictions(self.overrides, new)
        self.overrides = self.overrides.apply_restrictions(restrictions, new.lockdown_until)
        if "lock_down" in restrictions:
            self._lockdown_deadline = None
        if restrictions - {"set_hours"}:
            self._cancel_entries()

    def end_scheduled_unlock(self, cause: str) -> None:
        """End the current period of the unlock schedule. The next entry may start another."""
        if self.overrides.active_period:
            self._events.append(Event(EventType.UNLOCKED_HOURS_ENDED, reason=cause))
        self._update_overrides(period=None)

    def cancel_pulses(self) -> None:
        """Drop every pulse, so that a relay that has failed is not unlocked when it recovers."""
        self._pulse_deadlines = {}

    def _start_pulse(self, reason: Reason) -> None:
        self._pulse_deadlines[reason] = self._now + self._pulse_seconds

    def _ring_doorbell(self) -> None:
        if self._now - self._last_rung_at >= MIN_DOORBELL_INTERVAL_SECONDS:
            self._last_rung_at = self._now
            self._events.append(Event(EventType.DOORBELL_PRESSED))

    def _handle_door_opened(self) -> None:
        relock_at = self._now + RELOCK_DELAY_SECONDS
        for reason, deadline in self._pulse_deadlines.items():
            self._pulse_deadlines[reason] = min(deadline, relock_at)
        for name, entry in self._pending_entries.items():
            self._events.append(Event(EventType.ENTERED, name))
            self._start_scheduled_unlock(entry.person)
        self._pending_entries = {}

    def _cancel_entries(self) -> None:
        """Drop the pending entries, and every pulse except the exit button's."""
        self._pulse_deadlines.pop("administrator", None)
        self._pulse_deadlines.pop("face", None)
        self._events += [Event(EventType.NOT_ENTERED, name) for name in self._pending_entries]
        self._pending_entries = {}

    def _restrict_access(
        self, restriction: Restriction, cause: str, lockdown_until: datetime | None = None
    ) -> None:
        """End every unlock that has a lower precedence than a lockdown."""
        self._cancel_entries()
        self.end_hold_open(cause)
        if self.overrides.active_period:
            self._events.append(Event(EventType.UNLOCKED_HOURS_ENDED, reason=cause))
        self.overrides = self.overrides.apply_restrictions([restriction], lockdown_until)

    def _start_hold_open(self, until: datetime | None) -> None:
        self._require_no_lockdown()
        if until is None or (duration := self._compute_duration(until)) > MAX_HOLD_OPEN:
            raise RefusedError(
                f"A hold-open must end within {MAX_HOLD_OPEN.days} days. Give an earlier time, or "
                "set unlocked hours."
            )
        # Rounded down, so that a small correction of the clock does not end the hold-open.
        since = (until - duration).replace(second=0, microsecond=0)
        self._update_overrides(hold_open_since=since, hold_open_until=until)
        self._hold_open_deadline = self._now + duration.total_seconds()
        self._events.append(Event(EventType.HOLD_OPEN_STARTED, reason=_format_end(until)))

    def _expire_hold_open(self, local_time: datetime) -> None:
        """End the hold-open as soon as either the local or the monotonic clock requires it."""
        if (until := self.overrides.hold_open_until) is None:
            return
        if self._hold_open_deadline is None:
            self._hold_open_deadline = self._now + (until - local_time).total_seconds()
        if local_time >= until or self._now >= self._hold_open_deadline:
            self.end_hold_open(_EXPIRED)
        elif local_time < (self.overrides.hold_open_since or until - MAX_HOLD_OPEN):
            self.end_hold_open(_CLOCK_STEPPED_BACK)

    def end_hold_open(self, cause: str) -> None:
        if self.overrides.hold_open_until:
            self._update_overrides(hold_open_since=None, hold_open_until=None)
            self._events.append(Event(EventType.HOLD_OPEN_ENDED, reason=cause))

    def _start_lockdown(self, until: datetime | None) -> None:
        """Start or extend a lockdown. Only "end_lockdown", which must be logged, shortens one."""
        deadline = None
        if until:
            hint = " To lock down now, run `lensfr lockdown` without an end time."
            deadline = self._now + self._compute_duration(until, hint).total_seconds()
        current_end = self.overrides.lockdown_end
        requested_end = until.timestamp() if until else math.inf
        if requested_end < current_end:
            extent = _format_end(self.overrides.lockdown_until) or "until someone ends it"
            raise RefusedError(
                f"The door is already in lockdown {extent}, and stays so. To shorten the "
                "lockdown, end it first."
            )
        if requested_end > current_end:
            self._restrict_access("lock_down", "lockdown", until)
            self._lockdown_deadline = deadline
            self._events.append(Event(EventType.LOCKDOWN_STARTED, reason=_format_end(until)))

    def _start_site_lockdown(self, lockdown_id: str) -> None:
        previous = self.overrides
        self._start_lockdown(None)
        self._update_overrides(
            site_lockdown_ids=tuple(sorted({*previous.site_lockdown_ids, lockdown_id})),
            is_site_lockdown=previous.is_site_lockdown or not previous.lockdown,
        )

    def _end_site_lockdown(self, lockdown_id: str) -> None:
        """Drop `lockdown_id`. The lockdown continues if anything else has ordered it."""
        remaining_ids = tuple(key for key in self.overrides.site_lockdown_ids if key != lockdown_id)
        self._update_overrides(site_lockdown_ids=remaining_ids)
        if self.overrides.is_site_lockdown and not remaining_ids:
            self._end_lockdown(None)

    def _expire_lockdown(self, local_time: datetime) -> None:
        """End the lockdown only when both the local and the monotonic clock allow it."""
        if (until := self.overrides.lockdown_until) is None:
            return
        if self._lockdown_deadline is None:
            self._lockdown_deadline = self._now + (until - local_time).total_seconds()
        if local_time >= until and self._now >= self._lockdown_deadline:
            self._end_lockdown(_EXPIRED)

    def _end_lockdown(self, cause: str | None) -> None:
        overrides = self.overrides
        if overrides.lockdown:
            self._update_overrides(
                lockdown=False,
                lockdown_until=None,
                is_site_lockdown=False,
                site_lockdown_ids=(),
                dismissed_lockdown_ids=overrides.dismissed_lockdown_ids
                + overrides.site_lockdown_ids,
            )
            self._events.append(Event(EventType.LOCKDOWN_ENDED, reason=cause))

    def _set_schedule(self, hours: str | None) -> None:
        """Replace the unlock schedule. A running period continues if `hours` covers this minute."""
        period = self.overrides.active_period if self.is_unlocked_by_schedule else None
        new_period = None
        if period and hours and self._local_time:
            new_period = reschedule_unlock(period, hours, self._local_time)
        if new_period is None:
            self.end_scheduled_unlock("the schedule was changed")
        self._update_overrides(hours=hours, period=new_period)
        self._events.append(Event(EventType.UNLOCKED_HOURS_SET, reason=hours or "never"))

    def _start_scheduled_unlock(self, person: Person) -> None:
        overrides = self.overrides
        if overrides.lockdown or not overrides.hours or self._local_time is None:
            return
        if overrides.period and overrides.period.covers_time(self._local_time):
            return
        if period := compute_scheduled_unlock(overrides.hours, person, self._local_time):
            self._update_overrides(period=period)
            event = Event(EventType.UNLOCKED_HOURS_STARTED, person.name, _format_end(period.end))
            self._events.append(event)

    def _expire_scheduled_unlock(self, local_time: datetime) -> None:
        if (period := self.overrides.period) is None:
            return
        if local_time.replace(tzinfo=None) >= period.end:
            self.end_scheduled_unlock(_EXPIRED)
        elif not (period.is_cancelled or period.covers_time(local_time)):
            # A period that lies in the future would unlock the door with nobody present.
            self.end_scheduled_unlock(_CLOCK_STEPPED_BACK)

    def _update_overrides(self, **values: object) -> None:
        self.overrides = self.overrides.replace_fields(**values)

    def _require_no_lockdown(self) -> None:
        if self.overrides.lockdown:
            raise RefusedError("The door is in lockdown. End the lockdown first.")

    def _compute_duration(self, until: datetime, hint: str = "") -> timedelta:
        """Return the time from now to `until`. `hint` is appended to a `RefusedError`."""
        if self._local_time is None:
            raise RefusedError(
                "The clock has not been synchronised, so an end time cannot be used. Connect the "
                f"network, or fit a real-time clock and set trust_clock = true.{hint}"
            )
        if until <= self._local_time:
            raise RefusedError(f"{until:%Y-%m-%d %H:%M} has passed. Give a later time.{hint}")
        return until - self._local_time


def _format_end(end: datetime | None) -> str | None:
    return f"until {end:%Y-%m-%d %H:%M}" if end else None
