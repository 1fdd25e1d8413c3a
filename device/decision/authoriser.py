"""Decides which credentials suffice, and applies the access rules and the lockout to all of them.

It needs no camera. A credential that does not suffice becomes a `Claim`, which a second credential
of the same person completes. The frame loop and the credential service share one instance.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, Self

from lensfr.device.audit.event import Event
from lensfr.device.decision.lockout import Lockout
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.pins import STANDALONE_PIN_LENGTH
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.hardware.readers import Credential
from lensfr.device.recognition.results import Verdict

CLAIM_TIMEOUT_SECONDS = 15.0

Factor = Literal["face", "card", "pin"]
# The order of the factors in a grant's `reason`.
_FACTOR_ORDER: tuple[Factor, ...] = ("face", "card", "pin")


@dataclass(frozen=True)
class Decision:
    is_granted: bool
    person: Person | None  # always set for a grant
    reason: str  # the denial reason or, for a grant, the credentials that were used
    score: float | None = None
    needed_pin: bool = False  # a PIN verified a face that the 1:N search had not recognised
    threshold: float | None = None  # what `score` had to reach

    @classmethod
    def from_match(
        cls, is_granted: bool, person: Person | None, reason: str, match: Verdict | None
    ) -> Self:
        """Return a decision with the score and threshold of `match`, if a face was compared."""
        if match is None:
            return cls(is_granted, person, reason)
        return cls(is_granted, person, reason, match.score, threshold=match.threshold)

    def to_event(self) -> Event:
        name = self.person.name if self.person else None
        event_type = "granted" if self.is_granted else "denied"
        return Event(event_type, name, self.reason, self.score, self.threshold)


@dataclass(frozen=True, eq=False)
class Claim:
    """One valid credential of `person`, which waits for a second credential."""

    person: Person
    factor: Factor
    expires_at: float
    # Whether a face may complete the claim. It is true for one visit only, which limits the match
    # attempts for each PIN.
    accepts_face: bool

    def is_held_by(self, person: Person) -> bool:
        """Return whether `person`, as just read from the gallery, still holds this credential."""
        claimed = self.person.access
        return (
            person.uid == self.person.uid
            and person.access.card == claimed.card
            and person.access.pin_hash == claimed.pin_hash
        )


class Authoriser:
    """Every method is thread-safe, and every `now` is a monotonic time on the frames' clock."""

    def __init__(
        self,
        get_local_time: Callable[[], datetime | None],
        is_lockdown: Callable[[], bool] = lambda: False,
        needs_two_credentials: bool = False,
    ) -> None:
        self.lockout = Lockout()
        self.claim: Claim | None = None
        self.last_reader_grant: Decision | None = None
        self._get_local_time = get_local_time
        self._is_lockdown = is_lockdown
        self._needs_two_credentials = needs_two_credentials
        self._mutex = threading.RLock()

    def present_credential(
        self, gallery: GalleryRepository, credential: Credential, now: float
    ) -> list[Decision]:
        """Return the decisions that a card or a PIN completes."""
        if self.lockout.compute_remaining_seconds(now) > 0:
            return [Decision(False, None, "too_many_tries")]
        if credential.kind == "card":
            person = gallery.find_by_card(credential.digits)
        else:
            person = gallery.find_by_pin(credential.digits)
        with self._mutex:
            if person is None:
                self.lockout.record_failure(now, is_attack=False)
                return [Decision(False, None, f"unknown_{credential.kind}")]
            is_sufficient = credential.kind == "card" or (
                len(credential.digits) >= STANDALONE_PIN_LENGTH and person.is_visitor
            )
            decisions = self._add_factor(person, credential.kind, is_sufficient, None, now)
            if decisions and decisions[-1].is_granted:
                self.last_reader_grant = decisions[-1]
            return decisions

    def present_face(self, person: Person, match: Verdict, now: float) -> list[Decision]:
        """Return the decisions that a live face completes, which a 1:N search has recognised."""
        with self._mutex:
            return self._add_factor(person, "face", True, match, now)

    def complete_claim(self, claim: Claim, person: Person, match: Verdict) -> Decision | None:
        """Return the decision for a live face that matches `person` 1:1, if `claim` still holds."""
        with self._mutex:
            if claim is not self.claim or not claim.is_held_by(person):
                return None
            self.claim = None
            decision = self._apply_access_rules(person, {"face", claim.factor}, match)
            return replace(decision, needed_pin=claim.factor == "pin")

    def reject_face(
        self, claim: Claim | None, denial: Decision, is_attack: bool, now: float
    ) -> list[Decision]:
        """Count a failed visit, and return `denial` as it applies to that visit's `claim`."""
        with self._mutex:
            if claim is not self.claim:
                claim = None
            if claim and self._needs_two_credentials and not is_attack:
                self.claim = replace(claim, accepts_face=False)  # a card or a PIN may still follow
                return []
            self.lockout.record_failure(now, is_attack)
            if claim is None:
                return [denial]
            self.claim = None
            is_mismatch = denial.reason in ("unknown", "ambiguous")
            reason = "face_not_verified" if is_mismatch else denial.reason
            return [replace(denial, person=claim.person, reason=reason)]

    def expire_claim(self, now: float) -> list[Decision]:
        """Deny the current claim if its timeout has passed."""
        with self._mutex:
            return self.deny_claim(now) if self.claim and now >= self.claim.expires_at else []

    def deny_claim(self, now: float) -> list[Decision]:
        with self._mutex:
            if (claim := self.claim) is None:
                return []
            self.claim = None
            self.lockout.record_failure(now, is_attack=False)
            return [Decision(False, claim.person, "second_credential_missing")]

    def _add_factor(
        self, person: Person, factor: Factor, is_sufficient: bool, match: Verdict | None, now: float
    ) -> list[Decision]:
        claim = self.claim
        if claim and claim.factor != factor and claim.is_held_by(person) and now < claim.expires_at:
            self.claim = None
            return [self._apply_access_rules(person, {claim.factor, factor}, match)]
        if is_sufficient and not self._needs_two_credentials:
            return [self._apply_access_rules(person, {factor}, match)]
        if factor == "face" and claim and claim.factor != "face":
            # Someone who only looks at the camera must not displace another person's card or PIN.
            return [Decision.from_match(False, person, "second_credential_missing", match)]
        decisions = self.deny_claim(now)
        accepts_face = factor != "face" and person.views > 0
        self.claim = Claim(person, factor, now + CLAIM_TIMEOUT_SECONDS, accepts_face)
        return decisions

    def _apply_access_rules(
        self, person: Person, factors: set[Factor], match: Verdict | None
    ) -> Decision:
        if denial_reason := person.refusal(self._get_local_time()):
            return Decision.from_match(False, person, denial_reason, match)
        self.lockout.record_success()
        if self._is_lockdown():
            return Decision.from_match(False, person, "lockdown", match)
        reason = "_and_".join(factor for factor in _FACTOR_ORDER if factor in factors)
        reason = "recognised" if reason == "face" else reason
        return Decision.from_match(True, person, reason, match)
