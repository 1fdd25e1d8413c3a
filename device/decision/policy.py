"""Assigns each frame's observation to a visit, and makes one access decision for each visit."""

from lensfr.arrays import Floats
from lensfr.device.decision.authoriser import Authoriser, Claim, Decision
from lensfr.device.decision.observation import FrameObservation
from lensfr.device.decision.visit import Visit, VisitState
from lensfr.device.gallery.person import Person
from lensfr.device.liveness.detector import LivenessDetector
from lensfr.device.recognition.matcher import Matcher
from lensfr.device.recognition.thresholds import Thresholds

ABSENCE_TIMEOUT_SECONDS = 1.5  # a visit ends after this long without any face
_OCCLUSION_TIMEOUT_SECONDS = 30.0  # a visit ends after this long behind other faces
_NEW_VISITOR_FRAME_COUNT = 3  # consecutive frames of a different face that start a new visit
# The delay before a track with no usable probe is embedded again.
_POOR_QUALITY_RETRY_SECONDS = 0.25
_IDENTITY_CHECK_INTERVAL_SECONDS = 2.0  # how often a decided visit's track is embedded again


class AccessPolicy:
    def __init__(
        self,
        thresholds: Thresholds,
        matcher: Matcher,
        evidence_bits: float | None,
        authoriser: Authoriser,
    ) -> None:
        """`evidence_bits` is the liveness evidence that a visit needs. None disables liveness."""
        self.authoriser = authoriser
        self._thresholds = thresholds
        self._matcher = matcher
        self._evidence_bits = evidence_bits
        self._claim: Claim | None = None  # the card or PIN that the current visit is to verify
        self._last_reader_grant = authoriser.last_reader_grant
        self._admitted_probes: list[tuple[Person, Floats]] = []
        self._visit: Visit | None = None  # the visit of the nearest face
        self._track_id: int | None = None  # the track that is known to belong to `_visit`
        self._occluded_visits: list[Visit] = []
        self._mismatch_count = 0  # consecutive frames that showed a different face
        self._now = 0.0
        self._next_probe_at = 0.0
        self._next_identity_check_at = 0.0

    @property
    def in_visit(self) -> bool:
        return self._visit is not None

    @property
    def has_decided(self) -> bool:
        """Whether the person who is at the door needs no further decision."""
        return self._visit is not None and self._visit.is_decided

    @property
    def lockout_seconds(self) -> float:
        """The time until match attempts are allowed again."""
        return self.authoriser.lockout.compute_remaining_seconds(self._now)

    @property
    def confirmed_visit(self) -> Visit | None:
        """The current visit, unless the last face that was seen may be someone else's."""
        visit = self._visit
        return visit if visit and visit.last_confirmed_at == visit.last_seen_at else None

    @property
    def needs_challenge(self) -> bool:
        """Whether the illuminators must run the liveness challenge."""
        is_matching = self._visit is not None and self._visit.state is VisitState.MATCHING
        return is_matching and self._evidence_bits is not None

    @property
    def needs_long_exposure(self) -> bool:
        """Whether light matters more to the current visit than the frame rate does."""
        return self._visit is not None and self._visit.needs_long_exposure(self._now)

    def process_observation(self, observation: FrameObservation) -> list[Decision]:
        """Return the decisions that this frame completes. Most frames complete none."""
        self._now = observation.time
        self._follow_reader_grant()
        if not observation.has_face:
            # Only a frame without a face ends a visit. A gap between frames proves no absence.
            if self._visit and self._now - self._visit.last_seen_at >= ABSENCE_TIMEOUT_SECONDS:
                return self.end_visit()
            return []
        self._follow_claim()
        visit, decisions = self._associate_observation(observation)
        is_own_track = observation.track_id is not None and observation.track_id == self._track_id
        visit.record_presence(self._now, is_own_track)
        if visit.is_decided:
            # An unidentifiable face, such as a poster's, must not prolong the visit indefinitely.
            if self._has_timed_out(visit):
                decisions += self.end_visit()
        elif is_own_track:
            if self.lockout_seconds > 0:
                visit.record_lockout()
            else:
                visit.add_observation(observation)
            decisions += self._attempt_match(visit, visit.must_decide(self._now))
        elif visit.must_decide(self._now):
            decisions += self._deny_unidentified(visit)
        return decisions

    def end_recording(self) -> list[Decision]:
        """Make a last match attempt for anyone who is in the last frame, and end the visit."""
        visit = self._visit
        decisions = []
        is_present = visit and visit.last_seen_at == self._now and not self._mismatch_count
        if visit and is_present and not visit.is_decided:
            decisions = self._attempt_match(visit, is_last_attempt=True)
        return decisions + self.end_visit()

    def end_visit(self) -> list[Decision]:
        """Record that the doorway is empty, and deny a visit that has had no decision."""
        visit = self._visit
        self._clear_visits()
        if visit and not (visit.is_decided or visit.was_occluded):
            return self._deny_unidentified(visit)
        return []

    def ignore_current_visitor(self, now: float) -> None:
        """Make no decision on whoever is at the door until they have left and returned."""
        self._now = now
        self._start_visit(VisitState.IGNORED)

    def inherit_state(self, previous: "AccessPolicy") -> None:
        """Continue from `previous` after a reload, without a second grant or a lockout reset."""
        self.authoriser.lockout = previous.authoriser.lockout
        if previous._visit:
            visits = [*previous._occluded_visits, previous._visit]
            self._occluded_visits = [visit for visit in visits if visit.state is VisitState.GRANTED]
            for visit in self._occluded_visits:
                visit.discard_probes()  # they may come from a different model
            self.ignore_current_visitor(previous._now)

    def take_admitted_probes(self) -> list[tuple[Person, Floats]]:
        """Return each person admitted since the last call, with their visit's live probe.

        After a card, the probe is of whoever was at the camera, and has not been verified.
        """
        probes = self._admitted_probes
        self._admitted_probes = []
        return probes

    def _follow_reader_grant(self) -> None:
        """Make no decision on a face once a card or a PIN has opened the door for its visit."""
        grant = self.authoriser.last_reader_grant
        if grant is self._last_reader_grant:
            return
        self._last_reader_grant = grant
        if grant and self._visit and self._visit.state is not VisitState.GRANTED:
            self._add_admitted_probe(self._visit, grant)
            self._visit.mark_ignored()

    def _follow_claim(self) -> None:
        """Start the visit again for each new card or PIN, so that its face is checked afresh."""
        claim = self.authoriser.claim
        if claim and not claim.accepts_face:
            claim = None
        if claim and claim is not self._claim:
            self._clear_visits()
        self._claim = claim

    def _add_admitted_probe(self, visit: Visit, grant: Decision) -> None:
        if grant.person and visit.last_matched_probe is not None:
            self._admitted_probes.append((grant.person, visit.last_matched_probe))

    def _clear_visits(self) -> None:
        self._visit = None
        self._track_id = None
        self._occluded_visits = []
        self._mismatch_count = 0
        self._next_probe_at = 0.0

    def _start_visit(self, state: VisitState = VisitState.ACQUIRING) -> Visit:
        bits = self._evidence_bits
        if bits:
            bits += self.authoriser.lockout.get_extra_evidence_bits(self._now)
        liveness = None if bits is None else LivenessDetector(bits)
        self._visit = Visit(self._thresholds, liveness, self._now, state)
        self._track_id = None
        return self._visit

    def _associate_observation(self, observation: FrameObservation) -> tuple[Visit, list[Decision]]:
        """Return the frame's visit, and the denial of any visit that this one has occluded."""
        visit = self._visit or self._start_visit()
        is_check_due = visit.is_decided and self._now >= self._next_identity_check_at
        is_known_track = observation.track_id == self._track_id and not is_check_due
        if observation.track_id is None or is_known_track or self._now < self._next_probe_at:
            return visit, []
        if visit.is_unassigned and observation.has_good_quality and not visit.is_decided:
            visit.assign_first_track(observation)
            self._confirm_track(observation.track_id)
            return visit, []

        visit.compute_deferred_probe()
        if (probe := observation.compute_probe()) is None:
            self._next_probe_at = self._now + _POOR_QUALITY_RETRY_SECONDS
            return visit, []
        decisions = []
        if visit.has_probes and not visit.may_be_same_person(probe):
            self._track_id = None
            self._mismatch_count += 1
            if self._mismatch_count < _NEW_VISITOR_FRAME_COUNT:
                return visit, []
            decisions = self._occlude_visit(visit)
            visit = self._resume_visit(probe) or self._start_visit()
        visit.assign_track(probe)
        self._confirm_track(observation.track_id)
        return visit, decisions

    def _confirm_track(self, track_id: int) -> None:
        self._track_id = track_id
        self._mismatch_count = 0
        self._next_identity_check_at = self._now + _IDENTITY_CHECK_INTERVAL_SECONDS

    def _occlude_visit(self, visit: Visit) -> list[Decision]:
        """Suspend `visit` for a nearer face.

        An undecided visit is denied at its first occlusion.
        """
        self._occluded_visits = [
            other for other in self._occluded_visits if not self._has_timed_out(other)
        ]
        self._occluded_visits.append(visit)
        if visit.is_decided:
            return []
        decisions = [] if visit.was_occluded else self._deny_unidentified(visit)
        visit.mark_occluded()
        return decisions

    def _resume_visit(self, probe: Floats) -> Visit | None:
        for visit in self._occluded_visits:
            if visit.may_be_same_person(probe):
                self._occluded_visits.remove(visit)
                self._visit = visit
                return visit
        return None

    def _has_timed_out(self, visit: Visit) -> bool:
        return self._now - visit.last_confirmed_at >= _OCCLUSION_TIMEOUT_SECONDS

    def _attempt_match(self, visit: Visit, is_last_attempt: bool) -> list[Decision]:
        if (probe := visit.take_probe(self._now, is_last_attempt)) is not None:
            verdict = self._matcher.match_probes(probe[None])
            # A face that is recognised as one member is never verified as another.
            if verdict.person:
                decisions = self.authoriser.present_face(verdict.person, verdict, self._now)
                return self._conclude_visit(visit, decisions)
            if claim := self._claim:
                verdict = self._matcher.verify_probe(claim.person.uid, probe)
                if verdict.person and (
                    decision := self.authoriser.complete_claim(claim, verdict.person, verdict)
                ):
                    return self._conclude_visit(visit, [decision])
            visit.record_failed_match(verdict)
        return self._deny_unidentified(visit) if is_last_attempt else []

    def _conclude_visit(self, visit: Visit, decisions: list[Decision]) -> list[Decision]:
        """End the matching of an identified face. `decisions` end with its grant, if it has one."""
        grant = decisions[-1] if decisions and decisions[-1].is_granted else None
        if grant is None or grant.person is None:
            visit.mark_denied()
            return decisions
        visit.mark_granted(grant.person.id)
        if any(other.granted_person_id == grant.person.id for other in self._occluded_visits):
            # The person was granted already, in a visit that was mistakenly split in two.
            return []
        self._add_admitted_probe(visit, grant)
        return decisions

    def _deny_unidentified(self, visit: Visit) -> list[Decision]:
        denial = Decision.from_match(False, None, visit.denial_reason, visit.best_match)
        was_matching = visit.state is VisitState.MATCHING
        visit.mark_denied()
        if not was_matching:
            return [denial]
        return self.authoriser.reject_face(self._claim, denial, visit.is_attack_detected, self._now)
