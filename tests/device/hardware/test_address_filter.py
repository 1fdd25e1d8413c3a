import random

import pytest

from lensfr.device.hardware.osdp.address_filter import AddressFilter


def encode_packet(address, payload):
    length = (7 + len(payload)).to_bytes(2, "little")
    return bytes([0xFF, 0x53, address]) + length + b"\x05" + payload + b"\xab\xcd"


@pytest.mark.parametrize("address", [0, 1, 10, ord("-"), ord("]"), ord("^"), 0x53, 126])
def test_address_filter_busy_bus_in_random_chunks_keeps_only_own_commands(address):
    rng = random.Random(address)
    addresses = [rng.choice([address, address | 0x80, 5, 0x85, 0x7F]) for _ in range(200)]
    packets = [encode_packet(target, rng.randbytes(rng.randint(1, 300))) for target in addresses]
    traffic = b"".join(packets)
    address_filter = AddressFilter(address)
    extracted = b""
    while traffic:
        size = rng.randint(1, 40)
        extracted += address_filter.extract_packets(traffic[:size])
        traffic = traffic[size:]
    assert extracted == b"".join(packet for packet in packets if packet[2] in (address, 0x7F))


def test_address_filter_truncated_packet_does_not_delay_the_next():
    address_filter = AddressFilter(1)
    assert address_filter.extract_packets(encode_packet(1, bytes(900))[:20]) == b""
    poll = encode_packet(1, b"\x60")
    assert address_filter.extract_packets(poll) == poll
