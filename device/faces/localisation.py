"""Locates the nearest face: detection in small previews, then refinement by the aligner.

A face's scale is the size of one pixel of its aligned crop, in source pixels.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.faces.aligner import AlignedFace, CropFunction, refine_alignment
from lensfr.device.faces.alignment import (
    FACE_SIZE,
    REFERENCE_LANDMARKS,
    compose_affine,
    compute_scale,
    estimate_alignment,
    transform_points,
)
from lensfr.device.faces.detection import Detector
from lensfr.device.faces.photo import crop_for_aligner, generate_search_images
from lensfr.device.imaging.reconstruction import (
    MAX_PREVIEW_PIXELS,
    Reconstruction,
    rotate_quarter_turns,
)
from lensfr.device.inference.session import Network

# The small preview is searched first, because it is fast and suffices for most faces at a door.
_SMALL_PREVIEW_PIXELS = 192
_HIGH_CONFIDENCE = 0.8
_MAX_DETECTIONS_PER_PREVIEW = 4
# A face whose scale is below this fraction of the nearest face's is in the background.
_MIN_SECOND_FACE_SCALE_RATIO = 0.6
# Above this ratio of face scales, two faces count as equally distant.
_SAME_DISTANCE_SCALE_RATIO = 0.85
_MAX_ROLL_RADIANS = np.radians(50)
# In aligned-crop pixels: from a landmark to the image's edge, and between two faces' centres.
_MIN_EDGE_MARGIN_PIXELS = 5
_MIN_FACE_SEPARATION_PIXELS = 40


class Preview(NamedTuple):
    """An upright image for the detector, and the affine transform from it to the source image.

    The preview is skipped if its nearest detection's confidence is below `min_confidence`.
    """

    image: Image
    to_source: Array
    min_confidence: float


@dataclass(frozen=True)
class LocalisationResult:
    face: AlignedFace | None = None
    # Whether another face is at a similar distance.
    has_second_face: bool = False
    # The landmarks of a detection that was confident, or aligned, but could not be used.
    rejected_landmarks: Array | None = None


def generate_previews(reconstruction: Reconstruction) -> Iterator[Preview]:
    """Yield a small preview, which accepts only confident detections, and then a large one."""
    yield Preview(*reconstruction.render_preview(_SMALL_PREVIEW_PIXELS), _HIGH_CONFIDENCE)
    yield Preview(*reconstruction.render_preview(MAX_PREVIEW_PIXELS), 0)


def locate_face_in_photo(
    detector: Detector, aligner: Network, photo: Image, thorough: bool = False
) -> LocalisationResult:
    """Return the nearest face in `photo`, trying each quarter turn until one has a face.

    A `thorough` search tries all four rotations, to find any second face.
    """
    crop_face = partial(crop_for_aligner, photo)
    results = []
    for turns in range(4):
        previews = (
            _rotate_preview(image, to_photo, turns)
            for image, to_photo in generate_search_images(photo)
        )
        result = locate_face(
            detector, aligner, previews, crop_face, thorough=thorough and turns == 0
        )
        results.append(result)
        if result.face and not thorough:
            break
    faces = [result.face for result in results if result.face]
    if not faces:
        return results[0]
    nearest = max(faces, key=lambda face: _compute_face_scale(face.landmarks))
    others = [face for face in faces if not _is_on_same_person(face.landmarks, nearest.landmarks)]
    # If several rotations found the nearest face, the earliest one's alignment is used.
    first = next(
        face for face in faces if not _are_separate_faces(face.landmarks, nearest.landmarks)
    )
    selected = _select_nearest_face([first, *others], [], None)
    has_second_face = any(result.has_second_face for result in results if result.face is first)
    return replace(selected, has_second_face=selected.has_second_face or has_second_face)


def _rotate_preview(unrotated: Image, to_photo: Array, turns: int) -> Preview:
    image, to_unrotated = rotate_quarter_turns(unrotated, turns)
    return Preview(image, compose_affine(to_unrotated, to_photo), 0)


def locate_face(
    detector: Detector,
    aligner: Network,
    previews: Iterable[Preview],
    crop_face: CropFunction,
    tracked_landmarks: Array | None = None,
    thorough: bool = False,
) -> LocalisationResult:
    """Return the nearest usable face in the first of `previews` that has one.

    `tracked_landmarks` are the face's landmarks in the previous frame, and are tried if detection
    fails. A `thorough` search also checks the remaining, larger previews for a second face.
    """
    rejected_landmarks = None
    # An iterator, so that the recursive call below continues with the remaining previews.
    previews = iter(previews)
    for image, to_source, min_confidence in previews:
        detections = detector.detect_faces(image)[:_MAX_DETECTIONS_PER_PREVIEW]
        if not detections or detections[0].confidence < min_confidence:
            continue
        faces: list[AlignedFace] = []
        # Faces that are rotated, or cut by the image's edge.
        unusable_landmarks: list[Array] = []
        for detection in detections:
            detected_landmarks = transform_points(detection.landmarks, to_source)
            if faces:
                # The ratio is squared, to allow for the detector's error in scale.
                min_scale = _MIN_SECOND_FACE_SCALE_RATIO**2 * _compute_face_scale(
                    faces[0].landmarks
                )
                if _compute_face_scale(detected_landmarks) < min_scale:
                    continue
            face = refine_alignment(aligner, crop_face, detected_landmarks)
            if face and _is_upright_and_inside(face.landmarks, image, to_source):
                if all(_are_separate_faces(face.landmarks, other.landmarks) for other in faces):
                    faces.append(face)
            elif face or detection.confidence >= _HIGH_CONFIDENCE:
                if rejected_landmarks is None:
                    rejected_landmarks = detected_landmarks
                if face or not _is_upright_and_inside(detected_landmarks, image, to_source):
                    unusable_landmarks.append(face.landmarks if face else detected_landmarks)
                elif len(detections) > 1 and (
                    upright_face := _align_rotated_face(aligner, crop_face, detected_landmarks)
                ):
                    unusable_landmarks.append(upright_face.landmarks)
        if faces:
            result = _select_nearest_face(faces, unusable_landmarks, tracked_landmarks)
            if thorough and locate_face(detector, aligner, previews, crop_face).has_second_face:
                return replace(result, has_second_face=True)
            return result
    face = (
        None
        if tracked_landmarks is None
        else refine_alignment(aligner, crop_face, tracked_landmarks)
    )
    if face and _is_upright_and_inside(face.landmarks, image, to_source):
        return LocalisationResult(face)
    return LocalisationResult(rejected_landmarks=rejected_landmarks)


def _align_rotated_face(
    aligner: Network, crop_face: CropFunction, detected_landmarks: Array
) -> AlignedFace | None:
    """Return the face that the aligner accepts after a rotation by 90°, 180° or 270°, or None."""
    centre = tuple(detected_landmarks.mean(axis=0))
    for degrees in (90, 180, 270):
        rotation = cv2.getRotationMatrix2D(centre, degrees, 1)
        if face := refine_alignment(
            aligner, crop_face, transform_points(detected_landmarks, rotation)
        ):
            return face
    return None


def _is_upright_and_inside(landmarks: Array, image: Image, to_source: Array) -> bool:
    """Return whether the face is upright in `image`, with every landmark clear of its edges."""
    points = transform_points(landmarks, cv2.invertAffineTransform(to_source))
    margin = _MIN_EDGE_MARGIN_PIXELS * _compute_face_scale(points)
    max_coordinates = np.subtract(image.shape[1::-1], margin)
    is_inside = (points >= margin).all() and (points <= max_coordinates).all()
    matrix = estimate_alignment(points)
    roll = np.arctan2(matrix[1, 0], matrix[0, 0])
    return bool(is_inside and abs(roll) <= _MAX_ROLL_RADIANS)


def _select_nearest_face(
    faces: list[AlignedFace], unusable_landmarks: list[Array], tracked_landmarks: Array | None
) -> LocalisationResult:
    """Return the nearest of `faces`, preferring the tracked face among equally distant ones."""
    nearest, *others = sorted(faces, key=lambda face: -_compute_face_scale(face.landmarks))
    nearest_scale = _compute_face_scale(nearest.landmarks)
    unusable_landmarks = [
        landmarks
        for landmarks in unusable_landmarks
        if not _is_on_same_person(landmarks, nearest.landmarks)
    ]
    # If the nearest face is unusable, a person behind it must not be recognised instead.
    for landmarks in unusable_landmarks:
        if _SAME_DISTANCE_SCALE_RATIO * _compute_face_scale(landmarks) > nearest_scale:
            return LocalisationResult(rejected_landmarks=landmarks)
    has_second_face = any(
        _compute_face_scale(other.landmarks) >= _MIN_SECOND_FACE_SCALE_RATIO * nearest_scale
        for other in others
    )
    has_second_face |= any(
        _compute_face_scale(landmarks) >= _SAME_DISTANCE_SCALE_RATIO * nearest_scale
        for landmarks in unusable_landmarks
    )
    for other in others:
        is_tracked = tracked_landmarks is not None and not _are_separate_faces(
            other.landmarks, tracked_landmarks
        )
        if (
            is_tracked
            and _compute_face_scale(other.landmarks) >= _SAME_DISTANCE_SCALE_RATIO * nearest_scale
        ):
            return LocalisationResult(other, has_second_face)
    return LocalisationResult(nearest, has_second_face)


def _is_on_same_person(detected_landmarks: Array, face_landmarks: Array) -> bool:
    """Return whether a detection lies on a face's head, neck or shoulders (a false positive)."""
    aligned_landmarks = transform_points(detected_landmarks, estimate_alignment(face_landmarks))
    offset_x, offset_y = (aligned_landmarks - REFERENCE_LANDMARKS).mean(axis=0)
    return bool(
        abs(offset_x) < _MIN_FACE_SEPARATION_PIXELS + max(offset_y, 0) and offset_y > -FACE_SIZE
    )


def _compute_face_scale(landmarks: Array) -> float:
    """Return the size of one pixel of the aligned crop, in source pixels."""
    return 1 / compute_scale(estimate_alignment(landmarks))


def _are_separate_faces(first: Array, second: Array) -> bool:
    separation = np.linalg.norm((first - second).mean(axis=0))
    return bool(separation > _MIN_FACE_SEPARATION_PIXELS * _compute_face_scale(first))
