"""Notifications, against a mail server and a webhook on loopback."""

import json
import random
import signal
import zipfile
from contextlib import closing
from datetime import UTC, datetime

import pytest

from lensfr.device.audit.event import Event, EventType
from lensfr.device.integrations.notifications import outbox
from lensfr.device.integrations.notifications.messages import create_message
from lensfr.device.integrations.notifications.notifier import Notifier
from lensfr.device.storage.config import NotificationSettings
from testbed.hardware import FakeInputs, wait_until
from tests.support.daemon import get_failed_findings, press_exit_button, run_lock_side
from tests.support.recipients import SECRET, MailServer, Webhook

DOORBELL_PIN = 22
DOORBELL = f'[doorbell]\npin = {DOORBELL_PIN}\nnormally = "open"\n'
NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)


@pytest.fixture
def mail_server():
    with closing(MailServer()) as server:
        yield server


@pytest.fixture
def webhook():
    with closing(Webhook()) as server:
        yield server


def format_settings(door_name="Front", **urls):
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in urls.items()]
    return f"[notifications]\ndoor_name = {json.dumps(door_name)}\n{''.join(lines)}"


def build_message(event_type):
    return create_message(Event(event_type), NOON)


def test_daemon_alarms_faults_and_doorbell_reach_their_addresses(
    calibrated_cli, board, pins, fake_camera, frames, spawn_lensfr, mail_server, webhook
):
    wiring = FakeInputs(pins)
    wiring.set("tamper", True)
    pins.set_contact(DOORBELL_PIN, closed=False)
    fake_camera.set(scene=frames.nobody)
    settings = format_settings(urls=[mail_server.url], doorbell_urls=[webhook.url])
    calibrated_cli.write_config(board.config() + wiring.config() + DOORBELL + settings)
    daemon = spawn_lensfr(calibrated_cli.home, "run", "--json")
    daemon.wait_for_event("started")

    def wait_for_mail(subject):
        return wait_until(lambda: [m for m in mail_server.messages if m["Subject"] == subject])[0]

    wait_for_mail("Front: The enclosure is open")  # it was open before the service started
    pins.press_button(DOORBELL_PIN)
    wait_until(lambda: webhook.payloads)
    wiring.set("door_contact", True)
    wait_for_mail("Front: The door was forced open")
    assert "open" not in board.received_commands
    board.unplug()
    reason = daemon.wait_for_event("lock_failed")["reason"]
    assert reason in wait_for_mail("Front: Problem with lock").get_body("plain").get_content()
    board.plug_in()
    wait_for_mail("Front: The problem with lock is resolved")

    assert webhook.list_titles() == ["Front: Someone rang the doorbell"]
    assert not webhook.payloads[0]["attachments"]
    parts = [part for message in mail_server.messages for part in message.walk()]
    assert {part.get_content_maintype() for part in parts} <= {"multipart", "text"}
    assert not any("doorbell" in message["Subject"] for message in mail_server.messages)


def test_daemon_with_failing_webhook_unlocks_retries_and_hides_url(
    calibrated_cli, board, pins, fake_camera, frames, spawn_lensfr, webhook, tmp_path
):
    wiring = FakeInputs(pins)
    fake_camera.set(scene=frames.nobody)
    settings = format_settings(urls=[f"{webhook.url}?rto=600"])
    calibrated_cli.write_config(board.config(0.2) + wiring.config() + settings)
    daemon = spawn_lensfr(calibrated_cli.home, "run", "--json", "--verbose")
    daemon.wait_for_event("started")
    webhook.status_code = 503
    wiring.set("tamper", True)
    daemon.wait_for_event("notifications_failed")
    assert "address 1 of notifications.urls" in get_failed_findings(calibrated_cli)["notifications"]
    output = calibrated_cli.run("status").output
    calibrated_cli.run("report", "--out", tmp_path / "report.zip")
    with zipfile.ZipFile(tmp_path / "report.zip") as report:
        output += "".join(report.read(name).decode() for name in report.namelist())
    assert "notifications_failed" in output
    webhook.status_code = 200
    daemon.wait_for_event("notifications_recovered")
    wait_until(lambda: "Front: The enclosure is open" in webhook.list_titles())

    webhook.may_answer.clear()
    wiring.set("tamper", False)
    wait_until(lambda: webhook.has_blocked_request)
    press_exit_button(wiring, board)
    daemon.popen.send_signal(signal.SIGTERM)
    status, errors = daemon.finish()
    assert status == 0
    assert SECRET not in output + errors + calibrated_cli.run("events").output


def test_daemon_with_mistake_in_other_table_reports_it(
    calibrated_cli, board, pins, spawn_lensfr, webhook
):
    settings = format_settings(urls=[webhook.url])
    calibrated_cli.write_config(f"typo = 1\n{board.config()}{FakeInputs(pins).config()}{settings}")
    spawn_lensfr(calibrated_cli.home, "run", "--json")
    assert "typo: unknown key" in wait_until(lambda: webhook.payloads)[0]["message"]


def test_notification_with_markup_in_door_name_stays_text(empty_home_cli, mail_server, webhook):
    door_name = '<b>Café</b> & "Bar" {x} %s'
    empty_home_cli.write_config(format_settings(door_name, urls=[mail_server.url, webhook.url]))
    assert empty_home_cli.run("test-notifications").output.count("Sent to") == 2
    assert [mail_server.messages[0]["Subject"]] == webhook.list_titles() == [f"{door_name}: Test"]

    empty_home_cli.write_config(format_settings("Front\nBcc: x@example.com", urls=[webhook.url]))
    assert "notifications.door_name" in empty_home_cli.run_expecting_failure("test-notifications")


def test_notification_with_markup_in_reason_is_escaped_in_html(mail_server):
    with closing(Notifier(lambda _: None)) as notifier:
        notifier.apply_settings(NotificationSettings(urls=[f"{mail_server.url}&format=html"]))
        notifier.handle_event(Event("site_failed", reason="<img src=x>"))
        html = wait_until(lambda: mail_server.messages)[0].get_body("html").get_content()
    assert "&lt;img" in html
    assert "<img" not in html


def test_test_notifications_with_bad_addresses_names_each_without_url(empty_home_cli, webhook):
    webhook.status_code = 403
    empty_home_cli.write_config(format_settings(urls=[f"unknown://{SECRET}", webhook.url]))
    errors = empty_home_cli.run_expecting_failure("test-notifications", "--verbose")
    assert "Address 1 of notifications.urls is not a valid" in errors
    assert "Cannot deliver to address 2 of notifications.urls" in errors
    empty_home_cli.write_config(format_settings(urls=webhook.url))
    errors += empty_home_cli.run_expecting_failure("test-notifications")
    assert "valid list" in errors
    assert SECRET not in errors


def test_restore_plan_and_log_with_changed_urls_hide_them(empty_home_cli, tmp_path):
    urls = [f"json://127.0.0.1:1/{SECRET}"]
    empty_home_cli.write_config(format_settings(urls=urls, doorbell_urls=urls))
    empty_home_cli.run("backup", tmp_path / "door.zip")
    empty_home_cli.write_config(format_settings(urls=[f"{urls[0]}2"]))
    output = empty_home_cli.run("restore", tmp_path / "door.zip", "--yes").output
    assert "notifications.urls: a secret -> the backup's secret  (weakens" in output
    assert SECRET not in output + empty_home_cli.run("events").output


def test_doorbell_pressed_repeatedly_rings_once_and_never_unlocks(tmp_path):
    rung = []
    with run_lock_side(tmp_path) as daemon:
        daemon.events.subscribers.append(rung.append)
        for is_pressed in [False, True] * 5:
            daemon.lock_service.update_input("doorbell", is_pressed)
            assert daemon.lock_service.state.reason is None
    assert rung == [Event("doorbell_pressed")]


def test_create_message_covers_alarms_and_faults_and_omits_people():
    notified = {kind for kind in EventType if build_message(kind)}
    assert {kind for kind in EventType if kind.endswith(("_failed", "_recovered"))} < notified
    assert {"fire_alarm", "fire_alarm_ended", "lockdown_started", "held_open"} < notified
    assert not notified & {"granted", "denied", "enrolled", "hold_open_started", "entered"}


def test_outbox_with_flapping_fault_limits_rate_loses_nothing_and_sends_alarm_at_once():
    rng = random.Random(0)
    queue = outbox.Outbox()
    event_count = 0
    batches = []
    duration_seconds = 3600
    for now in range(duration_seconds + int(outbox.REFILL_SECONDS)):
        if now < duration_seconds and rng.random() < 0.5:
            queue.add_message(
                build_message(("lock_failed", "lock_recovered")[event_count % 2]), now
            )
            event_count += 1
        if now == 2000:
            queue.add_message(build_message("fire_alarm"), now)
        while batch := queue.take_batch(now):
            queue.record_delivery(batch, now)
            batches.append((now, batch))
    assert [now for now, batch in batches if batch.topic == "fire_alarm"] == [2000]
    faults = [batch for _, batch in batches if batch.topic == "lock_fault"]
    assert len(faults) == outbox.BURST_SIZE + duration_seconds / outbox.REFILL_SECONDS
    assert sum(len(batch.messages) + batch.omitted_count for batch in faults) == event_count


def test_outbox_after_outage_keeps_alarm_and_drops_old_doorbell():
    queue = outbox.Outbox()
    for event_type in ("forced_open", "doorbell_pressed"):
        queue.add_message(build_message(event_type), 0)
    failed_batch = queue.take_batch(0)
    queue.add_message(build_message("forced_open_ended"), 1)
    queue.return_batch(failed_batch)
    batch = queue.take_batch(600)
    assert batch.headline.summary == "The door was forced open"
    assert batch.format_body().endswith("closed again.")
    assert queue.take_batch(600) is None
