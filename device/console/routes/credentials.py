"""People without a face, PINs, and the samples that the door has learnt."""

from pydantic import BaseModel, Field

from lensfr.device.console.roles import authorise_new_person
from lensfr.device.console.routes.enrolment import EnrolmentRequest
from lensfr.device.console.routing import InstallationDependency, PrincipalDependency, create_router
from lensfr.device.console.schemas import PersonResponse, RequestModel
from lensfr.device.gallery.parsing import parse_card
from lensfr.errors import GalleryError

router = create_router("credentials")


class FacelessPersonRequest(EnrolmentRequest):
    card: str | None = None
    with_pin: bool = Field(default=False, description="Issue a visitor's PIN. Needs `expires`.")


class FacelessPersonResponse(PersonResponse):
    pin: str | None = Field(description="The PIN that `with_pin` requested, shown only here.")


class PinRequest(RequestModel):
    with_face: bool = False


class IssuedPin(BaseModel):
    pin: str


@router.post("/person")
def add_person_without_face(
    installation: InstallationDependency,
    principal: PrincipalDependency,
    body: FacelessPersonRequest,
) -> FacelessPersonResponse:
    rules = body.parse_access_rules()
    rules["card"] = parse_card(body.card or "")
    authorise_new_person(principal, rules)
    if body.with_pin and rules.get("expires") is None:
        raise GalleryError("A PIN admits by itself only until an end time. Give a last day.")
    name = installation.people.add(body.name, **rules).name
    pin = installation.people.issue_pin(name) if body.with_pin else None
    return FacelessPersonResponse(**installation.people.get(name).as_json(), pin=pin)


@router.post("/person/{person_id}/pin")
def issue_pin(installation: InstallationDependency, person_id: str, body: PinRequest) -> IssuedPin:
    """Replace the person's PIN. With an end time, it admits by itself unless `with_face`."""
    person = installation.people.with_id(person_id)
    return IssuedPin(pin=installation.people.issue_pin(person.name, with_face=body.with_face))


@router.delete("/person/{person_id}/pin")
def withdraw_pin(installation: InstallationDependency, person_id: str) -> PersonResponse:
    person = installation.people.with_id(person_id)
    return PersonResponse.from_person(installation.people.withdraw_pin(person.name))


@router.delete("/person/{person_id}/learnt-samples")
def reset_learning(installation: InstallationDependency, person_id: str) -> PersonResponse:
    person = installation.people.with_id(person_id)
    return PersonResponse.from_person(installation.people.reset_learning(person.name))
