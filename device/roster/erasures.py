"""Recognises an erased person in a row or a file name.

A tombstone holds only hashes, so each plausible spelling of the name is hashed and looked up.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import date

from lensfr.device.gallery.changes import find_erasure_date
from lensfr.device.gallery.spelling import hash_word_orders, split_into_words
from lensfr.device.roster.photos import strip_counters

_MAX_WORD_COUNT = 8
_SEPARATORS = (r"[\s_,()\d]+", r"[\s_,.+()\d-]+")  # a hyphen or a dot may be part of the name
_FILE_NAME_WORDS = {"copy", "of", "img", "image", "photo", "pic", "portrait", "new", "old", "v"}


def find_row_erasure(
    erasure_dates: Mapping[str, date], name: str, staff_number: str | None
) -> date | None:
    """Return when someone with this `name` or `staff_number` was last erased, if ever."""
    dates = [find_erasure_date(erasure_dates, name, staff_number)]
    if not re.search(r"\d", name):  # in a roster, "Guest 2" is not "Guest 1"
        for words in _split_name(name):
            dates += _look_up_words(erasure_dates, words)
    return max(filter(None, dates), default=None)


def find_photo_erasure(erasure_dates: Mapping[str, date], label: str) -> date | None:
    """Return when someone whose name or staff number is in the file name `label` was erased."""
    dates = [find_erasure_date(erasure_dates, text, text) for text in strip_counters(label)]
    for all_words in _split_name(label):
        words = tuple(word for word in all_words if word.lower() not in _FILE_NAME_WORDS)
        dates += _look_up_words(erasure_dates, all_words)
        dates += _look_up_words(erasure_dates, words)
        for start in range(len(words)):
            for stop in range(start + 2, len(words) + 1):  # one word alone is too common a match
                dates += _look_up_words(erasure_dates, words[start:stop])
    return max(filter(None, dates), default=None)


def _split_name(name: str) -> set[tuple[str, ...]]:
    """Return each plausible way to split `name` into words, without its digits."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)  # splits "AdaLovelace" into two words
    splits = set()
    for text in (name, spaced_name):
        for separator in _SEPARATORS:
            words = [word.strip("-") for word in re.split(separator, text)]
            splits.add(tuple(filter(None, words))[:_MAX_WORD_COUNT])
    return splits


def _look_up_words(
    erasure_dates: Mapping[str, date], words: tuple[str, ...]
) -> Iterator[date | None]:
    """Yield the erasure date, or None, for each order of `words`."""
    for spelling_hash in hash_word_orders(split_into_words(" ".join(words))):
        yield erasure_dates.get(spelling_hash)
    # A tombstone from before gallery format 4 has only the hash of the exact name.
    for index in range(len(words)):
        yield find_erasure_date(erasure_dates, " ".join(words[index:] + words[:index]), None)
