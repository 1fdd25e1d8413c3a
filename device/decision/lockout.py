"""Limits the rate of attempts after failed visits, and tightens liveness after an attack."""

LOCKOUT_THRESHOLD = 3  # consecutive failed visits
_MIN_LOCKOUT_SECONDS = 5.0  # doubles with each further failure
_MAX_LOCKOUT_SECONDS = 60.0
_FAILURE_RESET_SECONDS = 300.0
# After a detected replay attack, liveness needs this much more evidence for
# `_EXTRA_EVIDENCE_SECONDS`.
_EXTRA_EVIDENCE_BITS = 6
_EXTRA_EVIDENCE_SECONDS = 24 * 3600.0


class Lockout:
    """Every `now` is a monotonic time in seconds."""

    def __init__(self) -> None:
        self._failure_count = 0
        self._last_failure_at = 0.0
        self._extra_evidence_until = 0.0

    def record_failure(self, now: float, is_attack: bool) -> None:
        if now - self._last_failure_at >= _FAILURE_RESET_SECONDS:
            self._failure_count = 0
        self._failure_count += 1
        self._last_failure_at = now
        if is_attack:
            self._extra_evidence_until = now + _EXTRA_EVIDENCE_SECONDS

    def record_success(self) -> None:
        self._failure_count = 0

    def compute_remaining_seconds(self, now: float) -> float:
        if self._failure_count < LOCKOUT_THRESHOLD:
            return 0.0
        doubling_count = min(self._failure_count - LOCKOUT_THRESHOLD, 10)
        duration = min(_MAX_LOCKOUT_SECONDS, _MIN_LOCKOUT_SECONDS * 2.0**doubling_count)
        return max(0.0, self._last_failure_at + duration - now)

    def get_extra_evidence_bits(self, now: float) -> int:
        return _EXTRA_EVIDENCE_BITS if now < self._extra_evidence_until else 0
