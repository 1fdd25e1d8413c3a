import json
from datetime import date, datetime, timedelta

import numpy as np
import pytest

import lensfr
from lensfr.device.gallery.learnt_samples import LearntSample, LearntSampleRepository
from lensfr.device.gallery.repository import GalleryRepository
from testbed.frames import IMPOSTOR_PHOTO, MEMBER_PHOTO

MONDAY = datetime(2030, 1, 7, 9)  # noqa: DTZ001


def find_pin_holder(cli, pin):
    with GalleryRepository(cli.home / "gallery.db") as gallery:
        person = gallery.find_by_pin(pin)
    return person and person.name


def test_simulator_visit_applies_credentials_time_and_learning(empty_home_cli, save_image):
    member = save_image("member.png", MEMBER_PHOTO)
    impostor = save_image("impostor.png", IMPOSTOR_PHOTO)
    installation = lensfr.Installation(empty_home_cli.home)
    people = installation.simulated().people
    with installation.simulate() as simulator:

        def visit(*arguments, hours=0, **options):
            events = simulator.visit(*arguments, time=MONDAY + timedelta(hours=hours), **options)
            return [(event.event, event.name, event.reason) for event in events]

        simulator.enroll("Ada", [member], expires=date(2030, 1, 8))
        people.change("Ada", card=45678)
        pin = people.issue_pin("Ada", with_face=True)
        assert visit(impostor, pin=pin) == [("denied", "Ada", "face_not_verified")]
        assert visit(member, "print", pin=pin) == [("denied", "Ada", "not_live")]
        assert visit(pin=pin) == [("denied", "Ada", "second_credential_missing")]
        assert visit(card=45678) == [("denied", None, "too_many_tries")]
        assert people.get("Ada").learnt_samples == 0
        assert visit(member, pin=pin, hours=1) == [("granted", "Ada", "face_and_pin")]
        assert visit(impostor, card=45678, hours=2) == [("granted", "Ada", "card")]
        assert visit(card=45678, hours=48) == [("denied", "Ada", "expired")]
    assert "last in 2030-01-07 11:00" in empty_home_cli.run("people", "list", "--simulate").stdout
    exported = people.export("Ada").as_json()
    assert [sample["time"][:16] for sample in exported["learnt"]] == ["2030-01-07T10:00"]
    assert people.get("Ada").access.pin_hash not in json.dumps(exported)
    assert not (empty_home_cli.home / "gallery.db").exists()

    embedding = people.export("Ada").learnt[0].embedding.tobytes()
    simulated_home = installation.simulated().home.gallery.parent

    def is_stored():
        return any(embedding in path.read_bytes() for path in simulated_home.glob("gallery.db*"))

    assert is_stored()
    people.remove("Ada")
    assert not is_stored()


def test_enroll_with_end_and_group_stores_all_or_nothing(calibrated_cli, frames):
    arguments = "enroll", "Ada", frames.member, "--expires", "2030-01-07 17:30", "--group", "lab"
    assert "lab" in calibrated_cli.run_expecting_failure(*arguments)
    assert calibrated_cli.count_samples() == {}
    calibrated_cli.run("groups", "add", "Lab")
    calibrated_cli.run(*arguments)
    calibrated_cli.run("enroll", "Ada", frames.member_again)
    assert calibrated_cli.json("people", "list")[0]["access"] == "until 2030-01-07 17:30, in Lab"


def test_remove_last_sample_with_a_card_keeps_the_person(enrolled_cli):
    people = lensfr.Installation(enrolled_cli.home).people
    sample_id = people.faces("Ada")[0].id
    assert "card" in enrolled_cli.run_expecting_failure(
        "people", "remove", "Ada", "--view", sample_id
    )
    people.change("Ada", card=7)
    assert people.remove_face("Ada", sample_id).views == 0


def test_people_pin_is_logged_without_its_digits(empty_home_cli):
    cli = empty_home_cli
    cli.run("people", "add", "Bob")
    assert "Give another name" in cli.run_expecting_failure("people", "add", "bob")
    assert "no face or card" in cli.run_expecting_failure("people", "pin", "Bob")
    cli.run("people", "card", "Bob", 7)
    pin = cli.run("people", "pin", "Bob").stdout.strip()
    assert find_pin_holder(cli, pin) == "Bob"
    with pytest.raises(TypeError):
        lensfr.Installation(cli.home).people.change("Bob", pin_hash="chosen")
    cli.run("people", "pin", "Bob", "--withdraw")
    assert find_pin_holder(cli, pin) is None
    reasons = [row["reason"] for row in cli.json("events") if row["event"] == "pin_changed"]
    assert reasons == ["issued", "withdrawn"]


def test_issue_pin_to_staff_with_an_end_time_needs_a_second_credential(empty_home_cli):
    people = lensfr.Installation(empty_home_cli.home).people
    people.add("Bob", card=7, expires=date(2090, 1, 1))
    assert len(people.issue_pin("Bob")) == 10
    people.set_staff_number("Bob", 17)
    assert len(people.issue_pin("Bob")) == 6


def test_people_list_three_recent_pin_uses_are_flagged(empty_home_cli):
    uid = lensfr.Installation(empty_home_cli.home).people.add("Ada").uid
    with GalleryRepository(empty_home_cli.home / "gallery.db") as gallery:
        for needed_pin in [True] * 3 + [False] * 7:
            gallery.record_visit(uid, MONDAY, needed_pin)
        assert "often needs their PIN" in empty_home_cli.run("people", "list").stdout
        gallery.record_visit(uid, MONDAY, needed_pin=False)
    assert not empty_home_cli.json("people", "list")[0]["often_needs_pin"]


def test_restore_keeps_replaced_and_withdrawn_pins(empty_home_cli, tmp_path):
    cli = empty_home_cli
    people = lensfr.Installation(cli.home).people
    old_pins = [
        people.issue_pin(people.add(name, card=card).name)
        for name, card in (("Ada", 1), ("Bob", 2))
    ]
    cli.run("backup", tmp_path / "door.zip")
    new_pin = people.issue_pin("Ada")
    people.withdraw_pin("Bob")
    cli.run("restore", tmp_path / "door.zip", "--yes")
    assert [find_pin_holder(cli, pin) for pin in (*old_pins, new_pin)] == [None, None, "Ada"]

    people.remove("Ada")
    cli.run("restore", tmp_path / "door.zip", "--yes", "--bring-back")
    assert people.get("Ada").access.pin_hash is None

    replacement = type(cli)(tmp_path / "replacement")
    replacement.run("restore", tmp_path / "door.zip", "--yes")
    assert find_pin_holder(replacement, old_pins[1]) == "Bob"


def test_import_row_without_photo_needs_refused_consent_or_option(empty_home_cli, tmp_path):
    cli = empty_home_cli
    roster = tmp_path / "staff.csv"
    roster.write_text("name,card,consent\nAda,1,no\nBob,2,yes\nCy,,no\n")

    def import_roster(*options):
        errors = cli.run_expecting_failure("people", "import", roster, *options)
        return errors, {row["name"]: row["access"] for row in cli.json("people", "list")}

    assert import_roster("--dry-run")[1] == {}
    errors, access = import_roster()
    assert access == {"Ada": "any time, card 1"}
    assert "--without-photos" in errors
    assert import_roster("--without-photos")[1] == access | {"Bob": "any time, card 2"}
    cli.run("people", "remove", "Ada")
    errors, access = import_roster()
    assert "erased" in errors
    assert "Ada" not in access


def test_restore_keeps_present_learnt_samples_and_undoes_no_reset(empty_home_cli, tmp_path):
    cli = empty_home_cli
    people = lensfr.Installation(cli.home).people
    uids = [people.add(name).uid for name in ("Ada", "Bob")]

    def learn_sample(uid):
        sample = LearntSample(MONDAY, "model", np.ones(4))
        with GalleryRepository(cli.home / "gallery.db") as gallery:
            LearntSampleRepository(gallery.database).add_sample(uid, sample, max_count=5)

    learn_sample(uids[0])
    cli.run("backup", tmp_path / "door.zip")
    cli.run("people", "reset-learning", "Ada")
    learn_sample(uids[1])
    cli.run("restore", tmp_path / "door.zip", "--yes")
    assert [person.learnt_samples for person in people.all()] == [0, 1]
