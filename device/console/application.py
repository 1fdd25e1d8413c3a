"""Assembles the FastAPI application: the API's routers under /api, and the page's static files."""

from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from lensfr.device.console.auth import STATIC_DIRECTORY
from lensfr.device.console.errors import HANDLED_EXCEPTIONS, ErrorResponse, handle_exception
from lensfr.device.console.operations import CancelledOperations
from lensfr.device.console.roles import authorise_route
from lensfr.device.console.routes import (
    camera_view,
    credentials,
    door,
    enrolment,
    events,
    groups,
    health,
    inactive_people,
    people,
    schema,
    simulation,
    site,
    tokens,
)
from lensfr.device.console.state_stream import StateStream
from lensfr.device.storage.home import Home

ROUTE_MODULES = (
    door,
    site,
    simulation,
    people,
    inactive_people,
    enrolment,
    credentials,
    groups,
    events,
    health,
    camera_view,
    tokens,
    schema,
)
# These run for every API route, before its own dependencies and before any upload is read.
API_DEPENDENCIES = (
    Depends(HTTPBearer(auto_error=False)),  # Only names the scheme in the OpenAPI schema.
    Depends(authorise_route),
)
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorResponse, "description": "The request was refused."},
    "5XX": {"model": ErrorResponse, "description": "The service or a stored file has failed."},
}


def create_application(home: Home) -> FastAPI:
    """Return the console of `home`, which must be served behind `AuthMiddleware`."""
    application = FastAPI(
        title="lensfr console",
        version=version("lensfr"),
        # This also turns off FastAPI's documentation pages, which load scripts from a CDN.
        openapi_url=None,
        # Requests hold names and faces, so none is reported to an OpenTelemetry collector.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(HANDLED_EXCEPTIONS, handle_exception),
    )
    application.state.home = home
    application.state.state_stream = StateStream(home)
    application.state.cancelled_operations = CancelledOperations()
    application.state.camera_view_session = camera_view.CameraViewSession()
    for module in ROUTE_MODULES:
        application.include_router(
            module.router, prefix="/api", dependencies=API_DEPENDENCIES, responses=ERROR_RESPONSES
        )
    application.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    return application
