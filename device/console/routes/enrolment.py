"""Enrolment at the camera, from photos, and by import."""

from pathlib import Path
from typing import Annotated

import fastapi
from pydantic import BaseModel, Field

from lensfr.api.installation import Installation
from lensfr.device.console.auth import Principal
from lensfr.device.console.errors import ApiError
from lensfr.device.console.operations import MAX_ID_LENGTH, CancelledOperations, OperationDependency
from lensfr.device.console.roles import authorise_new_person, require_admin
from lensfr.device.console.routing import InstallationDependency, PrincipalDependency, create_router
from lensfr.device.console.schemas import (
    EmptyResponse,
    NameRequest,
    NameResponse,
    PersonSummary,
    RequestModel,
)
from lensfr.device.console.uploads import (
    UploadFormDependency,
    describe_form,
    save_temporarily,
    strip_directory,
)
from lensfr.device.gallery.access import AccessChanges
from lensfr.device.gallery.parsing import parse_expiry
from lensfr.device.roster.results import ImportedPerson
from lensfr.errors import NotEnrolledError

router = create_router("enrolment")


class EnrolmentRequest(NameRequest):
    """The access rules are stored in the same transaction as the face."""

    expires: str | None = None
    groups: list[str] = Field(default_factory=list)

    def parse_access_rules(self) -> AccessChanges:
        rules: AccessChanges = {}
        if self.expires:
            rules["expires"] = parse_expiry(self.expires)
        if self.groups:
            rules["groups"] = tuple(self.groups)
        return rules


class PhotoEnrolmentResponse(NameResponse):
    left_out: list[str] = Field(description="Each unused photo, with the reason.")


class ImportRequest(RequestModel):
    """Every field but `revision` is a keyword of `Installation.people.import_from`."""

    dry_run: bool = False
    revision: int | None = Field(default=None, description="The revision that a dry run returned.")
    columns: dict[str, str] = Field(default_factory=dict)
    ignore: list[str] = Field(default_factory=list)
    ignore_others: bool = False
    sheet: str | None = None
    encoding: str | None = None
    disable_missing: bool = False
    bring_back: bool = False
    without_photos: bool = False
    confirm: list[str] = Field(default_factory=list)


class ImportedPersonResponse(BaseModel):
    name: str
    before: PersonSummary | None
    after: PersonSummary | None
    changed: bool
    problem: str | None
    needs_confirmation: bool
    left_out: list[str]


class ImportResponse(BaseModel):
    revision: int = Field(description="The gallery's revision before the import.")
    people: list[ImportedPersonResponse] = Field(description="Those with a change or a message.")
    unchanged: int = Field(description="How many in the roster have no change and no problem.")
    missing: list[str] = Field(description="Who is enrolled, not in the roster, and unchanged.")
    notes: list[str]


@router.post("/people")
def enrol_at_camera(
    installation: InstallationDependency,
    principal: PrincipalDependency,
    operation: OperationDependency,
    body: EnrolmentRequest,
) -> NameResponse:
    """Run a guided enrolment, and respond when it has ended. Disconnecting cancels it."""
    rules = _authorise_enrolment(installation, principal, body)
    # Without an administrator watching, a passer-by could be enrolled.
    person = installation.enroll_at_camera(
        body.name,
        lambda _guidance: operation.raise_if_cancelled(),
        expires=rules.get("expires"),
        groups=body.groups,
    )
    return NameResponse(name=person.name)


@router.delete("/enrolment")
def cancel_enrolment(installation: InstallationDependency) -> EmptyResponse:
    installation.daemon.ask("cancel")
    return EmptyResponse()


@router.delete("/operations/{operation_id}")
async def cancel_operation(
    request: fastapi.Request, operation_id: Annotated[str, fastapi.Path(max_length=MAX_ID_LENGTH)]
) -> EmptyResponse:
    """Cancel the enrolment or import that has this id in its header `Operation-Id`."""
    cancelled: CancelledOperations = request.app.state.cancelled_operations
    cancelled.ids.append(operation_id)
    return EmptyResponse()


@router.post("/photos", openapi_extra=describe_form(EnrolmentRequest))
def enrol_from_photos(
    installation: InstallationDependency,
    principal: PrincipalDependency,
    operation: OperationDependency,
    form: UploadFormDependency,
) -> PhotoEnrolmentResponse:
    body = form.parse_json(EnrolmentRequest)
    rules = _authorise_enrolment(installation, principal, body)
    with save_temporarily(installation.home, form.files) as (directory, photo_paths):
        enrolment = installation.enroll(
            body.name,
            photo_paths,
            photo=True,
            before_commit=operation.raise_if_cancelled,
            expires=rules.get("expires"),
            groups=body.groups,
        )
    return PhotoEnrolmentResponse(
        name=enrolment.person.name,
        left_out=[strip_directory(str(photo), directory) for photo in enrolment.left_out],
    )


@router.post("/import", openapi_extra=describe_form(ImportRequest))
def import_people(
    installation: InstallationDependency, operation: OperationDependency, form: UploadFormDependency
) -> ImportResponse:
    """Import a roster file, photos or both, unless the gallery has changed since `revision`."""
    from lensfr.device.roster.reader import ROSTER_SUFFIXES

    options = form.parse_json(ImportRequest)
    installation.site.refresh()
    revision = installation.revision().people
    if options.revision not in (None, revision):
        message = "People have been changed since the preview. Preview it again."
        raise ApiError(409, "stale_preview", message)

    keywords = options.model_dump(exclude={"revision"})
    keywords["should_stop"] = operation.is_cancelled
    with save_temporarily(installation.home, form.files) as (directory, paths):
        operation.raise_if_cancelled()
        if len(paths) == 1 and paths[0].suffix.lower() in ROSTER_SUFFIXES:
            result = installation.people.import_from(roster=paths[0], **keywords)
        else:
            result = installation.people.import_from(folder=directory, **keywords)

    return ImportResponse(
        revision=revision,
        people=[
            _describe_imported_person(person, directory)
            for person in (*result.people, *result.missing)
            if person.changed or person.problem or person.left_out
        ],
        unchanged=sum(not (person.changed or person.problem) for person in result.people),
        missing=[person.name for person in result.missing if not person.changed],
        notes=[strip_directory(note, directory) for note in result.notes],
    )


def _authorise_enrolment(
    installation: Installation, principal: Principal, body: EnrolmentRequest
) -> AccessChanges:
    """Return the access rules in `body`, if the caller may enrol with them."""
    rules = body.parse_access_rules()
    try:
        installation.people.get(body.name)
    except NotEnrolledError:
        authorise_new_person(principal, rules)
    else:
        require_admin(principal, "may not change someone who is already enrolled")
    return rules


def _describe_imported_person(person: ImportedPerson, directory: Path) -> ImportedPersonResponse:
    # The problem may quote the notes on unused photos, which are then not repeated.
    notes = [note for note in person.left_out if note not in (person.problem or "")]
    return ImportedPersonResponse(
        name=person.name,
        before=PersonSummary.from_person(person.before) if person.before else None,
        after=PersonSummary.from_person(person.after) if person.after else None,
        changed=person.changed,
        problem=strip_directory(person.problem, directory) if person.problem else None,
        needs_confirmation=bool(person.unconfirmed or person.confirmed),
        left_out=[strip_directory(note, directory) for note in notes],
    )
