import fcntl
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lensfr.device.hardware.readers import EvdevReader, WiegandReader, monitor_readers
from lensfr.device.hardware.wiegand import decode_card, encode_wiegand
from lensfr.device.storage.config import ReaderSettings
from lensfr.errors import ReaderError
from testbed.hardware import wait_until
from tests.support.readers import (
    D0_PIN,
    D1_PIN,
    TOP_ROW_CODES,
    FakeEvdevDevice,
    FakeWiegandReader,
)


@pytest.fixture
def device(tmp_path):
    with closing(FakeEvdevDevice(tmp_path / "event-kbd")) as fake:
        yield fake


@pytest.fixture
def ioctl_requests(monkeypatch):
    requests = []
    monkeypatch.setattr(fcntl, "ioctl", lambda _, request, value: requests.append(request))
    return requests


def read_all(reader):
    credentials = [item for _ in range(5) for item in reader.read_credentials(0)]
    return [(credential.kind, credential.digits) for credential in credentials]


def test_decode_card_h10301_frame_returns_number():
    bits = "1" + "00000001" + "0000000000000001" + "0"  # facility 1, card 1
    assert decode_card(bits, facility=1) == 1
    assert decode_card(bits, facility=None) == 65537
    assert decode_card(bits, facility=2) == 0


@given(st.integers(1, 65535), st.sampled_from([26, 34, 37]), st.integers(0, 25))
def test_decode_card_one_flipped_bit_returns_none(card, length, index):
    bits = encode_wiegand(card, length, 42)
    assert decode_card(bits, 42) == card
    assert decode_card(f"{bits[:index]}{1 - int(bits[index])}{bits[index + 1 :]}", 42) is None


@pytest.mark.parametrize("bit_count", [4, 8])
def test_wiegand_reader_keys_cards_and_noise_yields_credentials(pins, bit_count):
    fake = FakeWiegandReader(pins)
    with closing(WiegandReader(D0_PIN, D1_PIN, None)) as reader:
        fake.type_keys("9*120", bit_count)
        fake.send_frames("1", "1111", "00010001", "1" * 90)
        fake.type_keys("3##", bit_count)
        fake.present_card(45678)
        assert read_all(reader) == [("pin", "1203"), ("card", "45678")]


def test_evdev_reader_typed_digits_yields_configured_kind(device, ioctl_requests):
    with closing(EvdevReader(str(device.path), "card")) as reader:
        device.type_keys("0012345678#12A4#", TOP_ROW_CODES)
        assert read_all(reader) == [("card", "0012345678"), ("card", "12?4")]
    assert 0x40044590 in ioctl_requests  # EVIOCGRAB


def test_evdev_reader_pause_discards_earlier_digits(device, ioctl_requests):
    with closing(EvdevReader(str(device.path), "pin")) as reader:
        device.type_keys("99", at=time.monotonic() - 6)
        device.type_keys("507193#")
        assert read_all(reader) == [("pin", "507193")]


def test_evdev_reader_not_an_input_device_raises(device):
    with pytest.raises(ReaderError, match="event-kbd"):
        EvdevReader(str(device.path), "pin")


def test_monitor_readers_device_plugged_in_later_recovers(tmp_path, ioctl_requests):
    path = tmp_path / "keypad"
    credentials = []
    faults = []
    with monitor_readers(
        ReaderSettings(keypad_device=str(path)), credentials.append, faults.append
    ):
        wait_until(lambda: faults)
        assert "No such file" in faults[0]
        with closing(FakeEvdevDevice(path)) as fake:
            wait_until(lambda: faults[-1] is None)
            fake.type_keys("507193#")
            wait_until(lambda: credentials)
    assert credentials[0].digits == "507193"
    assert "507193" not in repr(credentials)
