"""The text of a calibration report, which is stored in its PNG metadata."""

import json
from pathlib import Path
from typing import NamedTuple

import PIL.Image

_METADATA_KEY = "lensfr"
_FORMAT_VERSION = 1


class Summary(NamedTuple):
    verdict: str
    advice: list[str]
    facts: dict[str, str]

    def as_metadata(self) -> dict[str, str]:
        return {_METADATA_KEY: json.dumps({"format": _FORMAT_VERSION, **self._asdict()})}


def read_summary(report: Path) -> Summary | None:
    try:
        with PIL.Image.open(report, formats=["PNG"]) as image:
            stored = json.loads(image.info[_METADATA_KEY])
        return Summary(**stored) if stored.pop("format") == _FORMAT_VERSION else None
    except (OSError, KeyError, ValueError):
        return None
