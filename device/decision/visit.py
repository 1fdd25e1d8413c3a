"""One person's time at the door: their probes, their liveness evidence and their match attempts.

    ACQUIRING ──(first tracked frame)──> MATCHING ──> GRANTED or DENIED
        ^                                    │
        └──────(another face occludes)───────┘

A visit also goes from ACQUIRING to DENIED if its face is never good enough to track. A visit that
is IGNORED, during an enrolment or because a card has admitted the person, gets no decision.
"""

from collections import deque
from enum import Enum, auto

from lensfr.arrays import Floats
from lensfr.device.decision.observation import FrameObservation
from lensfr.device.liveness.detector import MAX_FRAME_GAP_SECONDS, LivenessDetector
from lensfr.device.recognition.matcher import MAX_MATCH_ATTEMPTS
from lensfr.device.recognition.results import Verdict
from lensfr.device.recognition.thresholds import Thresholds

MATCH_TIMEOUT_SECONDS = 3.0
_LIVENESS_EXTENSION_SECONDS = 3.0  # added while the liveness evidence is still growing
# The delay between the first two match attempts. The last attempt is reserved for the timeout.
_RETRY_DELAY_SECONDS = 0.45
_PROBE_HISTORY_LENGTH = 4
_BINDING_FAILURES_PER_RESET = 3
# With fewer frames of good quality, a denial is put down to the picture and not to liveness.
_MIN_GOOD_FRAME_FRACTION = 1 / 3
_FAST_CAPTURE_SECONDS = 0.6  # a well-lit member is usually admitted within this time
# The first probe is computed in the background from this many frames of the challenge, which
# usually ends a few frames later. An older probe is discarded for one that fuses more frames, and
# sooner for a noisy face, which gains more from them.
_EARLY_PROBE_FRAME_COUNT = 9
_MAX_EARLY_PROBE_AGE_SECONDS = 0.6
_MAX_NOISY_EARLY_PROBE_AGE_SECONDS = 0.25


class VisitState(Enum):
    ACQUIRING = auto()
    MATCHING = auto()
    GRANTED = auto()
    DENIED = auto()
    IGNORED = auto()


class Visit:
    def __init__(
        self,
        thresholds: Thresholds,
        liveness: LivenessDetector | None,
        now: float,
        state: VisitState = VisitState.ACQUIRING,
    ) -> None:
        """If `liveness` is None, a match attempt needs no liveness evidence."""
        self.state = state
        self.last_seen_at = now  # when any face was last seen
        self.last_confirmed_at = now  # when a face was last seen on this visit's own track
        # An occluded visit has been denied once, and its denial is not logged a second time.
        self.was_occluded = False
        self.granted_person_id: int | None = None
        self.best_match: Verdict | None = None  # the failed match attempt with the highest score
        self.last_matched_probe: Floats | None = (
            None  # the last match attempt's probe, which passed liveness
        )
        self._thresholds = thresholds
        self._liveness = liveness
        self._fast_capture_until = now + _FAST_CAPTURE_SECONDS
        self._deadline = now  # meaningful only while MATCHING
        self._failure_reason: str | None = None
        self._probes: deque[Floats] = deque(maxlen=_PROBE_HISTORY_LENGTH)
        self._candidate: FrameObservation | None = None  # the frame for the next match attempt
        self._early_candidate: FrameObservation | None = None  # the frame with a prefetched probe
        # The latest frame, kept for embedding on demand while the visit has no probe.
        self._deferred: FrameObservation | None = None
        self._face_frame_count = 0  # while MATCHING
        self._good_frame_count = 0
        self._binding_failure_count = 0
        self._attempt_count = 0
        self._first_attempt_at = 0.0

    @property
    def is_decided(self) -> bool:
        return self.state not in (VisitState.ACQUIRING, VisitState.MATCHING)

    @property
    def has_probes(self) -> bool:
        return bool(self._probes)

    @property
    def is_unassigned(self) -> bool:
        """Whether no track belongs to this visit yet."""
        return not self._probes and self._deferred is None

    @property
    def is_attack_detected(self) -> bool:
        return bool(self._liveness and self._liveness.is_attack_detected)

    @property
    def denial_reason(self) -> str:
        """The reason to log if the visit is denied now."""
        is_poor = self._good_frame_count < _MIN_GOOD_FRAME_FRACTION * self._face_frame_count
        is_liveness_decisive = self.is_attack_detected or not (self._failure_reason or is_poor)
        if self._liveness and self.state is VisitState.MATCHING and is_liveness_decisive:
            return self._liveness.denial_reason
        return self._failure_reason or "poor_quality"

    def must_decide(self, now: float) -> bool:
        """Return whether the timeout has passed or a presentation attack has been detected."""
        is_promising = self._liveness and self._liveness.has_partial_evidence
        deadline = self._deadline + (_LIVENESS_EXTENSION_SECONDS if is_promising else 0)
        return self.is_attack_detected or (self.state is VisitState.MATCHING and now >= deadline)

    def needs_long_exposure(self, now: float) -> bool:
        """Return whether the visit is undecided, and has had a noisy frame or has lasted long."""
        return not self.is_decided and now >= self._fast_capture_until

    def may_be_same_person(self, probe: Floats) -> bool:
        # After a decision the threshold is stricter, so that the next person starts a new visit.
        if self.is_decided and self._probes:
            return self._thresholds.matches_template(probe, self._probes)
        return any(
            known @ probe >= self._thresholds.different_identity_threshold for known in self._probes
        )

    def record_presence(self, now: float, is_own_track: bool) -> None:
        self.last_seen_at = now
        if self.state is VisitState.MATCHING:
            self._face_frame_count += 1
        if is_own_track:
            self.last_confirmed_at = now

    def assign_first_track(self, observation: FrameObservation) -> None:
        """Take the visit's first track, and defer its embedding until one is needed."""
        self._deferred = observation

    def compute_deferred_probe(self) -> None:
        observation = self._deferred
        self._deferred = None
        if observation and (probe := observation.compute_probe()) is not None:
            self._probes.append(probe)

    def assign_track(self, probe: Floats) -> None:
        """Continue on a new track whose embedding is `probe`.

        Deep shadows can break a track at every illuminator change, so the liveness evidence is kept
        if `probe` matches the visit's earlier probes. Otherwise it is discarded.
        """
        if self._liveness and not (
            self._probes and self._thresholds.matches_template(probe, self._probes)
        ):
            self._liveness.reset_evidence()
        self._probes.append(probe)
        self._candidate = None
        self._early_candidate = None

    def discard_probes(self) -> None:
        self._probes.clear()

    def add_observation(self, observation: FrameObservation) -> None:
        """Take a frame of the visit's own track. The first one starts the timeout."""
        if self.state is VisitState.ACQUIRING:
            self.state = VisitState.MATCHING
            self._deadline = observation.time + MATCH_TIMEOUT_SECONDS
            self._failure_reason = None
        elif observation.is_noisy:  # the first frame is exempt, as the visitor may arrive during it
            self._fast_capture_until = observation.time
        if observation.has_good_quality:
            self._good_frame_count += 1
        if self._deferred:
            self._deferred = observation
        if self._liveness and observation.challenge_frame:
            self._liveness.add_frame(observation.challenge_frame)
            if self._attempt_count == 0 and self._liveness.frame_count == _EARLY_PROBE_FRAME_COUNT:
                observation.prefetch_probe()
                self._early_candidate = observation
        if observation.challenge_frame or self._liveness is None:
            self._candidate = observation

    def take_probe(self, now: float, is_last_attempt: bool) -> Floats | None:
        """Return the probe for a match attempt, or None unless one is due and liveness is shown."""
        observation = self._candidate
        if observation is None or now - observation.time > MAX_FRAME_GAP_SECONDS:
            return None
        if not self._is_attempt_due(now, is_last_attempt):
            return None
        self._candidate = None
        live_faces = self._liveness.select_binding_samples() if self._liveness else []
        if self._liveness and not live_faces:
            return None
        early = self._take_early_candidate(now)
        if early and early is not observation and observation.challenge_frame:
            # The early probe lacks the latest frame, which `live_faces` were selected against.
            live_faces.append(observation.challenge_frame.face)
            observation = early
        # The face that is matched must be the one that passed the challenge, and not a photo or
        # a second person whom the tracker has joined to the same track.
        is_bound = not live_faces or observation.matches_faces(live_faces)
        if (probe := observation.compute_probe()) is None:
            self._failure_reason = self._failure_reason or "poor_quality"
            return None
        if not is_bound:
            self._record_binding_failure()
            return None
        if self._attempt_count == 0:
            self._first_attempt_at = now
            self._deadline = max(self._deadline, now + 2 * _RETRY_DELAY_SECONDS)
        self._attempt_count += 1
        self.last_matched_probe = probe
        self._deferred = None
        self._probes.append(probe)
        return probe

    def record_failed_match(self, verdict: Verdict) -> None:
        self._failure_reason = verdict.reason or "unknown"
        matches = [match for match in (self.best_match, verdict) if match and match.score]
        self.best_match = max(matches, key=lambda match: match.score or 0.0, default=None)

    def record_lockout(self) -> None:
        self._failure_reason = "too_many_tries"

    def mark_granted(self, person_id: int) -> None:
        self.granted_person_id = person_id
        self._change_state(VisitState.GRANTED)

    def mark_denied(self) -> None:
        self._change_state(VisitState.DENIED)

    def mark_ignored(self) -> None:
        self._change_state(VisitState.IGNORED)

    def mark_occluded(self) -> None:
        """Suspend the visit. It resumes, with its remaining attempts, if the person reappears."""
        self.was_occluded = True
        self._change_state(VisitState.ACQUIRING)

    def _change_state(self, state: VisitState) -> None:
        """Enter `state`, and release the frames, keeping a probe to recognise the person by."""
        self.state = state
        self.compute_deferred_probe()
        self._candidate = None
        self._early_candidate = None

    def _record_binding_failure(self) -> None:
        """Discard the liveness evidence after repeated failures, so that the challenge restarts.

        One distorted frame, from a visitor stepping in, would otherwise block the whole visit.
        """
        self._binding_failure_count += 1
        if self._liveness and self._binding_failure_count % _BINDING_FAILURES_PER_RESET == 0:
            self._liveness.reset_evidence()

    def _take_early_candidate(self, now: float) -> FrameObservation | None:
        """Return the observation whose probe was prefetched, once, and only if it is recent."""
        early = self._early_candidate
        self._early_candidate = None
        if early is None:
            return None
        max_age = (
            _MAX_NOISY_EARLY_PROBE_AGE_SECONDS if early.is_noisy else _MAX_EARLY_PROBE_AGE_SECONDS
        )
        return early if now - early.time <= max_age else None

    def _is_attempt_due(self, now: float, is_last_attempt: bool) -> bool:
        if self._attempt_count >= MAX_MATCH_ATTEMPTS:
            return False
        if self._attempt_count == 0 or is_last_attempt:
            return True
        return self._attempt_count == 1 and now >= self._first_attempt_at + _RETRY_DELAY_SECONDS
