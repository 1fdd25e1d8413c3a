"""Parses the yes-or-no cells of a roster, including the employment statuses that HR uses."""

import re

from lensfr.device.gallery.names import compute_name_key
from lensfr.errors import LensfrError

_YES = ("yes", "y", "true", "1")
_NO = ("no", "n", "false", "0")
_ACTIVE = ("active", "enabled", "employed", "current")
_INACTIVE = ("inactive", "disabled")
_CONSENTING = ("given", "granted", "agreed", "consented", "signed")
_NEGATIONS = ("not ", "non ", "never ", "no longer ")
# One of these anywhere in a cell revokes access, as in "Terminated - voluntary".
_REVOKING_WORDS = re.compile(
    r"\b(?:inactive|disabled|deactivated|blocked|barred|banned|revoked|suspend(?:ed)?|suspension"
    r"|terminat(?:ed?|ion)|termed|leaver|left|resigned|resignation|quit|retired|retiree|dismissed"
    r"|fired|discharged|redundant|redundancy|laid off|separated|departed|exited|off ?boarded"
    r"|former|ex|alumn(?:i|us|a)|ended|expired|cancell?ed|archived|deleted|deceased|withdrawn"
    r"|declined|refused|furlough(?:ed)?|garden(?:ing)? leave"
    r"|removed|locked|lapsed|sacked|expelled|graduated"
    r"|(?:not|non|no longer) (?:active|enabled|employed|current))\b"
)


def parse_enabled(text: str) -> bool:
    """Return whether a cell under "enabled" or "status" admits the person."""
    return _parse_answer(text, admitting=(*_YES, *_ACTIVE), revoking=_NO)


def parse_not_disabled(text: str) -> bool:
    """Return whether a cell under "disabled" admits the person."""
    return _parse_answer(text, admitting=_NO, revoking=_YES)


def parse_consent(text: str) -> bool:
    """Return whether a cell under "consent" allows the person's face to be stored."""
    return _parse_answer(text, admitting=(*_YES, *_CONSENTING), revoking=_NO)


def is_leaver_status(text: str) -> bool:
    """Return whether `text` says that a person has left or is barred, not merely disabled."""
    return text.lower() not in _INACTIVE and _has_revoking_word(text)


def _has_revoking_word(text: str) -> bool:
    words = " ".join(re.split(r"[\W_]+", text.lower()))
    match = _REVOKING_WORDS.search(words)
    return match is not None and not words[: match.start()].endswith(_NEGATIONS)


def _parse_answer(text: str, admitting: tuple[str, ...], revoking: tuple[str, ...]) -> bool:
    answer = compute_name_key(text).rstrip(".")
    if answer in admitting:
        return True
    if answer in revoking or _has_revoking_word(answer):
        return False
    raise LensfrError(f"{text[:40]!r} does not say whether they may come in. Write yes or no.")
