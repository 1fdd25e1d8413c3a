"""Computes the evidence, in bits, that a face responded to the illuminators' random challenge.

The evidence is a log2 likelihood ratio: the likelihood of the observations given the true
challenge, divided by its mean over all possible challenges. A presentation that is independent of
the challenge reaches n bits with a probability of at most 2⁻ⁿ, however long the visit lasts. The
evidence from independent parts of the challenge is additive.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.special import expit

from lensfr.arrays import Array
from lensfr.device.camera.illumination import FrameIllumination

# The following parameters are unknown for each visitor, so likelihoods are averaged over them.
# The change in depth response at a side switch, and the standard deviation of that response.
_RESPONSE_STEPS, _RESPONSE_SIGMAS = np.array(
    list(product((0.06, 0.13, 0.3, 0.6), (0.01, 0.025, 0.07)))
).T
# The fraction of the face's illumination that comes from the illuminators.
_ILLUMINATOR_FRACTIONS = np.array([0.1, 0.14, 0.2, 0.27, 0.36, 0.46, 0.58, 0.7, 0.82, 0.95])
# Standard deviations of the face's log luminance due to noise in each frame, to random
# acceleration, and to a side switch that is early or late. The last column is the number of first
# frames in which the visitor is still approaching, so that their luminance is unpredictable.
_NOISE_SIGMAS, _ACCELERATION_SIGMAS, _SWITCH_TIMING_SIGMAS, _APPROACH_FRAME_COUNTS = np.array(
    [
        *product((0.003, 0.006, 0.014), (0.0015, 0.006), (0,), (0,)),
        (0.03, 0.003, 0, 0),  # a dim or distant face
        (0.006, 0.003, 0.025, 0),
        (0.014, 0.006, 0.08, 0),
        *product((0.01,), (0.004,), (0,), (6, 12, 24)),
    ]
).T
_APPROACH_SIGMA = 0.5  # the standard deviation of the log luminance in those frames
# The probability that a frame is an outlier, because of a blink or a late illuminator.
_OUTLIER_PROBABILITY = 0.02
# Standard deviations of the face's log luminance: its linear trend per frame, the difference
# between the two illuminators, and the error of a large dimming step due to their unequal gains.
_TREND_SIGMA = 0.015
_IMBALANCE_SIGMA = 0.15
_DIMMING_STEP_SIGMA = 0.005


def compute_switching_bits(
    depth_responses: Array, illuminations: Sequence[FrameIllumination]
) -> float:
    """Return the evidence that facial shading changed exactly when the illuminators switched.

    `depth_responses` has one value for each frame, which is higher under the left illuminator.
    """
    log_ratios = np.zeros(len(_RESPONSE_STEPS))
    log_ratios_at_switch = log_ratios
    switch_index = 0
    for index in range(1, len(depth_responses)):
        previous_state = illuminations[index - 1].dominant_state
        state = illuminations[index].dominant_state
        has_switched = state.side != previous_state.side
        if state.sequence_number > previous_state.sequence_number + 1:
            # After missing frames, discard the evidence gained since the last switch. Otherwise a
            # screen could go blank at each switch, and gain evidence in all other frames.
            log_ratios = np.minimum(log_ratios, log_ratios_at_switch)
        elif state.switch_probability and state.sequence_number > previous_state.sequence_number:
            baseline = depth_responses[max(switch_index, index - 3) : index]
            direction = 1 if previous_state.side == "left" else -1
            response_change = (baseline.mean() - depth_responses[index]) * direction
            variances = _RESPONSE_SIGMAS**2 * (1 + 1 / len(baseline))
            log_odds = _RESPONSE_STEPS * (response_change - _RESPONSE_STEPS / 2) / variances
            # The prior and posterior probabilities that the side switched at this frame.
            prior = state.switch_probability
            posterior = expit(log_odds + np.log(prior / (1 - prior)))
            likelihood_ratio = posterior / prior if has_switched else (1 - posterior) / (1 - prior)
            robust_ratio = _OUTLIER_PROBABILITY + (1 - _OUTLIER_PROBABILITY) * likelihood_ratio
            log_ratios = log_ratios + np.log(robust_ratio)
        if has_switched:
            switch_index = index
            log_ratios_at_switch = log_ratios
    return float((np.logaddexp.reduce(log_ratios) - np.log(len(log_ratios))) / np.log(2))


def compute_dimming_bits(
    log_luminances: Array, illuminations: Sequence[FrameIllumination], sequence_numbers: Array
) -> tuple[float, float]:
    """Return the evidence that the face's luminance followed the dimming, and the best-fit gain.

    The gain is the fraction of the face's illumination that comes from the illuminators. Each
    argument has one entry for each frame.
    """
    terms = list(
        {
            term
            for illumination in illuminations
            for state, _ in illumination.state_fractions
            for term in state.dimming_terms
        }
    )
    if not terms:
        return 0.0, 1.0
    weights = np.zeros((len(log_luminances), len(terms)))
    for row, illumination in zip(weights, illuminations, strict=True):
        for state, fraction in illumination.state_fractions:
            row[[terms.index(term) for term in state.dimming_terms]] += fraction
    values, deviations = np.array([(term.value, term.deviation) for term in terms]).T
    turn_weights = weights[:, [term.kind == "turn" for term in terms]]
    left_fractions = np.array([illumination.left_fraction for illumination in illuminations])
    nuisance_covariances = _compute_nuisance_covariances(
        sequence_numbers - sequence_numbers[0], left_fractions, turn_weights
    )

    # Whiten and rotate, so that both hypotheses have diagonal covariances at every gain.
    whitening = np.linalg.inv(np.linalg.cholesky(nuisance_covariances))
    challenge_factors = whitening @ (weights * deviations)
    variances, eigenvectors = np.linalg.eigh(
        challenge_factors @ challenge_factors.transpose(0, 2, 1)
    )
    signals = np.stack(
        [log_luminances - log_luminances.mean(), weights @ values, weights @ (-2 * deviations)], 1
    )
    projected = eigenvectors.transpose(0, 2, 1) @ whitening @ signals
    observed, challenge, mean_dimming = projected.transpose(2, 0, 1)
    gains = _ILLUMINATOR_FRACTIONS[:, None, None]
    log_determinants = np.log(whitening.diagonal(0, 1, 2)).sum(1)
    residuals = observed - gains * mean_dimming
    marginal_variances = 1 + gains**2 * variances
    # Log likelihoods given the true challenge, and marginalised over all challenges.
    conditional = log_determinants - 0.5 * ((residuals - gains * challenge) ** 2).sum(2)
    marginal_costs = residuals**2 / marginal_variances + np.log(marginal_variances)
    marginal = log_determinants - 0.5 * marginal_costs.sum(2)
    # Each term is truncated at ±2 standard deviations, which raises its density by 1 ÷ 0.954.
    truncation_correction = len(terms) * np.log(0.954)
    log_ratio = np.logaddexp.reduce(conditional, None) - np.logaddexp.reduce(marginal, None)
    bits = (log_ratio + truncation_correction) / np.log(2)
    best_fraction = _ILLUMINATOR_FRACTIONS[np.logaddexp.reduce(conditional, 1).argmax()]
    return float(bits), float(best_fraction)


def _compute_nuisance_covariances(
    frame_offsets: Array, left_fractions: Array, turn_weights: Array
) -> Array:
    """Return the log luminance's covariance without dimming, for each set of noise parameters.

    It models sensor noise, head motion, and the difference between the two illuminators.
    """
    earlier = np.minimum.outer(frame_offsets, frame_offsets)
    later = np.maximum.outer(frame_offsets, frame_offsets)
    # The covariance of twice-integrated white noise, which models random acceleration.
    acceleration_covariance = earlier**2 * (3 * later - earlier) / 6
    common_covariance = (
        1
        + _TREND_SIGMA**2 * earlier * later
        + _IMBALANCE_SIGMA**2 * np.outer(left_fractions, left_fractions)
    )
    common_covariance += _DIMMING_STEP_SIGMA**2 * turn_weights @ turn_weights.T
    has_switched = np.diff(left_fractions.round()) != 0
    is_next_to_switch = np.pad(has_switched, (1, 0)) | np.pad(has_switched, (0, 1))
    noise_variances, acceleration_variances, timing_variances = (
        sigmas[:, None, None] ** 2
        for sigmas in (_NOISE_SIGMAS, _ACCELERATION_SIGMAS, _SWITCH_TIMING_SIGMAS)
    )
    frame_variances = np.where(
        is_next_to_switch, noise_variances + timing_variances, noise_variances
    )
    is_approaching = np.arange(len(frame_offsets)) < _APPROACH_FRAME_COUNTS[:, None, None]
    frame_variances += _APPROACH_SIGMA**2 * is_approaching
    covariances: Array = (
        common_covariance
        + acceleration_variances * acceleration_covariance
        + frame_variances * np.eye(len(frame_offsets))
    )
    return covariances
