"""The routes for people, imports, backups and tokens, against one shared daemon."""

import io
import json
import zipfile
from base64 import b64decode

import cv2
import numpy as np
import pytest

from testbed.frames import compute_correlation
from testbed.hardware import wait_until
from tests.support.browser import TOKEN


def test_person_patch_with_one_refused_field_changes_nothing(console, frames):
    console.installation.enroll("Grace", frames.stranger)
    refused = console.api.patch("people/Grace", json={"name": "ada", "card": 9, "staff_number": 7})
    assert "Someone else" in refused.json()["error"]
    grace = console.installation.people.get("Grace")
    assert (grace.access.card, grace.staff_number) == (None, None)
    renamed = console.api.patch("people/Grace", json={"name": "G. Hopper", "card": 9}).json()
    assert (renamed["name"], renamed["card"], renamed["id"]) == ("G. Hopper", 9, grace.uid)
    assert console.api.patch("people/Ada", json={"name": ""}).status_code == 400
    assert console.api.get("pages/people?search=9").json()["total"] == 1
    table = console.api.get("events.csv").text
    assert table.split() == console.commands.run("events", "--csv").stdout.split()


def test_preview_of_impostor_after_grant_never_shows_that_grant(console, frames):
    def decode_face(preview):
        jpeg = b64decode(preview["face"].partition(",")[2])
        return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)

    def get_stage(preview):
        return preview["decision"]["event"] if preview["visit"] == "decided" else preview["visit"]

    def poll_stage():
        preview = console.api.get("preview").json()
        if not preview["face"]:
            return None
        previews.append(preview)
        return get_stage(preview)

    previews = []
    console.camera.set(scene=frames.member_again)
    wait_until(lambda: poll_stage() == "granted", 90)
    enrollee_face = decode_face(previews[-1])
    console.camera.set(scene=frames.stranger)
    wait_until(lambda: poll_stage() == "denied", 90)
    impostor_stages = {
        get_stage(preview)
        for preview in previews
        if compute_correlation(decode_face(preview), enrollee_face) < 0.8
    }
    assert impostor_stages == {"checking", "denied"}


def test_backup_download_has_no_secrets_and_restore_keeps_configuration(console, enrolled_cli):
    (console.commands.home / "spare.key").write_text("a key")
    console.installation.tokens.add("Backed up")
    content = console.api.get("backup").content
    names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    assert sorted(names) == [
        *("backup.json", "calibration.npz", "calibration.png", "events.db", "gallery.db")
    ]
    assert not list(console.commands.home.glob(".scratch-*"))
    enrolled_cli.run("people", "remove", "Ada")
    enrolled_cli.write_config("trust_clock = true")
    backup_path = enrolled_cli.home.parent / "download.zip"
    backup_path.write_bytes(content)
    enrolled_cli.run("restore", backup_path, "--yes", "--bring-back")
    assert enrolled_cli.count_samples() == {"Ada": 1}
    assert (enrolled_cli.home / "config.toml").read_text() == "trust_clock = true"


def test_named_token_from_command_line_is_logged_and_can_be_withdrawn(console, monkeypatch):
    commands = console.commands
    token = commands.run("token", "--add", "Zoë").stdout.strip()
    named_headers = {"Authorization": f"Bearer {token}"}
    assert "withdraw it first" in commands.run_expecting_failure("token", "--add", "ZOË")
    assert "Zoë" in commands.run("token", "--list").stdout
    assert not any(token.encode() in path.read_bytes() for path in commands.home.glob("*.db*"))
    assert (
        console.api.post("tokens", json={"name": "Spare"}, headers=named_headers).status_code == 403
    )
    assert console.api.patch("people/Ada", json={"card": 3}, headers=named_headers).is_success
    assert commands.json("events", "--last", 1)[0]["by"] == "Zoë (console at 127.0.0.1)"
    commands.run("token", "--withdraw", "zoë")
    assert console.api.get("people", headers=named_headers).status_code == 401
    assert "has no token" in commands.run_expecting_failure("token", "--withdraw", "zoë")

    monkeypatch.setenv("LENSFR_TOKEN", "another")
    assert "LENSFR_TOKEN" in commands.run_expecting_failure("token")
    monkeypatch.setenv("LENSFR_TOKEN", TOKEN)
    assert commands.run("token").stdout.strip() == TOKEN


def test_import_with_stale_revision_returns_409(console):
    def post_import(**options):
        files = {"files": ("staff.csv", b"name,card\nAda,12\n")}
        return console.api.post("import", data={"json": json.dumps(options)}, files=files)

    revision = post_import(dry_run=True).json()["revision"]
    console.installation.people.change("Ada", card=11)
    assert post_import(revision=revision).status_code == 409
    assert console.installation.people.get("Ada").access.card == 11


@pytest.mark.parametrize("name", ["../staff.csv", "/staff.csv", "a/" * 9 + "staff.csv"])
def test_upload_with_unsafe_path_is_refused(console, name):
    response = console.api.post("import", files={"files": (name, b"name\nAda\n")})
    assert "cannot be a file's name" in response.json()["error"]


@pytest.mark.parametrize(
    "path",
    [
        "events/days?since=soon",
        "pages/events?outcome=good",
        "pages/people?offset=-1",
        "pages/people?group=Nobody",
        "events.csv?site=true",
        "hours?text=9-5",
    ],
)
def test_invalid_query_returns_400_with_message(console, path):
    response = console.api.get(path)
    assert (response.status_code, list(response.json())) == (400, ["error", "code"])


def test_status_with_poor_calibration_warns_with_hint(calibrated_cli, frames):
    calibrated_cli.calibrate(
        "--point-source", frames.point_source, "--bit-depth", 12, "--black-level", 256
    )
    (finding,) = [row for row in calibrated_cli.json("status") if row["part"] == "calibration"]
    assert finding["ok"] is True
    assert finding["warning"] is True
    assert "--bayer" in finding["detail"]
