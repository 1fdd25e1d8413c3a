"""Publishes decisions and the door's state over MQTT, with Home Assistant's discovery."""

import json
import socket
import ssl
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, Self

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.subscribeoptions import SubscribeOptions

from lensfr.device.audit.event import Event
from lensfr.device.door.state import DoorState
from lensfr.device.integrations.entities import create_entities, format_payloads
from lensfr.device.integrations.unlock_commands import UnlockCommandFilter
from lensfr.device.storage.config import Config, MqttSettings
from lensfr.errors import ConfigError, describe_error

_KEEPALIVE_SECONDS = 10
_TCP_TIMEOUT_MS = 2000  # for unacknowledged data, which TCP would otherwise deliver minutes late
_STRICT_ERROR_CODES = range(78, 95)  # OpenSSL's errors under VERIFY_X509_STRICT


class HomeAssistantClient:
    def __init__(
        self, settings: MqttSettings, config: Config, on_unlock: Callable[[float], None]
    ) -> None:
        """`on_unlock` receives the age in seconds of each valid command, if those are allowed."""
        self.fault: str | None = "Not connected yet."
        self._settings = settings
        self._topic = f"lensfr/{settings.id}"
        self._entities = create_entities(config, self._topic)
        self._commands = UnlockCommandFilter(on_unlock)
        self._payloads: dict[str, str] = {}
        self._is_rejected = False
        self._publish_mutex = threading.Lock()
        # Only MQTT 5 preserves the retain flag of a message that is delivered live.
        version = MQTTProtocolVersion["MQTTv5" if settings.allow_unlock else "MQTTv311"]
        client = Client(CallbackAPIVersion.VERSION2, f"lensfr-{settings.id}", protocol=version)
        self._client = client
        client.username_pw_set(settings.username, settings.password)
        if settings.tls:
            try:
                client.tls_set_context(ssl.create_default_context(cafile=settings.ca_file))
            except OSError as error:
                raise ConfigError(
                    f"mqtt.ca_file cannot be used: {describe_error(error)} Give a PEM file."
                ) from error
        client.will_set(f"{self._topic}/availability", "offline", retain=True)
        client.reconnect_delay_set(1, 15)
        client.suppress_exceptions = True
        client.on_socket_open = _set_tcp_timeout
        client.on_message = self._on_message
        client.on_connect = lambda _, __, ___, reason, ____: self._on_connect(reason)
        client.on_connect_fail = client.on_disconnect = self._on_connection_lost

    def __enter__(self) -> Self:
        port = self._settings.port or (8883 if self._settings.tls else 1883)
        self._client.connect_async(self._settings.host, port, _KEEPALIVE_SECONDS)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        # A clean disconnect suppresses the last will.
        message = self._client.publish(f"{self._topic}/availability", "offline", retain=True)
        with suppress(RuntimeError):
            message.wait_for_publish(1)
        self._client.disconnect()

    def publish_decision(self, event: Event) -> None:
        """Publish `event` at most once. While disconnected, it is dropped and not queued."""
        if self._client.is_connected():
            payload = event.as_json() | {
                "time": datetime.now().astimezone().isoformat("T", "seconds")
            }
            payload["event_type"] = payload.pop("event")
            self._client.publish(f"{self._topic}/event", json.dumps(payload))

    def publish_state(self, state: DoorState) -> None:
        with self._publish_mutex:
            previous = self._payloads
            self._payloads = format_payloads(state, self._entities)
            self._publish_changes(previous)

    def _publish_changes(self, previous: dict[str, str]) -> None:
        for key, payload in self._payloads.items():
            if previous.get(key) != payload and self._client.is_connected():
                self._client.publish(f"{self._topic}/{key}", payload, retain=True)

    def _on_connect(self, reason: Any) -> None:
        self._is_rejected = reason.is_failure
        if reason.is_failure:
            self.fault = f"The broker says: {reason}. Check mqtt.username and mqtt.password."
            return
        self.fault = None
        self._client.subscribe("homeassistant/status")
        if self._settings.allow_unlock:
            only_live = SubscribeOptions(
                retainAsPublished=True, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND
            )
            self._client.subscribe(f"{self._topic}/unlock", options=only_live)
        self._publish_discovery()

    def _on_connection_lost(self, *_: object) -> None:
        error = sys.exception()  # paho calls this while it handles a failure to connect
        if isinstance(error, ssl.SSLCertVerificationError):
            self._is_rejected = False
            self.fault = _describe_certificate_error(error)
        elif not self._is_rejected:
            self.fault = (
                f"No connection to {self._settings.host}. Check the broker, mqtt.port and mqtt.tls."
            )

    def _on_message(self, _: Client, __: object, message: MQTTMessage) -> None:
        if message.topic == "homeassistant/status":
            if message.payload == b"online":
                self._publish_discovery()
        elif self._settings.allow_unlock:
            self._commands.handle_message(bytes(message.payload), message.retain)

    def _publish_discovery(self) -> None:
        node = f"lensfr_{self._settings.id}"
        common_fields = {
            "availability_topic": f"{self._topic}/availability",
            "device": {"identifiers": [node], "name": self._settings.id, "model": "lensfr"},
        }
        for key, (component, fields) in self._entities.items():
            # "event" and "lock" keep the topics of release 0.1.0, which existing entities depend
            # on.
            path = node if key in ("event", "lock") else f"{node}/{key}"
            # An empty payload removes an entity that an earlier configuration had.
            entity = (
                json.dumps(fields | common_fields | {"unique_id": f"{node}_{key}"})
                if fields
                else ""
            )
            self._client.publish(f"homeassistant/{component}/{path}/config", entity, retain=True)
        with self._publish_mutex:
            self._publish_changes({})
        self._client.publish(f"{self._topic}/availability", "online", retain=True)


def _describe_certificate_error(error: ssl.SSLCertVerificationError) -> str:
    message = f"The broker's certificate was refused ({error.verify_message})."
    if error.verify_code in _STRICT_ERROR_CODES:
        return (
            f"{message} Python 3.13 and later demand extensions, such as keyUsage, that the "
            "commands in mosquitto's manual leave out. Make the authority and the broker's "
            "certificate again, as docs/integrations.md shows."
        )
    return f"{message} It must be in date, name mqtt.host, and be signed by mqtt.ca_file."


def _set_tcp_timeout(_: Client, __: object, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _TCP_TIMEOUT_MS)
