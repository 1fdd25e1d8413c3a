"""The illuminators' random challenge, and which presentations pass it."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.rig import DEFAULT_EVIDENCE_BITS, BenchmarkRig, create_policy, open_empty_gallery
from benchmarks.videos import record_takes
from lensfr.device.camera.illumination import (
    DutyCycles,
    ExposureTiming,
    FrameIllumination,
    IlluminatorState,
)
from lensfr.device.decision.observation import FrameObservation
from lensfr.device.enrolment.enrol import enrol_faces
from lensfr.device.liveness.challenge import ChallengeGenerator
from lensfr.device.liveness.detector import LivenessDetector
from lensfr.device.liveness.likelihood import compute_dimming_bits, compute_switching_bits
from lensfr.device.simulation.presentations import Head, Print, Screen
from lensfr.device.simulation.rig import Conditions
from lensfr.device.storage.home import Home
from lensfr.train.evaluation.visits import VisitConditions, generate_visit_scenes
from testbed.frames import MEMBER_LANDMARKS, MEMBER_PHOTO


@given(st.lists(st.tuples(st.booleans(), st.floats(0, 0.5)), max_size=200), st.integers())
def test_challenge_any_timing_flashes_at_most_three_times_per_second(frames, seed):
    challenge = ChallengeGenerator(True, random.Random(seed))
    now = 0.0
    flash_times = []
    states_since_flash = [challenge.state]
    for is_active, interval in frames:
        now += interval
        state = challenge.advance_state(is_active, now)
        assert 0.5 < state.level <= 1
        assert sorted(state.duty_cycles) == [0, state.level]
        levels = [recent_state.level for recent_state in (*states_since_flash, state)]
        if state.side != states_since_flash[-1].side or min(levels) <= 0.9 * max(levels):
            flash_times.append(now)
            states_since_flash = []
        states_since_flash.append(state)
    assert all(np.subtract(flash_times[3:], flash_times[:-3]) > 1)


def test_challenge_inactive_or_without_pwm_uses_full_power():
    dimmed, switched = (ChallengeGenerator(dims, random.Random(0)) for dims in (True, False))
    assert {switched.advance_state(True, n / 15).level for n in range(30)} == {1}
    assert len({dimmed.advance_state(True, n / 15).level for n in range(30)}) == 30
    assert [dimmed.advance_state(False, n / 15) for n in range(30, 50)][-1].level == 1


def test_illumination_rolling_shutter_gives_exposure_fractions():
    left, right = IlluminatorState("left"), IlluminatorState("right")
    timing = ExposureTiming(start=10, seconds=0.06, readout=0.02, period=0.1)

    def get_illumination(*later_states):
        return FrameIllumination.from_history(timing, [(0, left), *later_states])

    assert (
        get_illumination((10.08, right)).left_fraction,
        get_illumination((9.99, right)).left_fraction,
    ) == (1, 0)
    assert get_illumination((timing.mid_exposure_time, right)).left_fraction == pytest.approx(0.5)
    assert get_illumination((timing.mid_exposure_time, right)).side is None
    assert get_illumination((10.01, right)).left_fraction == pytest.approx(
        0.01 / 0.06 / 4, abs=0.001
    )
    assert get_illumination((10.02, None), (10.05, right)) is None
    assert FrameIllumination.from_history(timing, [(10.04, left)]) is None


def generate_illuminations(seed, frame_count=12):
    challenge = ChallengeGenerator(True, random.Random(seed))
    return [
        FrameIllumination.from_state(challenge.advance_state(True, index / 15))
        for index in range(frame_count)
    ]


def compute_evidence(displayed, actual, rng, noise_sigma=0.003, log_gains=0):
    """Return the evidence for an ideal face recorded under `displayed`, tested under `actual`."""
    noise = rng.normal(0, noise_sigma, (2, len(actual)))
    log_luminances = (
        np.log([0.25 + 0.75 * illumination.dominant_state.level for illumination in displayed])
        + noise[0]
        + log_gains
    )
    depth_responses = (
        0.6 * np.array([illumination.left_fraction for illumination in displayed]) + noise[1]
    )
    return (
        compute_switching_bits(depth_responses, actual)
        + compute_dimming_bits(log_luminances, actual, np.arange(len(actual)))[0]
    )


def test_evidence_noise_of_dim_face_still_reaches_required_bits(rng):
    challenges = [generate_illuminations(seed, 45) for seed in range(10)]
    bits = [compute_evidence(challenge, challenge, rng, 0.03) for challenge in challenges]
    assert min(bits) > DEFAULT_EVIDENCE_BITS


@pytest.mark.parametrize("approach_frame_count", [4, 10, 20])
def test_evidence_after_approach_still_reaches_required_bits(rng, approach_frame_count):
    distances = np.interp(np.arange(45), [0, approach_frame_count], [0.9, 0.4])
    for challenge in (generate_illuminations(seed, 45) for seed in range(5)):
        bits = compute_evidence(challenge, challenge, rng, log_gains=-2 * np.log(distances))
        assert bits > DEFAULT_EVIDENCE_BITS


def test_evidence_independent_of_challenge_is_bounded_by_two_to_minus_n(rng):
    assert (
        np.median(
            [
                compute_evidence(generate_illuminations(n), generate_illuminations(n), rng)
                for n in range(50)
            ]
        )
        > DEFAULT_EVIDENCE_BITS
    )
    replay_bits = np.array(
        [
            compute_evidence(
                generate_illuminations(-n, 4), generate_illuminations(n + 1000, 4), rng
            )
            for n in range(1000)
        ]
    )
    for level in (1, 3, 5):
        assert np.mean(replay_bits >= level) <= 2.0**-level
    # Four frames are sometimes guessed, so the bound above is not vacuous.
    assert np.mean(replay_bits >= 1) > 0.02


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return BenchmarkRig(Home.open(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="module")
def gallery(rig):
    with open_empty_gallery(rig.pipeline) as gallery:
        enrol_faces(
            gallery, "Ada", [rig.track_frame(rig.make_scene(MEMBER_PHOTO)).observation.face]
        )
        yield gallery


def run_visit(rig, gallery, form, lux=500, dims=True):
    """Return the granted name or the denial reason, and the number of frames used."""
    scenes = generate_visit_scenes(
        MEMBER_PHOTO, MEMBER_LANDMARKS, VisitConditions(lux=lux), rig.rng
    )
    event, frames = rig.simulate_visit(gallery, scenes, form, dims)
    return event.name or event.reason, frames


def test_visit_without_pwm_or_in_daylight_needs_more_frames(rig, gallery):
    head = Head(MEMBER_LANDMARKS)
    daylight = Conditions(ambient=1500).ambient_fraction
    with_pwm = run_visit(rig, gallery, head)
    without_pwm = run_visit(rig, gallery, head, dims=False)
    in_daylight = run_visit(rig, gallery, Head(MEMBER_LANDMARKS, daylight), 2000)
    assert with_pwm[0] == without_pwm[0] == in_daylight[0] == "Ada"
    assert with_pwm[1] < min(without_pwm[1], in_daylight[1])


def test_visit_print_or_screen_glare_is_denied(rig, gallery):
    assert run_visit(rig, gallery, Print(bend=(1 / 200, 0)))[0] == "not_live"
    assert run_visit(rig, gallery, Screen(glare=0.1))[0] != "Ada"


@pytest.fixture(scope="module")
def is_granted(rig, gallery):
    """Return a function that says whether a screen is granted access.

    In each frame, the screen shows the face under the duty cycles `displayed(state)`.
    """
    recordings = record_takes(rig, MEMBER_PHOTO, Head(MEMBER_LANDMARKS))

    def present_screen(
        displayed, glare=0.0, dims=True, change=lambda observe_frame, state: observe_frame
    ):
        def observe_frame(state):
            return change(
                recordings.compose_observation(displayed(state), glare, state, rig.rng), state
            )

        return (
            rig.run_challenge(create_policy(gallery, DEFAULT_EVIDENCE_BITS), observe_frame, dims)[
                0
            ].event
            == "granted"
        )

    return present_screen


@pytest.mark.parametrize("dims", [True, False])
def test_visit_replay_attack_is_denied(is_granted, dims):
    assert all(is_granted(lambda setting: setting.duty_cycles, dims=dims) for _ in range(3))
    for seed in range(30):
        earlier = iter(generate_illuminations(seed, 200))
        assert not is_granted(
            lambda _, e=earlier: next(e).dominant_state.duty_cycles, seed % 3 * 0.2, dims
        )


def test_visit_screen_one_frame_late_is_denied(is_granted):
    for _ in range(10):
        states = [IlluminatorState("left")]
        assert not is_granted(
            lambda state, states=states: states.append(state) or states[-2].duty_cycles
        )


def test_liveness_late_illuminator_is_not_an_attack(rig):
    recordings = record_takes(rig, MEMBER_PHOTO, Head(MEMBER_LANDMARKS))
    detector = LivenessDetector(DEFAULT_EVIDENCE_BITS)
    left, right = IlluminatorState("left"), IlluminatorState("right")
    left_lit, mixed = (
        replace(
            recordings.compose_observation(duty_cycles, 0, left, rig.rng).challenge_frame,
            time=0,
        )
        for duty_cycles in (left.duty_cycles, DutyCycles(0.4, 0.6))
    )
    detector.add_frame(left_lit)
    detector.add_frame(
        replace(mixed, illumination=FrameIllumination(((left, 0.85), (right, 0.15))))
    )
    assert not detector.is_attack_detected
    detector.add_frame(left_lit)
    detector.add_frame(mixed)
    assert detector.is_attack_detected


def test_visit_track_broken_at_each_switch_is_granted(is_granted):
    def break_track(look, setting):
        return replace(look, track_id=1 + (setting.side == "left"))

    assert is_granted(lambda setting: setting.duty_cycles, change=break_track)


def test_visit_face_hidden_at_each_switch_is_denied(is_granted):
    sides = []

    def hide_face_at_switch(look, setting):
        sides.append(setting.side)
        return look if len(set(sides[-2:])) == 1 else FrameObservation(0)

    assert not any(
        is_granted(lambda s: s.duty_cycles, dims=False, change=hide_face_at_switch)
        for _ in range(3)
    )
