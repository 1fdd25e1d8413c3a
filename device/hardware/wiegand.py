"""Encodes and decodes the Wiegand formats of cards and keys."""

from lensfr.errors import RefusedError

_CARD_LENGTHS = (26, 34, 37)
_KEYS = "0123456789*#"  # in the order of their codes


def encode_wiegand(card: int | None, length: int, facility: int | None) -> str:
    """Return `length` binary digits: even parity, the `facility` code, `card`, and odd parity."""
    if card is None:
        raise RefusedError("They have no card number. Give them one with `lensfr people card`.")
    payload_bits = length - 2
    card_bits = _count_card_bits(length, facility)
    number = (facility or 0) << card_bits | card
    if card >> card_bits or number >> payload_bits:
        raise RefusedError(
            f"Their card number or the facility code is too large for {length} bits. "
            "Check lock.card_bits and lock.facility."
        )
    return _add_parity(f"{number:0{payload_bits}b}")


def decode_card(bits: str, facility: int | None) -> int | None:
    """Return the card number in `bits`, or None if their length or parity is wrong.

    A card of another `facility` gives 0, which is nobody's number.
    """
    payload = bits[1:-1]
    if len(bits) not in _CARD_LENGTHS or _add_parity(payload) != bits:
        return None
    card_facility, card = divmod(int(payload, 2), 1 << _count_card_bits(len(bits), facility))
    return card if card_facility == (facility or 0) else 0


def decode_key(bits: str) -> str | None:
    """Return the key in 4 `bits`, or in 8 that begin with the complement, or else None."""
    if len(bits) not in (4, 8):
        return None
    code = int(bits[-4:], 2)
    if code >= len(_KEYS) or (len(bits) == 8 and int(bits[:4], 2) != code ^ 0b1111):
        return None
    return _KEYS[code]


def _count_card_bits(length: int, facility: int | None) -> int:
    if facility is None:
        return length - 2
    return 19 if length == 37 else 16


def _add_parity(payload: str) -> str:
    half_length = (len(payload) + 1) // 2
    even_parity = payload[:half_length].count("1") % 2
    odd_parity = 1 - payload[-half_length:].count("1") % 2
    return f"{even_parity}{payload}{odd_parity}"
