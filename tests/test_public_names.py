"""Every released name that is public or serialised must still exist.

public_names.toml lists the names. New names do not fail the test. To pin them at a release, or to
accept a removal that has a migration or an upgrade step in the changelog, rewrite the list:

    LENSFR_UPDATE_SNAPSHOT=1 pytest tests/test_public_names.py
"""

import hashlib
import io
import json
import os
import sqlite3
import subprocess
import textwrap
import tomllib
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner
from paho.mqtt.client import CallbackAPIVersion, Client

import lensfr
from lensfr.calibrate.mask.cli import main as design_mask
from testbed.frames import IMPOSTOR_PHOTO, MEMBER_PHOTO
from testbed.hardware import FakeInputs, wait_until
from testbed.network import find_free_port, is_listening, require_executable
from tests.support import public_names
from tests.support.public_names import collect_json_keys

SNAPSHOT_PATH = Path(__file__).with_name("public_names.toml")
SNAPSHOT_HEADER = (
    "# Names that must not disappear. test_public_names.py says how to rewrite this.\n"
)
IS_UPDATING = bool(os.environ.get("LENSFR_UPDATE_SNAPSHOT"))
TOKEN = "a-token-for-these-tests"
PERSON_CHANGES = {
    "name": "Ada",
    "enabled": True,
    "groups": [],
    **dict.fromkeys(("staff_number", "starts", "expires", "hours", "card", "doors")),
}
EVENT_FILTERS = {"since": "2020-01-01", "until": "2100-01-01", "name": "Ada", "event": "granted"}


def check_snapshot(section, actual):
    """Assert that `actual` has every name in `section` of the snapshot, or else rewrite that."""
    snapshot = tomllib.loads(SNAPSHOT_PATH.read_text("utf-8"))
    if IS_UPDATING:
        write_snapshot(snapshot | {section: actual})
        return
    missing = []
    for owner, expected_names in snapshot[section].items():
        if owner not in actual:
            missing.append(owner)
        else:
            missing += [f"{owner}: {name}" for name in expected_names if name not in actual[owner]]
    assert missing == [], f"names in [{section}] of {SNAPSHOT_PATH.name} no longer exist"


def write_snapshot(snapshot):
    lines = [SNAPSHOT_HEADER]
    for section, owners in sorted(snapshot.items()):
        lines.append(f"\n[{section}]\n")
        for owner, names in sorted(owners.items()):
            entry = f"{json.dumps(owner)} = {json.dumps(sorted(names))}"
            key, _, array = entry.partition(" = ")
            wrapped = textwrap.wrap(
                array,
                width=100,
                initial_indent=f"{key} = ",
                subsequent_indent="    ",
                break_long_words=False,
                break_on_hyphens=False,
            )
            lines += [f"{line}\n" for line in wrapped]
    SNAPSHOT_PATH.write_text("".join(lines), "utf-8")


@pytest.fixture
def mqtt_messages():
    """Yield the port of a broker on loopback, and the last payload of each of its topics."""
    port = find_free_port()
    command = [require_executable("mosquitto"), "-p", str(port)]
    payloads = {}
    subscriptions = []
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as broker:
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _, __, message: payloads.update({message.topic: message.payload})
        client.on_subscribe = lambda *_: subscriptions.append(True)
        try:
            wait_until(lambda: is_listening(port))
            client.connect("127.0.0.1", port)
            client.subscribe("#")
            client.loop_start()
            wait_until(lambda: subscriptions)
            yield port, payloads
        finally:
            client.disconnect()
            client.loop_stop()
            broker.terminate()


def test_commands_options_and_event_names_are_kept():
    check_snapshot("commands", public_names.collect_commands())


def test_configuration_keys_are_kept():
    check_snapshot("configuration", public_names.collect_configuration())


def test_python_api_names_and_parameters_are_kept(empty_home_cli):
    with (
        lensfr.Installation(empty_home_cli.home) as installation,
        installation.simulate() as simulator,
    ):
        names = public_names.collect_python_api(installation, simulator)
    check_snapshot("python_api", public_names.select_documented(names) if IS_UPDATING else names)


def test_command_output_keys_are_kept(enrolled_cli, frames, save_image, tmp_path):
    save_image("photos/Ada/1.png", MEMBER_PHOTO)
    save_image("photos/Ada/2.png", MEMBER_PHOTO[:, ::-1])
    save_image("photos/Grace/1.png", IMPOSTOR_PHOTO)
    save_image("photos/Grace/2.png", IMPOSTOR_PHOTO[:, ::-1])
    roster = tmp_path / "roster.csv"
    roster.write_text("name,card\nAda,12\n")
    enrolled_cli.run("groups", "add", "Office")
    enrolled_cli.run("holidays", "add", "2090-12-25")

    outputs = {
        f"lensfr {command}": enrolled_cli.json(*command.split())
        for command in ("door", "events", "groups list", "holidays list", "models list")
    }
    outputs["lensfr people list"] = enrolled_cli.json("people", "list")
    outputs["lensfr people import"] = enrolled_cli.json("people", "import", roster)
    outputs["lensfr identify"] = enrolled_cli.json("identify", frames.member, "--embedding")
    outputs["lensfr status"] = enrolled_cli.json("status")
    evaluation = enrolled_cli.train("evaluate", tmp_path / "photos", "--json")
    outputs["lensfr-train evaluate"] = json.loads(evaluation.stdout)
    mask_options = ["--out", str(tmp_path / "mask.png"), "--feature", "8", "--no-report", "--json"]
    mask = CliRunner().invoke(design_mask, mask_options, catch_exceptions=False)
    outputs["lensfr-mask"] = json.loads(mask.stdout)

    names = {command: collect_json_keys(output) for command, output in outputs.items()}
    names["lensfr events --csv"] = set(
        enrolled_cli.run("events", "--csv").stdout.split()[0].split(",")
    )
    check_snapshot("command_output", names)


def test_stored_files_fields_and_columns_are_kept(enrolled_cli, frames, tmp_path):
    with lensfr.Installation(enrolled_cli.home) as installation:
        installation.tokens.add("Rita")
        installation.daemon.token(new=True)
        installation.controller.lock_down()
        installation.enroll("Grace", [frames.stranger])
        installation.people.set_staff_number("Grace", "7")
        installation.people.remove("Grace")
        enrolled_cli.write_config("trust_clock = true")
        backup = installation.backups.save(tmp_path / "backup.zip")
        export = io.BytesIO(installation.people.export("Ada").as_zip())

    names = public_names.collect_data_directory(enrolled_cli.home)
    names |= public_names.collect_archive("backup", backup)
    names |= public_names.collect_archive("export", export)
    names |= public_names.collect_manifests()
    names |= public_names.collect_site_schema()
    names |= public_names.collect_transient_records()
    with closing(sqlite3.connect(enrolled_cli.home / "gallery.db")) as gallery:
        (identity_hashes,) = gallery.execute("SELECT marks FROM erasures").fetchone()
    names["hashes of the name Grace and the staff number 7"] = set(identity_hashes.split())
    check_snapshot("stored_files", names)


def test_model_fingerprint_hashes_the_released_manifest_fields(enrolled_cli):
    """A different fingerprint would discard every stored embedding."""
    with lensfr.Installation(enrolled_cli.home) as installation:
        models = {model.role: model.name for model in installation.models.all() if model.in_use}
        (sample,) = installation.people.faces("Ada")

    hashed_text = ""
    for role in ("recogniser", "restorer", "aligner", "classifier"):
        manifest = json.loads((public_names.ROOT / f"models/{models[role]}.json").read_bytes())
        fields = {
            "sha256": manifest["sha256"],
            "input": {key: manifest["input"][key] for key in ("order", "mean", "deviation")},
            "mirror": manifest.get("mirror", False),
        }
        hashed_text += json.dumps(fields, separators=(",", ":"))
    assert list(sample.embeddings) == [hashlib.sha256(hashed_text.encode()).hexdigest()[:24]]


def test_running_door_http_and_mqtt_names_are_kept(
    enrolled_cli, board, fake_camera, pins, frames, spawn_lensfr, save_image, mqtt_messages
):
    mqtt_port, payloads = mqtt_messages
    console_port = find_free_port()
    enrolled_cli.write_config(
        f"trust_clock = true\n{board.config()}{FakeInputs(pins).config()}"
        f'[console]\nlisten = "127.0.0.1:{console_port}"\n'
        f'[mqtt]\nhost = "127.0.0.1"\nport = {mqtt_port}\ntls = false\nallow_unlock = true\n'
    )
    fake_camera.set(scene=frames.nobody)
    daemon = spawn_lensfr(enrolled_cli.home, "run", "--json", LENSFR_TOKEN=TOKEN)
    daemon.wait_for_event("started")
    wait_until(lambda: payloads.get("lensfr/door/availability"))
    fake_camera.set(scene=frames.member_again)
    names = {"lensfr run": collect_json_keys(daemon.wait_for_event("granted"))}

    wait_until(lambda: "lensfr/door/event" in payloads)
    for topic, payload in payloads.copy().items():
        fields = json.loads(payload) if payload.startswith(b"{") else {}
        names[f"MQTT {topic}"] = set() if topic.endswith("/problems") else collect_json_keys(fields)

    with httpx.Client(
        base_url=f"http://127.0.0.1:{console_port}",
        headers={"Authorization": f"Bearer {TOKEN}"},
        timeout=60,
        trust_env=False,
    ) as client:
        names |= collect_http_api(client, save_image("grace.png", IMPOSTOR_PHOTO).read_bytes())
    check_snapshot("running_door", names)


def collect_http_api(client, photo):
    """Call each route that docs/console.md lists, and return its status and response keys."""
    names = {}

    def call(route, person_id="", **request):
        method, path = route.split()
        path = path.replace("NAME", "Ada").replace("ID", person_id)
        response = client.request(method, path, **request)
        is_json = response.headers["Content-Type"] == "application/json"
        body = response.json() if is_json else None
        names[route] = {f"status={response.status_code}", *collect_json_keys(body)}
        return body

    for resource in ("preview", "door", "status", "calibration", "backup"):
        call(f"GET /api/{resource}")
    call("GET /api/events", params=EVENT_FILTERS | {"last": 5, "site": False})
    call("GET /api/events.csv", params=EVENT_FILTERS)

    call("POST /api/door/unlock")
    call("POST /api/door/hold-open", json={"until": "2h"})
    call("POST /api/door/lock")
    call("POST /api/door/lockdown", json={"until": "2h"})
    call("DELETE /api/door/lockdown")
    call("PUT /api/door/unlocked-hours", json={"hours": None})

    # A real door refuses these with status 400, where an unknown route would give 404 or 405.
    call("POST /api/simulation/visitor", json={"visitor": "member"})
    call("POST /api/simulation/input", json={"input": "tamper", "on": True})
    call("POST /api/simulation/photo", content=photo)
    call("POST /api/people", json={"name": ""})

    call("DELETE /api/enrolment")
    upload = {"data": {"json": '{"name": "Grace"}'}, "files": {"files": ("grace.png", photo)}}
    call("POST /api/photos", **upload)
    person_ids = {person["name"]: person["id"] for person in call("GET /api/people")}
    call("PATCH /api/people/NAME", json=PERSON_CHANGES)
    call("PATCH /api/person/ID", person_ids["Ada"], json=PERSON_CHANGES)
    call("DELETE /api/person/ID", person_ids["Grace"])
    call("DELETE /api/people/NAME")
    return names
