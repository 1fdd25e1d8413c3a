"""Validates, normalises and compares names."""

import re
import unicodedata
from collections.abc import Iterable

from lensfr.errors import GalleryError

_MAX_NAME_LENGTH = 200
# Control, format, surrogate and line-break characters could forge a log line or disguise a name.
_FORBIDDEN_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_JOINERS = "\u200c\u200d"  # invisible, but Persian, Indic scripts and emoji need them
_MODIFIER_APOSTROPHE = "\u02bc"  # Unicode classes it as a letter
_MIN_SPELLING_SIMILARITY = 0.92  # one typing error in a name of about twelve letters
# ASCII spellings of the letters that Unicode does not decompose into a base letter and an accent.
_TRANSLITERATIONS = str.maketrans(
    dict(zip("øłđðħıæœþ", [*"olddhi", "ae", "oe", "th"], strict=True))
)


def clean_name(text: str) -> str:
    """Return `text` in NFC with single spaces, or raise if it cannot be a name."""
    name = unicodedata.normalize("NFC", text).strip()
    if len(name) > _MAX_NAME_LENGTH:
        raise GalleryError(f"A name may have {_MAX_NAME_LENGTH} characters. Shorten it.")
    for character in name:
        if unicodedata.category(character) in _FORBIDDEN_CATEGORIES and character not in _JOINERS:
            raise GalleryError(
                f"The name has an invisible or control character (U+{ord(character):04X}). "
                "Type it again without that."
            )
    if not compute_name_key(name):
        raise GalleryError("The name is empty. Give the person's name.")
    return " ".join(name.split())


def compute_name_key(name: str) -> str:
    """Return the key by which names are compared. It ignores letter case, width and spacing."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    return " ".join(folded.translate(dict.fromkeys(map(ord, _JOINERS))).split())


def compute_file_name_key(name: str) -> str:
    """Return the key of a name that may come from a file name, with underscores for spaces."""
    return compute_name_key(name.replace("_", " "))


def build_search_text(text: str) -> str:
    """Return the searchable form of `text`: its words without accents or punctuation."""
    letters = unicodedata.normalize("NFKD", compute_name_key(text)).translate(_TRANSLITERATIONS)
    plain = "".join(filter(_is_searchable, letters))
    return " ".join(plain.split()) or compute_name_key(text)


def split_search_words(query: str) -> list[str]:
    """Return the words of `query`, each of which must occur in a matching text."""
    return build_search_text(
        re.sub(r"(?<=\w)[-,._/]+(?=\w)", " ", query[:_MAX_NAME_LENGTH])
    ).split()


def filter_by_search(texts: Iterable[str], query: str) -> list[str]:
    """Return the `texts` that contain every word of `query`."""
    words = split_search_words(query)
    search_texts = {text: build_search_text(text) for text in texts}
    return [text for text, plain in search_texts.items() if all(word in plain for word in words)]


def is_related_name(name: str, other_name: str) -> bool:
    """Return whether two names plausibly belong to one person.

    That holds for another spelling or word order, an added or dropped word, and a new surname
    after the same given name. Sharing only a surname does not count: relatives do that.
    """
    from difflib import SequenceMatcher

    words = _split_given_name_first(name)
    other_words = _split_given_name_first(other_name)
    if set(words) <= set(other_words) or set(other_words) <= set(words):
        return True
    similarity = SequenceMatcher(None, " ".join(words), " ".join(other_words)).ratio()
    return words[:1] == other_words[:1] or similarity >= _MIN_SPELLING_SIMILARITY


def _split_given_name_first(name: str) -> list[str]:
    surname, _, given_names = name.partition(",")  # as in "Lovelace, Ada"
    return split_search_words(f"{given_names} {surname}")


def _is_searchable(character: str) -> bool:
    if character == _MODIFIER_APOSTROPHE:
        return False
    # The vowel signs of Indic and South-East Asian scripts are marks too, but accents differ from
    # them in having a combining class.
    is_vowel_sign = unicodedata.category(character) in ("Mc", "Mn") and (
        not unicodedata.combining(character) or "VOWEL" in unicodedata.name(character, "")
    )
    return character == " " or character.isalnum() or is_vowel_sign
