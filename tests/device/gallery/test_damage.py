"""Tests corruption of stored values, which SQLite's integrity check cannot detect."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest


@pytest.fixture
def corrupt_last_row(enrolled_cli, frames):
    """Enrols Bob, and gives a function that applies `change` to a column of a table's last row."""
    enrolled_cli.run("enroll", "Bob", frames.stranger)

    def update_last_row(table, column, change):
        with closing(sqlite3.connect(enrolled_cli.home / "gallery.db")) as database, database:
            query = f"SELECT rowid, {column} FROM {table} ORDER BY rowid DESC"
            row_id, value = database.execute(query).fetchone()
            database.execute(
                f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [change(value), row_id]
            )

    return update_last_row


def get_gallery_status(door):
    return next(row for row in door.json("status") if row["part"] == "gallery")


@pytest.mark.parametrize(
    "change",
    [
        lambda blob: blob[:40] + b"\xff" * 16 + blob[56:],
        lambda blob: blob[:40] + np.full(4, 0.05, "<f4").tobytes() + blob[56:],
        lambda blob: blob[:101],
        lambda blob: bytes(len(blob)),
        lambda blob: b"",
    ],
    ids=["not numbers", "other numbers", "cut short", "zeros", "empty"],
)
def test_gallery_corrupt_embedding_is_recomputed_from_sample(
    enrolled_cli, frames, corrupt_last_row, change
):
    expected = enrolled_cli.json("identify", frames.member_again, frames.stranger_left)
    corrupt_last_row("embeddings", "vector", change)
    assert "already enrolled as Ada" in enrolled_cli.run_expecting_failure(
        "enroll", "Eve", frames.member_again
    )
    assert enrolled_cli.json("identify", frames.member_again, frames.stranger_left) == expected
    assert get_gallery_status(enrolled_cli)["ok"]


def test_gallery_corrupt_sample_is_reported_and_others_still_match(
    enrolled_cli, frames, corrupt_last_row
):
    corrupt_last_row("faces", "png", lambda png: png[:900] + bytes(16) + png[916:])
    assert "face sample of Bob" in get_gallery_status(enrolled_cli)["detail"]
    corrupt_last_row("embeddings", "vector", lambda blob: blob[1:])
    assert enrolled_cli.identify_names(frames.member_again, frames.stranger) == ["Ada", "unknown"]


@pytest.mark.parametrize(
    ("column", "value"), [("hours", "M\x00n 0"), ("expires", "20x7"), ("enabled", 83)]
)
def test_gallery_corrupt_access_rules_disable_person(enrolled_cli, corrupt_last_row, column, value):
    corrupt_last_row("people", column, lambda _: value)
    assert [row["enabled"] for row in enrolled_cli.json("people", "list")] == [True, False]
    assert "access rules stored for Bob" in get_gallery_status(enrolled_cli)["detail"]
    assert "damaged" in enrolled_cli.run_expecting_failure("people", "enable", "Bob")
