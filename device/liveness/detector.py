"""Decides whether one visitor is live, from their response to the illuminators' challenge.

The shading test compares left-lit with right-lit frames, and rejects a flat print. A video recorded
under the same illuminators would pass it, so the face must also follow the random challenge. The
evidence depends only on the frames, not on when they are processed.
"""

from collections import deque
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lensfr.device.camera.illumination import FrameIllumination, Side
from lensfr.device.faces.face import Face
from lensfr.device.faces.patch import INNER_REGION, Patch, average_patches
from lensfr.device.liveness.likelihood import compute_dimming_bits, compute_switching_bits
from lensfr.device.liveness.shading import (
    ShadingEstimator,
    ShadingScores,
    compare_shading,
    compute_gradient_sign,
)

DenialReason = Literal["not_live", "no_answer_to_lights", "wrong_answer_to_lights"]

# The evidence required for each unit of the setting `lights.changes`. Each unit divides the
# probability of accepting a replay attack by 2**2.8, which is about 7.
EVIDENCE_BITS_PER_CHANGE = 2.8
# A longer interval between two frames discards the evidence collected so far.
MAX_FRAME_GAP_SECONDS = 0.7
_FRAME_HISTORY_LENGTH = 90
# A failed shading test is not repeated at every frame, because each attempt could accept a print.
_RETRY_INTERVAL_FRAMES = 3
# The assumed maximum evidence from one frame, used to skip evaluations that could not reach the
# required evidence.
_MAX_BITS_PER_FRAME = 2.5


@dataclass(frozen=True, eq=False)
class ChallengeFrame:
    """A frame that passed quality assessment, with its known illumination."""

    illumination: FrameIllumination
    # The face patch, normalised by the frame's exposure.
    patch: Patch
    face: Face
    time: float


class LivenessDetector:
    """Accumulates the frames of one visit, and evaluates the challenge and shading tests."""

    def __init__(self, required_bits: float) -> None:
        """With `required_bits` = 0, one side switch that passes the shading test suffices."""
        self.required_bits = required_bits
        self.evidence_bits = 0.0
        # The estimated fraction of the face's illumination that comes from the illuminators.
        self.illuminator_fraction = 1.0
        # Set once the shading switches sides against the illuminators, or without them.
        self.is_attack_detected = False
        self._frames: deque[ChallengeFrame] = deque(maxlen=_FRAME_HISTORY_LENGTH)
        self.frame_count = 0
        self._next_evaluation_count = int(required_bits / _MAX_BITS_PER_FRAME)
        self._estimator: ShadingEstimator | None = None
        self._frame_count_at_fit = 0
        # The estimator's (luminance, depth response) for each frame.
        self._measurements: dict[ChallengeFrame, tuple[float, float]] = {}
        self._has_passed = False

    @property
    def denial_reason(self) -> DenialReason:
        """The reason to report if the visit ends before liveness is established."""
        if self.is_attack_detected:
            return "wrong_answer_to_lights"
        shading = self.compare_sides()
        if shading and shading.classify_response(self.illuminator_fraction) == "not_live":
            return "not_live"
        return "no_answer_to_lights"

    @property
    def has_partial_evidence(self) -> bool:
        """Whether a quarter of the required evidence is in, so that more frames may suffice.

        Evidence accumulates slowly in daylight, for example.
        """
        return (
            not self._has_passed
            and self.required_bits > 0
            and self.evidence_bits >= self.required_bits / 4
        )

    def reset_evidence(self) -> None:
        """Discard the frames and their evidence, because the next frame may show someone else."""
        self._frames.clear()
        self._estimator = None
        self._measurements = {}
        self.evidence_bits = 0.0
        self.frame_count = 0
        self._next_evaluation_count = int(self.required_bits / _MAX_BITS_PER_FRAME)

    def add_frame(self, frame: ChallengeFrame) -> None:
        if self._frames and frame.time - self._frames[-1].time > MAX_FRAME_GAP_SECONDS:
            self.reset_evidence()
        if self._frames:
            self.is_attack_detected |= _contradicts_challenge(self._frames[-1], frame)
        self._frames.append(frame)
        self.frame_count += 1

    def select_binding_samples(self) -> list[Face]:
        """Return the faces that bind the liveness result to an identity, or [] if not yet live.

        They are the left-lit and the right-lit face that differ most from the latest frame. The
        caller must check that both show the person to be admitted.
        """
        if (
            self.is_attack_detected
            or self.frame_count < self._next_evaluation_count
            or not all(self._group_frames_by_side().values())
        ):
            return []
        if (
            self.required_bits
            and (missing_bits := self.required_bits - self.compute_evidence_bits()) > 0
        ):
            frames_to_skip = int(missing_bits / _MAX_BITS_PER_FRAME)
            self._next_evaluation_count = self.frame_count + frames_to_skip
            return []
        if (shading := self.compare_sides()) is None or shading.classify_response(
            self.illuminator_fraction
        ) != "live":
            frames_to_skip = _RETRY_INTERVAL_FRAMES if self.required_bits else 0
            self._next_evaluation_count = self.frame_count + frames_to_skip
            return []
        self._has_passed = True
        latest_features = self._frames[-1].patch.features[INNER_REGION]

        def measure_difference(frame: ChallengeFrame) -> float:
            return float(np.var(frame.patch.features[INNER_REGION] - latest_features))

        frames_by_side = self._group_frames_by_side()
        return [max(frames, key=measure_difference).face for frames in frames_by_side.values()]

    def compute_evidence_bits(self) -> float:
        """Update `evidence_bits` and `illuminator_fraction`, and return the evidence."""
        frames = list(self._frames)
        # Refit the estimator to the mean patch whenever the number of frames has doubled.
        if self._estimator is None or self.frame_count >= 2 * self._frame_count_at_fit:
            self._estimator = ShadingEstimator(average_patches([frame.patch for frame in frames]))
            self._frame_count_at_fit = self.frame_count
            self._measurements = {}
        self._measurements = {
            frame: self._measurements.get(frame) or self._estimator(frame.patch) for frame in frames
        }
        luminances, depth_responses = np.array(list(self._measurements.values())).T
        illuminations = [frame.illumination for frame in frames]
        # The first frame is excluded, because the visitor may have arrived during its exposure.
        sequence_numbers = np.array(
            [illumination.dominant_state.sequence_number for illumination in illuminations[1:]]
        )
        log_luminances = np.log(luminances[1:].clip(1e-9))
        dimming_evidence, self.illuminator_fraction = compute_dimming_bits(
            log_luminances, illuminations[1:], sequence_numbers
        )
        self.evidence_bits = (
            compute_switching_bits(depth_responses, illuminations) + dimming_evidence
        )
        return self.evidence_bits

    def compare_sides(self) -> ShadingScores | None:
        """Return the shading test of the mean left-lit against the mean right-lit patch.

        The result is None if a side has no frames, or if the two cannot be registered.
        """
        patches_by_side = [
            [frame.patch for frame in frames] for frames in self._group_frames_by_side().values()
        ]
        return (
            compare_shading(*map(average_patches, patches_by_side))
            if all(patches_by_side)
            else None
        )

    def _group_frames_by_side(self) -> dict[Side, list[ChallengeFrame]]:
        return {
            side: [frame for frame in self._frames if frame.illumination.side == side]
            for side in ("left", "right")
        }


def _contradicts_challenge(previous: ChallengeFrame, current: ChallengeFrame) -> bool:
    """Return whether the shading switched sides without the illuminators, or against them."""
    sides = previous.illumination.side, current.illumination.side
    if None in sides:
        return False
    left, right = (previous, current) if sides[1] == "right" else (current, previous)
    gradient_sign = compute_gradient_sign(left.patch, right.patch)
    has_switched = sides[0] != sides[1]
    # Next to a switch, a slightly late illuminator can change a frame's shading.
    is_next_to_switch = not has_switched and (
        previous.illumination.is_mixed or current.illumination.is_mixed
    )
    if not gradient_sign or (has_switched and gradient_sign > 0) or is_next_to_switch:
        return False
    shading = compare_shading(left.patch, right.patch)
    if shading is None:
        return False
    response = shading.classify_response()
    return response == "wrong_answer_to_lights" or (response == "live" and not has_switched)
