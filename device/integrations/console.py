"""Starts the console as a child process of the daemon.

On a thread, its requests could hold the GIL while a frame is waiting to be processed.
"""

import importlib.util
import ipaddress
import json
import socket
import ssl
import subprocess
import sys
from dataclasses import asdict
from typing import Self

from lensfr.device.storage.config import ConsoleSettings
from lensfr.device.storage.home import Home
from lensfr.device.storage.tokens import get_door_token
from lensfr.errors import AddressError, ConfigError, describe_error

_MIN_TOKEN_LENGTH = 16  # when the console listens beyond loopback


class ConsoleProcess:
    def __init__(self, home: Home, settings: ConsoleSettings, is_simulated: bool) -> None:
        """Start the process. Raises `ConfigError` if `settings` cannot be used."""
        if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "python_multipart"))):
            raise ConfigError('The console needs its extra: pip install "lensfr[console]"')
        token = get_door_token(home)
        with _create_listener(settings, token) as listener:
            host = settings.listen.rpartition(":")[0]
            port = listener.getsockname()[1]
            self.url = f"{'https' if settings.certificate else 'http'}://{host}:{port}"
            arguments = {
                "home": str(home.path),
                "is_simulated": is_simulated,
                "settings": asdict(settings),
                "socket": listener.fileno(),
            }
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "lensfr.device.console.server"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                process_group=0,  # Ctrl-C reaches only the daemon, which then kills this child
            )
        assert self._process.stdin
        self._process.stdin.write(json.dumps(arguments).encode() + b"\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def get_fault(self) -> str | None:
        has_exited = self._process.poll() is not None
        return "It has stopped. Run: sudo systemctl restart lensfr" if has_exited else None


def _create_listener(settings: ConsoleSettings, token: str) -> socket.socket:
    host, _, port = settings.listen.rpartition(":")
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    except ValueError as error:
        raise ConfigError(f"The console cannot listen on {host!r}. Give an IP address.") from error
    if not address.is_loopback and not settings.certificate:
        raise ConfigError(
            f"The console needs TLS to listen on {host}. Set certificate and key under [console] "
            "in config.toml, or listen on 127.0.0.1."
        )
    if not address.is_loopback and len(token) < _MIN_TOKEN_LENGTH:
        raise ConfigError(
            f"Beyond loopback, LENSFR_TOKEN needs {_MIN_TOKEN_LENGTH} characters or more."
        )
    try:
        if settings.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(settings.certificate, settings.key, password="")
    except OSError as error:
        raise ConfigError(
            f"console.certificate and console.key cannot be used: {describe_error(error)} Give a "
            "matching pair of PEM files, without a password, that the service may read."
        ) from error
    try:
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        return socket.create_server((str(address), int(port)), family=family)
    except (OSError, OverflowError) as error:
        raise AddressError(
            f"The console cannot listen on {settings.listen}: {describe_error(error)} Check the "
            "network, or choose another address."
        ) from error
