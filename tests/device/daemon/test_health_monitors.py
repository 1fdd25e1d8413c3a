"""The monitors of the optics and the denials, on a simulated clock."""

import random

import numpy as np
import pytest

from lensfr.device.audit.event import Event
from lensfr.device.camera.frame import FRAME_RATE, Exposure, Frame, RawFormat
from lensfr.device.camera.illumination import ExposureTiming
from lensfr.device.clock import PlaybackClock
from lensfr.device.daemon.health.denial_monitor import DenialMonitor
from lensfr.device.daemon.health.optics_monitor import OpticsMonitor
from lensfr.device.daemon.standby import StandbyController
from lensfr.device.decision.illuminated_camera import IlluminatedCamera
from lensfr.device.storage.config import LightSettings

LIGHTS = LightSettings(left_pin=12, right_pin=13)
LIVENESS_DENIAL = Event("denied", reason="no_answer_to_lights")


class Faults(dict):
    def __init__(self):
        self.raised = set()

    def set_fault(self, component, message):
        self.pop(component, None)
        if message:
            self[component] = message
            self.raised.add(component)


class Rig:
    """A frame source and its lamps. Light is in 12-bit counts above the black level."""

    def __init__(self, ambient, left, right, settings=LIGHTS, dims=False):
        self.dims = dims
        self.ambient = ambient
        self.reflections = left, right
        self.faults = Faults()
        self.change_times = []
        self.skipped_frame_count = 0
        self.duty_cycles = (0, 0)
        self._rng = np.random.default_rng(0)
        self._clock = PlaybackClock(trusted=True)
        self.camera = IlluminatedCamera(self, settings and self, self._clock, random.Random(0))
        self.monitor = OpticsMonitor(self.camera, settings, self.faults.copy, self.faults.set_fault)
        self._standby = StandbyController(self.camera)

    def light(self, duty_cycles):
        self.duty_cycles = duty_cycles
        self.change_times.append(self._clock.elapsed_seconds)

    def capture_frame(self, hold_exposure, fast):
        timing = ExposureTiming(self._clock.elapsed_seconds, 0.06, 0, 1 / FRAME_RATE)
        self._clock.elapsed_seconds += timing.period
        counts = 256 + self.ambient + np.dot(self.reflections, self.duty_cycles)
        # The noise of the mean of a real frame's sampled rows.
        pixels = np.full((1, 1), min(4095, counts + self._rng.normal(0, 0.01)))
        raw_format = RawFormat(1, 1, "grey", 12, 256)
        return Frame(pixels, raw_format, exposure=Exposure(0.06, 2), timing=timing)

    def advance_time(self, seconds, is_camera_needed=False):
        for _ in range(round(seconds * FRAME_RATE)):
            frame = self.camera.capture_frame()
            if self.monitor.consume_frame(frame, is_camera_needed):
                self.skipped_frame_count += 1
            elif self.dims:
                self._standby.update_standby(frame, is_camera_needed)
            self.camera.advance_lamps()

    def skip_time(self, seconds):
        self._clock.elapsed_seconds += seconds


@pytest.mark.parametrize(
    ("ambient", "left", "right"),
    [(0, 0.15, 0.15), (0, 6, 2), (0.5, 0, 0), (8, 2, 2), (2000, 0.1, 0.1)],
    ids=["open-air-night", "side-wall", "street-light", "dusk", "day"],
)
def test_optics_monitor_empty_scene_raises_nothing_and_rarely_tests(ambient, left, right):
    rig = Rig(ambient, left, right)
    rig.advance_time(700)
    assert not rig.faults.raised
    assert rig.skipped_frame_count <= 2 * 2 * FRAME_RATE


@pytest.mark.parametrize(
    ("ambient", "reflection", "dims", "seconds"),
    [(0, 1, False, 45), (20, 1, True, 45), (2000, 0, False, 660)],
    ids=["night-with-wall", "lit-room", "daylight"],
)
def test_optics_monitor_covered_window_is_raised_and_cleared_each_time(
    ambient, reflection, dims, seconds
):
    rig = Rig(ambient, reflection, reflection, dims=dims)
    for _ in range(2):
        rig.advance_time(seconds)
        assert not rig.faults
        rig.ambient = 0
        rig.reflections = 0, 0
        rig.advance_time(15)
        assert rig.faults.keys() == {"window"}
        rig.ambient = ambient
        rig.reflections = reflection, reflection


@pytest.mark.parametrize("dims", [False, True])
@pytest.mark.parametrize(
    "phases",
    [
        [],
        [(20, 0, 700)],
        [(2000, 0, 120)],
        [(0.5, 0, 30), (0, 3, 700)],
    ],
    ids=["starts-at-night", "porch-light", "headlights", "parked-car"],
)
def test_optics_monitor_pitch_dark_without_reflection_raises_nothing(phases, dims):
    rig = Rig(0, 0, 0, dims=dims)
    for ambient, reflection, seconds in (*phases, (0, 0, 60)):
        rig.ambient = ambient
        rig.reflections = reflection, reflection
        rig.advance_time(seconds)
    assert not rig.faults.raised


@pytest.mark.parametrize(("ambient", "reflection"), [(0, 0), (0, 40), (30, 5)])
def test_standby_empty_scene_stays_dimmed_until_a_faint_visitor_arrives(ambient, reflection):
    rig = Rig(ambient, reflection, reflection, dims=True)
    rig.advance_time(6)
    for _ in range(30):
        rig.advance_time(2)
        assert rig.camera.prefers_standby
    assert max(rig.duty_cycles) == 0.25
    assert rig.camera.capture_frame().illumination is None

    # Two counts at full power are below the threshold of `MotionDetector`.
    visitor_counts = 2 + 0.1 * (4 * ambient + reflection)
    rig.reflections = (reflection + visitor_counts,) * 2
    rig.advance_time(1 / FRAME_RATE)
    assert max(rig.duty_cycles) == 1
    assert not rig.faults.raised


def test_standby_during_visit_or_without_pwm_keeps_full_power():
    for dims, is_camera_needed in ((True, True), (False, False)):
        rig = Rig(30, 5, 5, dims=dims)
        rig.advance_time(8, is_camera_needed)
        assert len(rig.change_times) == 1


def test_optics_monitor_dusk_without_any_reflection_is_raised_only_after_a_day():
    rig = Rig(20, 0, 0)
    while rig.ambient > 0.01:
        rig.advance_time(15)
        rig.ambient *= 0.8
    for visitor_reflection in (0, 100, 0):
        rig.reflections = visitor_reflection, visitor_reflection
        rig.advance_time(30)
    for interval_count, expected_faults in ((140, set()), (5, {"window"})):
        for _ in range(interval_count):
            rig.skip_time(600)
            rig.advance_time(3)
        assert rig.faults.raised == expected_faults


def test_optics_monitor_cover_at_dusk_is_raised_when_daylight_is_due():
    rig = Rig(2000, 0, 0)
    rig.advance_time(660)
    for ambient, seconds in ((20, 90), (0, 30)):
        rig.ambient = ambient
        rig.skip_time(4 * 3600)
        rig.advance_time(seconds)
    # The door first saw daylight 8 hours and 13 minutes ago.
    for hours, expected_faults in ((15.6, set()), (0.25, {"window"})):
        rig.skip_time(3600 * hours)
        rig.advance_time(3)
        assert rig.faults.raised == expected_faults


@pytest.mark.parametrize(("reflection", "expected_faults"), [(0, {"window"}), (5, set())])
def test_optics_monitor_third_card_holder_without_reflection_is_raised(reflection, expected_faults):
    rig = Rig(0, 0, 0, dims=True)
    for _ in range(3):
        rig.advance_time(20)
        assert not rig.faults
        rig.monitor.record_decision(Event("granted", "Ada", "card"))
        rig.reflections = reflection, reflection
        rig.advance_time(1)
        rig.reflections = 0, 0
    rig.advance_time(5)
    assert rig.faults.raised == expected_faults


def test_optics_monitor_darkness_without_lamps_is_raised_only_after_a_day():
    rig = Rig(0, 0, 0, settings=None)
    for hours, expected_faults in ((0, set()), (23, set()), (2, {"window"})):
        rig.skip_time(3600 * hours)
        rig.advance_time(1)
        assert rig.faults.keys() == expected_faults


@pytest.mark.parametrize(("reflections", "side"), [((0, 5), "left"), ((5, 0), "right")])
def test_optics_monitor_dead_lamp_at_night_is_named_without_a_visit(reflections, side):
    rig = Rig(0, *reflections)
    rig.advance_time(20)
    assert rig.faults.raised == {"lights"}
    assert f"The {side} lamp" in rig.faults["lights"]
    rig.reflections = 5, 5
    rig.advance_time(35)
    assert not rig.faults


@pytest.mark.parametrize("frame_count", range(1, 24))
@pytest.mark.parametrize(("before", "after"), [(800, 0), (0, 800)], ids=["leaves", "arrives"])
def test_optics_monitor_visitor_moves_during_test_raises_nothing(frame_count, before, after):
    rig = Rig(300, before, before)
    rig.monitor.record_decision(LIVENESS_DENIAL)
    rig.advance_time(frame_count / FRAME_RATE)
    rig.reflections = after, after
    rig.advance_time(6)
    assert not rig.faults.raised


@pytest.mark.parametrize(("right", "expected_faults"), [(0, {"lights"}), (110, set())])
def test_optics_monitor_challenge_without_denial_tests_only_unbalanced_lamps(
    right, expected_faults
):
    rig = Rig(70, 130, right)
    rig.camera.is_challenging = True
    rig.advance_time(3, is_camera_needed=True)
    rig.camera.is_challenging = False
    rig.advance_time(5)
    assert rig.faults.raised == expected_faults
    assert bool(rig.skipped_frame_count) == bool(expected_faults)


def test_optics_monitor_tests_between_challenges_keep_to_three_flashes_a_second():
    rig = Rig(300, 800, 0)
    for round_index in range(30):
        rig.camera.is_challenging = True
        rig.advance_time(1, is_camera_needed=True)
        rig.camera.is_challenging = False
        rig.monitor.record_decision(LIVENESS_DENIAL)
        rig.advance_time(round_index / 5)
    assert "lights" in rig.faults
    times = np.array(rig.change_times[1:])
    assert (times[3:] - times[:-3]).min() > 1


@pytest.mark.parametrize(
    ("reason", "count", "hint"),
    [
        ("no_answer_to_lights", 3, "check-lights"),
        ("unknown", 5, "calibrate"),
        ("poor_quality", 10, "Clean"),
    ],
)
def test_denial_monitor_run_is_raised_until_a_face_matches(reason, count, hint):
    faults = Faults()
    monitor = DenialMonitor(faults.set_fault)
    for match in (
        Event("granted", "Ada", "recognised", 0.6),
        Event("denied", "Bo", "expired", 0.6),
    ):
        for _ in range(count):
            assert not faults
            monitor.record_decision(Event("denied", reason=reason, score=0.1))
        assert hint in faults["visits"]
        monitor.record_decision(match)
    assert not faults
