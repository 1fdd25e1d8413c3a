"""The result of face detection and quality assessment for a photo, a frame or fused frames."""

from dataclasses import dataclass

from lensfr.arrays import Array
from lensfr.device.faces.face import Face
from lensfr.device.imaging.reconstruction import Reconstruction
from lensfr.errors import FrameError, PoorPictureError


@dataclass(frozen=True)
class FaceObservation:
    # None unless an upright, well-aligned face was found.
    face: Face | None
    # Why quality assessment rejected the image, with a hint for the user.
    quality_problem: str | None = None
    # The face's landmarks, which are also set for a detection that was rejected.
    landmarks: Array | None = None
    # None for a photo or a fused face.
    reconstruction: Reconstruction | None = None
    # Whether another face is at a similar distance.
    has_second_face: bool = False
    # "mask" or "sunglasses". Such a face may be matched, but is never stored. For a rejected
    # detection it is only a hint, since a face that is cut off can look covered.
    occlusion: str | None = None

    def require_single_face(self) -> None:
        if self.has_second_face:
            raise FrameError("It shows more than one face. Crop it, or use one of a single person.")

    def get_face_for_enrolment(self) -> Face:
        """Return the face, or raise `FrameError` unless it is alone, uncovered and usable."""
        self.require_single_face()
        if self.face:
            require_uncovered_face(self.occlusion)
        if self.quality_problem:
            error_class = PoorPictureError if self.face or self.occlusion else FrameError
            raise error_class(f"The picture is too poor ({self.quality_problem}).")
        if self.face is None:
            raise FrameError(
                "No face was found. Use a picture of someone facing the camera, without a mask."
            )
        return self.face


def require_uncovered_face(occlusion: str | None) -> None:
    if occlusion:
        raise PoorPictureError(f"The face is covered. Take off the {occlusion}, and try again.")
