"""The controller's rules, by example and against a model that is written another way."""

from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from pydantic_core import to_jsonable_python

from lensfr.device.door.alarms import EXIT_STUCK_SECONDS
from lensfr.device.door.commands import DoorCommand
from lensfr.device.door.controller import RELOCK_DELAY_SECONDS, DoorController
from lensfr.device.door.overrides import DoorOverrides
from lensfr.device.door.parsing import parse_until
from lensfr.device.gallery.access import Access
from lensfr.device.gallery.person import Person
from lensfr.device.storage.config import INPUTS, Config
from lensfr.device.storage.records import validate_record
from lensfr.errors import LensfrError, RefusedError

MONDAY = datetime(2027, 1, 4, 7, 0, tzinfo=UTC)
HOUR, PULSE, HELD = 3600, 3, 30


class ControllerHarness:
    def __init__(self, inputs=INPUTS, hours=None):
        self.seconds = 0.0
        self.clock_error = 0
        self.is_trusted = True
        self.log = []
        self.levels = dict.fromkeys(inputs, False)
        self.create_controller(DoorOverrides(hours=hours))

    @property
    def now(self):
        return MONDAY + timedelta(seconds=self.seconds + self.clock_error)

    @property
    def is_unlocked(self):
        return self.controller.output.kind != "locked"

    def create_controller(self, overrides):
        self.controller = DoorController(Config(), overrides)
        self.advance_time(0)
        for name, level in self.levels.items():
            self.controller.update_input(name, level)

    def restart_service(self):
        self.take_events()
        self.create_controller(
            validate_record(DoorOverrides, to_jsonable_python(self.controller.overrides))
        )

    def advance_time(self, seconds):
        self.seconds += seconds
        self.controller.advance_time(self.seconds, self.now if self.is_trusted else None)

    def step_clock(self, seconds):
        self.clock_error += seconds
        self.advance_time(0)

    def set_input(self, name, level):
        self.levels[name] = level
        self.controller.update_input(name, level)

    def grant_access(self, holidays=(), **access):
        self.controller.grant_access()
        self.controller.expect_entry(
            Person(1, "Ada", "", 1, Access(**access), holidays=frozenset(holidays))
        )

    def send_command(self, kind, seconds=None, **details):
        until = seconds and self.now + timedelta(seconds=seconds)
        self.controller.execute_command(DoorCommand(kind=kind, until=until, **details))

    def take_events(self):
        names = [event.event for event in self.controller.take_events()]
        self.log += names
        return names


def test_controller_door_contact_logs_entry_and_relocks():
    door = ControllerHarness()
    door.grant_access()
    door.advance_time(PULSE + 2)
    door.grant_access()
    door.set_input("door_contact", True)
    door.advance_time(RELOCK_DELAY_SECONDS)
    assert (door.is_unlocked, door.take_events()) == (False, ["not_entered", "entered"])
    door.advance_time(HELD)
    door.set_input("door_contact", False)
    door.advance_time(5)
    door.set_input("door_contact", True)
    assert door.take_events() == ["held_open", "held_open_ended", "forced_open"]


def test_controller_opening_within_grace_time_is_not_forced():
    door = ControllerHarness()
    door.grant_access()
    door.advance_time(PULSE + 0.5)
    door.set_input("door_contact", True)
    assert door.take_events() == ["entered"]


def test_held_open_alarm_during_hold_open_is_suppressed():
    door = ControllerHarness()
    door.send_command("hold_open", 100)
    door.set_input("door_contact", True)
    for _ in range(100 + HELD - 2):
        door.advance_time(1)
    assert door.take_events() == ["hold_open_started", "hold_open_ended"]
    door.advance_time(2)
    assert door.take_events() == ["held_open"]


def test_exit_button_stuck_pulses_once_even_after_restart():
    door = ControllerHarness()
    door.set_input("exit_button", True)
    door.advance_time(EXIT_STUCK_SECONDS)
    assert (door.is_unlocked, door.take_events()) == (False, ["exit_pressed", "exit_stuck"])
    door.restart_service()
    assert not door.is_unlocked


@pytest.mark.parametrize(
    ("hours", "arrives", "holidays", "open_until"),
    [
        ("Mon-Fri 08:00-18:00", 9, (), 18),
        ("Mon-Fri 08:00-18:00", 7, (), None),
        ("Mon-Fri 08:00-18:00", 9, [date(2027, 1, 4)], None),
        ("Mon 08:00-12:00; Mon 13:00-18:00", 9, (), 12),
        ("Mon 22:00-02:00", 23, (), 26),
        ("Mon 22:00-02:00", 23, [date(2027, 1, 5)], 24),
        ("daily 00:00-24:00", 9, (), 33),
    ],
)
def test_schedule_first_person_in_unlocks_until_its_end(hours, arrives, holidays, open_until):
    door, seen_open = ControllerHarness(inputs=(), hours=hours), []
    for hour in range(7, 72):
        if hour == arrives:
            door.grant_access(holidays)
        door.advance_time(HOUR / 2)
        seen_open += [hour] * door.is_unlocked
        door.advance_time(HOUR / 2)
    assert seen_open == list(range(arrives, open_until or arrives))


@pytest.mark.parametrize(
    ("new_hours", "expected_end"),
    [("daily 07:00-20:00", 20), ("daily 07:00-09:00", 9), ("daily 10:00-20:00", 7), (None, 7)],
)
def test_schedule_changed_while_running_unlocks_until_its_new_end(new_hours, expected_end):
    door = ControllerHarness(inputs=(), hours="daily 07:00-18:00")
    door.grant_access()
    door.advance_time(HOUR / 2)
    door.controller.execute_command(DoorCommand("set_hours", hours=new_hours))
    for hour in range(7, 48):
        assert door.is_unlocked == (hour < expected_end)
        door.advance_time(HOUR)


@pytest.mark.parametrize("restarts", [False, True])
def test_schedule_started_under_a_fast_clock_never_unlocks_later(restarts):
    door = ControllerHarness(inputs=(), hours="daily 07:00-18:00")
    door.step_clock(24 * HOUR)
    door.grant_access()
    door.advance_time(PULSE)
    assert door.is_unlocked
    door.clock_error = 0
    if restarts:
        door.restart_service()
    for _ in range(72):
        door.advance_time(HOUR)
        assert not door.is_unlocked


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("step", [-30 * 24 * HOUR, -HOUR, HOUR])
def test_hold_open_after_a_clock_step_ends_within_its_duration(step, restarts):
    door = ControllerHarness()
    door.send_command("hold_open", 600)
    door.clock_error = step
    if restarts:
        door.restart_service()
    door.advance_time(600)
    assert not door.is_unlocked
    door.step_clock(-step)
    assert not door.is_unlocked


def test_hold_open_after_a_small_backward_step_keeps_its_duration():
    door = ControllerHarness()
    door.send_command("hold_open", 600)
    door.advance_time(500)
    door.step_clock(-400)
    assert door.is_unlocked
    door.advance_time(100)
    assert not door.is_unlocked


def test_timed_lockdown_after_a_forward_step_lasts_its_duration():
    door = ControllerHarness()
    door.send_command("lock_down", HOUR)
    door.step_clock(24 * HOUR)
    assert door.controller.reason == "lockdown"
    door.advance_time(HOUR)
    assert door.controller.reason is None


def test_timed_lockdown_with_an_unset_clock_suggests_an_untimed_one():
    door = ControllerHarness()
    door.is_trusted = False
    door.restart_service()
    with pytest.raises(RefusedError, match="`lensfr lockdown` without an end time"):
        door.send_command("lock_down", HOUR)


@pytest.mark.parametrize(
    ("access", "unlocks"),
    [
        ({"starts": MONDAY.date(), "expires": MONDAY.date()}, False),
        ({"expires": MONDAY.date()}, False),
        ({"expires": MONDAY + timedelta(days=2)}, False),
        ({"starts": MONDAY.date(), "expires": date(2030, 1, 1)}, True),
    ],
)
def test_schedule_first_person_is_a_visitor_stays_locked(access, unlocks):
    door = ControllerHarness(inputs=(), hours="daily 07:00-18:00")
    door.grant_access(**access)
    door.advance_time(PULSE)
    assert door.is_unlocked == unlocks


class ControllerModel(RuleBasedStateMachine):
    """Keeps one end time for each kind of release, straight from the manual."""

    def __init__(self):
        super().__init__()
        self.door = ControllerHarness(hours="daily 07:00-08:00")
        self.ends = dict.fromkeys(("exit", "unlock", "face", "hold", "hours", "lockdown"), 0)
        self.hours_barred_until = self.entry_deadline = -1

    def is_in_force(self, what):
        return self.ends[what] > self.door.seconds

    def attempt_action(self, action, is_allowed):
        before = self.door.controller.overrides
        if is_allowed:
            action()
        else:
            with pytest.raises(RefusedError):
                action()
            assert self.door.controller.overrides == before
        return is_allowed

    @property
    def in_lockdown(self):
        return self.ends["lockdown"] > 0

    @rule(seconds=st.sampled_from([0.25, 0.25, 1, 1, 4, 40, 1000, 23 * HOUR]))
    def advance_time(self, seconds):
        self.door.advance_time(seconds)
        if self.door.is_trusted and not self.is_in_force("lockdown"):
            self.ends["lockdown"] = 0

    @rule(is_trusted=st.booleans())
    def restart_service(self, is_trusted):
        self.door.is_trusted = is_trusted
        self.door.restart_service()
        self.advance_time(0)
        self.ends |= {"exit": 0, "unlock": 0, "face": 0}
        self.entry_deadline = -1

    @rule(name=st.sampled_from(INPUTS))
    def toggle_input(self, name):
        now, level = self.door.seconds, not self.door.levels[name]
        self.door.set_input(name, level)
        if level and name == "exit_button":
            self.ends["exit"] = now + PULSE
        if level and name == "door_contact":
            for pulse in ("exit", "unlock", "face"):
                self.ends[pulse] = min(self.ends[pulse], now + RELOCK_DELAY_SECONDS)
            is_member = now <= self.entry_deadline and now > self.hours_barred_until
            if is_member and self.door.is_trusted and self.door.now.hour == 7:
                self.ends["hours"] = now // HOUR * HOUR + HOUR
            self.entry_deadline = -1

    @rule(walks_in=st.booleans())
    def present_face(self, walks_in):
        if self.attempt_action(self.door.grant_access, not self.in_lockdown):
            self.ends["face"] = self.door.seconds + PULSE
            if not self.door.levels["door_contact"]:
                self.entry_deadline = self.ends["face"] + 1
                for _ in range(2 * walks_in):
                    self.toggle_input("door_contact")

    @rule()
    def send_unlock(self):
        if self.attempt_action(lambda: self.door.send_command("unlock"), not self.in_lockdown):
            self.ends["unlock"] = self.door.seconds + PULSE

    @rule(seconds=st.sampled_from([-5, 2, 500, 8 * 24 * HOUR]))
    def hold_open(self, seconds):
        is_allowed = self.door.is_trusted and not self.in_lockdown and seconds in (2, 500)
        if self.attempt_action(lambda: self.door.send_command("hold_open", seconds), is_allowed):
            self.ends["hold"] = self.door.seconds + seconds

    @rule(seconds=st.sampled_from([None, 2, 500]))
    def lock_down(self, seconds):
        end = self.door.seconds + (seconds or float("inf"))
        is_allowed = (self.door.is_trusted or not seconds) and end >= self.ends["lockdown"]
        if self.attempt_action(lambda: self.door.send_command("lock_down", seconds), is_allowed):
            self.end_unlocks()
            self.ends["lockdown"] = end

    @rule()
    def end_lockdown(self):
        self.door.send_command("end_lockdown")
        self.ends["lockdown"] = 0

    @rule()
    def send_lock(self):
        self.door.send_command("lock")
        self.hours_barred_until = max(self.hours_barred_until, self.ends["hours"] - 0.01)
        self.end_unlocks()

    def end_unlocks(self):
        self.ends |= {"unlock": 0, "face": 0, "hold": 0, "hours": 0}
        self.entry_deadline = -1

    @invariant()
    def check_precedence(self):
        is_trusted = self.door.is_trusted
        reasons = {
            "fire": self.door.levels["fire_alarm"],
            "exit": self.is_in_force("exit"),
            "lockdown": self.in_lockdown,
            "administrator": self.is_in_force("unlock")
            or (is_trusted and self.is_in_force("hold")),
            "schedule": is_trusted and self.is_in_force("hours"),
            "face": self.is_in_force("face"),
        }
        first = next((reason for reason, holds in reasons.items() if holds), None)
        assert self.door.controller.reason == first
        assert self.door.is_unlocked == (first not in (None, "lockdown"))
        assert (self.door.controller.output.kind == "latch") == (first == "fire")

    @invariant()
    def check_log_matches_state(self):
        self.door.take_events()
        changes = [event for event in self.door.log if event.startswith("lockdown")]
        assert (changes[-1:] == ["lockdown_started"]) == self.in_lockdown
        alarms = self.door.controller.alarms.active
        assert ("tamper" in alarms) == self.door.levels["tamper"]
        assert self.door.levels["door_contact"] or not {"held_open", "forced_open"} & set(alarms)


TestModel = ControllerModel.TestCase
TestModel.settings = settings(max_examples=200, stateful_step_count=50)


@pytest.mark.parametrize(
    ("typed", "minutes"), [("45m", 45), ("2 Hours", 120), ("1h30m", 90), ("1,5 h", 90), ("60s", 1)]
)
def test_parse_until_duration_counts_from_now(typed, minutes):
    assert round((parse_until(typed) - datetime.now(UTC)).total_seconds() / 60) == minutes


@pytest.mark.parametrize("typed", ["17:30", "17.30", "5:30 PM", "5.30pm", "{today} 17:30"])
def test_parse_until_time_of_day_means_today(typed):
    now = datetime.now().astimezone()
    until = parse_until(typed.format(today=now.date()))
    assert f"{until:%F %R}" == f"{now:%F} 17:30"


@pytest.mark.parametrize("typed", ["", "5", "2030-01-02", "25:00", "01/02/2030 10:00", "soon"])
def test_parse_until_unclear_text_raises_with_examples(typed):
    with pytest.raises(LensfrError, match="17:30, 5pm"):
        parse_until(typed)


def test_parse_until_hour_or_duration_is_ambiguous():
    with pytest.raises(LensfrError, match='17:00 or "17 hours"'):
        parse_until("17h")
