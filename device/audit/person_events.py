"""The events that describe changes to a person, for every operation that makes them."""

from lensfr.device.audit.event import Event, EventType
from lensfr.device.gallery.access import Access
from lensfr.device.gallery.person import Person


def build_enrolled_event(person: Person) -> Event:
    access_rules = "" if person.access == Access() else f"; {person.access}"
    return Event(EventType.ENROLLED, person.name, f"face samples: {person.views}{access_rules}")


def build_sample_removed_event(person: Person) -> Event:
    return Event(EventType.VIEW_REMOVED, person.name, f"face samples: {person.views}")


def build_access_changed_event(person: Person) -> Event:
    return Event(EventType.ACCESS_CHANGED, person.name, str(person.access))


def build_change_events(before: Person, after: Person) -> list[Event]:
    """Return one event for each of the name, staff number and access rules that differs."""
    events = []
    if before.name != after.name:
        events.append(Event(EventType.RENAMED, after.name, f"was {before.name}"))
    if before.staff_number != after.staff_number:
        staff_number = after.staff_number or "none"
        events.append(Event(EventType.STAFF_NUMBER_CHANGED, after.name, staff_number))
    if before.access != after.access:
        events.append(build_access_changed_event(after))
    return events
