"""The daemon and a real mosquitto, with a password and TLS."""

import json
import re
import ssl
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from lensfr.device.door.controller import ENTRY_GRACE_SECONDS
from lensfr.device.integrations.home_assistant import HomeAssistantClient
from lensfr.device.storage.config import Config, MqttSettings
from testbed.hardware import FakeInputs, wait_until
from testbed.network import (
    create_certificate,
    require_executable,
)
from tests.support.broker import Broker
from tests.support.daemon import wait_for_visit_end


def create_unlock_payload(age=0):
    return json.dumps({"time": (datetime.now(UTC) - timedelta(seconds=age)).isoformat()})


def test_mqtt_decision_during_outage_is_not_published_later(
    enrolled_cli, board, broker, fake_camera, frames, spawn_lensfr
):
    broker.start()
    heard = broker.listen()
    enrolled_cli.write_config(board.config() + broker.config())
    fake_camera.set(scene=frames.nobody)
    daemon = spawn_lensfr(enrolled_cli.home, "run", "--json")
    wait_until(lambda: heard("lensfr/door/availability") == ["online"])
    entity = json.loads(heard("homeassistant/event/lensfr_door/config")[0])
    sensor = json.loads(heard("homeassistant/binary_sensor/lensfr_door/config")[0])

    for topic in ("homeassistant/status", "lensfr/door/lock", "lensfr/door/lock/set"):
        broker.clients[0].publish(topic, "online")
    broker.clients[0].publish("lensfr/door/unlock", create_unlock_payload())
    wait_until(lambda: len(heard("homeassistant/event/lensfr_door/config")) == 2)
    assert "open" not in board.received_commands

    fake_camera.set(scene=frames.member_again)
    wait_until(lambda: heard(sensor["state_topic"])[-2:] == ["ON", "OFF"])
    (event,) = map(json.loads, heard(entity["state_topic"]))
    assert (event["event_type"], event["name"]) == ("granted", "Ada")
    assert event["event_type"] in entity["event_types"]

    broker.stop()
    fake_camera.set(scene=frames.nobody)
    wait_for_visit_end(enrolled_cli)
    fake_camera.set(scene=frames.member_again)
    wait_until(lambda: board.received_commands.count("open") == 2)
    broker.start()
    heard = broker.listen()
    wait_until(lambda: heard(entity["availability_topic"])[-1:] == ["online"])
    wait_until(lambda: {row["part"]: row["ok"] for row in enrolled_cli.json("status")}["mqtt"])
    daemon.popen.kill()
    wait_until(lambda: heard(entity["availability_topic"])[-1] == "offline")
    assert heard(entity["state_topic"]) == []


@pytest.mark.parametrize("fault", ["password", "certificate"])
def test_mqtt_refused_connection_reports_cause(
    enrolled_cli, broker, fake_camera, spawn_lensfr, tmp_path, fault
):
    broker.start()
    heard = broker.listen()
    wrong = (
        {"password": "x"}
        if fault == "password"
        else {"ca_file": create_certificate(tmp_path, "b")[0]}
    )
    enrolled_cli.write_config(broker.config(**wrong))
    spawn_lensfr(enrolled_cli.home, "run", "--json").wait_for_event("started")
    wait_until(
        lambda: fault in {row["part"]: row["detail"] for row in enrolled_cli.json("status")}["mqtt"]
    )
    assert heard("lensfr/door/availability") == []


def test_mqtt_publishes_state_and_only_fresh_command_unlocks(
    enrolled_cli, board, broker, pins, fake_camera, frames, spawn_lensfr
):
    def wait_for_state(part, payload):
        entity = json.loads(heard(f"homeassistant/binary_sensor/lensfr_door/{part}/config")[-1])
        wait_until(lambda: heard(entity["state_topic"])[-1:] == [payload])

    broker.start()
    heard, wiring = broker.listen(), FakeInputs(pins)
    publish = broker.clients[0].publish
    settings = f"{board.config(0.1)}{wiring.config()}{broker.config()}allow_unlock = true"
    enrolled_cli.write_config(f"trust_clock = true\n{settings}")
    fake_camera.set(scene=frames.nobody)
    publish("lensfr/door/unlock", create_unlock_payload(-2), retain=True)
    daemon = spawn_lensfr(enrolled_cli.home, "run", "--json")
    wait_until(lambda: heard("lensfr/door/availability") == ["online"])
    topic = json.loads(heard("homeassistant/button/lensfr_door/unlock/config")[0])["command_topic"]
    publish(topic, create_unlock_payload(), retain=True)
    for payload in (
        "PRESS",
        create_unlock_payload(10),
        create_unlock_payload(-10),
        '{"time": "2027-01-01T10:00"}',
    ):
        publish(topic, payload)
    for payload in [create_unlock_payload()] * 2:
        publish(topic, payload)
    assert any("repeats" in line for line in daemon.popen.stderr)
    assert [row["by"] for row in enrolled_cli.json("events", "--event", "unlocked")] == ["mqtt"]
    wait_until(lambda: board.received_commands == ["shut", "open", "shut"])

    wait_for_state("health", "OFF")
    time.sleep(ENTRY_GRACE_SECONDS + 0.1)  # so that opening the door counts as forced
    wiring.set("door_contact", True)
    wiring.set("tamper", True)
    board.unplug()
    for part in ("door", "forced_open", "tamper", "health"):
        wait_for_state(part, "ON")
    assert "cable" in json.loads(heard("lensfr/door/problems")[-1])["lock"]
    assert heard("lensfr/door/lock")[-1] == "None"


# As in mosquitto-tls(7), whose authority has no keyUsage.
MOSQUITTOS_COMMANDS = """
openssl req -new -x509 -days 2 -extensions v3_ca -nodes -subj /CN=ca -keyout ca.key -out ca.crt
openssl req -new -nodes -subj /CN=localhost -keyout broker.key -out broker.csr
openssl x509 -req -in broker.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out broker.crt -days 2
"""


@pytest.mark.parametrize("source", ["mosquitto's manual", "ours"])
def test_mqtt_strict_x509_checks_accept_documented_certificates(tmp_path, monkeypatch, source):
    def create_strict_context(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    manual = (Path(__file__).parents[3] / "docs/integrations.md").read_text("utf-8")
    ours = re.search(r"```sh\nBROKER=\S+(.*?)```", manual, re.DOTALL)[1]
    script = f"BROKER=localhost {ours if source == 'ours' else MOSQUITTOS_COMMANDS}"
    require_executable("openssl")
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setattr(ssl, "create_default_context", create_strict_context)
    broker = Broker(tmp_path, (tmp_path / "broker.crt", tmp_path / "broker.key"))
    account = {"username": "door", "password": "secret", "ca_file": str(tmp_path / "ca.crt")}
    settings = MqttSettings(host="localhost", port=broker.port, **account)
    broker.start()
    try:
        with HomeAssistantClient(settings, Config(), lambda age: None) as client:
            wait_until(lambda: client.fault != "Not connected yet.")
            assert client.fault is None if source == "ours" else "keyUsage" in client.fault
    finally:
        broker.stop()
