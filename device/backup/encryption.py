"""Encrypts and decrypts backups in the age format (https://age-encryption.org/v1)."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from lensfr.errors import LensfrError

_HEADERS = (b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE-----")
_MAX_IDENTITY_BYTES = 1 << 16
_SECRET_KEY_PATTERN = re.compile(r"AGE-SECRET-KEY-1[0-9A-Z]+")


def parse_recipients(public_keys: Sequence[str]) -> list[Any]:
    """Return pyrage's recipients. No error quotes a key, which could be the secret one."""
    if not public_keys:
        return []
    pyrage = _import_pyrage()
    try:
        return [pyrage.x25519.Recipient.from_str(key.strip()) for key in public_keys]
    except pyrage.RecipientError:
        raise LensfrError(
            "A key to encrypt to is not a public key of age, which starts with age1. "
            "`age-keygen -y KEY_FILE` prints it."
        ) from None


@contextmanager
def encrypt_output(output: BinaryIO, recipients: list[Any], directory: Path) -> Iterator[BinaryIO]:
    """Yield an unlinked file in `directory`, which is encrypted into `output` after the block."""
    pyrage = _import_pyrage()
    with tempfile.TemporaryFile(dir=directory) as plaintext:
        yield plaintext
        plaintext.seek(0)
        try:
            pyrage.encrypt_io(plaintext, output, recipients)
        except pyrage.EncryptError as error:
            raise OSError(f"Writing failed ({error}). The disk may be full.") from error


@contextmanager
def open_backup(source: Path, identity_path: Path | None, directory: Path) -> Iterator[BinaryIO]:
    """Yield the zip file in `source`. An encrypted one is decrypted and authenticated first."""
    with source.open("rb") as file:
        is_encrypted = file.read(max(map(len, _HEADERS))).startswith(_HEADERS)
        file.seek(0)
        if not is_encrypted:
            yield file
            return
        if identity_path is None:
            raise LensfrError(f"{source} is encrypted. Give its key file with --identity.")
        pyrage = _import_pyrage()
        identities = _read_identities(identity_path)
        with tempfile.TemporaryFile(dir=directory) as plaintext:
            try:
                pyrage.decrypt_io(file, plaintext, identities)
            except (pyrage.DecryptError, OSError) as error:
                raise LensfrError(
                    f"{source} cannot be decrypted ({error}). Check that {identity_path} is its "
                    "key, that the file is complete, and that the disk has space."
                ) from error
            plaintext.seek(0)
            yield plaintext


def _read_identities(path: Path) -> list[Any]:
    pyrage = _import_pyrage()
    with path.open("rb") as file:
        # Without its NUL bytes, the UTF-16 that PowerShell's redirection writes is ASCII.
        text = file.read(_MAX_IDENTITY_BYTES).replace(b"\0", b"").decode(errors="replace")
    try:
        identities = list(map(pyrage.x25519.Identity.from_str, _SECRET_KEY_PATTERN.findall(text)))
    except pyrage.IdentityError:
        identities = []
    if not identities:
        raise LensfrError(f"{path} has no valid AGE-SECRET-KEY line. Give age-keygen's key file.")
    return identities


def _import_pyrage() -> Any:
    try:
        import pyrage
    except ImportError as error:
        raise LensfrError(
            'An encrypted backup needs its extra: pip install "lensfr[encryption]"'
        ) from error
    return pyrage
