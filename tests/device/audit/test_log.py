"""Writing, searching and pruning the audit log."""

import csv
import io
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

import lensfr
from lensfr.device.audit.event import Event
from lensfr.device.audit.log import AuditLog
from testbed.hardware import CliProcess


def add_events(log, *ages):
    for age in ages:
        log.add_event(Event("denied", reason=str(age.days)), at=datetime.now(UTC) - age)


def read_reasons(log):
    return [entry.reason for entry in log.search_events(kinds=("denied",))]


def test_events_with_filters_returns_the_matching_changes(enrolled_cli, frames):
    enrolled_cli.run("people", "hours", "ada", "weekdays", "8-18")
    enrolled_cli.run("people", "expire", "ada", "31 Jan 2030")
    enrolled_cli.run("enroll", "Grace", frames.stranger)
    (change,) = enrolled_cli.json(
        "events", "--name", "ADA", "--event", "access_changed", "--last", 1
    )
    assert change["reason"] == "until 2030-01-31, Mon-Fri 08:00-18:00"
    assert change["by"]
    today = datetime.now(UTC).astimezone().date()
    assert len(enrolled_cli.json("events", "--since", today - timedelta(1), "--until", today)) == 4
    assert enrolled_cli.json("events", "--since", today + timedelta(1)) == []
    assert enrolled_cli.json("events", "--until", today - timedelta(2)) == []


def test_events_with_last_below_one_returns_nothing_or_raises(tmp_path):
    installation = lensfr.Installation(tmp_path)
    installation.groups.add("Lab")
    assert len(list(installation.events(last=1))) == 1
    assert list(installation.events(last=0)) == []
    with pytest.raises(ValueError, match="last"):
        list(installation.events(last=-1))


def test_events_csv_with_a_formula_as_name_escapes_it(calibrated_cli, frames):
    calibrated_cli.run("enroll", '=HYPERLINK("x", "y")', frames.member)
    (row,) = csv.DictReader(io.StringIO(calibrated_cli.run("events", "--csv").stdout))
    assert row["name"] == '\'=HYPERLINK("x", "y")'


def test_prune_with_limits_bounds_count_and_age(tmp_path):
    with AuditLog(tmp_path / "events.db") as log:
        add_events(log, *map(timedelta, (400, 300, 200, 91, 89, 0.5)))
        log.prune_events(None, 4)
        assert read_reasons(log) == ["200", "91", "89", "0"]
        log.prune_events(90, 4)
        assert read_reasons(log) == ["89", "0"]


@pytest.mark.parametrize("jump_days", [80, 365, 3650])
def test_prune_after_the_clock_jumps_ahead_keeps_the_events(tmp_path, jump_days):
    ages = [timedelta(jump_days + days) for days in (60, 30, 0)]
    with AuditLog(tmp_path / "events.db") as log:
        add_events(log, *ages)
    for _ in range(3):  # each is a start of the service, followed by a visit
        with AuditLog(tmp_path / "events.db") as log:
            log.add_event(Event("started"))
            log.prune_events(90, 1000)
            log.add_event(Event("granted"), at=datetime.now(UTC) - timedelta(hours=12))
            assert read_reasons(log) == [str(age.days) for age in ages]


def test_prune_after_a_long_shutdown_catches_up_while_running(tmp_path, monkeypatch):
    with AuditLog(tmp_path / "events.db") as log:
        add_events(log, timedelta(100), timedelta(20))
        log.prune_events(90, 1000)
        assert read_reasons(log) == ["100", "20"]
        five_days_later = time.monotonic() + timedelta(5).total_seconds()
        monkeypatch.setattr(time, "monotonic", lambda: five_days_later)
        log.prune_events(90, 1000)
        assert read_reasons(log) == ["20"]


def test_remove_with_a_damaged_log_still_erases_the_person(enrolled_cli):
    enrolled_cli.log.write_bytes(b"junk" * 2000)
    assert "could not be logged" in enrolled_cli.run_expecting_failure("people", "remove", "Ada")
    assert enrolled_cli.count_samples() == {}


def test_events_across_a_daylight_saving_change_have_local_times(empty_home_cli):
    empty_home_cli.run("events")
    with AuditLog(empty_home_cli.log) as log:
        for utc_time in ("00:59:58.700", "01:00:07.000"):
            log.add_event(Event("started"), at=datetime.fromisoformat(f"2027-03-28T{utc_time}Z"))
    with closing(
        CliProcess(empty_home_cli.home, "events", "--json", TZ="CET-1CEST,M3.5.0,M10.5.0/3")
    ) as run:
        run.finish()
    expected_times = ["2027-03-28T01:59:58+01:00", "2027-03-28T03:00:07+02:00"]
    assert [event["time"] for event in run.events] == expected_times
