"""The policy, the authoriser, the matcher and the learner together, on synthetic embeddings."""

from contextlib import ExitStack
from datetime import UTC, date, datetime, timedelta
from functools import cache

import numpy as np
import pytest

from lensfr.device.decision.authoriser import CLAIM_TIMEOUT_SECONDS, Authoriser
from lensfr.device.decision.observation import FrameObservation
from lensfr.device.decision.policy import AccessPolicy
from lensfr.device.door.indications import select_denial_indication
from lensfr.device.faces.alignment import estimate_alignment, warp_face
from lensfr.device.faces.face import Face
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.hardware.readers import Credential
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry
from lensfr.device.recognition.accessories import ACCESSORIES
from lensfr.device.recognition.learning import MAX_LEARNT_SAMPLES, MAX_SAMPLE_AGE
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.system import RecognitionSystem
from lensfr.device.storage.config import MatchSettings
from lensfr.train.data.designs import DESIGN_GENERATORS
from testbed.frames import MEMBER_LANDMARKS, MEMBER_PHOTO

ADA_CARD = 45678


@cache
def load_pipeline():
    return Pipeline.from_registry(ModelRegistry(PACKAGE_MODEL_DIRECTORY))


class DoorHarness:
    """Ada and Bob are enrolled. `ada`, `bob` and `impostor` are probes."""

    def __init__(self, gallery, needs_two_credentials=False, **settings):
        pipeline = load_pipeline()
        self.gallery = gallery
        self.recognition = RecognitionSystem(pipeline, gallery, MatchSettings(**settings))
        self.now = 0.0
        self.local_time = datetime(2027, 1, 4, 9, tzinfo=UTC)
        self.is_lockdown = False
        self.authoriser = Authoriser(
            lambda: self.local_time, lambda: self.is_lockdown, needs_two_credentials
        )
        self.policy = AccessPolicy(
            pipeline.thresholds, self.recognition.matcher, None, self.authoriser
        )
        embedding_size = len(pipeline.compute_raw_embedding(create_face()))
        embeddings = np.random.default_rng(0).normal(size=(3, embedding_size)).astype("f4")
        embeddings = np.pad(embeddings, ((0, 0), (0, len(ACCESSORIES))))  # bare faces
        for name, embedding in zip(("Ada", "Bob"), embeddings, strict=False):
            person = gallery.find_by_name(name) or gallery.add_person(name)
            samples = self.recognition.embeddings.samples
            samples.add_samples(person.id, [create_face()], embedding[None])
        gallery.change_access("Ada", card=ADA_CARD)
        self.ada, self.bob, other = pipeline.thresholds.whiten_embeddings(embeddings)
        other = other - (other @ self.ada) * self.ada
        self.impostor = other / np.linalg.norm(other)
        # Ada on a bad day: enough for a 1:1 verification, and too little for a 1:N search.
        weak_score = pipeline.thresholds.get_match_threshold(1e-3)
        offset = max(0, pipeline.thresholds.compute_offsets(self.ada, self.ada))
        self.weak_ada = self.morph_ada(weak_score + offset + 0.02)

    def morph_ada(self, score):
        return (score * self.ada + np.sqrt(1 - score**2) * self.impostor).astype("f4")

    def present(self, kind, digits):
        credential = Credential(kind, str(digits))
        return describe(self.authoriser.present_credential(self.gallery, credential, self.now))

    def show_face(self, probe, seconds=4):
        decisions = []
        for _ in range(round(seconds * 5)):
            self.now += 0.2
            observation = FrameObservation(self.now, True, 1, lambda: probe)
            decisions += self.policy.process_observation(observation)
        for person, admitted_probe in self.policy.take_admitted_probes():
            self.recognition.learner.learn_probe(person, admitted_probe, self.local_time)
        return describe(decisions)

    def visit(self, probe, pin=None, hours_later=24):
        self.policy.end_visit()
        self.now += 3600 * hours_later
        self.local_time += timedelta(hours=hours_later)
        self.recognition.learner.delete_stale_samples(self.local_time)
        return (self.present("pin", pin) if pin else []) + self.show_face(probe)

    def count_learnt(self, name="Ada"):
        return self.gallery.get_person(name).learnt_samples


def create_face():
    return Face(np.zeros((112, 112, 3), np.uint8), "photo")


def describe(decisions):
    events = [decision.to_event() for decision in decisions]
    return [" ".join(filter(None, (event.event, event.name, event.reason))) for event in events]


@pytest.fixture
def create_door(tmp_path):
    with ExitStack() as stack:
        yield lambda **options: DoorHarness(
            stack.enter_context(GalleryRepository(tmp_path / "gallery.db")), **options
        )


def test_pin_after_refusal_admits_and_face_is_learnt(create_door):
    door = create_door()
    pin = door.gallery.issue_pin("Ada")
    assert door.visit(door.weak_ada) == ["denied unknown"]
    assert door.count_learnt() == 0
    assert door.present("pin", pin) == []
    assert door.show_face(door.weak_ada) == ["granted Ada face_and_pin"]
    assert door.visit(door.weak_ada) == ["granted Ada recognised"]


@pytest.mark.parametrize("name", ["sunglasses", "mask"])
def test_visit_with_covered_face_is_not_learnt_and_denial_names_the_cover(create_door, name):
    door = create_door()
    photo = DESIGN_GENERATORS[name](np.random.default_rng(0)).draw(MEMBER_PHOTO, MEMBER_LANDMARKS)
    face = Face(warp_face(photo, estimate_alignment(MEMBER_LANDMARKS)), "photo")
    cover = np.zeros_like(door.ada)
    cover[-len(ACCESSORIES) :] = load_pipeline().classify_face(face)
    assert door.visit(door.ada + cover) == ["granted Ada recognised"]
    assert door.count_learnt() == 0
    assert door.visit(door.impostor + cover) == [f"denied {name}"]
    assert f"take off your {name}" in select_denial_indication(name).speech


def test_pin_with_another_face_or_none_is_denied(create_door):
    door = create_door()
    pin = door.gallery.issue_pin("Ada")
    assert door.visit(door.impostor, pin) == ["denied Ada face_not_verified"]
    assert door.show_face(door.weak_ada) == []  # the PIN was used up
    assert door.visit(door.bob, pin) == ["granted Bob recognised"]
    assert door.authoriser.expire_claim(door.now) == []
    expired = door.authoriser.expire_claim(door.now + CLAIM_TIMEOUT_SECONDS)
    assert describe(expired) == ["denied Ada second_credential_missing"]
    assert door.count_learnt() == 0


def test_pin_replaced_while_claim_waits_does_not_verify(create_door):
    door = create_door()
    old_pin = door.gallery.issue_pin("Ada")
    door.present("pin", old_pin)
    door.gallery.issue_pin("Ada")
    assert door.show_face(door.weak_ada) == ["denied Ada face_not_verified"]
    assert door.present("pin", old_pin) == ["denied unknown_pin"]


def test_pin_alone_admits_only_if_long_and_access_ends(create_door):
    door = create_door()
    short_pin = door.gallery.issue_pin("Ada")
    for name in ("Ada", "Bob"):
        door.gallery.change_access(name, expires=date(2027, 1, 4))
    long_pin = door.gallery.issue_pin("Bob")
    assert (len(short_pin), len(long_pin)) == (6, 10)
    assert door.present("pin", short_pin) == []
    assert door.present("pin", long_pin) == ["granted Bob pin"]
    door.local_time += timedelta(days=1)
    assert door.present("pin", long_pin) == ["denied Bob expired"]
    door.gallery.change_access("Bob", expires=None)
    assert "granted Bob pin" not in door.present("pin", long_pin)


def test_card_follows_access_rules_and_lockdown(create_door):
    door = create_door()
    assert door.present("card", f"000{ADA_CARD}") == ["granted Ada card"]
    assert door.present("card", "9" * 20) == ["denied unknown_card"]
    door.is_lockdown = True
    assert door.present("card", ADA_CARD) == ["denied Ada lockdown"]
    door.gallery.change_access("Ada", enabled=False)
    assert door.present("card", ADA_CARD) == ["denied Ada disabled"]


def test_card_during_visit_learns_only_the_holder_and_logs_no_denial(create_door):
    door = create_door()
    for probe, expected_count in ((door.impostor, 0), (door.weak_ada, 1)):
        assert door.show_face(probe, seconds=1) == []
        assert door.present("card", ADA_CARD) == ["granted Ada card"]
        assert door.show_face(probe) == []
        assert door.policy.end_visit() == []
        assert door.count_learnt() == expected_count


def test_lockout_after_three_guesses_stops_every_credential(create_door):
    door = create_door()
    for kind in ("pin", "card", "pin"):
        assert door.present(kind, 111111) == [f"denied unknown_{kind}"]
    assert door.present("card", ADA_CARD) == ["denied too_many_tries"]
    assert door.show_face(door.ada) == []
    door.now += 2
    assert door.present("card", ADA_CARD) == ["granted Ada card"]


def test_two_credentials_need_any_two_of_one_person(create_door):
    door = create_door(needs_two_credentials=True)
    pin = door.gallery.issue_pin("Ada")
    assert door.visit(door.ada) == []
    assert door.count_learnt() == 0
    assert door.present("card", ADA_CARD) == ["granted Ada face_and_card"]
    assert door.visit(door.ada, pin) == ["granted Ada face_and_pin"]
    assert door.visit(door.impostor, pin) == []
    assert door.present("card", ADA_CARD) == ["granted Ada card_and_pin"]
    assert door.visit(door.bob, pin) == ["denied Bob second_credential_missing"]
    assert door.present("pin", pin) == ["denied Ada second_credential_missing"]


def test_learning_is_bounded_in_rate_number_and_age(create_door):
    door = create_door()
    for _ in range(3):
        door.visit(door.ada, hours_later=1)
    assert door.count_learnt() == 1
    for _ in range(MAX_LEARNT_SAMPLES + 2):
        door.visit(door.ada)
    assert door.count_learnt() == MAX_LEARNT_SAMPLES
    door.visit(door.bob, hours_later=24 * (MAX_SAMPLE_AGE.days + 1))
    assert door.count_learnt() == 0


def test_learning_denied_visit_stores_nothing(create_door):
    door = create_door()
    door.gallery.change_access("Ada", enabled=False)
    assert door.visit(door.ada) == ["denied Ada disabled"]
    assert door.count_learnt() == 0


@pytest.mark.parametrize("uses_pin", [False, True])
def test_learning_thirty_morphs_do_not_admit_the_impostor(create_door, uses_pin):
    door = create_door()
    pin = door.gallery.issue_pin("Ada") if uses_pin else None
    for score in np.linspace(1, 0, 30, endpoint=False):
        door.visit(door.morph_ada(score), pin)
    assert door.count_learnt() == MAX_LEARNT_SAMPLES
    assert door.visit(door.impostor, pin)[0].startswith("denied")
    assert door.visit(door.ada) == ["granted Ada recognised"]


def test_learning_reset_or_turned_off_returns_to_the_enrolment(create_door):
    door = create_door()
    pin = door.gallery.issue_pin("Ada")
    door.visit(door.weak_ada, pin)
    door.gallery.delete_learnt_samples("Ada")
    assert door.visit(door.weak_ada) == ["denied unknown"]
    door.visit(door.weak_ada, pin)
    door = create_door(learn=False)
    assert door.visit(door.weak_ada) == ["denied unknown"]
    assert door.visit(door.ada) == ["granted Ada recognised"]
    assert door.count_learnt() == 0
