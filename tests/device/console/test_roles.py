"""Roles, token expiry and sessions, through the HTTP API."""

import re
import sqlite3
from contextlib import closing, contextmanager
from datetime import date

import pytest

import lensfr
from lensfr.device.storage.tokens import hash_token
from testbed.hardware import wait_until
from tests.support.browser import TOKEN, RunningConsole, list_operations
from tests.support.readers import D1_PIN, READER_CONFIG, FakeWiegandReader

VIEWER_ROUTES = {
    "GET": "openapi.json live door status site calibration calibration/verdict events "
    "events.csv events/days pages/events pages/events.csv",
}
OPERATOR_ROUTES = {
    "GET": "people pages/people person person/{person_id} groups holidays hours",
    "POST": "door/unlock door/lock door/hold-open door/lockdown people photos simulation/input "
    "simulation/visitor simulation/photo simulation/credentials person "
    "site/lockdown",
    "PUT": "door/unlocked-hours",
    "DELETE": "door/lockdown enrolment operations/{operation_id}",
}


def expand_routes(*tables):
    return {
        (method, f"/api/{path}")
        for table in tables
        for method, paths in table.items()
        for path in paths.split()
    }


@contextmanager
def issue_token(console, role, **options):
    """Yield the headers that authenticate Rita, whose token has `role`."""
    token = console.installation.tokens.add("Rita", role=role, **options)
    try:
        yield {"Authorization": f"Bearer {token}"}
    finally:
        console.installation.tokens.withdraw("Rita")


@pytest.mark.parametrize(
    ("role", "expected_routes"),
    [
        ("viewer", expand_routes(VIEWER_ROUTES)),
        ("operator", expand_routes(VIEWER_ROUTES, OPERATOR_ROUTES)),
    ],
    ids=["viewer", "operator"],
)
def test_every_route_outside_the_role_returns_403(console, role, expected_routes):
    allowed_routes = set()
    with issue_token(console, role) as headers:
        for method, path, _ in list_operations(console.api.get("openapi.json").json()):
            url = console.url + re.sub(r"{\w+}", "1", path)
            with console.api.stream(method, url, headers=headers) as response:
                if response.status_code != 403:
                    allowed_routes.add((method, path))
    assert allowed_routes == expected_routes


def test_operator_adds_only_new_visitors_and_gets_no_faces(console):
    people = console.installation.people
    leaver = people.change("Ada", expires=date(2020, 1, 1))
    with issue_token(console, "operator") as headers:

        def send_request(method, path, **body):
            return console.api.request(method, path, json=body, headers=headers)

        assert send_request("PATCH", "people/Ada", expires="2090-01-01").status_code == 403
        assert send_request("POST", "people", name="ada", expires="2090-01-01").status_code == 403
        assert send_request("POST", "person", name="ada", expires="2090-01-01").is_client_error
        for path in ("people", "person"):
            assert send_request("POST", path, name="Eve").status_code == 403
        response = send_request("POST", "person", name="Vi", expires="2090-01-01", with_pin=True)
        assert (len(response.json()["pin"]), response.json()["has_pin"]) == (10, True)
        assert console.api.get(f"person/{leaver.uid}", headers=headers).json()["faces"] == []
        assert console.api.get("live?with=pictures", headers=headers).status_code == 403
    assert people.get("Ada").access == leaver.access
    assert console.api.post("person", json={"name": "Eve", "with_pin": True}).is_client_error
    assert {person.name for person in people.all()} == {"Ada", "Vi"}


def test_viewer_status_and_stream_omit_the_unknown_card(enrolled_cli, fake_camera, pins):
    fake_camera.set(fault="absent")
    with closing(RunningConsole(enrolled_cli, READER_CONFIG)) as console:
        console.installation = lensfr.Installation(enrolled_cli.home)
        wait_until(lambda: pins.is_held(D1_PIN))
        FakeWiegandReader(pins).present_card(54321)
        console.daemon.wait_for_event("denied")
        assert "card was 54321" in console.api.get("status").text
        with issue_token(console, "viewer") as headers:
            status = console.api.get("status", headers=headers).text
            with console.api.stream("GET", "live", headers=headers) as response:
                state = next(line for line in response.iter_lines() if "Wiegand" in line)
    for text in (status, state):
        assert "Wiegand" in text
        assert not re.search(r"(?<![\d.])54321", text)


def test_viewer_reads_the_log_without_card_numbers(console):
    console.installation.people.change("Ada", card=918273)
    with issue_token(console, "viewer") as headers:
        for path in ("events", "events.csv", "pages/events", "pages/events.csv"):
            assert "918273" in console.api.get(path).text
            text = console.api.get(path, headers=headers).text
            assert ("access_changed" in text, "918273" in text) == (True, False)


def test_token_after_its_expiry_is_refused(console):
    with issue_token(console, "viewer", expires=date(2090, 1, 1)) as headers:
        assert console.api.get("door", headers=headers).is_success
        assert "viewer since" in console.commands.run("token", "--list").stdout
        with closing(sqlite3.connect(console.commands.home / "tokens.db")) as database, database:
            database.execute("UPDATE tokens SET expires = '2020-01-01T12:00:00'")
        assert console.api.get("door", headers=headers).status_code == 401
    refusal = console.commands.run_expecting_failure("token", "--add", "R", "--expires", "2020-1-1")
    assert "has passed" in refusal


def test_token_from_format_1_is_an_admin(tmp_path):
    with closing(sqlite3.connect(tmp_path / "tokens.db")) as database:
        database.executescript(
            "CREATE TABLE tokens (key TEXT PRIMARY KEY, name TEXT NOT NULL, made TEXT NOT NULL, "
            "sha256 TEXT NOT NULL UNIQUE); PRAGMA user_version = 1; INSERT INTO tokens VALUES "
            f"('rita', 'Rita', '2026-01-01T00:00:00+00:00', '{hash_token(b'old')}')"
        )
    tokens = lensfr.Installation(tmp_path).tokens
    assert [(holder.role, holder.expires) for holder in tokens.all()] == [("admin", None)]
    with pytest.raises(lensfr.LensfrError, match="no role"):
        tokens.add("Sam", role="owner")


def test_session_after_reload_stays_signed_in_until_sign_out(console):
    def send_with_cookie(method, path):
        headers = {"Cookie": cookie, "Origin": console.url}
        request = console.api.build_request(method, console.url + path, headers=headers)
        del request.headers["Authorization"]
        return console.api.send(request)

    def reload_daemon():
        start_count = len(console.daemon.get_events("started"))
        console.installation.daemon.ask("reload")
        console.daemon.wait_for_event("started", start_count + 1)

    response = console.api.post(f"{console.url}/sign-in", data={"token": TOKEN})
    cookie = response.headers["Set-Cookie"].partition(";")[0]
    console.api.cookies.clear()
    (sign_in,) = console.installation.events(last=1)
    assert (sign_in.event, sign_in.by) == ("signed_in", "console at 127.0.0.1")
    stored_sessions = (console.commands.home / "sessions.json").read_text()
    assert cookie.partition("=")[2] not in stored_sessions

    reload_daemon()
    assert send_with_cookie("GET", "/api/door").is_success
    send_with_cookie("POST", "/sign-out")
    assert send_with_cookie("GET", "/api/door").status_code == 401
    assert "session has ended" in send_with_cookie("GET", "/sign-in").text
