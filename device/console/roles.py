"""What each role may do. Every route that is not listed here is for admins only."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from fastapi import Request

from lensfr.api.door_health import remove_unknown_card
from lensfr.api.results import Finding
from lensfr.device.audit.entry import LogEntry
from lensfr.device.audit.event import remove_card_numbers
from lensfr.device.console.auth import Principal
from lensfr.device.console.errors import ApiError
from lensfr.device.gallery.access import AccessChanges
from lensfr.device.storage.tokens import Role

# Routes are identified by their operation ids, which are the names of their functions.
VIEWER_OPERATIONS = {
    "get_schema",
    "stream_state",  # only an admin's stream has images
    "get_door_state",
    "get_status",
    "get_site_status",
    "get_calibration_report",
    "get_calibration_verdict",
    "list_events",
    "download_events",
    "get_event_page",
    "download_event_pages",
    "count_visits_by_day",
}
OPERATOR_OPERATIONS = {
    "unlock_door",
    "lock_door",
    "hold_door_open",
    "start_lockdown",
    "end_lockdown",
    "start_site_lockdown",
    "set_unlocked_hours",
    "set_simulated_input",
    "send_sample_visitor",
    "send_photo_visitor",
    "present_simulated_credentials",
    "list_people",
    "get_people_page",
    "find_person",
    "get_person",  # only an admin gets the face samples
    "list_groups",
    "list_holidays",
    "parse_schedule",
    "cancel_enrolment",
    "cancel_operation",
    # The routes from here on call `authorise_new_person`. An operator changes no existing person,
    # since a leaver whose end time has passed cannot be told from a visitor.
    "enrol_at_camera",
    "enrol_from_photos",
    "add_person_without_face",
}
_OPERATIONS_BY_ROLE: dict[Role, set[str]] = {
    "viewer": VIEWER_OPERATIONS,
    "operator": VIEWER_OPERATIONS | OPERATOR_OPERATIONS,
}


async def authorise_route(request: Request) -> None:
    """Raise status 403 unless the caller's role may use the route that `request` has matched."""
    principal: Principal = request.auth
    if request.scope["route"].name not in _OPERATIONS_BY_ROLE.get(principal.role, ()):
        require_admin(principal, "does not allow this request")


def require_admin(principal: Principal, restriction: str) -> None:
    """Raise status 403 unless `principal` is an admin. `restriction` completes the message."""
    if not principal.is_admin:
        message = f"The role {principal.role} {restriction}. Ask an admin."
        raise ApiError(403, "forbidden", message)


def hide_card_numbers(principal: Principal, entries: Iterable[LogEntry]) -> Iterator[LogEntry]:
    """Yield `entries`. A viewer gets no card number, since a copy of a card opens the door."""
    for entry in entries:
        if entry.reason and principal.role == "viewer":
            yield entry._replace(reason=remove_card_numbers(entry.reason))
        else:
            yield entry


def hide_unknown_card(principal: Principal, findings: list[Finding]) -> list[Finding]:
    """Return `findings`. For a viewer, the reader's omits the number of the last unknown card."""
    if principal.role != "viewer":
        return findings
    return [replace(finding, detail=remove_unknown_card(finding.detail)) for finding in findings]


def authorise_new_person(principal: Principal, rules: AccessChanges) -> None:
    """Raise status 403 if an operator gives `rules` without an end time."""
    if rules.get("expires") is None:
        require_admin(principal, "may admit only visitors, so an end time is required")
