"""The list of event types, which the log's filters accept."""

import re
from pathlib import Path

import lensfr.device
from lensfr.device.audit.event import EVENT_TYPES


def test_event_types_include_both_events_of_every_reported_fault():
    components = {
        component
        for path in Path(lensfr.device.__file__).parent.rglob("*.py")
        for component in re.findall(r'set_fault\(\s*"(\w+)"', path.read_text(encoding="utf-8"))
    }
    assert {"camera", "mask"} <= components
    expected = {f"{name}_{outcome}" for name in components for outcome in ("failed", "recovered")}
    assert expected - set(EVENT_TYPES) == set()
