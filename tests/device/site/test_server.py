"""PostgreSQL's configurations, and a site that an earlier release made."""

import json
import secrets
import zipfile
from pathlib import Path

import pytest

import lensfr
from lensfr.device.site.connection import SiteConnection
from lensfr.device.site.membership import read_membership
from lensfr.device.storage.home import Home
from lensfr.errors import SiteError
from testbed.postgres import PASSWORD
from tests.support.site import count_samples, read_access, read_site_finding, synchronise

# `pg_dump --inserts` of a server, and two doors' files, all written by release 0.2.0. The samples
# are flat grey images. The door "back" was offline when it disabled Di and removed Ed.
RELEASE_ARCHIVE = Path(__file__).with_name("data") / "release-0.2.0.zip"


def test_join_with_a_database_that_is_not_utf8_is_refused(site):
    site.database = site.cluster.create_database("ENCODING 'SQL_ASCII' TEMPLATE template0")
    assert "createdb -E UTF8 -T template0" in site.join(site.create_unit("front"), ok=False)


def test_leave_and_shut_out_work_for_doors_that_another_login_joined(site):
    (front,) = site.create_doors("front")
    deputy = f"deputy_{secrets.token_hex(4)}"
    site.execute(f"CREATE ROLE {deputy} LOGIN CREATEROLE PASSWORD $${PASSWORD}$$ IN ROLE admin")
    back = site.create_unit("back")
    lab = site.create_unit("lab")
    site.join(back, user=deputy)
    site.join(lab, user=deputy)
    back.run("site", "leave")
    site.shut_out(front, "lab")
    assert [member["name"] for member in front.json("site", "status")] == ["front"]


def test_connection_with_a_lost_prepared_statement_names_the_pooler(site):
    (front,) = site.create_doors("front")
    login = read_membership(Home.open(front.home)).login
    with SiteConnection(login) as connection, pytest.raises(SiteError, match="pool_mode"):
        connection.execute("EXECUTE _pg3_0")


def test_site_of_release_0_2_0_opens_whole(site):
    doors = [site.create_unit("front"), site.create_unit("back")]
    with zipfile.ZipFile(RELEASE_ARCHIVE) as archive:
        for door in doors:
            for name in ("gallery.db", "events.db"):
                (door.home / name).write_bytes(archive.read(f"{door.name}/{name}"))
            membership = json.loads(archive.read(f"{door.name}/site.json"))
            membership["address"] |= {"port": door.network.port, "database": site.database}
            (door.home / "site.json").write_text(json.dumps(membership))
            role = membership["role"]
            site.execute(
                f"SET ROLE admin; CREATE ROLE {role} LOGIN PASSWORD 'test'; GRANT {role} TO admin"
            )
        site.execute(archive.read("server.sql").decode())
    front, back = doors
    synchronise(back, front)
    expected = {
        "Ada": "in Lab, card 7",
        "Bob": "disabled",
        "Di": "disabled",
        "José": "until 2020-01-31",
    }
    assert read_access(front) == read_access(back) == expected
    assert read_site_finding(front).ok
    assert len(front.json("events", "--site", "--event", "removed")) == 2
    assert "`lensfr site join` again" in front.run("site", "status").stderr
    errors = front.run_expecting_failure("site", "lockdown")
    assert "NOT confirmed by back" in errors
    assert "`lensfr site join` again" in errors
    assert front.json("door")[0]["lockdown"]

    site.join(front)
    assert back.json("site", "lockdown", ok=False)[0]["confirmed"] == ["back"]  # with its old role
    assert site.execute("SELECT count(*) FROM lensfr.lockdowns") == [(1,)]
    (new,) = site.create_doors("new")
    back.run("people", "card", "Ada", 8)
    synchronise(new)
    assert read_access(new) == expected | {"Ada": "in Lab, card 8"}
    assert count_samples(new) == count_samples(back) == dict.fromkeys(expected, 1)
    installation = lensfr.Installation(new.home)
    assert installation.people.get("Ada").staff_number == "0017"
    assert installation.people.get("Bob").revoked_fields == {"enabled"}
    assert installation.groups.all()[0].describe() == "Mon 08:00-18:00, only at back"
    assert installation.holidays.all()[0].name == "Christmas"
    inactive = installation.people.list_inactive()
    assert [entry.person.name for entry in inactive if entry.days] == ["José"]
    assert len(inactive) == 3
