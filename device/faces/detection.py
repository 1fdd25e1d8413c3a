"""Detects faces and their five landmarks, with a network that has YuNet's outputs."""

from dataclasses import dataclass

import cv2
import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.inference.session import Network

_INPUT_SIZE_MULTIPLE = 32
# Faces are ranked by visible area × confidence^4.
_CONFIDENCE_EXPONENT = 4
# A face whose confidence is below this fraction of the highest one is ranked last.
_MIN_RELATIVE_CONFIDENCE = 0.82
# Boxes with a higher intersection over union are merged into one detection.
_SAME_FACE_IOU = 0.4


@dataclass(frozen=True)
class Detection:
    # 5 × (x, y): the eyes, the nose tip and the mouth corners, with the image's left first.
    landmarks: Array
    confidence: float


class Detector:
    def __init__(self, network: Network) -> None:
        self.network = network
        self._threshold = network.manifest.thresholds["face"]

    def detect_nearest_face(self, image: Image) -> Detection | None:
        """Return the largest face, which is taken to be closest to the camera, or None."""
        return next(iter(self.detect_faces(image)), None)

    def detect_faces(self, image: Image) -> list[Detection]:
        """Return every detected face, the nearest first."""
        scores, boxes, landmarks = self._predict_candidates(image)
        maxima_indices = np.ravel(
            cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), 0, _SAME_FACE_IOU)
        )
        # A false detection, or a bystander partly outside the image, must not outrank the visitor.
        corners: Array = np.stack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
        corners = corners.clip(0, image.shape[1::-1])
        rank_scores = (corners[1] - corners[0]).prod(axis=1) * scores**_CONFIDENCE_EXPONENT
        rank_scores *= np.where(scores < _MIN_RELATIVE_CONFIDENCE * scores.max(initial=0), 1e-6, 1)
        detections = []
        for index in sorted(maxima_indices, key=lambda index: -rank_scores[index]):
            # Neighbouring cells have independent errors, so their mean is more precise than one.
            weights = np.where(_compute_iou(boxes, boxes[index]) > _SAME_FACE_IOU, scores, 0)
            detections.append(Detection(np.average(landmarks, 0, weights), float(scores[index])))
        return detections

    def _predict_candidates(self, image: Image) -> tuple[Array, Array, Array]:
        """Return the scores, (x, y, width, height) boxes and landmarks of cells above threshold."""
        bottom_padding, right_padding = (-side % _INPUT_SIZE_MULTIPLE for side in image.shape[:2])
        padded: Array = cv2.copyMakeBorder(
            image, 0, bottom_padding, 0, right_padding, cv2.BORDER_CONSTANT
        )
        outputs = self.network(padded)
        scores = []
        boxes = []
        landmarks = []
        strides = [int(name.removeprefix("cls_")) for name in outputs if name.startswith("cls_")]
        for stride in strides:
            squared_scores = (outputs[f"cls_{stride}"] * outputs[f"obj_{stride}"])[:, 0]
            cell_indices = np.flatnonzero(squared_scores > self._threshold**2)
            rows, columns = np.divmod(cell_indices, padded.shape[1] // stride)
            cells: Array = np.column_stack([columns, rows])
            box: Array = outputs[f"bbox_{stride}"][cell_indices]
            size: Array = np.exp(box[:, 2:])
            scores.append(np.sqrt(squared_scores[cell_indices]))
            corner: Array = cells + box[:, :2] - size / 2
            boxes.append(np.hstack([corner, size]) * stride)
            points = outputs[f"kps_{stride}"][cell_indices].reshape(-1, 5, 2)
            landmarks.append((points + cells[:, None]) * stride)
        return np.concatenate(scores), np.concatenate(boxes), np.concatenate(landmarks)


def _compute_iou(boxes: Array, box: Array) -> Array:
    """Return the intersection over union of each of `boxes` with `box`."""
    starts: Array = np.maximum(boxes[:, :2], box[:2])
    ends = boxes[:, :2] + boxes[:, 2:]
    end = box[:2] + box[2:]
    sides: Array = np.minimum(ends, end) - starts
    intersection: Array = sides.clip(min=0).prod(axis=1)
    iou: Array = intersection / (boxes[:, 2:].prod(axis=1) + box[2:].prod() - intersection)
    return iou
