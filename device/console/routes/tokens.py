"""The named tokens."""

from datetime import datetime

from fastapi import Depends
from pydantic import BaseModel, Field

from lensfr.api.tokens import has_expired
from lensfr.device.console.errors import ApiError
from lensfr.device.console.routing import InstallationDependency, PrincipalDependency, create_router
from lensfr.device.console.schemas import NameRequest, NameResponse, format_local_limit
from lensfr.device.gallery.parsing import parse_expiry
from lensfr.device.storage.tokens import Role

router = create_router("tokens")


class TokenHolder(BaseModel):
    name: str
    made: str = Field(description="When the token was issued: ISO 8601, in local time.")
    role: Role
    expires: str | None
    has_expired: bool


class TokenRequest(NameRequest):
    role: Role = "admin"
    expires: str | None = None


class IssuedToken(BaseModel):
    token: str


async def require_door_token(principal: PrincipalDependency) -> None:
    """Refuse a named token, whose holder could otherwise issue a spare to outlast a withdrawal."""
    if principal.name:
        raise ApiError(403, "forbidden", "Only the door's own token can give and withdraw tokens.")


@router.get("/tokens")
def list_token_holders(installation: InstallationDependency) -> list[TokenHolder]:
    return [
        TokenHolder(
            name=str(holder.name),
            made=datetime.fromisoformat(str(holder.made)).astimezone().isoformat(),
            role=holder.role,
            expires=format_local_limit(holder.expires),
            has_expired=has_expired(holder.expires, datetime.now().astimezone()),
        )
        for holder in installation.tokens.all()
    ]


@router.post("/tokens", dependencies=[Depends(require_door_token)])
def issue_token(installation: InstallationDependency, body: TokenRequest) -> IssuedToken:
    expires = parse_expiry(body.expires or "")
    return IssuedToken(token=installation.tokens.add(body.name, role=body.role, expires=expires))


@router.delete("/tokens", dependencies=[Depends(require_door_token)])
def withdraw_token(installation: InstallationDependency, body: NameRequest) -> NameResponse:
    return NameResponse(name=installation.tokens.withdraw(body.name))
