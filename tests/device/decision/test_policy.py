from datetime import UTC, date, datetime
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lensfr.device.decision.authoriser import Authoriser
from lensfr.device.decision.observation import FrameObservation
from lensfr.device.decision.policy import AccessPolicy
from lensfr.device.gallery.access import Access
from lensfr.device.gallery.person import Person
from lensfr.device.recognition.matcher import MAX_MATCH_ATTEMPTS
from lensfr.device.recognition.results import Verdict

FACES = np.eye(6, dtype=np.float32)


class Scene(NamedTuple):
    """What the camera sees. Each instance is a separate track."""

    has_face: bool = False
    probe: np.ndarray | None = None


NOBODY, POOR = Scene(), Scene(True)
STRANGER, ADA, BEN, DISABLED, EXPIRED, LIMITED = (Scene(True, face) for face in FACES)
PEOPLE = {
    1: ("Ada", Access()),
    2: ("Ben", Access()),
    3: ("Cy", Access(enabled=False)),
    4: ("Di", Access(expires=date(2020, 1, 1))),
    5: ("Ed", Access(expires=date(2030, 1, 1))),
}


class PolicyHarness:
    def __init__(self):
        self.now, self.is_synchronised, self.matched_probes = 0.0, True, []
        thresholds = SimpleNamespace(
            matches_template=lambda probe, references: np.mean(np.array(references) @ probe) > 0.35,
            different_identity_threshold=0.2,
        )
        self.policy = AccessPolicy(thresholds, self, None, Authoriser(self.get_local_time))
        self.embedding_count = 0

    def observe_scene(self, scene):
        def compute_probe():
            self.embedding_count += 1
            return scene.probe

        track = None if scene.probe is None else id(scene)
        decisions = self.policy.process_observation(
            FrameObservation(self.now, scene.has_face, track, cache(compute_probe))
        )
        return [decision.to_event() for decision in decisions]

    def get_local_time(self):
        return datetime(2027, 1, 4, tzinfo=UTC) if self.is_synchronised else None

    def match_probes(self, views):
        self.matched_probes.append(views)
        scores = views.max(axis=0)
        person_id = 1 + scores[1:].argmax()
        if scores[person_id] < 0.9:
            return Verdict("unknown", score=float(scores[person_id]))
        name, access = PEOPLE[person_id]
        return Verdict("match", Person(person_id, name, "", 1, access), float(scores[person_id]))

    def play_scenes(self, *segments, rate=10):
        """Return the events from (scene, seconds) segments."""
        events = []
        for scene, seconds in segments:
            for _ in range(round(seconds * rate)):
                self.now += 1 / rate
                events += [(e.event, e.name or e.reason) for e in self.observe_scene(scene)]
        return events


def test_policy_one_visit_gives_one_decision():
    visit = (POOR, 3), (ADA, 20), (NOBODY, 1), (POOR, 2), (ADA, 5), (NOBODY, 2)
    assert PolicyHarness().play_scenes(*visit, *visit) == [("granted", "Ada")] * 2
    assert PolicyHarness().play_scenes((STRANGER, 30), (NOBODY, 2)) == [("denied", "unknown")]
    assert PolicyHarness().play_scenes((POOR, 9), (NOBODY, 2)) == [("denied", "poor_quality")]


def test_policy_prolonged_undecided_visit_needs_long_exposure():
    harness = PolicyHarness()
    states = []
    for segment in ((NOBODY, 1), (POOR, 0.4), (POOR, 0.4), (ADA, 1)):
        harness.play_scenes(segment)
        states.append(harness.policy.needs_long_exposure)
    assert states == [False, False, True, False]


def test_policy_poor_first_probe_grants_on_retry():
    unclear = Scene(True, 0.6 * FACES[0] + 0.8 * FACES[1])
    assert PolicyHarness().play_scenes((unclear, 1), (ADA, 2.2)) == [("granted", "Ada")]


def test_policy_high_frame_rate_allows_no_extra_attempts():
    harness = PolicyHarness()
    assert harness.play_scenes((STRANGER, 10), rate=200) == [("denied", "unknown")]
    assert len(harness.matched_probes) == MAX_MATCH_ATTEMPTS
    assert harness.embedding_count < 10


def test_policy_broken_tracks_allow_no_extra_attempts():
    harness = PolicyHarness()
    scenes = [Scene(True, FACES[0]) for _ in range(50)]
    assert harness.play_scenes(*((scene, 0.2) for scene in scenes)) == [("denied", "unknown")]
    assert len(harness.matched_probes) <= MAX_MATCH_ATTEMPTS


def test_policy_repeated_occlusion_gives_no_second_grant():
    events = PolicyHarness().play_scenes(*((ADA, 3), (STRANGER, 1)) * 8)
    assert [event for event in events if event[0] == "granted"] == [("granted", "Ada")]
    assert PolicyHarness().play_scenes(*((ADA, 3), (BEN, 1)) * 8) == [
        ("granted", "Ada"),
        ("granted", "Ben"),
    ]


def test_policy_occluding_stranger_is_denied_once_without_lockout():
    events = PolicyHarness().play_scenes(*((ADA, 3), (STRANGER, 1)) * 8, (BEN, 0.5))
    assert events == [("granted", "Ada"), ("denied", "unknown"), ("granted", "Ben")]


def test_policy_reload_during_occlusion_gives_no_second_grant():
    harness, reloaded = PolicyHarness(), PolicyHarness()
    harness.play_scenes((ADA, 1), (STRANGER, 1))
    reloaded.now = harness.now
    reloaded.policy.inherit_state(harness.policy)
    assert reloaded.play_scenes((STRANGER, 1), (ADA, 5)) == []


def test_policy_similar_next_member_gets_own_decision():
    ben = Scene(True, 0.3 * FACES[1] + 0.954 * FACES[2])
    assert PolicyHarness().play_scenes((ADA, 1), (ben, 1)) == [
        ("granted", "Ada"),
        ("granted", "Ben"),
    ]


def test_policy_poor_quality_face_does_not_prolong_visit():
    assert PolicyHarness().play_scenes((ADA, 1), (POOR, 60), (ADA, 1)) == [("granted", "Ada")] * 2


def test_policy_return_after_occlusion_timeout_gets_new_decision():
    events = PolicyHarness().play_scenes((ADA, 1), (BEN, 40), (ADA, 1))
    assert events == [("granted", "Ada"), ("granted", "Ben"), ("granted", "Ada")]


def test_policy_end_of_recording_attempts_match_only_if_present():
    unclear = Scene(True, 0.6 * FACES[0] + 0.8 * FACES[1])
    for last, outcome in ((ADA, "granted"), (NOBODY, "denied"), (STRANGER, "denied")):
        harness = PolicyHarness()
        assert harness.play_scenes((unclear, 1), (ADA, 0.2), (last, 0.1)) == []
        assert [decision.to_event().event for decision in harness.policy.end_recording()] == [
            outcome
        ]


def test_policy_queue_gets_one_decision_each():
    events = PolicyHarness().play_scenes((ADA, 1), (STRANGER, 4), (BEN, 1))
    assert events == [("granted", "Ada"), ("denied", "unknown"), ("granted", "Ben")]


def test_policy_look_alike_gets_separate_probe():
    harness = PolicyHarness()
    look_alike = 0.3 * FACES[0] + 0.477 * FACES[1:5].sum(axis=0)
    harness.play_scenes((STRANGER, 0.2), (Scene(True, look_alike), 0.5))
    assert np.array_equal(harness.matched_probes, [FACES[:1], [look_alike]])


def test_policy_gap_between_frames_starts_no_second_visit():
    harness = PolicyHarness()
    assert harness.play_scenes((ADA, 1)) == [("granted", "Ada")]
    harness.now += 60
    assert harness.play_scenes((ADA, 1)) == []


def test_lockout_after_failures_delays_everyone_until_a_grant():
    harness, attempt = PolicyHarness(), ((STRANGER, 0.5), (NOBODY, 1.6))
    assert harness.play_scenes(*attempt * 4) == [("denied", "unknown")] * 3 + [
        ("denied", "too_many_tries")
    ]
    assert harness.play_scenes((ADA, 2)) == []
    assert 0 < harness.policy.lockout_seconds < 2
    assert harness.play_scenes((ADA, 2), (NOBODY, 2)) == [("granted", "Ada")]
    assert harness.play_scenes(*attempt, (BEN, 0.1)) == [("denied", "unknown"), ("granted", "Ben")]


def test_lockout_over_an_hour_allows_about_one_attempt_a_minute():
    events = PolicyHarness().play_scenes(*((STRANGER, 0.5), (NOBODY, 1.6)) * 1715)
    assert 55 < events.count(("denied", "unknown")) < 70


def test_policy_ignored_visitor_must_leave_first():
    harness = PolicyHarness()
    harness.policy.ignore_current_visitor(harness.now)
    assert harness.play_scenes((ADA, 5)) == []
    assert harness.play_scenes((NOBODY, 2), (ADA, 1)) == [("granted", "Ada")]


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([NOBODY, POOR, STRANGER, ADA, BEN, DISABLED, EXPIRED, LIMITED]),
            st.sampled_from([0.0, 0.07, 0.07, 1.0, 2.0, 400.0]),
            st.booleans(),
        ),
        max_size=80,
    )
)
def test_policy_any_sequence_grants_only_authorised_person_in_frame(sequence):
    harness = PolicyHarness()
    last_granted = None
    granted_at = 0.0
    for scene, pause, harness.is_synchronised in sequence:
        harness.now += pause
        grants = [e.name for e in harness.observe_scene(scene) if e.event == "granted"]
        if grants:
            assert scene is ADA or scene is BEN or (scene is LIMITED and harness.is_synchronised)
            assert grants == [PEOPLE[scene.probe.argmax()][0]]
            assert last_granted is not scene
            last_granted = scene
            granted_at = harness.now
        elif scene is POOR:
            # A face that cannot be identified keeps the visit open for only 30 seconds.
            if harness.now - granted_at >= 30:
                last_granted = None
        elif scene is not last_granted:
            last_granted = None
    assert all(np.allclose(views, views[0]) for views in harness.matched_probes)
