"""What the route modules share: their router, their dependencies, and file downloads."""

import io
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Annotated, Any, BinaryIO
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders

from lensfr.api.installation import Installation
from lensfr.device.audit.time_zone import reload_time_zone
from lensfr.device.console.auth import Principal, format_actor
from lensfr.device.console.errors import ApiError
from lensfr.device.console.uploads import KIB, read_body
from lensfr.device.storage.home import Home

MAX_JSON_BYTES = 16 * KIB
DOWNLOAD_CHUNK_BYTES = 256 * KIB


class _JsonRequest(Request):
    """A request whose body has been read, and is JSON whatever its Content-Type said.

    `curl -d` labels JSON as a form. FastAPI refuses that to prevent cross-site request forgery,
    which `AuthMiddleware` has prevented already.
    """

    def __init__(self, request: Request, body: bytes) -> None:
        MutableHeaders(scope=request.scope)["Content-Type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._json_bytes = body or b"{}"

    async def body(self) -> bytes:
        return self._json_bytes

    async def json(self) -> Any:
        # Unlike the standard library's parser, this refuses deep nesting and lone surrogates.
        try:
            return from_json(self._json_bytes)
        except ValueError as error:
            raise ApiError(400, "invalid_request", f"The body is not JSON: {error}.") from error


class _LimitedRoute(APIRoute):
    """Reads the body as JSON of at most `MAX_JSON_BYTES`.

    A route that describes its own `requestBody` in `openapi_extra` reads that in a dependency.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        if "requestBody" in (self.openapi_extra or {}):
            return handler

        async def handle_json_request(request: Request) -> Response:
            body = await read_body(request, MAX_JSON_BYTES)
            return await handler(_JsonRequest(request, body))

        return handle_json_request


def create_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=_LimitedRoute)


async def get_principal(request: Request) -> Principal:
    principal: Principal = request.auth
    return principal


PrincipalDependency = Annotated[Principal, Depends(get_principal)]


class _RequestInstallation(Installation):
    """Reuses the networks that an earlier request has loaded."""

    def __init__(self, home: Home, actor: str) -> None:
        super().__init__(home, actor)
        self._context.shares_networks = True


async def open_installation(
    request: Request, principal: PrincipalDependency
) -> AsyncIterator[Installation]:
    """Yield an `Installation` for one request, which logs its changes under the caller's name."""
    reload_time_zone()
    actor = format_actor(request, principal.name)
    with _RequestInstallation(request.app.state.home, actor) as installation:
        yield installation


# The scope "function" closes it before the response is sent, which a slow client could delay.
InstallationDependency = Annotated[Installation, Depends(open_installation, scope="function")]


def describe_download(media_type: str) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` of a route that sends a file."""
    return {200: {"content": {media_type: {}}}}


def create_download(file: BinaryIO, filename: str, media_type: str) -> Response:
    """Return a response that sends `file` from its start as an attachment, and then closes it."""

    def read_chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            while chunk := file.read(DOWNLOAD_CHUNK_BYTES):
                yield chunk

    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(filename, safe='')}",
        "Content-Length": str(file.seek(0, io.SEEK_END)),
    }
    return StreamingResponse(read_chunks(), headers=headers, media_type=media_type)
