"""The OpenAPI schema, as an ordinary route, so that the API's dependencies apply to it too."""

from typing import Any

from fastapi import FastAPI, Request

from lensfr.device.console.routing import create_router

router = create_router("schema")


@router.get("/openapi.json")
def get_schema(request: Request) -> dict[str, Any]:
    application: FastAPI = request.app
    return application.openapi()
