"""The audit log: as a list, in pages, as CSV, and as counts for each day."""

import io
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field

from lensfr.api.installation import Installation
from lensfr.device.audit.entry import LogEntry, write_csv
from lensfr.device.console.event_search import (
    EventQuery,
    search_latest_outcomes,
    search_log,
    search_outcomes,
)
from lensfr.device.console.roles import hide_card_numbers
from lensfr.device.console.routing import (
    InstallationDependency,
    PrincipalDependency,
    create_download,
    create_router,
    describe_download,
)
from lensfr.device.console.schemas import EventResponse
from lensfr.device.gallery.parsing import parse_period

DEFAULT_LIST_LENGTH = 100
DEFAULT_PAGE_SIZE = 50
DEFAULT_CHART_DAYS = 14
MAX_CHART_DAYS = 92

router = create_router("events")

QueryParameters = Annotated[EventQuery, Query()]


class LogEntryResponse(EventResponse):
    """An entry, as `lensfr events --json` prints it."""

    by: str | None
    door: str | None = Field(default=None, exclude_if=lambda door: door is None)


class PagedLogEntry(LogEntryResponse):
    id: int


class EventPage(BaseModel):
    events: list[PagedLogEntry] = Field(description="Newest first.")
    older_than: int | None = Field(description="The filter for the next page, if there is one.")


class DailyCounts(BaseModel):
    day: date
    granted: int
    refused: dict[str, int] = Field(description="A count for each denial reason.")


@router.get("/events")
def list_events(
    installation: InstallationDependency, principal: PrincipalDependency, query: QueryParameters
) -> list[LogEntryResponse]:
    """Return the latest matching events, oldest first."""
    length = query.last or DEFAULT_LIST_LENGTH
    entries = hide_card_numbers(principal, search_log(installation, query, length))
    return [LogEntryResponse.model_validate(entry.as_json()) for entry in entries]


@router.get("/events.csv", response_class=Response, responses=describe_download("text/csv"))
def download_events(
    installation: InstallationDependency, principal: PrincipalDependency, query: QueryParameters
) -> Response:
    entries = hide_card_numbers(principal, search_log(installation, query, query.last))
    return _create_csv_download(installation, entries, "utf-8")


@router.get("/pages/events")
def get_event_page(
    installation: InstallationDependency, principal: PrincipalDependency, query: QueryParameters
) -> EventPage:
    page_size = query.last or DEFAULT_PAGE_SIZE
    # One extra entry shows whether there is an older page.
    entries = search_latest_outcomes(installation, query, page_size + 1)
    has_older_page = len(entries) > page_size
    entries = list(hide_card_numbers(principal, entries[-page_size:]))
    return EventPage(
        events=[PagedLogEntry(**entry.as_json(), id=entry.id) for entry in reversed(entries)],
        older_than=entries[0].id if has_older_page else None,
    )


@router.get("/pages/events.csv", response_class=Response, responses=describe_download("text/csv"))
def download_event_pages(
    installation: InstallationDependency, principal: PrincipalDependency, query: QueryParameters
) -> Response:
    """Return the entries of every page, with the byte-order mark that Excel needs."""
    entries = hide_card_numbers(principal, search_outcomes(installation, query))
    return _create_csv_download(installation, entries, "utf-8-sig")


@router.get("/events/days")
def count_visits_by_day(
    installation: InstallationDependency, query: QueryParameters
) -> list[DailyCounts]:
    """Return each day's grants and denials. A grant that did not open the lock is a denial."""
    days = _list_chart_days(installation, query)
    if not days:
        return []
    since, _ = parse_period(query.since, None)
    if since is None or since.astimezone().date() < days[0]:
        query = query.model_copy(update={"since": str(days[0])})

    grants = search_outcomes(installation, query.model_copy(update={"outcome": "granted"}))
    grant_counts = Counter(entry.time.date() for entry in grants)
    denial_counts = defaultdict[date, Counter[str]](Counter)
    for entry in search_outcomes(installation, query.model_copy(update={"outcome": "refused"})):
        reason = entry.reason if entry.event == "denied" and entry.reason else entry.event
        denial_counts[entry.time.date()][reason] += 1
    return [
        DailyCounts(day=day, granted=grant_counts[day], refused=denial_counts[day]) for day in days
    ]


def _list_chart_days(installation: Installation, query: EventQuery) -> list[date]:
    """Return at most the last `MAX_CHART_DAYS` days of the period, without empty future days."""
    since, before = parse_period(query.since, query.until)
    last_day = datetime.now().astimezone().date()
    if before:
        # A clock that was fast may have dated events in the future.
        last_day = max(
            [last_day, *(entry.time.date() for entry in search_log(installation, query, 1))]
        )
        last_day = min(last_day, (before.astimezone() - timedelta(seconds=1)).date())
    day_count = DEFAULT_CHART_DAYS
    if since:
        day_count = min((last_day - since.astimezone().date()).days + 1, MAX_CHART_DAYS)
    return [last_day - timedelta(days=offset) for offset in reversed(range(day_count))]


def _create_csv_download(
    installation: Installation, entries: Iterable[LogEntry], encoding: str
) -> Response:
    # The response closes the file.
    file = tempfile.TemporaryFile(dir=installation.home.path)  # noqa: SIM115
    text_file = io.TextIOWrapper(file, encoding, newline="")
    write_csv(entries, text_file, doors=bool(installation.site.name))
    return create_download(text_file.detach(), "events.csv", "text/csv")
