"""After an erasure, no file in the home holds the person's name, and no token works for them."""

import pytest

import lensfr
from lensfr.device.audit.event import Event
from lensfr.device.audit.log import AuditLog
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.storage.tokens import find_token_holder, hash_token

NAME = "Rita Moreno"


@pytest.fixture
def installation(empty_home_cli):
    installation = lensfr.Installation(empty_home_cli.home)
    with GalleryRepository(installation.home.gallery) as people:
        people.add_person(NAME)
        people.add_person("Bob")
    return installation


def find_files_with_name(home):
    files = filter(lambda path: path.is_file(), home.path.rglob("*"))
    return [path.name for path in files if b"moreno" in path.read_bytes().lower()]


def is_valid_token(home, token):
    return find_token_holder(home, home, hash_token(token.encode())) is not None


@pytest.mark.parametrize("event_type", ["granted", "not_entered", "entered", "access_changed"])
def test_log_add_after_an_erasure_writes_no_name(installation, event_type):
    with AuditLog(installation.home.log) as log:  # the service keeps it open
        log.add_event(Event("granted", NAME))
        installation.people.remove(NAME)
        log.add_event(Event(event_type, NAME), by=NAME)
        assert [entry.name for entry in log.search_events()] == [None, None, None]
        assert find_files_with_name(installation.home) == []


def test_log_add_after_a_rename_writes_the_new_name(installation):
    installation.people.rename(NAME, "Rita Gordon")
    with AuditLog(installation.home.log) as log:
        log.add_event(Event("not_entered", NAME))
        assert [entry.name for entry in log.search_events(last=1)] == ["Rita Gordon"]


def test_log_add_with_a_damaged_gallery_is_redacted_by_the_next_clean_up(installation):
    home = installation.home
    installation.people.remove(NAME)
    content = home.gallery.read_bytes()
    home.gallery.write_bytes(b"junk" * 2000)
    with AuditLog(home.log) as log:
        log.add_event(Event("not_entered", NAME))
    home.gallery.write_bytes(content)
    installation.people.remove("Bob")
    assert [entry.name for entry in installation.events(kinds="not_entered")] == [None]


@pytest.mark.parametrize("holder_name", [NAME, "rita  MORENO", "Rosita Moreno"])
def test_remove_with_a_token_in_any_of_their_names_withdraws_it(
    empty_home_cli, installation, holder_name
):
    home = installation.home
    installation.people.rename(NAME, "Rosita Moreno")
    installation.people.rename("Rosita Moreno", NAME)
    token = installation.tokens.add(holder_name)
    other_token = installation.tokens.add("Bob")
    lensfr.Installation(home, by=holder_name).people.change("Bob", enabled=False)
    assert "token" in empty_home_cli.run("people", "remove", NAME).output
    assert not is_valid_token(home, token)
    assert is_valid_token(home, other_token)
    assert find_files_with_name(home) == []
    assert [entry.by for entry in installation.events(person="Bob")] == ["an erased person"]
    assert [entry.reason for entry in installation.events(kinds="token_changed")] == [
        "given to an erased person",
        "given to Bob",
        "withdrawn from an erased person",
    ]


def test_remove_with_a_damaged_log_still_withdraws_the_token(empty_home_cli, installation):
    token = installation.tokens.add(NAME)
    empty_home_cli.log.write_bytes(b"junk" * 2000)
    empty_home_cli.run_expecting_failure("people", "remove", NAME)
    assert not is_valid_token(installation.home, token)


def test_token_issued_after_the_erasure_survives_other_removals(installation):
    installation.people.remove(NAME)
    token = installation.tokens.add(NAME)
    lensfr.Installation(installation.home, by=NAME).people.remove("Bob")
    assert is_valid_token(installation.home, token)
    assert [entry.by for entry in installation.events(last=1)] == [NAME]


def test_remove_of_a_system_accounts_namesake_keeps_the_actor(installation):
    installation.people.rename("Bob", "Root")
    lensfr.Installation(installation.home, by="root").people.remove("Root")
    assert [entry.by for entry in installation.events(last=1)] == ["root"]


def test_remove_with_a_quarantined_log_deletes_that_file(empty_home_cli, installation, tmp_path):
    installation.people.change(NAME, card=4711)
    backup = installation.backups.save(tmp_path / "door.zip")
    empty_home_cli.log.write_bytes(b"junk" * 25 + empty_home_cli.log.read_bytes()[100:])
    empty_home_cli.run("restore", backup, "--yes")
    assert "events.damaged" in find_files_with_name(installation.home)
    assert "events.damaged" in empty_home_cli.run("people", "remove", NAME).output
    assert find_files_with_name(installation.home) == []


def test_remove_of_someone_whom_a_restore_deleted_erases_their_name(
    empty_home_cli, installation, tmp_path
):
    empty_backup = lensfr.Installation(tmp_path / "empty").backups.save(tmp_path / "empty.zip")
    installation.people.change(NAME, card=4711)
    token = installation.tokens.add(NAME)
    full_backup = installation.backups.save(tmp_path / "full.zip")
    assert f"withdraws it: {NAME}" in empty_home_cli.run("restore", empty_backup, "--yes").stdout
    assert f"Removed {NAME}" in empty_home_cli.run("people", "remove", NAME).stdout
    assert find_files_with_name(installation.home) == []
    assert "4711" not in empty_home_cli.run("events").stdout
    assert not is_valid_token(installation.home, token)
    assert "--bring-back" in empty_home_cli.run_expecting_failure("restore", full_backup, "--yes")
