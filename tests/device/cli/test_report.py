import json
import zipfile

import pytest

from lensfr.device.audit.event import Event
from lensfr.device.audit.log import AuditLog

OSDP_KEY = "0123456789abcdef" * 2
SETTINGS = f"""
[lock]
kind = "osdp"
port = "/dev/serial/by-id/usb-SERIAL123"
key = "{OSDP_KEY}"
facility = 54321
card_bits = 34
[mqtt]
host = "broker.lovelace.example"
username = "lovelace"
password = "hunter2"
[console]
listen = "127.0.0.1:8080"
hosts = ["door.lovelace.example"]
"""


def read_report(cli, path):
    cli.run("report", "--out", path)
    with zipfile.ZipFile(path) as archive:
        return {name: json.loads(archive.read(name)) for name in archive.namelist()}


def test_report_configured_door_has_diagnostics_but_no_personal_data(enrolled_cli, tmp_path):
    enrolled_cli.write_config(SETTINGS)
    with AuditLog(enrolled_cli.home / "events.db") as log:
        for event in (
            Event("denied", "Ada", "expired", 0.5),
            Event("camera_failed", reason="The camera has stopped."),
            Event("lock_failed", reason="/dev/serial/by-id/usb-SERIAL123 cannot be opened."),
            Event("site_failed", reason="db.lovelace.example refused the password hunter2."),
            Event("recognition_failed", reason="Recognition failed with KeyError('Ada')."),
            Event("failed", reason="Cannot read /home/lovelace/ca.crt."),
        ):
            log.add_event(event, by="lovelace")
    assert "Ada" in enrolled_cli.run("status").stdout  # she has no card for the panel

    report = read_report(enrolled_cli, tmp_path / "report.zip")
    text = json.dumps(report)
    for secret in ("Ada", "lovelace", "hunter2", OSDP_KEY, "54321", "SERIAL123", str(tmp_path)):
        assert secret not in text
    assert {"lensfr", "numpy"} <= report["system.json"]["packages"].keys()
    assert report["settings.json"]["lock"]["kind"] == "osdp"
    assert report["settings.json"]["mqtt"]["password"] == "<set>"
    assert report["calibration.json"]["facts"]["Sharpness"].endswith("dB")
    findings = {finding["part"]: finding for finding in report["health.json"]}
    assert "2028×1520" in findings["calibration"]["detail"]
    assert not findings["lock"]["ok"]
    assert report["events.json"]["denial_reasons"] == {"expired": 1}
    assert report["events.json"]["failures"][0]["reason"] == "The camera has stopped."


@pytest.mark.parametrize("settings", ["[mqtt]\nhunter2 = 1", "password = hunter2"])
def test_report_broken_installation_is_still_written(empty_home_cli, tmp_path, settings):
    empty_home_cli.write_config(settings)
    for name in ("events.db", "gallery.db", "calibration.npz", "calibration.png"):
        (empty_home_cli.home / name).write_bytes(b"damaged" * 100)
    report = read_report(empty_home_cli, tmp_path / "report.zip")
    assert "hunter2" not in json.dumps(report)
    failed = {finding["part"] for finding in report["health.json"] if not finding["ok"]}
    assert {"configuration", "calibration", "gallery", "log"} <= failed


def test_report_existing_file_is_replaced_only_if_it_is_a_report(empty_home_cli, tmp_path):
    for _ in range(2):
        read_report(empty_home_cli, tmp_path / "report.zip")
    with zipfile.ZipFile(tmp_path / "backup.zip", "w") as archive:
        archive.writestr("gallery.db", "")
    error = empty_home_cli.run_expecting_failure("report", "--out", tmp_path / "backup.zip")
    assert "is not a report" in error
