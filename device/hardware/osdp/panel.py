"""Sends a recognised person's card number to the control panel, which operates the lock."""

import math
import time
from functools import partial

import osdp

from lensfr.device.hardware.osdp.channel import SerialChannel, create_peripheral_device
from lensfr.device.hardware.osdp.commands import encode_local_status, handle_panel_command
from lensfr.device.hardware.patterns import ReaderState
from lensfr.device.hardware.wiegand import encode_wiegand
from lensfr.device.storage.config import LockSettings
from lensfr.errors import LockError, RefusedError

_DELIVERY_TIMEOUT_SECONDS = 1.8  # a later delivery would unlock for someone who has left
_CONNECT_TIMEOUT_SECONDS = 10.0
_OFFLINE_MESSAGE = (
    "The panel has no secure channel. Check the OSDP line, and the address, baud and key."
)


class PanelReader:
    def __init__(self, settings: LockSettings, state: ReaderState) -> None:
        assert settings.port
        self._line = SerialChannel(settings.port, settings.baud, settings.address)
        self._settings = settings
        self._state = state
        self._card_reply_index: int | None = None
        self._last_secure_time = time.monotonic()
        self._reported_tamper = False
        flags = [osdp.LibFlag.EnforceSecure]
        self._device = create_peripheral_device(
            self._line, settings, flags, partial(handle_panel_command, state)
        )
        self._device.set_event_completion_handler(self._handle_completion)
        self._device.start()

    def unlock_momentarily(self, seconds: float, card: int | None) -> None:
        bits = encode_wiegand(card, self._settings.card_bits, self._settings.facility)
        if not self._device.is_sc_active():
            raise RefusedError(_OFFLINE_MESSAGE)
        byte_count = math.ceil(len(bits) / 8)
        data = int(bits.ljust(8 * byte_count, "0"), 2).to_bytes(byte_count)
        self._card_reply_index = None
        deadline = time.monotonic() + _DELIVERY_TIMEOUT_SECONDS
        self._device.submit_event(osdp.events.CardRead(data=data, bits=len(bits)))
        # The panel acknowledges the card read by sending its next command.
        while self._card_reply_index is None or self._line.reply_count <= self._card_reply_index:
            if time.monotonic() > deadline:
                # The caller closes the session, so that no retransmission delivers the read.
                raise LockError("The panel did not take the card in time. Check the OSDP line.")
            time.sleep(0.01)
        # The panel's next command restarted the secure session.
        if not self._device.is_sc_active():
            raise LockError(_OFFLINE_MESSAGE)

    def hold_unlocked(self, latched: bool) -> None:
        """Do nothing, since only the panel can hold the lock open."""

    def lock(self) -> None:
        """Do nothing, since the panel relocks the door."""

    def check_connection(self) -> None:
        while self._device.get_command(timeout=-1):  # drain libosdp's unbounded queue
            pass
        if self._line.failure:
            raise LockError(
                f"{self._settings.port} failed ({self._line.failure}). Check the adapter."
            )
        if self._device.is_sc_active():
            self._last_secure_time = time.monotonic()
            self._report_tamper()
        elif time.monotonic() - self._last_secure_time > _CONNECT_TIMEOUT_SECONDS:
            raise RefusedError(_OFFLINE_MESSAGE)

    def close(self) -> None:
        self._device.teardown()
        self._line.close()

    def _report_tamper(self) -> None:
        if self._reported_tamper != self._state.is_tampered:
            self._reported_tamper = self._state.is_tampered
            report = encode_local_status(self._state)
            local = osdp.StatusReportType.Local
            self._device.submit_event(osdp.events.Status(type=local, report=report))

    def _handle_completion(self, event: object, status: osdp.CompletionStatus) -> None:
        if isinstance(event, osdp.events.CardRead) and status == osdp.CompletionStatus.Ok:
            self._card_reply_index = self._line.reply_count
