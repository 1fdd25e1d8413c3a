"""Merging logs."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from lensfr.device.audit.event import Event
from lensfr.device.audit.log import AuditLog

START = datetime(2020, 1, 1, tzinfo=UTC)


def insert_events(commands, seconds):
    commands.home.mkdir(exist_ok=True)
    rows = (((START + timedelta(seconds=n)).isoformat("T", "milliseconds"), n) for n in seconds)
    with AuditLog(commands.log) as log, log.database.write_transaction() as db:
        db.executemany("INSERT INTO events (time, event, reason) VALUES (?, 'denied', ?)", rows)


def read_event_numbers(commands):
    with AuditLog(commands.log) as log:
        return [int(entry.reason) for entry in log.search_events(kinds=("denied",))]


def test_merge_of_several_backups_loses_and_repeats_nothing(
    empty_home_cli, second_device, save_backup
):
    insert_events(empty_home_cli, [1, 2, 2])
    older = save_backup(empty_home_cli, "older.zip")
    with AuditLog(empty_home_cli.log) as log:
        log.prune_events(None, 0)  # each backup has events that the other lacks
    insert_events(empty_home_cli, [2, 2, 2, 3, 4])
    newer = save_backup(empty_home_cli, "newer.zip")
    for archive in (older, newer, older, newer):
        second_device.run("restore", archive, "--yes")
    assert read_event_numbers(second_device) == [1, 2, 2, 2, 3, 4]
    times = [event["time"] for event in second_device.json("events")]
    assert times == sorted(times)


def test_merge_of_overlapping_logs_interleaves_by_time(empty_home_cli, second_device, save_backup):
    insert_events(empty_home_cli, [*range(0, 5000, 2), *range(9000, 9500)])
    insert_events(second_device, [*range(1, 5000, 2), *range(5000, 9200)])
    second_device.run("restore", save_backup(empty_home_cli), "--yes")
    assert read_event_numbers(second_device) == list(range(9500))
    with AuditLog(second_device.log) as log:
        log.prune_events(None, 101)
    assert read_event_numbers(second_device) == list(range(9400, 9500))


def test_merge_with_a_wrong_clock_keeps_the_order(empty_home_cli, second_device, save_backup):
    insert_events(empty_home_cli, written := [50, 60, 10, 20, 10**9])
    second_device.run("restore", save_backup(empty_home_cli), "--yes")
    assert read_event_numbers(second_device) == written
    assert second_device.json("events", "--last", 1)[0]["event"] == "restored"


@pytest.mark.parametrize("count", [30_000, pytest.param(1_000_000, marks=pytest.mark.soak)])
def test_merge_of_a_long_log_lets_the_service_write(
    empty_home_cli, second_device, save_backup, count
):
    insert_events(empty_home_cli, range(count))
    insert_events(second_device, range(0, count, 10))
    archive, waits, start_time = save_backup(empty_home_cli), [], time.monotonic()
    with AuditLog(second_device.log) as log, ThreadPoolExecutor() as pool:
        restore = pool.submit(second_device.run, "restore", archive, "--yes")
        while not restore.done():
            write_time = time.monotonic()
            log.add_event(Event("granted", "Ada"))
            waits.append(time.monotonic() - write_time)
            time.sleep(0.05)
        restore.result()
        print(f"{time.monotonic() - start_time:.0f} s; the longest wait was {max(waits):.2f} s")
        assert len(list(log.search_events(kinds=("granted",)))) == len(waits)
    assert max(waits) < 2  # after which a decision is too late
    assert read_event_numbers(second_device) == list(range(count))
