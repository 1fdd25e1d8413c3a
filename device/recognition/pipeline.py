"""The recognition pipeline, from a reconstruction or a photo to an embedding.

Its stages are detection, alignment, quality assessment, accessory classification, restoration
(UNet) and embedding.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np

from lensfr.arrays import Array, Floats, Image
from lensfr.device.camera.frame import Frame
from lensfr.device.faces import quality
from lensfr.device.faces.aligner import is_aligned, refine_alignment
from lensfr.device.faces.alignment import FACE_SIZE, estimate_alignment, warp_face
from lensfr.device.faces.detection import Detector
from lensfr.device.faces.embedding import compute_embedding, restore_face
from lensfr.device.faces.face import Face
from lensfr.device.faces.localisation import (
    LocalisationResult,
    generate_previews,
    locate_face,
    locate_face_in_photo,
)
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.methods import Method
from lensfr.device.imaging.reconstruction import Reconstruction
from lensfr.device.imaging.tone import decode_gamma, expose_for_skin
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry
from lensfr.device.inference.session import Network
from lensfr.device.recognition.accessories import (
    ACCESSORIES,
    classify_accessories,
    compute_presence,
    detect_occlusion,
)
from lensfr.device.recognition.fusion import FusedFace, MapFunction
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.thresholds import Thresholds, average_embeddings

# The resolution assumed for a photo, in cycles per pixel.
_PHOTO_CUTOFF_FREQUENCY = 0.2
_BUILT_IN_RECOGNISER = "small-recogniser"
_MAX_CLEAN_RELATIVE_NOISE = 0.075
# Quality assessment and both recognisers use one fused face, while up to three binding samples are
# restored on other threads.
_FACE_CACHE_SIZE = 4
_UNUSABLE_FACE_MESSAGE = "no whole, upright face: face the camera, with all of the head in view"


class Pipeline:
    def __init__(
        self,
        detector: Network,
        aligner: Network,
        classifier: Network,
        restorer: Network | None,
        recogniser: Network,
    ) -> None:
        self.detector = Detector(detector)
        self.aligner = aligner
        self.classifier = classifier
        self.restorer = restorer
        self.recogniser = recogniser

    @classmethod
    def from_registry(cls, registry: ModelRegistry, recogniser: str | None = None) -> "Pipeline":
        """Return a pipeline of the active model for each role, or with another `recogniser`."""
        return cls(
            registry.load_network("detector"),
            registry.load_network("aligner"),
            registry.load_network("classifier"),
            registry.load_network("restorer"),
            registry.load_network("recogniser", recogniser),
        )

    @property
    def model_names(self) -> list[str]:
        networks = (
            self.detector.network,
            self.aligner,
            self.classifier,
            self.restorer,
            self.recogniser,
        )
        return [network.manifest.name for network in networks if network]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the models. Embeddings are comparable only if their fingerprints are equal."""
        networks = filter(None, (self.recogniser, self.restorer, self.aligner, self.classifier))
        manifest_fields = (
            network.manifest.model_dump_json(include={"sha256", "input", "mirror"})
            for network in networks
        )
        return hashlib.sha256("".join(manifest_fields).encode()).hexdigest()[:24]

    @cached_property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.recogniser.manifest)

    @cached_property
    def lightweight(self) -> "Pipeline":
        """This pipeline with the small built-in recogniser, for comparing frames within a visit."""
        if self.recogniser.manifest.name == _BUILT_IN_RECOGNISER:
            return self
        built_in = ModelRegistry(PACKAGE_MODEL_DIRECTORY).load_network(
            "recogniser", _BUILT_IN_RECOGNISER
        )
        return Pipeline(
            self.detector.network, self.aligner, self.classifier, self.restorer, built_in
        )

    def track_face(
        self, reconstruction: Reconstruction, landmarks: Array
    ) -> FaceObservation | None:
        """Return the face near the previous frame's `landmarks`, or None, without the detector."""
        if (
            face := refine_alignment(
                self.aligner, reconstruction.render_face, landmarks, rough=False
            )
        ) is None:
            return None
        problem = _check_unrestored_quality(
            face.crop, face.landmarks, reconstruction.cutoff_frequency
        )
        return FaceObservation(Face(face.crop, "lensless"), problem, face.landmarks, reconstruction)

    def detect_face(
        self,
        reconstruction: Reconstruction,
        tracked_landmarks: Array | None = None,
        thorough: bool = False,
    ) -> FaceObservation:
        """Return the nearest face, with every quality check but sharpness, which needs the UNet.

        It is fast enough for every frame. `locate_face` describes the last two parameters.
        """
        previews = generate_previews(reconstruction)
        result = locate_face(
            self.detector,
            self.aligner,
            previews,
            reconstruction.render_face,
            tracked_landmarks,
            thorough,
        )
        if result.face is None:
            rejection = self._describe_rejection(result, reconstruction.render_face)
            return replace(rejection, reconstruction=reconstruction)
        landmarks, crop = result.face
        problem = _check_unrestored_quality(crop, landmarks, reconstruction.cutoff_frequency)
        return FaceObservation(
            Face(crop, "lensless"), problem, landmarks, reconstruction, result.has_second_face
        )

    def check_rotation(self, reconstruction: Reconstruction) -> str | None:
        """Return a recalibration hint if a face is found after rotating the image, or else None."""
        for turns in (1, 2, 3):
            quarter_turns = (reconstruction.quarter_turns + turns) % 4
            rotated = replace(reconstruction, quarter_turns=quarter_turns)
            if self.detect_face(rotated).face:
                degrees = 90 * rotated.quarter_turns
                return f"the face is not upright: repeat `lensfr-calibrate --rotate {degrees}`"
        return None

    def process_frame(
        self,
        frame: Frame,
        deconvolver: Deconvolver,
        thorough: bool = False,
        method: Method = "wiener",
    ) -> FaceObservation:
        """Reconstruct `frame`, and return its nearest face after full quality assessment."""
        observation = self.process_reconstruction(deconvolver(frame, method), thorough)
        exposure_problem = quality.check_exposure(frame.measure_clipped_fraction())
        return replace(observation, quality_problem=exposure_problem or observation.quality_problem)

    def process_reconstruction(
        self, reconstruction: Reconstruction, thorough: bool = False
    ) -> FaceObservation:
        """Return the nearest face in `reconstruction` after quality assessment."""
        observation = self.detect_face(reconstruction, thorough=thorough)
        if observation.face is None:
            problem = self.check_rotation(reconstruction) or observation.quality_problem
            return replace(observation, quality_problem=problem)
        return self._complete_assessment(observation)

    def process_known_face(
        self, reconstruction: Reconstruction, landmarks: Array
    ) -> FaceObservation:
        """Return the face at exactly `landmarks` after quality assessment, without realignment."""
        crop = reconstruction.render_face(estimate_alignment(landmarks), FACE_SIZE)
        problem = _check_unrestored_quality(crop, landmarks, reconstruction.cutoff_frequency)
        return self._complete_assessment(
            FaceObservation(Face(crop, "lensless"), problem, landmarks)
        )

    def process_fused_face(self, fused: FusedFace) -> FaceObservation:
        """Realign the fused face, and return it after quality assessment."""
        if (aligned := refine_alignment(self.aligner, fused.render_face, fused.landmarks)) is None:
            return FaceObservation(None, _UNUSABLE_FACE_MESSAGE, fused.landmarks)
        landmarks, crop = aligned
        problem = _check_unrestored_quality(crop, landmarks, fused.cutoff_frequency)
        return self._complete_assessment(
            FaceObservation(Face(crop, "lensless"), problem, landmarks)
        )

    def process_photo(self, photo: Image, thorough: bool = False) -> FaceObservation:
        """Return the nearest face in `photo`, at any quarter turn, after quality assessment."""
        result = locate_face_in_photo(self.detector, self.aligner, photo, thorough)
        if result.face is None:
            return self._describe_rejection(result, partial(warp_face, photo))
        landmarks = result.face.landmarks
        face = Face(warp_face(photo, estimate_alignment(landmarks)), "photo")
        problem = self.check_photo_quality(face, landmarks)
        occlusion = (
            "mask" if self._is_inverted_mask(face, landmarks) else self.detect_occlusion(face)
        )
        return FaceObservation(
            face,
            problem,
            landmarks,
            has_second_face=result.has_second_face,
            occlusion=occlusion,
        )

    def check_photo_quality(self, face: Face, landmarks: Array) -> str | None:
        problem = _check_unrestored_quality(face.pixels, landmarks, _PHOTO_CUTOFF_FREQUENCY)
        return problem or quality.check_sharpness(face.pixels)

    def is_aligned(self, face: Face) -> bool:
        """Return whether a stored sample shows one upright, aligned face."""
        return is_aligned(self.aligner, expose_for_skin(decode_gamma(face.pixels)))

    def classify_face(self, face: Face) -> Floats:
        """Return the accessory components of `face`."""
        return _classify_with_cache(self.classifier, face)

    def detect_occlusion(self, face: Face) -> str | None:
        """Return "mask" or "sunglasses" if `face` is too covered to be stored, or else None."""
        return detect_occlusion(self.classify_face(face))

    def get_restored_pixels(self, face: Face) -> Image:
        """Return the recogniser's input: the crop, restored by the UNet if it is lensless."""
        if face.kind == "photo" or self.restorer is None:
            return face.pixels
        return _restore_with_cache(self.restorer, face)

    def compute_raw_embedding(self, face: Face, map_function: MapFunction = map) -> Floats:
        """Return the unwhitened embedding, with mirror averaging if the manifest enables it."""
        restored = self.get_restored_pixels(face)
        embed_image = partial(compute_embedding, self.recogniser)
        if not self.recogniser.manifest.mirror:
            return embed_image(restored)
        # The UNet smooths away detail in a low-noise face, so its mirror image skips restoration.
        is_clean = quality.estimate_relative_noise(face.pixels) < _MAX_CLEAN_RELATIVE_NOISE
        mirror_source = face.pixels if is_clean else restored
        embeddings = map_function(embed_image, (restored, mirror_source[:, ::-1]))
        return average_embeddings(np.stack(list(embeddings)))

    def compute_stored_vector(self, face: Face, map_function: MapFunction = map) -> Floats:
        """Return the unwhitened embedding, followed by the accessory components."""
        return np.concatenate(
            [self.compute_raw_embedding(face, map_function), self.classify_face(face)]
        )

    def compute_embedding(self, face: Face, map_function: MapFunction = map) -> Floats:
        """Return the whitened, unit-length embedding that is used for matching."""
        return self.thresholds.whiten_embeddings(self.compute_stored_vector(face, map_function))

    def _describe_rejection(
        self, result: LocalisationResult, crop_face: Callable[[Array, int], Image]
    ) -> FaceObservation:
        """Return the observation for a search that found no usable face."""
        if (landmarks := result.rejected_landmarks) is None:
            return FaceObservation(None)
        # The aligner rejects many masked faces, whose wearers still need to be told why.
        crop = crop_face(estimate_alignment(landmarks), FACE_SIZE)
        occlusion = detect_occlusion(classify_accessories(self.classifier, crop))
        hint = f", and take off the {occlusion}" if occlusion else ""
        return FaceObservation(None, _UNUSABLE_FACE_MESSAGE + hint, landmarks, occlusion=occlusion)

    def _is_inverted_mask(self, face: Face, landmarks: Array) -> bool:
        """Return whether `face` is upside down in headwear, as an upright mask can be detected."""
        cosine, sine, _ = estimate_alignment(landmarks)[0]
        if cosine > -abs(sine):
            return False
        return bool(compute_presence(self.classify_face(face))[ACCESSORIES.index("headwear")] > 0)

    def _complete_assessment(self, observation: FaceObservation) -> FaceObservation:
        """Add the checks that are too slow for every frame: occlusion and sharpness."""
        if (face := observation.face) is None:
            return observation
        problem = observation.quality_problem or quality.check_sharpness(
            self.get_restored_pixels(face)
        )
        return replace(observation, quality_problem=problem, occlusion=self.detect_occlusion(face))


@lru_cache(maxsize=_FACE_CACHE_SIZE)
def _restore_with_cache(restorer: Network, face: Face) -> Image:
    return restore_face(restorer, face.pixels)


@lru_cache(maxsize=_FACE_CACHE_SIZE)
def _classify_with_cache(classifier: Network, face: Face) -> Floats:
    return classify_accessories(classifier, face.pixels)


def _check_unrestored_quality(crop: Image, landmarks: Array, cutoff_frequency: float) -> str | None:
    problem = quality.check_resolution_and_pose(landmarks, cutoff_frequency)
    return problem or quality.check_brightness_and_noise(crop)
