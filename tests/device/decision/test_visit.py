"""A visit's prefetched probe, and its choice of exposure."""

from types import SimpleNamespace

import pytest

from lensfr.device.decision.observation import FrameObservation
from lensfr.device.decision.visit import Visit

FRAME_PERIOD_SECONDS = 0.04
EARLY_FRAME_NUMBER = 9


class ScriptedLiveness:
    """Passes from the frame numbered `passing_frame_count`, with the first two as its samples."""

    def __init__(self, passing_frame_count):
        self.frame_count = 0
        self._passing_frame_count = passing_frame_count
        self._faces = []

    def add_frame(self, frame):
        self.frame_count += 1
        self._faces.append(frame.face)

    def reset_evidence(self):
        self.frame_count = 0
        self._faces = []

    def select_binding_samples(self):
        return self._faces[:2] if self.frame_count >= self._passing_frame_count else []


def run_visit(identities, passing_frame_count, is_noisy=False):
    """Return the prefetched frames' numbers, and (frame, probe's frame) for each match attempt."""
    visit = Visit(None, ScriptedLiveness(passing_frame_count), 0)
    prefetched, attempts = [], []
    for number, identity in enumerate(identities, 1):
        now = number * FRAME_PERIOD_SECONDS
        visit.add_observation(
            FrameObservation(
                now,
                compute_probe=lambda number=number: number,
                is_noisy=is_noisy,
                challenge_frame=SimpleNamespace(face=identity),
                matches_faces=lambda faces, identity=identity: set(faces) == {identity},
                prefetch_probe=lambda number=number: prefetched.append(number),
            )
        )
        if probe := visit.take_probe(now, is_last_attempt=False):
            attempts.append((number, probe))
    return prefetched, attempts


@pytest.mark.parametrize(
    ("passing_frame_count", "is_noisy", "expected_attempts"),
    [
        (11, True, [(11, EARLY_FRAME_NUMBER)]),
        (18, True, [(18, 18)]),
        (18, False, [(18, EARLY_FRAME_NUMBER)]),
        (26, False, [(26, 26)]),
        (99, False, []),
    ],
)
def test_take_probe_after_prefetch_waits_for_liveness_and_needs_recent_probe(
    passing_frame_count, is_noisy, expected_attempts
):
    identities = ["Ada"] * min(passing_frame_count + 2, 30)
    prefetched, attempts = run_visit(identities, passing_frame_count, is_noisy)
    assert (prefetched, attempts) == ([EARLY_FRAME_NUMBER], expected_attempts)


@pytest.mark.parametrize("is_noisy", [False, True])
def test_needs_long_exposure_from_second_frame_only_for_noisy_face(is_noisy):
    visit = Visit(None, None, 0)
    visit.add_observation(FrameObservation(0, is_noisy=is_noisy))
    assert not visit.needs_long_exposure(0)
    visit.add_observation(FrameObservation(FRAME_PERIOD_SECONDS, is_noisy=is_noisy))
    assert visit.needs_long_exposure(FRAME_PERIOD_SECONDS) == is_noisy


def test_take_probe_distorted_first_frame_needs_a_whole_new_challenge():
    _, attempts = run_visit(["distorted"] + ["Ada"] * 25, 11)
    assert attempts == [(13 + 11, 13 + EARLY_FRAME_NUMBER)]


def test_take_probe_face_swapped_after_prefetch_returns_no_probe():
    identities = ["Ada"] * EARLY_FRAME_NUMBER + ["stranger"] * 10
    assert run_visit(identities, 11) == ([EARLY_FRAME_NUMBER], [])
