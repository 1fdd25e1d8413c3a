"""Hashes that recognise an erased person's name under another spelling."""

import hashlib
import re
from itertools import permutations

from lensfr.device.gallery.names import split_search_words

_MAX_PERMUTED_WORDS = 5
_HASH_LENGTH = 12


def hash_spelling(name: str) -> str:
    """Return a hash of the letters of `name`, without accents, digits, punctuation or spaces."""
    return _hash_letters("".join(split_into_words(name)) or name)


def hash_word_orders(words: list[str]) -> set[str]:
    """Return what `hash_spelling` gives for `words` in each order in which they may be written."""
    if len(words) <= _MAX_PERMUTED_WORDS:
        orders = [list(order) for order in permutations(words)]
    else:
        orders = [words[index:] + words[:index] for index in range(len(words))]
    return {_hash_letters("".join(order)) for order in orders if order}


def split_into_words(name: str) -> list[str]:
    """Return the words of `name` in lower case, without accents, digits or punctuation."""
    return [
        word
        for word in split_search_words(re.sub(r"\d+", " ", name))
        if any(map(str.isalpha, word))
    ]


def _hash_letters(letters: str) -> str:
    return hashlib.sha256(f"letters {letters}".encode()).hexdigest()[:_HASH_LENGTH]
