"""The door's state, and the commands that control its lock."""

from typing import Annotated, Literal

from fastapi import Query, Request
from fastapi.responses import StreamingResponse

from lensfr.device.console.roles import require_admin
from lensfr.device.console.routing import InstallationDependency, PrincipalDependency, create_router
from lensfr.device.console.schemas import PreviewResponse, RequestModel
from lensfr.device.console.state_stream import LiveState, StateStream
from lensfr.device.door.parsing import parse_unlocked_hours, parse_until
from lensfr.device.door.state import DoorState

router = create_router("door")


class HoldOpenRequest(RequestModel):
    until: str


class LockdownRequest(RequestModel):
    until: str | None = None


class UnlockedHoursRequest(RequestModel):
    hours: str | None


class JsonLinesResponse(StreamingResponse):
    media_type = "application/x-ndjson"


@router.get("/live", response_class=JsonLinesResponse, responses={200: {"model": LiveState}})
async def stream_state(
    request: Request,
    principal: PrincipalDependency,
    extras: Annotated[tuple[Literal["pictures", "slow_checks"], ...], Query(alias="with")] = (),
) -> JsonLinesResponse:
    """Send the state as a line of JSON at each change, and at least once a second."""
    if "pictures" in extras:
        require_admin(principal, "may not see faces")
    state_stream: StateStream = request.app.state.state_stream
    lines = state_stream.stream_lines(
        request,
        principal,
        with_pictures="pictures" in extras,
        with_slow_checks="slow_checks" in extras,
    )
    return JsonLinesResponse(lines)


@router.get("/preview")
def get_preview(installation: InstallationDependency) -> PreviewResponse:
    return PreviewResponse.model_validate(installation.daemon.ask("preview"))


@router.get("/door")
def get_door_state(installation: InstallationDependency) -> DoorState:
    return installation.controller.state()


@router.post("/door/unlock")
def unlock_door(installation: InstallationDependency) -> DoorState:
    return installation.controller.unlock()


@router.post("/door/lock")
def lock_door(installation: InstallationDependency) -> DoorState:
    installation.controller.lock()
    return installation.controller.state()


@router.post("/door/hold-open")
def hold_door_open(installation: InstallationDependency, body: HoldOpenRequest) -> DoorState:
    return installation.controller.hold_open(parse_until(body.until))


@router.post("/door/lockdown")
def start_lockdown(installation: InstallationDependency, body: LockdownRequest) -> DoorState:
    end_time = parse_until(body.until) if body.until else None
    return installation.controller.lock_down(end_time)


@router.delete("/door/lockdown")
def end_lockdown(installation: InstallationDependency) -> DoorState:
    return installation.controller.end_lockdown()


@router.put("/door/unlocked-hours")
def set_unlocked_hours(
    installation: InstallationDependency, body: UnlockedHoursRequest
) -> DoorState:
    return installation.controller.set_unlocked_hours(parse_unlocked_hours(body.hours or ""))
