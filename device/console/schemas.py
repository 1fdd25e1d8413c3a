"""The request and response models that several route modules use."""

from datetime import date, datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from lensfr.device.door.state import DoorState
from lensfr.device.gallery.access import format_time_limit
from lensfr.device.gallery.person import Person


def format_local_limit(limit: date | None) -> str | None:
    """Return a start or an expiry in the door's time zone, without an offset."""
    if isinstance(limit, datetime) and limit.tzinfo:
        limit = limit.astimezone().replace(tzinfo=None)
    return format_time_limit(limit)


class RequestModel(BaseModel):
    """Refuses an unknown field, so that a misspelt access rule is never ignored."""

    model_config = ConfigDict(extra="forbid")


class RelayedModel(BaseModel):
    """An object that the Python API or the daemon builds. Keys not listed here pass through."""

    model_config = ConfigDict(extra="allow")


class NameRequest(RequestModel):
    name: str


class NameResponse(BaseModel):
    name: str


class EmptyResponse(BaseModel):
    pass


class PersonResponse(RelayedModel):
    """A person, as `lensfr people list --json` prints them."""

    name: str
    id: str
    staff_number: str | None
    views: int = Field(description="The number of stored face samples.")
    enrolled: str
    state: str
    enabled: bool
    starts: str | None
    expires: str | None
    hours: str | None
    card: int | None
    groups: list[str]
    doors: list[str] | None
    access: str = Field(description="The access rules, as text.")
    has_pin: bool
    last_visit: str | None = Field(description="When this door last admitted them.")
    often_needs_pin: bool
    learnt_samples: int

    @classmethod
    def from_person(cls, person: Person) -> Self:
        return cls.model_validate(person.as_json())


class PersonSummary(PersonResponse):
    """A person as the page shows them, with consecutive days written as ranges."""

    refusal: str | None = Field(description="Why this door would deny them access now.")

    @classmethod
    def from_person(cls, person: Person) -> Self:
        access = person.access
        display_fields = {
            "hours": access.hours and str(access.hours),
            "access": str(access),
            "starts": format_local_limit(access.starts),
            "expires": format_local_limit(access.expires),
            "refusal": person.refusal(datetime.now().astimezone()),
        }
        return cls.model_validate(person.as_json() | display_fields)


class EventResponse(RelayedModel):
    time: str = Field(description="ISO 8601, in the door's time zone.")
    event: str
    name: str | None
    reason: str | None
    score: float | None


class PreviewResponse(RelayedModel):
    """The latest frame, and the state of the visit and the door."""

    sensor: str | None = Field(description="A JPEG data URL.")
    reconstruction: str | None = Field(description="A JPEG data URL.")
    face: str | None = Field(description="A JPEG data URL.")
    guidance: str
    enrolling: str | None = Field(description="The name that is being enrolled.")
    visit: Literal["checking", "decided", "passed_over"] | None
    decision: EventResponse | None = Field(description="The last decision, on any visitor.")
    reader_decision: EventResponse | None = Field(description="The last one on a card or a PIN.")
    unknown_card: int | None = Field(description="The last card that belonged to nobody.")
    wait: int = Field(description="The seconds that are left of a lockout.")
    door: DoorState
    is_open: bool | None
    lock_problem: str | None
    simulated: bool
    events: int = Field(description="A counter of the events logged.")
