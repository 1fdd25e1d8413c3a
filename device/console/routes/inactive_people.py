"""Lists the expired and the disabled, and erases exactly the list that was shown."""

import hashlib
from datetime import datetime
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from lensfr.device.console.errors import ApiError
from lensfr.device.console.routing import InstallationDependency, create_router
from lensfr.device.console.schemas import RequestModel
from lensfr.device.gallery.inactivity import Cause, InactivePerson

router = create_router("people")


class InactivePersonResponse(BaseModel):
    name: str
    cause: Cause
    since: datetime
    days: int


class InactivePeopleResponse(BaseModel):
    people: list[InactivePersonResponse]
    digest: str = Field(description="Identifies this list in a request to erase it.")


class ErasureRequest(RequestModel):
    days: int = Field(ge=0)
    digest: str


class ErasureResponse(BaseModel):
    erased_count: int


@router.get("/inactive-people")
def list_inactive_people(
    installation: InstallationDependency, days: Annotated[int, Query(ge=0)] = 0
) -> InactivePeopleResponse:
    entries = installation.people.list_inactive(days)
    people = [
        InactivePersonResponse(
            name=entry.person.name, cause=entry.cause, since=entry.since, days=entry.days
        )
        for entry in entries
    ]
    return InactivePeopleResponse(people=people, digest=_compute_digest(entries))


@router.post("/inactive-people/erasure")
def erase_inactive_people(
    installation: InstallationDependency, body: ErasureRequest
) -> ErasureResponse:
    entries = installation.people.list_inactive(body.days)
    if _compute_digest(entries) != body.digest:
        message = "The list has changed, so nobody was erased. Review it again."
        raise ApiError(409, "stale_preview", message)
    return ErasureResponse(erased_count=len(installation.people.erase_inactive(entries)))


def _compute_digest(entries: list[InactivePerson]) -> str:
    uids = sorted(entry.person.uid for entry in entries)
    return hashlib.sha256(" ".join(uids).encode()).hexdigest()
