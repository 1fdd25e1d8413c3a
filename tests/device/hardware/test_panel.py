"""Tests the OSDP reader against libosdp's control panel, over a pty."""

import os
import select
import tty
from contextlib import closing, suppress

import osdp
import pytest

from lensfr.device.hardware.wiegand import encode_wiegand
from lensfr.device.storage.config_file import read_config
from lensfr.errors import LockError
from testbed.hardware import BUZZER, GREEN, RED, wait_until
from tests.support.daemon import grant_access, run_lock_side

KEY = bytes(range(16))


class FakePanel(osdp.Channel):
    """A control panel and its serial line. Bytes sent in a disabled direction are lost."""

    def __init__(self):
        self.reports = []
        self.can_receive = True
        self.can_send = True
        self.reply_count = 0
        self._is_awaiting_reply = False
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.port = os.ttyname(self._slave)
        self.cards = []
        self._panel = None

    def start_polling(self, key=KEY):
        """Start a new panel, because libosdp waits minutes before it retries an offline reader."""
        self.stop_polling()
        info = osdp.PDInfo(1, self, key)
        self._panel = osdp.ControlPanel([info], osdp.LogLevel.Emergency, self._on_event)
        self._panel.start()

    def connect_securely(self):
        self.start_polling()
        assert self._panel.sc_wait(1, 30)
        self.wait_for_replies(2)

    def wait_for_replies(self, count):
        """Wait until the reader has answered `count` more commands."""
        expected_count = self.reply_count + count
        wait_until(lambda: self.reply_count >= expected_count)

    def has_secure_channel(self):
        return self._panel.is_sc_active(1)

    def send_command(self, command):
        """Send `command`, and return whether the reader accepted it."""
        statuses = []
        self._panel.set_command_completion_handler(
            lambda *arguments: statuses.append(arguments[-1])
        )
        self._panel.submit_command(1, command)
        return wait_until(lambda: statuses) == [osdp.CompletionStatus.Ok]

    def stop_polling(self):
        if self._panel:
            self._panel.teardown()
            self._panel = None

    def close(self):
        self.stop_polling()
        os.close(self._master)
        os.close(self._slave)

    def read(self, max_bytes):
        with suppress(BlockingIOError):
            data = os.read(self._master, max_bytes)
            if self.can_receive:
                if self._is_awaiting_reply:
                    self._is_awaiting_reply = False
                    self.reply_count += 1
                return data
        return b""

    def write(self, buf):
        self._is_awaiting_reply = True
        return os.write(self._master, buf) if self.can_send else len(buf)

    def flush(self):
        pass

    def _on_event(self, _, event):
        if isinstance(event, osdp.events.CardRead):
            self.cards.append((event.bits, event.data.hex()))
        elif isinstance(event, osdp.events.Status):
            self.reports.append(event.report)
        return 0


@pytest.fixture
def panel():
    with closing(FakePanel()) as fake_panel:
        yield fake_panel


@pytest.fixture
def reader_daemon(panel, pins, tmp_path):
    settings = {
        "lock": {"kind": "osdp", "port": panel.port, "key": KEY.hex()},
        "signals": {"red_pin": RED, "green_pin": GREEN, "buzzer_pin": BUZZER},
        "tamper": {"pin": 26, "normally": "open"},
    }
    with run_lock_side(tmp_path / "home", **settings) as daemon:
        yield daemon


def test_wiegand_each_format_has_parity_bits_and_size_limit():
    assert encode_wiegand(1, 26, 1) == "1" + "00000001" + "0000000000000001" + "0"
    assert encode_wiegand(0xFFFF0001, 34, None) == "0" + "1" * 16 + "0" * 15 + "1" + "0"
    assert encode_wiegand(1 << 17, 37, 0) == "1" + "0" * 17 + "1" + "0" * 17 + "0"
    for card, facility in ((1 << 16, 1), (1, 256), (1 << 24, None)):
        with pytest.raises(LockError, match="too large"):
            encode_wiegand(card, 26, facility)


def test_osdp_reader_recognised_person_sends_card_number(
    enrolled_cli, panel, fake_camera, frames, spawn_lensfr
):
    lock = f'kind = "osdp"\nport = "{panel.port}"\nkey = "{KEY.hex()}"\nfacility = 1'
    enrolled_cli.write_config(f'liveness = "off"\n[lock]\n{lock}')
    enrolled_cli.run("enroll", "Grace", frames.stranger)
    enrolled_cli.run("people", "card", "Ada", "1")
    fake_camera.set(scene=frames.nobody)
    daemon = spawn_lensfr(enrolled_cli.home, "run", "--json")
    daemon.wait_for_event("started")
    panel.connect_securely()
    fake_camera.set(scene=frames.stranger)
    assert "no card number" in daemon.wait_for_event("not_opened")["reason"]
    fake_camera.set(scene=frames.member_again)
    assert wait_until(lambda: panel.cards) == [(26, "80800080")]
    assert "cannot let Grace in" in enrolled_cli.run("status").stdout
    daemon.popen.terminate()
    assert daemon.finish()[0] == 0
    assert len(daemon.get_events("not_opened")) == 1


@pytest.mark.parametrize(
    "direction", ["can_send", "can_receive"], ids=["to the reader", "to the panel"]
)
def test_osdp_reader_line_cut_never_delivers_card_late(reader_daemon, panel, direction):
    panel.connect_securely()
    setattr(panel, direction, False)
    with pytest.raises(LockError, match="in time"):
        grant_access(reader_daemon, 5)
    setattr(panel, direction, True)
    # A late card could arrive only in the old session, so wait until that has ended.
    reply_count = panel.reply_count
    wait_until(lambda: not panel.has_secure_channel() or panel.reply_count > reply_count + 5)
    panel.connect_securely()
    grant_access(reader_daemon, 6)
    assert wait_until(lambda: panel.cards) == [(26, "00000340")]


@pytest.mark.parametrize("key", [None, bytes(16)], ids=["plain", "another key"])
def test_osdp_reader_panel_without_key_sends_no_card(reader_daemon, panel, key):
    panel.start_polling(key)
    panel.wait_for_replies(3)  # identity, capabilities, then a poll or the failing handshake
    with pytest.raises(LockError, match="secure channel"):
        grant_access(reader_daemon, 5)
    assert panel.cards == []
    # If card 5 had been sent or queued, it would arrive before card 6.
    panel.connect_securely()
    grant_access(reader_daemon, 6)
    assert wait_until(lambda: panel.cards) == [(26, "00000340")]


def test_osdp_reader_panel_commands_drive_indicators_and_report_tamper(reader_daemon, panel, pins):
    def read_indicator_levels():
        return [pins.read_level(pin) for pin in (RED, GREEN, BUZZER)]

    commands = osdp.commands
    colour = osdp.LEDColor
    panel.connect_securely()
    red = commands.PermanentLEDParams(on_color=colour.Red, on_count=1)
    assert panel.send_command(commands.LED(permanent=red))
    wait_until(lambda: read_indicator_levels() == [1, 0, 0])
    green = commands.TemporaryLEDParams(on_color=colour.Green, on_count=1, timer_count=5)
    assert panel.send_command(commands.LED(temporary=green))
    assert panel.send_command(commands.Buzzer(on_count=3, off_count=3, rep_count=2))
    wait_until(lambda: len(pins.read_history(BUZZER)) == 5 and read_indicator_levels() == [1, 0, 0])
    assert [level for _, level in pins.read_history(GREEN)] == [0, 1, 0]

    assert panel.send_command(commands.Status(type=osdp.StatusReportType.Local))
    pins.set_contact(26, True)
    wait_until(lambda: panel.reports == [b"\0\0", b"\1\0"])
    assert not panel.send_command(commands.Keyset(data=bytes(range(1, 17))))


def test_pair_command_panel_sets_key_only_while_pairing(empty_home_cli, panel, spawn_lensfr):
    empty_home_cli.write_config(f'# mine\n[lock]\nkind = "osdp"\nport = "{panel.port}"\n')
    assert "No panel set a key" in empty_home_cli.run_expecting_failure("pair", "--seconds", 1)
    assert "lensfr pair" in empty_home_cli.run_expecting_failure("run")
    pairing = spawn_lensfr(empty_home_cli.home, "pair")
    assert select.select([pairing.popen.stderr], [], [], 30)[0], "no prompt within 30 s"
    assert "Waiting" in pairing.popen.stderr.readline()
    panel.start_polling()
    assert pairing.finish()[0] == 0
    assert "connected with its new key" in pairing.printed
    assert read_config(empty_home_cli.home / "config.toml").lock.key == KEY.hex()
    assert (empty_home_cli.home / "config.toml").read_text().startswith("# mine")
    assert empty_home_cli.json("events")[-1]["event"] == "paired"
    assert "panel controls the lock" in empty_home_cli.run_expecting_failure("unlock")
