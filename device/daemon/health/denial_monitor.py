"""Reports the fault "visits" after a run of denials in which no face was recognised."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from lensfr.device.audit.event import Event


class _DenialRule(NamedTuple):
    reasons: tuple[str, ...]
    min_count: int
    description: str


_OPTICS_HINT = "Clean the camera's window. If the mask has moved, calibrate again."
# Passers-by cause poor images and visitors are unknown, so those denial reasons need longer runs
# before they count as a fault.
_RULES = (
    _DenialRule(
        ("no_answer_to_lights", "wrong_answer_to_lights", "not_live"),
        3,
        "failed the liveness check. Test the lamps with `lensfr check-lights`, and shade the "
        "doorway. If they pass, someone may be trying a photo.",
    ),
    _DenialRule(
        ("unknown", "ambiguous"),
        5,
        f"matched nobody. If members were among them, the pictures are poor. {_OPTICS_HINT}",
    ),
    _DenialRule(("poor_quality",), 10, f"gave too poor a picture. {_OPTICS_HINT}"),
)


class DenialMonitor:
    def __init__(self, set_fault: Callable[[str, str | None], None]) -> None:
        self._set_fault = set_fault
        self._counts: Counter[str | None] = Counter()  # by reason, since the last recognition

    def record_decision(self, event: Event) -> None:
        # A match shows that the camera works, even if an access rule then denies the person.
        if event.name and event.score is not None:
            self._counts.clear()
            self._set_fault("visits", None)
        elif event.event == "denied":
            self._counts[event.reason] += 1
            self._report_run()

    def _report_run(self) -> None:
        for rule in _RULES:
            if (count := sum(self._counts[reason] for reason in rule.reasons)) >= rule.min_count:
                prefix = f"Since a face was last recognised, {count} visits"
                self._set_fault("visits", f"{prefix} {rule.description}")
                return
