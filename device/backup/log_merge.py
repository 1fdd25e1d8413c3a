"""Merges a backup's log into the door's log, while the service goes on writing to it."""

import logging
import time
from collections import Counter, deque
from itertools import groupby
from operator import itemgetter
from typing import Any

from lensfr.device.audit.log import AuditLog

_BATCH_SIZE = 2000  # events in one transaction
_COLUMNS = "time, event, name, key, reason, score, by, uid, door, is_sent"
_MIN_EVENTS_FOR_NOTICE = 50_000
_logger = logging.getLogger(__name__)


def merge_logs(log: AuditLog, backup_log: AuditLog) -> None:
    """Add the events that `log` lacks, in time order and all before its latest event.

    Ids give the order. The merge starts below the lowest id in `log`, and moves existing events
    down as it interleaves the new ones. The order is valid after every transaction, and repeating
    the merge adds no duplicates.
    """
    missing_ids = _find_missing_ids(log, backup_log)
    if len(missing_ids) > _MIN_EVENTS_FOR_NOTICE:
        event_count = f"{len(missing_ids):,}"
        _logger.info("Adding %s events to the log. Everything else is restored.", event_count)
    with log.database.read_transaction() as db:
        first_id, latest_id = db.execute("SELECT min(id), max(id) FROM events").fetchone()
    free_id = (first_id or 0) - len(missing_ids)
    for start in range(0, len(missing_ids), _BATCH_SIZE):
        id_list = ",".join(map(str, missing_ids[start : start + _BATCH_SIZE]))
        with backup_log.database.read_transaction() as db:
            query = f"SELECT {_COLUMNS} FROM events WHERE id IN ({id_list}) ORDER BY id"
            pending_rows = deque(db.execute(query))
        while pending_rows:
            start_time = time.monotonic()
            free_id = _insert_batch(log, pending_rows, free_id, latest_id or 0)
            # SQLite's write lock is not fair, so leave it free for half of the time.
            time.sleep(time.monotonic() - start_time)


def _insert_batch(log: AuditLog, pending_rows: deque[Any], free_id: int, latest_id: int) -> int:
    """Insert rows from `pending_rows` in one transaction, from `free_id` upwards.

    Returns the next free id.
    """
    with log.database.write_transaction() as db:
        query = "SELECT id, time FROM events WHERE id >= ? AND id < ? ORDER BY id LIMIT ?"
        existing_rows = deque(db.execute(query, [free_id, latest_id, _BATCH_SIZE]))
        has_more_existing = len(existing_rows) == _BATCH_SIZE
        moves = []
        inserts = []
        while pending_rows and (existing_rows or not has_more_existing):
            # Compare the two events' times.
            if existing_rows and existing_rows[0][1] <= pending_rows[0][0]:
                moves.append((free_id, existing_rows.popleft()[0]))
            else:
                inserts.append((free_id, *pending_rows.popleft()))
            free_id += 1
        db.executemany("UPDATE events SET id = ? WHERE id = ?", moves)
        db.executemany(f"INSERT INTO events (id, {_COLUMNS}) VALUES (?{', ?' * 10})", inserts)
    return free_id


def _find_missing_ids(log: AuditLog, backup_log: AuditLog) -> list[int]:
    """Return the ids in `backup_log` of the events that `log` lacks, counting duplicates.

    Names, reasons and actors are not compared, since a rename or an erasure may have changed them
    in only one of the logs.
    """
    query = "SELECT time, event, score, id FROM events ORDER BY time, id"
    missing_ids = []
    with log.database.read_transaction() as db, backup_log.database.read_transaction() as backup_db:
        cursor = db.execute(query)
        next_row = cursor.fetchone()
        for timestamp, backup_rows in groupby(backup_db.execute(query), itemgetter(0)):
            existing_counts = Counter[Any]()
            while next_row and next_row[0] <= timestamp:
                if next_row[0] == timestamp:
                    existing_counts[next_row[:-1]] += 1
                next_row = cursor.fetchone()
            for row in backup_rows:
                if existing_counts.get(row[:-1]):
                    existing_counts[row[:-1]] -= 1
                else:
                    missing_ids.append(row[-1])
        cursor.close()
    return sorted(missing_ids)
