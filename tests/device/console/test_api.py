"""The documented HTTP API, with a new daemon for each test."""

import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from urllib.parse import quote

import httpx
import pytest

from testbed.hardware import wait_until
from testbed.network import create_certificate, find_free_port, is_listening
from tests.support.browser import TOKEN

AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}
RAW_HEADERS = f"Host: 127.0.0.1\r\nAuthorization: Bearer {TOKEN}\r\n"
PROTECTED_ROUTES = [
    ("GET", "/api/people"),
    ("POST", "/api/people"),
    ("PATCH", "/api/people/Ada"),
    ("DELETE", "/api/people/Ada"),
    ("GET", "/api/events"),
    ("GET", "/api/preview"),
    ("GET", "/api/status"),
    ("GET", "/api/calibration"),
    ("GET", "/api/door"),
    ("POST", "/api/door/unlock"),
    ("POST", "/api/door/hold-open"),
    ("DELETE", "/api/door/lockdown"),
    ("PUT", "/api/door/unlocked-hours"),
    ("GET", "/index.html"),
    ("GET", "/app.js"),
    ("GET", "/api/live"),
    ("GET", "/api/backup"),
    ("GET", "/api/events.csv"),
    ("POST", "/api/import"),
    ("POST", "/api/tokens"),
]


@pytest.fixture
def client(enrolled_cli, board, fake_camera, frames, spawn_lensfr):
    """Yield an HTTP client without a credential. Its `daemon` is the process that it calls."""
    port = find_free_port()
    enrolled_cli.write_config(
        f'trust_clock = true\n{board.config()}[console]\nlisten = "127.0.0.1:{port}"'
    )
    fake_camera.set(scene=frames.nobody)
    daemon = spawn_lensfr(enrolled_cli.home, "run", "--json", LENSFR_TOKEN=TOKEN)
    daemon.wait_for_event("started")
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http:
        http.daemon = daemon
        yield http


def test_authentication_without_token_or_from_another_origin_refuses(client, enrolled_cli):
    assert {client.request(*route).status_code for route in PROTECTED_ROUTES} == {401}
    assert client.get("/").headers["location"] == "/sign-in"
    assert "default-src 'self'" in client.get("/sign-in").headers["content-security-policy"]
    assert (
        client.get("/api/people", headers=AUTHORIZATION | {"Host": "other.test"}).status_code == 400
    )

    signed_in = client.post("/sign-in", data={"token": TOKEN})
    assert {"HttpOnly", "SameSite=strict"} <= set(signed_in.headers["set-cookie"].split("; "))
    assert client.get("/api/people").status_code == 200
    for origin in ({}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        assert client.delete("/api/people/Ada", headers=origin).status_code == 403
    client.post("/sign-out", headers={"Origin": str(client.base_url).rstrip("/")})
    assert client.get("/api/people").status_code == 401
    assert enrolled_cli.count_samples() == {"Ada": 1}

    guesses = [
        {"Authorization": f"Bearer {index}", "X-Forwarded-For": f"10.0.0.{index}"}
        for index in range(11)
    ]
    responses = [
        client.get("/api/people", headers=headers) for headers in (*guesses, AUTHORIZATION)
    ]
    assert [response.status_code for response in responses] == [401] * 10 + [429] * 2
    refused = client.post("/sign-in", data={"token": TOKEN})
    assert refused.status_code == 429
    assert f"in {refused.headers['Retry-After']} seconds" in refused.text
    assert len(enrolled_cli.json("events", "--event", "sign_in_locked_out")) == 1


def test_people_and_events_routes_match_command_output(client, enrolled_cli, frames):
    client.headers.update(AUTHORIZATION)
    name = "R&D/Grace <b>?#%"
    enrolled_cli.run("enroll", name, frames.stranger)
    path = f"/api/people/{quote(name, safe='')}"
    changes = {"hours": "weekdays 8-17", "expires": "31 Dec 2030", "card": 42, "enabled": False}
    assert client.patch(path, json=changes).json()["expires"] == "2030-12-31"
    for invalid_changes, expected_text in (
        ({"expires": None, "hours": "9-5"}, "24-hour"),
        ({"enabled": "no"}, "enabled"),
        ({"expiry": "2031-01-01"}, "expiry"),
    ):
        assert expected_text in client.patch(path, json=invalid_changes).json()["error"]
    assert "belongs to" in client.patch("/api/people/Ada", json={"card": "42"}).json()["error"]
    people = client.get("/api/people").json()
    assert people == enrolled_cli.json("people", "list")
    assert people[1]["expires"] == "2030-12-31"
    assert people[1]["card"] == 42
    assert people[1]["enabled"] is False
    assert [client.delete(path).status_code for _ in range(2)] == [200, 404]
    assert client.get("/api/events").json() == enrolled_cli.json("events")
    (removal,) = client.get("/api/events?event=removed").json()
    assert (removal["name"], removal["by"]) == (None, "console at 127.0.0.1")
    assert {row["part"]: row["ok"] for row in client.get("/api/status").json()}["console"]
    assert (
        client.get("/api/calibration").content
        == (enrolled_cli.home / "calibration.png").read_bytes()
    )
    assert "simulated" in client.post("/api/simulation/visitor", json={"visitor": "member"}).text
    for body in (b" " * 20_000, iter([b" " * 9000] * 3)):
        assert client.post("/api/people", content=body).status_code == 413


def test_door_routes_control_the_lock(client, enrolled_cli, board):
    client.headers.update(AUTHORIZATION)
    assert client.post("/api/door/unlock").json()["lock"] == "open"
    assert enrolled_cli.json("events", "--event", "unlocked")[0]["by"] == "console at 127.0.0.1"
    assert "17:30" in client.post("/api/door/hold-open", json={"until": "soon"}).json()["error"]
    assert client.post("/api/door/hold-open", json={"until": "2h"}).json()["hold_open_until"]
    assert client.get("/api/door").json() == enrolled_cli.json("door")[0]
    assert client.post("/api/door/lock").json()["hold_open_until"] is None
    assert client.post("/api/door/lockdown").json()["reason"] == "lockdown"
    assert "lockdown" in client.post("/api/door/unlock").json()["error"]
    assert not client.delete("/api/door/lockdown").json()["lockdown"]
    hours = client.put("/api/door/unlocked-hours", json={"hours": "sat 9-17"}).json()
    assert (hours["unlocked_hours"], hours["lock"]) == ("Sat 09:00-17:00", "shut")
    fire = {"input": "fire_alarm", "on": True}
    assert "simulated" in client.post("/api/simulation/input", json=fire).json()["error"]
    wait_until(lambda: not board.is_open)


def test_camera_enrolment_when_cancelled_or_disconnected_stores_nothing(client, enrolled_cli):
    client.headers.update(AUTHORIZATION)
    with ThreadPoolExecutor() as pool:
        enrolment = pool.submit(client.post, "/api/people", json={"name": "Grace"})
        wait_until(lambda: "40 cm" in client.get("/api/preview").json()["guidance"])
        client.delete("/api/enrolment")
        assert "cancelled" in enrolment.result().json()["error"]
    wait_until(lambda: not client.get("/api/preview").json()["enrolling"])
    body = json.dumps({"name": "Grace"})
    request = f"POST /api/people HTTP/1.1\r\n{RAW_HEADERS}Content-Length: {len(body)}\r\n\r\n{body}"
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        connection.sendall(request.encode())
        wait_until(lambda: client.get("/api/preview").json()["enrolling"])
    wait_until(lambda: not client.get("/api/preview").json()["enrolling"], 10)
    assert "LENSFR_TOKEN" in enrolled_cli.run_expecting_failure("token", "--new")
    assert enrolled_cli.count_samples() == {"Ada": 1}


def test_stalled_clients_delay_neither_decision_nor_relock(client, board, fake_camera, frames):
    with ExitStack() as connections:
        for request in (
            "GET /api/prev",
            f"POST /api/people HTTP/1.1\r\n{RAW_HEADERS}Content-Length: 99\r\n\r\n{{",
            f"GET /api/preview HTTP/1.1\r\n{RAW_HEADERS}\r\n" * 200,
        ) * 5:
            connection = socket.create_connection(("127.0.0.1", client.base_url.port))
            connections.enter_context(connection).sendall(request.encode())
        fake_camera.set(scene=frames.member_again)
        wait_until(lambda: board.received_commands[-2:] == ["open", "shut"])
    client.headers.update(AUTHORIZATION)

    def get_preview_with_face():
        preview = client.get("/api/preview").json()
        return preview if preview["face"] else None

    preview = wait_until(get_preview_with_face)
    assert preview["decision"]["name"] == "Ada"
    for picture in ("sensor", "reconstruction", "face"):
        assert preview[picture].startswith("data:image/jpeg")
    client.daemon.popen.kill()
    wait_until(lambda: not is_listening(client.base_url.port))


def test_stored_tokens_over_tls_authenticate_until_replaced(
    enrolled_cli, fake_camera, spawn_lensfr, tmp_path, monkeypatch
):
    monkeypatch.delenv("LENSFR_TOKEN", raising=False)
    port = find_free_port()
    certificate_path, key_path = create_certificate(tmp_path)
    enrolled_cli.write_config(
        f'[console]\nlisten = "127.0.0.1:{port}"\n'
        f'certificate = "{certificate_path}"\nkey = "{key_path}"'
    )
    old_token = "as-release-0.1.0-stored-it"
    (enrolled_cli.home / "token").write_text(old_token)
    named_token = enrolled_cli.run("token", "--add", "Rita").stdout.strip()
    daemon = spawn_lensfr(enrolled_cli.home, "run", "--json")
    daemon.wait_for_event("started")

    def get_status_code(token):
        response = httpx.get(
            f"https://127.0.0.1:{port}/api/people",
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=certificate_path),
            trust_env=False,
            timeout=60,
        )
        return response.status_code

    assert enrolled_cli.run("token").stdout.strip() == old_token
    assert get_status_code(old_token) == 200
    new_token = enrolled_cli.run("token", "--new").stdout.strip()
    assert len(new_token) == 32
    assert get_status_code(old_token) == 401
    assert get_status_code(new_token) == 200
    assert get_status_code(named_token) == 200
    daemon.popen.terminate()
    _, stderr = daemon.finish()
    assert old_token not in stderr


def test_non_loopback_address_without_tls_is_refused(enrolled_cli, fake_camera, spawn_lensfr):
    status, error = spawn_lensfr(
        enrolled_cli.home, "run", "--console", f"0.0.0.0:{find_free_port()}"
    ).finish()
    assert status == 1
    assert "needs TLS" in error


def test_console_address_in_use_does_not_stop_recognition(
    enrolled_cli, board, fake_camera, frames, spawn_lensfr
):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        enrolled_cli.write_config(board.config() + f'[console]\nlisten = "{address}"')
        fake_camera.set(scene=frames.member_again)
        assert (
            "cannot listen"
            in spawn_lensfr(enrolled_cli.home, "run", "--console", address).finish()[1]
        )
        assert (
            spawn_lensfr(enrolled_cli.home, "run", "--json").wait_for_event("granted")["name"]
            == "Ada"
        )
    assert "cannot listen" in enrolled_cli.json("status")[-1]["detail"]


def test_preview_with_unplugged_relay_reports_lock_problem(client, board):
    board.unplug()
    assert wait_until(
        lambda: client.get("/api/preview", headers=AUTHORIZATION).json()["lock_problem"]
    )


def test_live_stream_sends_a_still_picture_once_and_then_the_next_face(console, frames):
    with console.api.stream("GET", "live?with=pictures") as response:
        previews = (json.loads(line)["preview"] or {} for line in response.iter_lines())
        next(preview for preview in previews if preview.get("sensor"))
        assert any(preview and "sensor" not in preview for preview in islice(previews, 100))
        console.camera.set(scene=frames.stranger)
        assert any(preview.get("face") for preview in islice(previews, 100))
