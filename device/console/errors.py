"""Converts exceptions to the API's error responses, which hold a message and a code."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from lensfr.errors import (
    LensfrError,
    NotAnsweringError,
    NotEnrolledError,
    NotRunningError,
    StorageError,
    describe_error,
)

HANDLED_EXCEPTIONS = (HTTPException, RequestValidationError, LensfrError, OSError)


class ErrorResponse(BaseModel):
    error: str = Field(description="The cause and the remedy. The wording may change.")
    code: str = Field(description="The kind of failure, for programs to compare.")


class ApiError(HTTPException):
    """A failure that the console itself detects, with its HTTP status and its error code."""

    def __init__(
        self, status_code: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status_code, message, headers)
        self.code = code


async def handle_exception(_request: Request, error: Exception) -> JSONResponse:
    return create_error_response(error)


def create_error_response(error: Exception) -> JSONResponse:
    """Return the response for `error`, which is one of `HANDLED_EXCEPTIONS`."""
    api_error = _convert_to_api_error(error)
    body = ErrorResponse(error=api_error.detail, code=api_error.code)
    return JSONResponse(body.model_dump(), api_error.status_code, api_error.headers)


def _convert_to_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return ApiError(error.status_code, code, error.detail, error.headers)
        case RequestValidationError():
            return ApiError(400, "invalid_request", _describe_validation_error(error))
        case NotEnrolledError():
            return ApiError(404, error.code, str(error))
        case NotRunningError() | NotAnsweringError():
            return ApiError(503, error.code, str(error))
        case StorageError():
            return ApiError(500, error.code, str(error))
        case LensfrError():
            return ApiError(400, error.code, str(error))
        case _:
            return ApiError(500, "system_error", describe_error(error))


def _describe_validation_error(error: RequestValidationError) -> str:
    """Return the first invalid field's path, and what is wrong with its value."""
    first_error = error.errors()[0]
    # The location starts with "body", "query" or "path".
    field_path = ".".join(map(str, first_error["loc"][1:]))
    return f"{field_path or 'The request'}: {first_error['msg']}."
