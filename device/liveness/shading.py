"""The 3-D shading test: detects a nose and eye sockets in a left-lit and a right-lit patch.

The ratio of the two patches cancels albedo, and with it anything printed on paper. What remains is
the surface's horizontal slope. The ratio is fitted as a multiple of an average face's slope, plus
the terms that a smooth sheet produces when it is tilted, bent, moved or blurred.
"""

import itertools
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from lensfr.arrays import Array
from lensfr.device.faces.depth_prior import ALIGNED_CROP_WIDTH_MM, compute_face_depth
from lensfr.device.faces.patch import INNER_REGION, PATCH_SIZE, Patch, register_features

Response = Literal["live", "not_live", "no_answer_to_lights", "wrong_answer_to_lights"]

_PIXEL_PITCH_MM = ALIGNED_CROP_WIDTH_MM / PATCH_SIZE
_SMOOTHING_SIGMA_PIXELS = 0.6
# tan 10°, so that a face lit only by the reference illuminators has a depth response of 1.
_SLOPE_TO_RATIO = 0.176
_MIN_DEPTH_RESPONSE = 0.2
_MIN_FACE_CORRELATION = 0.36
_MIN_PARTIAL_CORRELATION = 0.26
_MIN_GRADIENT = 0.03
# The fraction of the face correlation that must remain without the crease. Faces keep about 0.8.
_MIN_RETAINED_CORRELATION_FRACTION = 0.5
# The face correlation may be slightly below the crease's, because a flat face with a prominent
# nose resembles a crease.
_MIN_FACE_TO_CREASE_RATIO = 0.87
# From this fraction of the face's illumination up to `_FULL_ILLUMINATOR_FRACTION`, the limits on
# the gradient and the depth response scale in proportion, since ambient light dilutes the shading.
MIN_ILLUMINATOR_FRACTION = 0.15
_FULL_ILLUMINATOR_FRACTION = 0.6

_ROWS, _COLUMNS = np.mgrid[:PATCH_SIZE, :PATCH_SIZE].astype(np.float32)
# Coordinates within `INNER_REGION`, centred and scaled to about ±1.
_X, _Y = ((axis[INNER_REGION] - axis[INNER_REGION].mean()) / 15 for axis in (_COLUMNS, _ROWS))
_CUBIC_BASIS = [_X**i * _Y**j for i in range(4) for j in range(4 - i)]
_QUADRATIC_BASIS = [_X**i * _Y**j for i in range(3) for j in range(3 - i)]
# The horizontal offset, slant and width of each candidate crease, in pixels.
_CREASE_PARAMETERS = np.array([*itertools.product(range(-9, 10), (-2, 0, 2), (1, 3))], np.float32).T


@dataclass(frozen=True)
class ShadingScores:
    """The measurements of the shading test, for one left-lit and one right-lit patch."""

    # The amplitude of the average face's shading pattern in the ratio image.
    depth_response: float
    # The ratio image's correlation with an average face's shading, after removing smooth-sheet
    # terms.
    face_correlation: float
    # The ratio image's correlation with the best-fitting crease in a sheet.
    crease_correlation: float
    # `face_correlation` after also removing the best-fitting crease.
    partial_correlation: float
    # The left-right shading gradient: positive if each illuminator brightens its own side.
    gradient: float

    def compute_margins(self, illuminator_fraction: float = 1.0) -> dict[str, float]:
        """Return each measurement divided by its limit, so that 1 or more passes.

        The keys appear in the illuminator check's report.
        """
        scale = (
            np.clip(illuminator_fraction, MIN_ILLUMINATOR_FRACTION, _FULL_ILLUMINATOR_FRACTION)
            / _FULL_ILLUMINATOR_FRACTION
        )
        return {
            "sweep": self.gradient / (_MIN_GRADIENT * scale),
            "relief": self.depth_response / (_MIN_DEPTH_RESPONSE * scale),
            "fit": self.face_correlation
            / max(_MIN_FACE_CORRELATION, _MIN_FACE_TO_CREASE_RATIO * self.crease_correlation),
            "fit without a crease": self.partial_correlation
            / max(
                _MIN_PARTIAL_CORRELATION, _MIN_RETAINED_CORRELATION_FRACTION * self.face_correlation
            ),
        }

    def classify_response(self, illuminator_fraction: float = 1.0) -> Response:
        """Return "live" if every margin passes, and otherwise the reason for denial."""
        margins = self.compute_margins(illuminator_fraction)
        gradient, depth_response, face_correlation, partial_correlation = margins.values()
        if gradient >= 1:
            is_live = min(depth_response, face_correlation, partial_correlation) >= 1
            return "live" if is_live else "not_live"
        is_reversed = max(gradient, depth_response, face_correlation) <= -1
        return "wrong_answer_to_lights" if is_reversed else "no_answer_to_lights"


class ShadingEstimator:
    """Measures each frame of one face with two linear filters that reject glare on a screen."""

    def __init__(self, mean_patch: Patch) -> None:
        mean = _smooth_image(mean_patch.luminance)
        total = 2 * np.maximum(mean[INNER_REGION], 0.1)
        texture = mean[INNER_REGION]
        shading = _compute_face_pattern(mean_patch.landmarks)[INNER_REGION] * texture
        sheet_terms = [term * total for term in _compute_sheet_terms(mean, total)]
        motion_terms = sheet_terms[len(_CUBIC_BASIS) : -1]
        tilt_terms = [texture * _X, texture * _Y]
        self._texture_filter = _design_matched_filter(
            texture, [*_QUADRATIC_BASIS, *tilt_terms, shading, *motion_terms]
        )
        self._depth_filter = _design_matched_filter(2 * shading, [*_QUADRATIC_BASIS, *sheet_terms])

    def __call__(self, patch: Patch) -> tuple[float, float]:
        """Return the luminance of the face's texture, and its depth response.

        The depth response is higher when the face is lit from the left.
        """
        luminance = _smooth_image(patch.luminance)[INNER_REGION].ravel()
        texture_luminance = float(luminance @ self._texture_filter) * patch.mean_luminance
        return texture_luminance, float(luminance @ self._depth_filter)


def compute_gradient_sign(left: Patch, right: Patch) -> int:
    """Return 1 if each patch is brighter on its illuminator's side, −1 if reversed, or else 0.

    It is a fast pre-check for `compare_shading`.
    """
    gradient = _compute_shading_gradient(
        left.luminance[INNER_REGION], right.luminance[INNER_REGION]
    )
    return int(np.sign(gradient)) if abs(gradient) >= _MIN_GRADIENT else 0


def compare_shading(left: Patch, right: Patch) -> ShadingScores | None:
    """Return the shading scores of two patches, or None if they cannot be registered."""
    # A homography is fitted, because a moving print's perspective change would imitate shading.
    if (registered := register_features(left.features, right.features, perspective=True)) is None:
        return None
    matrix = registered[1]
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    warped_right = cv2.warpPerspective(
        right.luminance, matrix, (PATCH_SIZE, PATCH_SIZE), None, flags, cv2.BORDER_REPLICATE
    )
    smoothed_left = _smooth_image(left.luminance)
    smoothed_right = _smooth_image(warped_right)
    mean = (smoothed_left + smoothed_right) / 2
    total = 2 * np.maximum(mean[INNER_REGION], 0.1)
    ratio = (smoothed_left - smoothed_right)[INNER_REGION] / total
    # Dark pixels are noisy and get less weight. The cap limits the weight of specular highlights.
    weights = np.minimum(total, 2).ravel()
    gradient = _compute_shading_gradient(smoothed_left[INNER_REGION], smoothed_right[INNER_REGION])

    right_landmarks = cv2.perspectiveTransform(right.landmarks[None], np.linalg.inv(matrix))[0]
    face_patterns, crease_patterns = _generate_patterns((left.landmarks + right_landmarks) / 2)
    sheet_terms = np.reshape(_compute_sheet_terms(mean, total), (-1, len(weights))) * weights
    signals = np.reshape([ratio, *face_patterns, *crease_patterns], (-1, len(weights))) * weights
    signals = _project_out(signals, sheet_terms)
    norms = np.maximum(np.linalg.norm(signals, axis=1), 1e-9)
    correlations = signals[1:] @ signals[0] / norms[1:] / norms[0]
    face_index = int((correlations[: len(face_patterns)] * np.sign(gradient)).argmax())
    crease_index = len(face_patterns) + int(abs(correlations[len(face_patterns) :]).argmax())
    # Row 0 of `signals` is the ratio image, so pattern i is in row i + 1.
    face_row = face_index + 1
    crease_row = crease_index + 1
    depth_response = correlations[face_index] * norms[0] / norms[face_row]
    dot_product = signals[face_row] @ signals[crease_row]
    pattern_correlation = dot_product / norms[face_row] / norms[crease_row]
    face_correlation = correlations[face_index]
    crease_correlation = correlations[crease_index]
    denominator = np.sqrt((1 - pattern_correlation**2) * (1 - crease_correlation**2))
    partial_correlation = (
        face_correlation - pattern_correlation * crease_correlation
    ) / denominator
    return ShadingScores(
        depth_response=float(depth_response),
        face_correlation=float(face_correlation),
        crease_correlation=float(abs(crease_correlation)),
        partial_correlation=float(partial_correlation),
        gradient=gradient,
    )


def _generate_patterns(landmarks: Array) -> tuple[list[Array], list[Array]]:
    """Return the ratio images that a face and a creased print would give, at several offsets.

    The offsets allow for landmark errors of one or two pixels in a lensless image.
    """
    face_pattern = _compute_face_pattern(landmarks)
    face_patterns = [
        np.roll(face_pattern, (y, x), (0, 1))[INNER_REGION]
        for y in (-2, 0, 2)
        for x in range(-2, 3)
    ]
    eye_x, eye_y = landmarks[:2].mean(axis=0)
    mouth_x, mouth_y = landmarks[3:].mean(axis=0)
    midline = eye_x + (_ROWS - eye_y) * (mouth_x - eye_x) / max(mouth_y - eye_y, 1)
    midline_distances = (midline - _COLUMNS)[INNER_REGION]
    x, slant, width = _CREASE_PARAMETERS[..., None, None]
    crease_patterns = np.tanh((midline_distances.astype(np.float32) + x + slant * _Y) / width)
    return face_patterns, list(crease_patterns)


def _compute_face_pattern(landmarks: Array) -> Array:
    """Return the ratio image of an average face: its scaled horizontal slope."""
    depth = compute_face_depth(
        _COLUMNS * _PIXEL_PITCH_MM, _ROWS * _PIXEL_PITCH_MM, landmarks * _PIXEL_PITCH_MM
    )
    return _smooth_image(np.gradient(depth, _PIXEL_PITCH_MM, axis=1).clip(-2, 2)) * _SLOPE_TO_RATIO


def _compute_shading_gradient(left: Array, right: Array) -> float:
    """Return the weighted horizontal slope of (left − right) ÷ (left + right), negated."""
    total = np.maximum(left + right, 0.2)
    weights = np.minimum(total, 2) ** 2
    centred_x = _X - np.average(_X, weights=weights)
    return -float(
        (weights * centred_x * (left - right) / total).sum() / (weights * centred_x**2).sum()
    )


def _design_matched_filter(target: Array, nuisances: list[Array]) -> Array:
    """Return the minimum-noise filter whose response is 1 to `target` and 0 to `nuisances`."""
    residual = _project_out(target.reshape(1, -1), np.reshape(nuisances, (len(nuisances), -1)))[0]
    weights: Array = residual / max(residual @ residual, 1e-9)
    return weights


def _project_out(signals: Array, patterns: Array) -> Array:
    """Return the residual of each row of `signals` after a least-squares fit of `patterns`."""
    patterns = patterns.astype(float)
    gram_matrix = patterns @ patterns.T + 1e-9 * np.eye(len(patterns))
    residuals: Array = signals - np.linalg.solve(gram_matrix, patterns @ signals.T).T @ patterns
    return residuals


def _compute_sheet_terms(mean: Array, total: Array) -> list[Array]:
    """Return the ratio images that a smooth sheet can give: its slopes, motion, blur and glare.

    `mean` is the mean of the two patches, and `total` is the ratio's denominator.
    """
    gradient_y, gradient_x = np.gradient(mean)
    motion_terms = [
        slope[INNER_REGION] / total * term
        for slope in (gradient_x, gradient_y)
        for term in _QUADRATIC_BASIS
    ]
    blur_terms = [
        np.gradient(slope, axis=axis)[INNER_REGION] / total
        for slope, axis in ((gradient_x, 1), (gradient_x, 0), (gradient_y, 0))
    ]
    return [*_CUBIC_BASIS, *motion_terms, *blur_terms, 1 / total]


def _smooth_image(image: Array) -> Array:
    return cv2.GaussianBlur(image, (0, 0), _SMOOTHING_SIGMA_PIXELS)
