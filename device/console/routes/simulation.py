"""The simulated door's visitors, credentials and inputs. A real door refuses these requests."""

from base64 import b64encode
from typing import Annotated, Literal

from fastapi import Depends, Request
from pydantic import Field

from lensfr.device.console.routing import InstallationDependency, create_router
from lensfr.device.console.schemas import EmptyResponse, RequestModel
from lensfr.device.console.uploads import MIB, read_body
from lensfr.device.door.state import DoorState
from lensfr.device.gallery.parsing import parse_card
from lensfr.device.storage.config import InputName
from lensfr.errors import FrameError

MAX_PHOTO_BYTES = 12 * MIB
MAX_PHOTO_SIDE_PIXELS = 1024
PHOTO_BODY = {"requestBody": {"required": True, "content": {"image/*": {}}}}

router = create_router("simulation")


class InputRequest(RequestModel):
    input: InputName
    on: bool = Field(strict=True)


class VisitorRequest(RequestModel):
    visitor: Literal["member", "stranger", "print", "screen"]


class CredentialsRequest(RequestModel):
    card: str | None = None
    pin: str | None = Field(default=None, pattern="^[0-9]{1,20}$")


async def read_photo(request: Request) -> bytes:
    return await read_body(request, MAX_PHOTO_BYTES)


@router.post("/simulation/input")
def set_simulated_input(installation: InstallationDependency, body: InputRequest) -> DoorState:
    return installation.controller.simulate_input(body.input, body.on)


@router.post("/simulation/visitor")
def send_sample_visitor(
    installation: InstallationDependency, body: VisitorRequest
) -> EmptyResponse:
    installation.daemon.ask("send", visitor=body.visitor)
    return EmptyResponse()


@router.post("/simulation/credentials")
def present_simulated_credentials(
    installation: InstallationDependency, body: CredentialsRequest
) -> EmptyResponse:
    """Present a card, a PIN or both. One that needs a face waits for the next visitor."""
    installation.daemon.ask("credential", card=parse_card(body.card or ""), pin=body.pin)
    return EmptyResponse()


@router.post("/simulation/photo", openapi_extra=PHOTO_BODY)
def send_photo_visitor(
    installation: InstallationDependency, photo_bytes: Annotated[bytes, Depends(read_photo)]
) -> EmptyResponse:
    """Send the person in a photo to the door as a live visitor."""
    from lensfr.device.faces.photo import decode_photo
    from lensfr.device.imaging.image_io import encode_jpeg

    # This process decodes, checks and downscales the photo, so a large one cannot stall the daemon.
    photo = decode_photo(photo_bytes, "The upload")
    if installation.identify(photo, photo=True).status == "no_face":
        raise FrameError("No face was found in that photo. Choose a frontal portrait.")
    jpeg = encode_jpeg(photo, max_side=MAX_PHOTO_SIDE_PIXELS)
    installation.daemon.ask("send", visitor="photo", photo=b64encode(jpeg).decode())
    return EmptyResponse()
