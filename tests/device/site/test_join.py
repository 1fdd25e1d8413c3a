"""Joining a site, replacing a unit, and leaving."""

import json
import shutil
import stat

import psycopg
import pytest

from lensfr.device.site.address import parse_url
from lensfr.errors import SiteError
from testbed.network import create_certificate
from testbed.postgres import PASSWORD
from tests.support.site import list_admitted, read_access, read_database_bytes, synchronise


def test_join_with_clashes_reports_them_and_limits_newcomers_to_their_door(site, frames):
    front, back = site.create_unit("front"), site.create_unit("back")
    for unit, hours, pictures in (
        (front, "0-24", {"Ada": frames.member, "Bob": frames.stranger}),
        (back, "daily 00:00-23:59", {"Ada": frames.stranger_left, "Eve": frames.member_again}),
    ):
        unit.run("groups", "add", "Staff", "--hours", hours)
        for name, picture in pictures.items():
            unit.run("enroll", name, picture)
        unit.run("people", "groups", "Ada", "Staff")
        unit.run("people", "card", "Ada", 7)
    site.join(front)
    report = site.join(back)
    for note in (
        "is now Ada (back)",
        "Eve has the same face as the site's Ada",
        "Card 7",
        "Staff (back)",
    ):
        assert note in report
    synchronise(front)
    assert (
        read_access(front)
        == read_access(back)
        == {
            "Ada": "in Staff, only at front, card 7",
            "Ada (back)": "in Staff (back), only at back",
            "Bob": "any time, only at front",
            "Eve": "any time, only at back",
        }
    )
    assert front.identify_names(frames.member_again, frames.stranger_left) == ["Ada", "Bob"]
    assert back.identify_names(frames.member, frames.stranger) == ["Eve", "Ada (back)"]
    assert list_admitted(*site.create_doors("new")) == []
    assert "Ada (back) is enrolled separately" in front.run("people", "remove", "Ada").stderr


def test_join_with_one_face_under_two_names_keeps_admitting_that_face(site, frames):
    (front,), back = site.create_doors("front"), site.create_unit("back")
    front.run("enroll", "Ada", frames.member)
    back.run("enroll", "Countess", frames.member_again)
    assert "come in as Ada" in site.join(back)
    assert (list(back.count_samples()), back.identify_names(frames.member_again)) == (
        ["Ada", "Countess"],
        ["Ada"],
    )


def test_join_with_the_same_person_at_each_door_merges_them(site, frames):
    front, back, copied = map(site.create_unit, ("front", "back", "copied"))
    front.run("enroll", "Ada", frames.member)
    back.run("enroll", "ada", frames.member_again)
    back.run("people", "card", "ada", 7)
    shutil.copyfile(front.home / "gallery.db", copied.home / "gallery.db")
    for unit in (front, back, copied):
        assert site.join(unit).startswith("Joined")
    synchronise(front, back)
    for unit in (front, back, copied):
        assert read_access(unit) == {"Ada": "any time, only at back and copied and front, card 7"}
        assert unit.count_samples() == {"Ada": 2}
    assert [entry["door"] for entry in front.json("events", "--site", "--name", "ada")] == [
        "front",
        "back",
        "back",
    ]


def test_join_under_an_existing_name_replaces_and_shuts_out_the_old_unit(site, frames, tmp_path):
    old = site.create_unit("front")
    old.run("enroll", "Ada", frames.member)
    old.run("enroll", "Robert", frames.stranger)
    old.run("backup", tmp_path / "before.zip")
    site.join(old)
    old.run("backup", tmp_path / "during.zip")
    old.run("people", "remove", "Robert")
    for backup, before_joining in (("during.zip", []), ("before.zip", ["Ada", "Robert"])):
        new = site.create_unit("FRONT")
        new.run("restore", tmp_path / backup, "--yes")
        assert list_admitted(new) == before_joining
        assert "Robert was removed" in site.join(new)
        assert (list_admitted(new), new.identify_names(frames.member_again)) == (["Ada"], ["Ada"])
        assert b"robert" not in read_database_bytes(new)
    assert "must join again" in old.run_expecting_failure("site", "sync")
    assert len(new.json("events", "--site", "--event", "enrolled")) == 2


def test_leave_keeps_this_doors_people_with_their_schedules(site, frames, tmp_path):
    front, back = site.create_doors("front", "back")
    front.run("enroll", "Ada", frames.member)
    front.run("enroll", "Robert", frames.stranger)
    front.run("groups", "add", "Day", "--doors", "back", "--hours", "Mon 8-18")
    front.run("groups", "add", "Shop", "--doors", "front")
    front.run("people", "groups", "Ada", "Day", "Shop")
    front.run("people", "groups", "Robert", "Shop")
    back.network.state = "cut"
    assert "--force" in back.run_expecting_failure("site", "leave")
    back.network.state = "up"
    back.run("site", "leave")
    assert (read_access(back), back.identify_names(frames.member_again)) == (
        {"Ada": "in Day"},
        ["Ada"],
    )
    assert b"robert" not in read_database_bytes(back)
    back.network.state = "cut"
    back.run("people", "rename", "Ada", "Augusta")
    assert [entry["name"] for entry in front.json("site", "status")] == ["front"]
    assert list(front.count_samples()) == ["Ada", "Robert"]


def test_join_as_computer_prompts_for_the_password_and_can_administer(site, empty_home_cli, frames):
    (front,) = site.create_doors("front")
    front.run("enroll", "Ada", frames.member)
    url = site.url
    assert "Check the password" in empty_home_cli.run_expecting_failure(
        "site", "join", url, stdin="wrong\n"
    )
    assert (
        "to administer"
        in empty_home_cli.run("site", "join", url, "--computer", "desk", stdin=PASSWORD).output
    )
    front.run("people", "rename", "Ada", "Augusta")
    empty_home_cli.run("people", "disable", "Augusta")
    assert "no door 'desk'" in empty_home_cli.run_expecting_failure(
        "people", "doors", "Augusta", "desk"
    )
    synchronise(front)
    assert list_admitted(front) == []
    assert front.json("events", "--door", "desk")[-1]["event"] == "access_changed"


def test_role_password_is_not_shown_logged_or_backed_up(site, tmp_path):
    (front,) = site.create_doors("front")
    file = front.home / "site.json"
    password = json.loads(file.read_text())["password"]
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert PASSWORD not in file.read_text()
    front.run("backup", tmp_path / "all.zip")
    shutil.unpack_archive(tmp_path / "all.zip", tmp_path / "unpacked")
    front.network.state = "cut"
    texts = [front.run("site", "status", ok=False).output, site.cluster.log.read_text()]
    texts += [path.read_bytes().decode("latin-1") for path in (tmp_path / "unpacked").iterdir()]
    assert "CREATE ROLE" in texts[1]
    assert not any(password in text for text in texts)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://admin:hunter2@127.0.0.1/site",
        "postgresql://admin@127.0.0.1/site?password=hunter2",
        "postgresql://admin:hunter2/x@127.0.0.1/site",
        "postgresql://admin:1/hunter2@127.0.0.1/site",
        "host=127.0.0.1 password=hunter2",
        "postgresql://admin@server.example/hunter2?sslmode=disable",
        "postgresql://admin@localhost/hunter2?hostaddr=192.0.2.1",
    ],
)
def test_parse_url_with_unsafe_url_raises_without_quoting_it(url):
    with pytest.raises(SiteError) as refusal:
        parse_url(url)
    assert "hunter2" not in str(refusal.value)


def test_join_to_another_machine_verifies_the_certificate(site, empty_home_cli, tmp_path):
    for host in ("server.example", "192.0.2.1", "127.0.0.1.example", "localhost?host=192.0.2.1"):
        name, _, query = host.partition("?")
        assert parse_url(f"postgresql://a@{name}/site?sslmode=prefer&{query}").address.is_verified
    for host in ("localhost", "[::1]", "%2Frun%2FPostgres"):
        assert not parse_url(f"postgresql://a@{host}/site").address.is_verified
    options = "--door", "front", "--password-file", site.password_file
    other = create_certificate(tmp_path, "other")[0]
    assert "--ca" in empty_home_cli.run_expecting_failure(
        "site", "join", site.url, *options, "--ca", other
    )
    assert site.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'lensfr'") == []


def test_door_role_cannot_write_tables_and_ends_when_shut_out(site):
    front, back = site.create_doors("front", "back")
    membership = json.loads((back.home / "site.json").read_text())
    login = {
        "user": membership["role"],
        "password": membership["password"],
        "dbname": site.database,
    }
    with psycopg.connect(host="127.0.0.1", port=site.cluster.port, autocommit=True, **login) as db:
        for query in (
            "DELETE FROM lensfr.events",
            "UPDATE lensfr.events SET event = 'denied'",
            "INSERT INTO lensfr.events (uid, door, time, event) VALUES ('1', 'front', now(), 'x')",
            "DELETE FROM lensfr.records",
            "UPDATE lensfr.members SET name = 'other'",
            "SELECT lensfr.advance()",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                db.execute(query)
        url = site.url
        front.run("site", "shut-out", url, "--door", "back", "--password-file", site.password_file)
        with pytest.raises(psycopg.OperationalError):
            db.execute("SELECT count(*) FROM lensfr.faces")
    assert "must join again" in back.run_expecting_failure("site", "sync")
    back.run("site", "leave", "--force")
