"""Selects one reader's packets from the traffic on a shared OSDP bus."""

import re

_BROADCAST_ADDRESS = 0x7F
_MAX_HEADER_BYTES = 6  # an optional mark, the start byte, the address, the length and the control


class AddressFilter:
    """Discards the packets to and from other readers.

    libosdp handles one packet every 20 ms, whatever its address. On a busy bus it would fall
    behind, and reply after the panel's 200 ms timeout.
    """

    def __init__(self, address: int) -> None:
        addresses = re.escape(bytes([address, _BROADCAST_ADDRESS]))
        # The length is little-endian, from 7 to 1535, and the control byte's bits 4 to 6 are zero.
        length = rb"[\x07-\xff]\x00|.[\x01-\x05]"
        self._header_pattern = re.compile(
            rb"\xff?(\x53)[%b](%b)[\x00-\x0f\x80-\x8f]" % (addresses, length), re.DOTALL
        )
        self._pending = b""

    def extract_packets(self, received: bytes) -> bytes:
        """Return the packets for this reader that the newly `received` bytes complete."""
        self._pending += received
        packets = b""
        while header := self._header_pattern.search(self._pending):
            end = header.start(1) + int.from_bytes(header[2], "little")
            if end > len(self._pending):
                # The panel sends a second command only after it has abandoned the first.
                if not (retry := self._header_pattern.search(self._pending, header.end())):
                    self._pending = self._pending[header.start() :]
                    return packets
                self._pending = self._pending[retry.start() :]
                continue
            packets += self._pending[header.start() : end]
            self._pending = self._pending[end:]
        self._pending = self._pending[-_MAX_HEADER_BYTES:]
        return packets
