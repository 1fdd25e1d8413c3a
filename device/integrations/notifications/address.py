"""Delivers a notification to one Apprise URL. A URL holds secrets, so no message quotes it."""

import logging
import socket
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from lensfr.device.integrations.notifications.messages import Severity
from lensfr.device.storage.config import NotificationSettings
from lensfr.errors import ConfigError, LensfrError

if TYPE_CHECKING:
    from apprise import Apprise


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    label: str  # the address's position in config.toml, for messages
    door_name: str
    gets_alarms: bool  # whether the address receives alarms and faults
    gets_doorbell: bool

    def check_url(self) -> None:
        """Raise `ConfigError` if the URL cannot be used. This sends nothing."""
        if not self._client:
            raise ConfigError(
                f"{self.label.capitalize()} is not a valid Apprise URL. Check its scheme, and "
                "percent-encode any of @ : / ? # & in its password."
            )

    def send_notification(self, severity: Severity, summary: str, body: str) -> None:
        """Send plain text, which Apprise escapes where needed, or raise `LensfrError`."""
        self.check_url()
        if not self._client.notify(body, f"{self.door_name}: {summary}", severity, "text"):
            # Apprise's own reason is left out, because it can quote the URL.
            raise LensfrError(
                f"Cannot deliver to {self.label}. Check the network, and the URL's host and "
                "credentials. Then run `lensfr test-notifications`."
            )

    @cached_property
    def _client(self) -> "Apprise":
        try:
            import apprise
        except ImportError as error:
            raise ConfigError(
                '[notifications] needs its extra: pip install "lensfr[notifications]"'
            ) from error
        logging.getLogger(apprise.LOGGER_NAME).propagate = False
        asset = apprise.AppriseAsset(
            app_id="lensfr",
            app_desc="lensfr",
            app_url="",
            image_url_mask="",  # otherwise a chat shows an icon from another host
            image_url_logo="",
            async_mode=False,
            # Each socket has its own timeout, and an overall timeout would need another thread.
            service_timeout=0,
        )
        client = apprise.Apprise(asset=asset)
        if service := apprise.Apprise.instantiate(self.url, asset):
            client.add(service)
        return client


def list_addresses(settings: NotificationSettings) -> list[Address]:
    door_name = settings.door_name or socket.gethostname()
    return [
        Address(
            url,
            f"address {number} of notifications.{key}",
            door_name,
            gets_alarms=key == "urls",
            gets_doorbell=key == "doorbell_urls" or settings.doorbell_urls is None,
        )
        for key, urls in (("urls", settings.urls), ("doorbell_urls", settings.doorbell_urls or []))
        for number, url in enumerate(urls, start=1)
    ]
