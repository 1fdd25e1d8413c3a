"""`Installation.daemon`: runs the service, or sends requests to the process that runs it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from lensfr.api.context import Context
from lensfr.api.controller import ControllerApi
from lensfr.device.audit.event import Event, EventType
from lensfr.device.daemon import ipc
from lensfr.device.storage.tokens import get_environment_token, hash_token, load_door_token
from lensfr.errors import ConfigError, LockError, NotRunningError


class DaemonApi:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._home = context.home

    def run(self, on_event: Callable[[Event], None], console: str | None = None) -> None:
        """Run the service on the main thread until SIGTERM or SIGINT."""
        from lensfr.device.daemon.startup import create_live_profile, run_daemon

        if self._home.restore_staging.exists():
            from lensfr.api.backups import BackupsApi

            with suppress(LockError):
                ControllerApi(self._home).lock(keep_orders=True)
            BackupsApi(self._context).finish_interrupted()
        run_daemon(create_live_profile(self._home), console, on_event)

    def token(self, new: bool = False) -> str:
        """Return the door's own console token. With `new`, replace it and end its sessions."""
        local_hash = get_environment_token() and hash_token(get_environment_token().encode())
        active_hash = next(self._query_token_hashes(), local_hash)
        if active_hash and (new or active_hash != local_hash):
            raise ConfigError(
                "The door's token is the LENSFR_TOKEN that it is started with. See or change it "
                "there."
            )
        token = get_environment_token() if active_hash else load_door_token(self._home, renew=new)
        if new:
            self._context.record_events(Event(EventType.TOKEN_CHANGED))
        return token

    def ask(
        self, command: str, timeout: float = ipc.DEFAULT_TIMEOUT_SECONDS, **details: Any
    ) -> ipc.Message:
        """Send a console request to the daemon. The reply's format is not a stable interface."""
        reply = ipc.request_reply(self._home, {"command": command, **details}, timeout)
        return {key: value for key, value in reply.items() if key != "done"}

    def _query_token_hashes(self) -> Iterator[str]:
        """Yield the hash of LENSFR_TOKEN, or "", for each running daemon, real or simulated."""
        homes = [self._home]
        if self._home.simulation.is_dir():
            homes.append(self._home.get_simulation_home())
        for home in homes:
            with suppress(NotRunningError):
                yield ipc.request_reply(home, {"command": "status"})["given_token_sha256"]
