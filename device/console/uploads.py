"""Reads request bodies into memory, within limits of size and time.

Starlette's own body limit has no timeout and answers in plain text, and its form parser spools
files to the system's shared temporary directory, where faces must not go.
"""

import asyncio
import shutil
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Annotated, Any, BinaryIO, NamedTuple, TypeVar

from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from lensfr.device.console.errors import ApiError
from lensfr.device.storage.home import Home
from lensfr.device.storage.temporary import create_temporary_home
from lensfr.errors import LensfrError

KIB = 1024
MIB = 1024 * KIB
MAX_FORM_BYTES = 96 * MIB
MAX_FORM_FILES = 2000
MAX_PATH_COMPONENTS = 8
BODY_TIMEOUT_SECONDS = 60
FORM_TIMEOUT_SECONDS = 600

Model = TypeVar("Model", bound=BaseModel)


class UploadedFile(NamedTuple):
    name: str  # The relative path that the client sent, with any directories.
    content: BinaryIO


@dataclass(frozen=True)
class UploadForm:
    """A multipart form, with its files and the text of its field `json`."""

    files: list[UploadedFile]
    json_text: str

    def parse_json(self, model: type[Model]) -> Model:
        try:
            return model.model_validate_json(self.json_text or "{}")
        except ValidationError as error:
            details = [detail | {"loc": ("body", *detail["loc"])} for detail in error.errors()]
            raise RequestValidationError(details) from error


class _InMemoryParser(MultiPartParser):
    spool_max_size = MAX_FORM_BYTES


async def read_body(request: Request, max_bytes: int) -> bytes:
    chunks = _stream_body(request, max_bytes, BODY_TIMEOUT_SECONDS)
    return b"".join([chunk async for chunk in chunks])


async def read_form(request: Request) -> UploadForm:
    if not request.headers.get("Content-Type", "").startswith("multipart/form-data"):
        raise ApiError(400, "invalid_request", "Send the files as multipart/form-data.")
    chunks = _stream_body(request, MAX_FORM_BYTES, FORM_TIMEOUT_SECONDS)
    try:
        form = await _InMemoryParser(request.headers, chunks, max_files=MAX_FORM_FILES).parse()
    except (MultiPartException, ValueError) as error:
        message = f"The multipart form cannot be parsed. {error}"
        raise ApiError(400, "invalid_request", message) from error

    files = [
        UploadedFile(part.filename or "", part.file)
        for _, part in form.multi_items()
        if not isinstance(part, str)
    ]
    json_text = form.get("json")
    return UploadForm(files, json_text if isinstance(json_text, str) else "")


UploadFormDependency = Annotated[UploadForm, Depends(read_form)]


def describe_form(model: type[BaseModel]) -> dict[str, Any]:
    """Return the OpenAPI description of a form with files, and a `model` in its field `json`."""
    properties = {
        "files": {"type": "array", "items": {"contentMediaType": "application/octet-stream"}},
        "json": model.model_json_schema(),
    }
    schema = {"type": "object", "properties": properties, "required": ["files"]}
    content = {"multipart/form-data": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}


@contextmanager
def save_temporarily(home: Home, files: list[UploadedFile]) -> Iterator[tuple[Path, list[Path]]]:
    """Write `files` to a temporary directory in `home`, and yield it with their paths.

    The directory's path is removed from the message of a `LensfrError` that the block raises.
    """
    if not files:
        raise ApiError(400, "invalid_request", "The upload has no files. Choose at least one.")
    with create_temporary_home(home) as temporary_home:
        directory = temporary_home.path
        try:
            yield directory, [_save_file(directory, file) for file in files]
        except LensfrError as error:
            raise ApiError(400, error.code, strip_directory(str(error), directory)) from error


def strip_directory(message: str, directory: Path) -> str:
    """Return `message` with its paths made relative to the upload's temporary `directory`."""
    return message.replace(f"{directory}/", "").replace(str(directory), "the upload")


def _save_file(directory: Path, file: UploadedFile) -> Path:
    components = file.name.split("/")
    is_relative = not {"", ".", ".."} & set(components)
    if not is_relative or len(components) > MAX_PATH_COMPONENTS or "\0" in file.name:
        raise ApiError(
            400,
            "invalid_request",
            f"{file.name[:80]!r} cannot be a file's name. Use a relative path of at most "
            f"{MAX_PATH_COMPONENTS} components, none of which is '.' or '..'.",
        )
    path = _find_unused_path(directory.joinpath(*components))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as output:
        shutil.copyfileobj(file.content, output)
    return path


def _find_unused_path(path: Path) -> Path:
    """Return `path`, with a number added if it exists. Phones give every photo the same name."""
    if not path.exists():
        return path
    candidates = (path.with_stem(f"{path.stem} ({number})") for number in count(2))
    return next(candidate for candidate in candidates if not candidate.exists())


async def _stream_body(
    request: Request, max_bytes: int, timeout_seconds: float
) -> AsyncGenerator[bytes, None]:
    """Yield the chunks of the body, which must all arrive within `timeout_seconds`."""
    _check_size(int(request.headers.get("Content-Length", 0)), max_bytes)
    deadline = asyncio.get_running_loop().time() + timeout_seconds
    stream = request.stream()
    received_bytes = 0
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                chunk = await anext(stream, None)
        except (TimeoutError, ClientDisconnect) as error:
            message = f"The request did not arrive within {timeout_seconds:g} s. Send it again."
            raise ApiError(408, "request_timeout", message) from error
        if chunk is None:
            return
        received_bytes += len(chunk)
        _check_size(received_bytes, max_bytes)
        yield chunk


def _check_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        limit = f"{max_bytes // MIB} MiB" if max_bytes >= MIB else f"{max_bytes // KIB} KiB"
        message = f"The request exceeds the limit of {limit}. Send less at a time."
        raise ApiError(413, "request_too_large", message)
