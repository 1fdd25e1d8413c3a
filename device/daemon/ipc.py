"""The daemon's Unix socket. A request is one line of JSON, and so is each of its replies."""

import json
import logging
import os
import socket
import socketserver
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from lensfr import errors
from lensfr.device.storage.home import Home
from lensfr.errors import LensfrError, NotAnsweringError, NotRunningError

Message = dict[str, Any]
Replies = Generator[Message, None, None]
Handler = Callable[[Message], Replies]

DEFAULT_TIMEOUT_SECONDS = 5.0
NOT_ANSWERING_MESSAGE = (
    "The service stopped answering. See why with `journalctl -u lensfr`, and restart it with "
    "`sudo systemctl restart lensfr`."
)

_SOCKET_NAME = "door.sock"
_MAX_REQUEST_BYTES = 1 << 22  # enough for a simulated visitor's photo
_log = logging.getLogger(__name__)


@contextmanager
def serve_requests(home: Home, handler: Handler) -> Iterator[None]:
    """Call `handler` on a new thread for each request. The caller must hold the instance lock."""

    class Connection(socketserver.StreamRequestHandler):
        timeout = DEFAULT_TIMEOUT_SECONDS

        def handle(self) -> None:
            with suppress(OSError):  # the client has disconnected
                line = self.rfile.readline(_MAX_REQUEST_BYTES)
                with closing(_generate_reply_lines(handler, line)) as reply_lines:
                    for reply_line in reply_lines:
                        self.wfile.write(reply_line.encode() + b"\n")

    path = home.path / _SOCKET_NAME
    path.unlink(missing_ok=True)
    with (
        _open_socket_address(home) as address,
        socketserver.ThreadingUnixStreamServer(address, Connection, False) as server,
    ):
        server.daemon_threads = True
        server.server_bind()
        path.chmod(0o600)  # restrict the socket before it accepts connections
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
            with suppress(OSError):  # the disk may have become read-only
                path.unlink()


def send_request(home: Home, request: Message, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> Replies:
    """Yield the daemon's replies to `request`, waiting up to `timeout` seconds for each.

    Raises `NotRunningError`, `NotAnsweringError`, or the `LensfrError` that the handler raised.
    """
    if not (home.path / _SOCKET_NAME).exists():
        raise NotRunningError("The service is not running.")
    with _open_socket_address(home) as address, socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        try:
            connection.connect(address)
        except (ConnectionRefusedError, FileNotFoundError) as error:
            raise NotRunningError("The service is not running.") from error
        except BlockingIOError as error:  # a frozen daemon's listen backlog is full
            raise NotAnsweringError(NOT_ANSWERING_MESSAGE) from error
        with suppress(OSError, ValueError), connection.makefile("rb") as reply_lines:
            connection.sendall(json.dumps(request).encode() + b"\n")
            for reply in map(json.loads, reply_lines):
                if "error" in reply:
                    raise getattr(errors, reply.get("type", ""), LensfrError)(reply["error"])
                yield reply
                if reply.get("done"):
                    return
    raise NotAnsweringError(NOT_ANSWERING_MESSAGE)


def request_reply(
    home: Home, request: Message, timeout: float = DEFAULT_TIMEOUT_SECONDS
) -> Message:
    """Return the only reply to `request`. See `send_request`."""
    (reply,) = send_request(home, request, timeout)
    return reply


def request_reload(home: Home) -> None:
    """Make a running daemon reopen its files. Without a daemon, do nothing."""
    with suppress(NotRunningError):
        request_reply(home, {"command": "reload"})


def _generate_reply_lines(handler: Handler, request_line: bytes) -> Generator[str, None, None]:
    """Yield the handler's replies as JSON, and then an error reply if it raises."""
    try:
        with closing(handler(json.loads(request_line))) as replies:
            for reply in replies:
                yield json.dumps(reply)
    except (errors.LockError, errors.StorageError) as error:
        # The client raises the error again by its type, so a command fails alike without a daemon.
        yield json.dumps({"error": str(error), "type": type(error).__name__})
    except LensfrError as error:
        yield json.dumps({"error": str(error)})
    except Exception as error:
        _log.exception("A request on the control socket failed.")
        message = f"The request failed with {error!r:.200}. See `journalctl -u lensfr`."
        yield json.dumps({"error": message})


@contextmanager
def _open_socket_address(home: Home) -> Iterator[str]:
    """Yield the socket's path through a directory descriptor, since it is limited to 107 bytes."""
    descriptor = os.open(home.path, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{_SOCKET_NAME}"
    finally:
        os.close(descriptor)
