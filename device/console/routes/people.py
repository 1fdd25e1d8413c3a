"""People, addressed by name or by id.

The page uses ids, because a rename does not change them, and a name such as "." cannot be a
segment of a URL's path.
"""

import io
import time
from base64 import b64encode
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import BaseModel, ConfigDict, Field

from lensfr.api.installation import Installation
from lensfr.device.console.errors import ApiError
from lensfr.device.console.routing import (
    InstallationDependency,
    PrincipalDependency,
    create_download,
    create_router,
    describe_download,
)
from lensfr.device.console.schemas import (
    NameRequest,
    NameResponse,
    PersonResponse,
    PersonSummary,
    RequestModel,
)
from lensfr.device.gallery.access import (
    AccessChanges,
    compute_end_timestamp,
    compute_start_timestamp,
)
from lensfr.device.gallery.parsing import parse_changes
from lensfr.device.gallery.person import Person
from lensfr.errors import GalleryError, NotEnrolledError

PAGE_SIZE = 25
TEXT_ACCESS_FIELDS = {"starts", "expires", "hours", "card"}

router = create_router("people")


class PersonChanges(RequestModel):
    """An absent field is left unchanged, and null clears it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = ""
    staff_number: str | None = None
    enabled: bool = Field(default=True, strict=True)
    starts: str | None = None
    expires: str | None = None
    hours: str | None = None
    card: str | None = None
    groups: list[str] = Field(default_factory=list)
    doors: list[str] | None = None
    expected: dict[str, Any] = Field(
        default_factory=dict,
        description="Values from `GET /api/person/ID`. If any has changed, the status is 409.",
    )

    def parse_access_rules(self) -> AccessChanges:
        sent_fields = self.model_fields_set
        texts = {field: getattr(self, field) or "" for field in sent_fields & TEXT_ACCESS_FIELDS}
        changes = parse_changes(texts)
        if "enabled" in sent_fields:
            changes["enabled"] = self.enabled
        if "groups" in sent_fields:
            changes["groups"] = tuple(self.groups)
        if "doors" in sent_fields:
            changes["doors"] = None if self.doors is None else tuple(self.doors)
        return changes


class PeopleQuery(RequestModel):
    search: str = ""
    group: str | None = None
    offset: int = Field(default=0, ge=0, le=10**9)


class PeoplePage(BaseModel):
    people: list[PersonSummary]
    total: int = Field(description="The number of matches on all pages.")
    size: int = Field(description="The length of a full page.")


class FaceSample(BaseModel):
    id: int
    kind: str
    png: str = Field(description="The image, in base64.")


class PersonDetails(PersonSummary):
    faces: list[FaceSample]


@router.get("/people")
def list_people(installation: InstallationDependency) -> list[PersonResponse]:
    return [PersonResponse.from_person(person) for person in installation.people.all()]


@router.patch("/people/{name:path}")
def change_person_by_name(
    installation: InstallationDependency, name: str, body: PersonChanges
) -> PersonResponse:
    """Apply all of the changes, or none if one is refused."""
    return _apply_changes(installation, installation.people.get(name), body)


@router.delete("/people/{name:path}")
def remove_person_by_name(installation: InstallationDependency, name: str) -> NameResponse:
    return NameResponse(name=installation.people.remove(name).name)


@router.get("/pages/people")
def get_people_page(
    installation: InstallationDependency, query: Annotated[PeopleQuery, Query()]
) -> PeoplePage:
    page = installation.people.page(
        query.search, group=query.group, offset=query.offset, limit=PAGE_SIZE
    )
    people = [PersonSummary.from_person(person) for person in page.people]
    return PeoplePage(people=people, total=page.total, size=PAGE_SIZE)


@router.get("/person")
def find_person(
    installation: InstallationDependency, query: Annotated[NameRequest, Query()]
) -> PersonSummary | None:
    """Return the person who has `name`, or null."""
    try:
        return PersonSummary.from_person(installation.people.get(query.name))
    except NotEnrolledError:
        return None


@router.get("/person/{person_id}")
def get_person(
    installation: InstallationDependency, principal: PrincipalDependency, person_id: str
) -> PersonDetails:
    """Return the person. Only an admin gets their faces."""
    person = installation.people.with_id(person_id)
    faces = installation.people.faces(person.name) if principal.is_admin else []
    samples = [
        FaceSample(id=face.id, kind=face.kind, png=b64encode(face.png).decode()) for face in faces
    ]
    return PersonDetails(**PersonSummary.from_person(person).model_dump(), faces=samples)


@router.patch("/person/{person_id}")
def change_person(
    installation: InstallationDependency, person_id: str, body: PersonChanges
) -> PersonResponse:
    """Apply all of the changes, or none if one is refused."""
    return _apply_changes(installation, installation.people.with_id(person_id), body)


@router.delete("/person/{person_id}")
def remove_person(installation: InstallationDependency, person_id: str) -> NameResponse:
    person = installation.people.with_id(person_id)
    return NameResponse(name=installation.people.remove(person.name).name)


@router.delete("/person/{person_id}/faces/{face_id:int}")
def remove_face(
    installation: InstallationDependency, person_id: str, face_id: int
) -> PersonResponse:
    person = installation.people.with_id(person_id)
    return PersonResponse.from_person(installation.people.remove_face(person.name, face_id))


@router.get(
    "/person/{person_id}/export",
    response_class=Response,
    responses=describe_download("application/zip"),
)
def export_person(installation: InstallationDependency, person_id: str) -> Response:
    person = installation.people.with_id(person_id)
    archive = io.BytesIO(installation.people.export(person.name).as_zip())
    return create_download(archive, f"{person.name}.zip", "application/zip")


def _apply_changes(
    installation: Installation, person: Person, changes: PersonChanges
) -> PersonResponse:
    access_changes = changes.parse_access_rules()
    _check_expected_values(person, changes.expected)
    _check_period(person, access_changes)
    # For `edit`, None leaves a value unchanged, and an empty staff number clears it.
    new_name = changes.name if "name" in changes.model_fields_set else None
    staff_number = None
    if "staff_number" in changes.model_fields_set:
        staff_number = changes.staff_number or ""
    changed_person = installation.people.edit(person.name, new_name, staff_number, **access_changes)
    return PersonResponse.from_person(changed_person)


def _check_expected_values(person: Person, expected: dict[str, Any]) -> None:
    current = PersonSummary.from_person(person).model_dump()
    if any(current.get(field) != value for field, value in expected.items()):
        message = f"Someone else has just changed {person.name}. Check the fields, and save again."
        raise ApiError(409, "conflicting_change", message)


def _check_period(person: Person, changes: AccessChanges) -> None:
    """Refuse a start after the end, unless `changes` only ends the access at once."""
    start = compute_start_timestamp(changes.get("starts", person.access.starts))
    end = compute_end_timestamp(changes.get("expires", person.access.expires))
    if start > end and ("starts" in changes or ("expires" in changes and end > time.time())):
        raise GalleryError("The first day is after the last day. Correct one of them.")
