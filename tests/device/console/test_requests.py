"""The API's schema, request parsing, size limits and error codes."""

import asyncio
import re
import socket
import ssl
import tempfile

import httpx
import pytest
from fastapi import Request

from lensfr.device.console.auth import STATIC_DIRECTORY
from lensfr.device.console.uploads import read_form
from tests.support.browser import TOKEN, list_operations
from tests.support.public_names import collect_commands

MIB = 1024 * 1024


def test_every_route_without_credential_returns_401(console):
    operations = list_operations(console.api.get("openapi.json").json())
    assert {"/api/openapi.json", "/api/live", "/api/photos"} <= {path for _, path, _ in operations}
    for method, path, _ in operations:
        request = console.api.build_request(method, console.url + re.sub(r"{\w+}", "1", path))
        del request.headers["Authorization"]
        response = console.api.send(request)
        assert (response.status_code, response.json()["code"]) == (401, "unauthenticated"), path


def test_schema_describes_each_response_and_its_references_resolve(console):
    response = console.api.get("openapi.json")
    schema = response.json()
    for _, path, operation in list_operations(schema):
        assert set(operation["responses"]) == {"200", "4XX", "5XX"}, path
        content = operation["responses"]["200"]["content"]
        assert "application/json" not in content or content["application/json"]["schema"], path
    references = set(re.findall(r'"\$ref":"([^"]+)"', response.text))
    assert references == {
        f"#/components/schemas/{name}" for name in schema["components"]["schemas"]
    }


@pytest.mark.parametrize("path", ["/docs", "/redoc", "/openapi.json"])
def test_documentation_pages_are_not_served(console, path):
    assert console.api.get(console.url + path).status_code == 404


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded", "text/plain"])
def test_json_body_with_any_content_type_is_parsed(console, content_type):
    headers = {"Content-Type": content_type} if content_type else {}
    response = console.api.patch("people/Ada", content=b'{"card": 31}', headers=headers)
    assert response.json()["card"] == 31


@pytest.mark.parametrize(
    "body",
    [b"{", b"[]", b"null", b"\xff", b"[" * 10_000, rb'{"name": "\ud800"}', b'{"card": []}'],
    ids=lambda body: repr(body[:20]),
)
def test_malformed_body_returns_invalid_request(console, body):
    response = console.api.patch("people/Ada", content=body)
    assert (response.status_code, response.json()["code"]) == (400, "invalid_request")


@pytest.mark.parametrize(
    ("method", "path", "request_options", "expected_status", "expected_code"),
    [
        ("DELETE", "people/Nobody", {}, 404, "not_enrolled"),
        ("PATCH", "people/Ada", {"json": {"groups": ["Nowhere"]}}, 400, "change_refused"),
        ("GET", "events?colour=red", {}, 400, "invalid_request"),
        ("GET", "nothing", {}, 404, "not_found"),
        ("PUT", "people", {}, 405, "method_not_allowed"),
        ("GET", "people", {"headers": {"Origin": "null"}}, 403, "cross_origin"),
        ("POST", "photos", {"json": {"name": "Grace"}}, 400, "invalid_request"),
        ("POST", "photos", {"files": {"files": ("a.png", b"")}}, 400, "invalid_request"),
        ("POST", "simulation/photo", {"content": b"x" * MIB}, 400, "unusable_image"),
        ("POST", "door/lock", {"content": b" " * 20_000}, 413, "request_too_large"),
    ],
)
def test_failure_has_its_status_and_code(
    console, method, path, request_options, expected_status, expected_code
):
    response = console.api.request(method, path, **request_options)
    assert (response.status_code, response.json()["code"]) == (expected_status, expected_code)
    assert response.json()["error"]


@pytest.mark.parametrize(
    ("path", "max_bytes"),
    [("photos", 96 * MIB), ("import", 96 * MIB), ("simulation/photo", 12 * MIB)],
)
def test_upload_over_its_limit_is_refused_before_it_is_sent(console, path, max_bytes):
    head = (
        f"POST /api/{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {TOKEN}\r\n"
        f"Content-Type: multipart/form-data; boundary=x\r\nContent-Length: {max_bytes + 1}\r\n\r\n"
    )
    context = ssl.create_default_context(cafile=console.certificate_path)
    with (
        socket.create_connection(
            ("127.0.0.1", console.api.base_url.port), timeout=30
        ) as connection,
        context.wrap_socket(connection, server_hostname="127.0.0.1") as tls_connection,
    ):
        tls_connection.sendall(head.encode())
        assert tls_connection.recv(12) == b"HTTP/1.1 413"


def test_read_form_with_large_file_needs_no_temporary_directory(monkeypatch, tmp_path):
    content = bytes(4 * MIB)
    upload = httpx.Request("POST", "/", files={"files": ("face.png", content)})
    headers = [(b"content-type", upload.headers["Content-Type"].encode())]

    async def receive_body():
        return {"type": "http.request", "body": upload.read()}

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    form = asyncio.run(read_form(Request({"type": "http", "headers": headers}, receive_body)))
    assert [file.content.read() for file in form.files] == [content]


def test_commands_and_options_that_the_page_replaces_exist():
    source = (STATIC_DIRECTORY / "shared/message.js").read_text("utf-8")
    commands = collect_commands()
    references = re.findall(r'^  "(lensfr[a-z ]*?)? ?(--[a-z-]+)?":', source, re.MULTILINE)
    assert len(references) == len(re.findall(r'^  "', source, re.MULTILINE)) > 0
    for command, option in references:
        assert (option or "--help") in commands[command or "lensfr people import"]
