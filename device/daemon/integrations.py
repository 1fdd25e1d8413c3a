"""Starts the console and the MQTT client, if the owner has configured them."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lensfr.device.daemon.service import Daemon
from lensfr.device.door.commands import DoorCommand
from lensfr.device.integrations.console import ConsoleProcess
from lensfr.device.storage.config import ConsoleSettings, MqttSettings
from lensfr.device.storage.config_file import override_console_address
from lensfr.device.storage.home import Home
from lensfr.device.storage.tokens import get_door_token, get_environment_token
from lensfr.errors import AddressError, ConfigError, LensfrError

_log = logging.getLogger(__name__)


@contextmanager
def run_integrations(daemon: Daemon, console_home: Home, listen: str | None) -> Iterator[None]:
    """Run the integrations during the block.

    `listen` overrides the console's configured address.
    """
    config = daemon.config
    daemon.integration_checks.clear()
    with ExitStack() as stack:
        if listen:
            settings = override_console_address(listen, config.console)
            _start_console(daemon, console_home, settings, stack)
        elif config.console:
            with _tolerate_failure(daemon, "console"):
                _start_console(daemon, console_home, config.console, stack)
        if config.mqtt:
            with _tolerate_failure(daemon, "mqtt"):
                _start_mqtt(daemon, config.mqtt, stack)
        yield


@contextmanager
def _tolerate_failure(daemon: Daemon, name: str) -> Iterator[None]:
    """Report an integration's `ConfigError` as its fault, if exiting would do harm.

    An exit would disable the door's inputs, and a network that is down at boot must not keep
    everyone out.
    """
    try:
        yield
    except ConfigError as error:
        if not (daemon.config.inputs or isinstance(error, AddressError)):
            raise
        message = f"{error} Then run: sudo systemctl restart lensfr"
        daemon.integration_checks[name] = lambda: message
        _log.warning("%s", message)


def _start_console(daemon: Daemon, home: Home, settings: ConsoleSettings, stack: ExitStack) -> None:
    is_simulated = daemon.home.is_simulated
    console = stack.enter_context(ConsoleProcess(home, settings, is_simulated))
    daemon.integration_checks["console"] = console.get_fault
    _log.info("The console is at %s", console.url)
    if not get_environment_token() and (is_simulated or sys.stderr.isatty()):
        print(
            f"The token is {get_door_token(home)}", file=sys.stderr, flush=True
        )  # printed, so that no log stores the token
    else:
        _log.info("`lensfr token` shows the token.")


def _start_mqtt(daemon: Daemon, settings: MqttSettings, stack: ExitStack) -> None:
    try:
        from lensfr.device.integrations.home_assistant import HomeAssistantClient
    except ImportError as error:
        raise ConfigError('[mqtt] needs its extra: pip install "lensfr[mqtt]"') from error
    lock_service = daemon.lock_service

    def unlock_door(age_seconds: float) -> None:
        try:
            if not lock_service.state.clock_is_trusted:
                raise LensfrError("The clock is not synchronised, so its age is unknown.")
            sent_at = time.monotonic() - age_seconds
            lock_service.execute_command(DoorCommand("unlock"), "mqtt", sent_at)
        except LensfrError as error:
            _log.warning("A command to unlock was refused. %s", error)

    client = stack.enter_context(HomeAssistantClient(settings, daemon.config, unlock_door))
    daemon.decision_subscribers.append(client.publish_decision)
    stack.callback(daemon.decision_subscribers.remove, client.publish_decision)
    client.publish_state(lock_service.state)
    lock_service.subscribers.append(client.publish_state)
    stack.callback(lock_service.subscribers.remove, client.publish_state)
    daemon.integration_checks["mqtt"] = lambda: client.fault
