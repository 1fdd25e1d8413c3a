"""The entry point of the console's process.

The daemon writes one line of JSON to standard input, with the settings and the descriptor of a
listening socket. It keeps that pipe open for as long as it runs.
"""

import json
import os
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

import uvicorn

from lensfr.api.tokens import has_expired
from lensfr.device.clock import SystemClock
from lensfr.device.console.application import create_application
from lensfr.device.console.auth import AuthMiddleware
from lensfr.device.storage.config import ConsoleSettings
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.home import Home
from lensfr.device.storage.records import validate_record
from lensfr.device.storage.tokens import Holder, find_token_holder
from lensfr.errors import ConfigError

NICENESS = 10
MAX_CONNECTIONS = 200


def main() -> None:
    os.nice(NICENESS)
    parameters = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_daemon, daemon=True).start()

    settings = validate_record(ConsoleSettings, parameters["settings"])
    home = Home.open(Path(parameters["home"]))
    served_home = home.get_simulation_home() if parameters["is_simulated"] else home
    clock = _create_clock(served_home)

    def find_holder(token_hash: str) -> Holder | None:
        holder = find_token_holder(home, served_home, token_hash)
        if holder is None or has_expired(holder.expires, clock.get_local_time()):
            return None
        return holder

    application = AuthMiddleware(
        create_application(served_home), served_home, find_holder, settings.hosts
    )
    config = uvicorn.Config(
        application,
        ssl_certfile=settings.certificate,
        ssl_keyfile=settings.key,
        lifespan="off",
        ws="none",
        proxy_headers=False,  # A forged X-Forwarded-For would evade the rate limit.
        server_header=False,
        log_level="error",
        limit_concurrency=MAX_CONNECTIONS,
    )
    uvicorn.Server(config).run([socket.socket(fileno=parameters["socket"])])


def _create_clock(home: Home) -> SystemClock:
    is_trusted = home.is_simulated
    with suppress(ConfigError):
        is_trusted |= read_config(home.config).trust_clock
    return SystemClock(is_trusted)


def _exit_with_daemon() -> None:
    """Block until the daemon closes standard input, and then end the process."""
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
