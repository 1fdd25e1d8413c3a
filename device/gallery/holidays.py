"""Holidays: days on which everyone who has a schedule is refused."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from lensfr.device.gallery.groups import BeginChange
from lensfr.device.gallery.names import clean_name
from lensfr.device.storage.database import SqliteDatabase
from lensfr.errors import DamagedError, GalleryError


class Holiday(NamedTuple):
    day: date
    name: str  # may be empty


class HolidayRepository:
    def __init__(self, database: SqliteDatabase, begin_change: BeginChange) -> None:
        self._database = database
        self._begin_change = begin_change

    def list_holidays(self) -> list[Holiday]:
        with self._database.read_transaction() as db:
            rows = db.execute("SELECT day, name FROM holidays ORDER BY day").fetchall()
        try:
            return [Holiday(date.fromisoformat(day), name) for day, name in rows]
        except ValueError as error:
            raise DamagedError(
                f"The holidays in {self._database.path} are damaged. Use `lensfr restore`."
            ) from error

    def add_holidays(self, days: Iterable[date], name: str) -> None:
        name = clean_name(name) if name.strip() else ""
        with self._begin_change() as db:
            for day in days:
                db.execute("INSERT OR REPLACE INTO holidays VALUES (?, ?)", [str(day), name])

    def remove_holidays(self, days: Iterable[date]) -> None:
        with self._begin_change() as db:
            query = "DELETE FROM holidays WHERE day = ?"
            deleted_count = sum(db.execute(query, [str(day)]).rowcount for day in days)
            if not deleted_count:
                raise GalleryError("There is no holiday then. See `lensfr holidays list`.")
