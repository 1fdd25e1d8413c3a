"""`Installation.send_test_notification`."""

from concurrent.futures import ThreadPoolExecutor

from lensfr.api.results import Finding
from lensfr.device.integrations.notifications.address import Address, list_addresses
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.home import Home
from lensfr.errors import ConfigError, LensfrError


def send_test_notification(home: Home) -> list[Finding]:
    settings = read_config(home.config).notifications
    addresses = list_addresses(settings) if settings else []
    if not addresses:
        raise ConfigError(f"No address is set. Add urls under [notifications] in {home.config}.")
    with ThreadPoolExecutor() as pool:
        return list(pool.map(_send_test_message, addresses))


def _send_test_message(address: Address) -> Finding:
    try:
        address.send_notification("info", "Test", "This address gets the door's notifications.")
    except LensfrError as error:
        return Finding("notifications", False, str(error))
    return Finding("notifications", True, f"Sent to {address.label}.")
