"""Generates and hashes PINs.

A PIN identifies its holder, so a door must find its hash without knowing the person. All hashes
in a gallery therefore share a salt; only a gallery that a join has merged has several.
"""

import hashlib
import secrets

PIN_LENGTH = 6  # digits in a PIN that needs a second credential
STANDALONE_PIN_LENGTH = 10  # digits in a PIN that admits a visitor by itself
SALT_LENGTH = 16  # hexadecimal digits, with which each hash begins
# Part of the stored format. One hash takes 16 MB, and about 50 ms on a PC.
_SCRYPT_COST = 2**14
_SCRYPT_BLOCK_SIZE = 8
_DIGEST_BYTES = 16


def generate_pin(length: int) -> str:
    """Return `length` random digits. The first is not 0, which a spreadsheet would drop."""
    smallest = 10 ** (length - 1)
    return str(smallest + secrets.randbelow(9 * smallest))


def generate_salt() -> str:
    return secrets.token_hex(SALT_LENGTH // 2)


def hash_pin(pin: str, salt: str) -> str:
    """Return `salt`, followed by the hexadecimal scrypt digest of `pin`."""
    digest = hashlib.scrypt(
        pin.encode(),
        salt=salt.encode(),
        n=_SCRYPT_COST,
        r=_SCRYPT_BLOCK_SIZE,
        p=1,
        dklen=_DIGEST_BYTES,
    )
    return salt + digest.hex()
