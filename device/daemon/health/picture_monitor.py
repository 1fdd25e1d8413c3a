"""Reports the faults "contrast" and "mask", from the pictures that recognition has made."""

import math
from collections import deque
from collections.abc import Callable

from lensfr.device.audit.event import Event
from lensfr.device.camera.frame import Frame
from lensfr.device.daemon.health.focus import measure_focus_shift
from lensfr.device.daemon.health.haze import measure_face_haze, measure_scene_haze
from lensfr.device.faces.quality import check_exposure
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.recognition.observation import FaceObservation

_RUN_LENGTH = 3  # consecutive equal diagnoses that raise or clear a fault
_MAX_FACE_HAZE = 0.5
# A run of focus shifts over the first limit raises the fault, and one under the second clears it.
_MIN_FAULT_SHIFT = 0.7
_MAX_HEALTHY_SHIFT = 0.5
# Limits on `MeasurementSpectrum.mismatch`, which is up to 1.7 for real cameras in good order, and
# on its ratio to the noise, which is under 1 for a scene without detail.
_MAX_MISMATCH = 4.0
_MIN_MISMATCH_TO_NOISE = 2.0
_PATTERN_INTERVAL_SECONDS = 5.0
_MAX_SCENE_HAZE = 0.8
_MIN_SCENE_LEVEL = 5e-4  # of the sensor's range; in less light, noise passes for contrast
_SCENE_INTERVAL_SECONDS = 12.0
# An empty doorway is known to have contrast after this many samples with it, and none without.
_MIN_CONTRAST_SAMPLE_COUNT = 50

_HAZE_MESSAGE = (
    "Visitors are seen through a haze, so members can be refused. Clean and dry the camera's "
    "window, and shade it from the sun and the lamps."
)
_COVER_MESSAGE = (
    "The picture of the doorway has lost all contrast, so nobody can be seen. Uncover, clean and "
    "dry the camera's window."
)
_MASK_MESSAGE = (
    "The mask seems to have {} since its calibration, so members can be refused. Seat it firmly on "
    "its spacer, and calibrate again with `lensfr-calibrate`."
)


class _ConfirmedDiagnosis:
    """Holds the last diagnosis that was made `_RUN_LENGTH` times in a row. None means healthy."""

    def __init__(self) -> None:
        self.message: str | None = None
        self._recent: deque[str | None] = deque(maxlen=_RUN_LENGTH)

    def add_diagnosis(self, message: str | None) -> None:
        self._recent.append(message)
        if self._recent.count(message) == _RUN_LENGTH:
            self.message = message


class _GapDiagnosis:
    """Holds the diagnosis of the last run of visits that settled whether the gap has changed."""

    def __init__(self) -> None:
        self.message: str | None = None
        self._shifts: deque[float] = deque(maxlen=_RUN_LENGTH)
        self._visitor_names: deque[str | None] = deque(maxlen=_RUN_LENGTH)
        self._names_seen_in_focus: set[str | None] = {None}  # None is anyone unrecognised

    def add_visit(self, focus_shift: float | None, visitor_name: str | None) -> None:
        if focus_shift is None:
            # Under backlight, the few faces that can be measured are biased, and must not add up.
            self._shifts.clear()
            return
        self._shifts.append(focus_shift)
        self._visitor_names.append(visitor_name)
        if abs(focus_shift) < _MAX_HEALTHY_SHIFT:
            self._names_seen_in_focus.add(visitor_name)
        if len(self._shifts) < _RUN_LENGTH:
            return
        # Some faces' colours imitate a shift, so one member counts only if theirs did not before.
        is_reliable = len(set(self._visitor_names)) > 1 or visitor_name in self._names_seen_in_focus
        if max(map(abs, self._shifts)) < _MAX_HEALTHY_SHIFT:
            self.message = None
        elif is_reliable and min(self._shifts) > _MIN_FAULT_SHIFT:
            self.message = _MASK_MESSAGE.format("moved away from the sensor")
        elif is_reliable and max(self._shifts) < -_MIN_FAULT_SHIFT:
            self.message = _MASK_MESSAGE.format("moved towards the sensor")


class PictureMonitor:
    def __init__(
        self, deconvolver: Deconvolver, set_fault: Callable[[str, str | None], None]
    ) -> None:
        self._deconvolver = deconvolver
        self._set_fault = set_fault
        self._haze = _ConfirmedDiagnosis()
        self._cover = _ConfirmedDiagnosis()
        self._gap = _GapDiagnosis()
        self._pattern = _ConfirmedDiagnosis()
        self._pattern_checked_at = -math.inf
        self._scene_checked_at = -math.inf
        self._contrast_sample_count = 0
        self._faces_plain_wall = False
        self._last_face: tuple[Frame, FaceObservation] | None = None
        self._is_visit_measured = False
        self._visitor_name: str | None = None  # None unless the last decision named someone

    def record_decision(self, event: Event) -> None:
        self._visitor_name = event.name

    def record_frame(self, frame: Frame, observation: FaceObservation, in_visit: bool) -> None:
        """Take each processed frame once. While `in_visit`, it measures nothing."""
        if check_exposure(frame.measure_clipped_fraction()):
            return
        self._check_pattern(observation, frame.time)
        if observation.face and not self._is_visit_measured:
            self._last_face = frame, observation
        elif not in_visit:
            self._check_scene(frame, observation)

    def update_visit(self, in_visit: bool, is_undecided: bool) -> None:
        """Measure a visit's last frame with a face, once the visitor no longer waits."""
        if self._last_face and not is_undecided:
            self._measure_face(*self._last_face)
            self._last_face = None
            self._is_visit_measured = True
        if is_undecided or not in_visit:
            self._is_visit_measured = False

    def _check_pattern(self, observation: FaceObservation, now: float) -> None:
        """Look for detail at the nulls of the OTF, which a rotation of the mask moves.

        It needs no face, since such a mask soon shows none.
        """
        reconstruction = observation.reconstruction
        if reconstruction is None or now - self._pattern_checked_at < _PATTERN_INTERVAL_SECONDS:
            return
        fit = reconstruction.measurement
        is_rotated = fit.mismatch > max(_MAX_MISMATCH, _MIN_MISMATCH_TO_NOISE * fit.noise)
        if is_rotated or observation.face:
            self._pattern_checked_at = now
            self._pattern.add_diagnosis(_MASK_MESSAGE.format("turned") if is_rotated else None)
            self._report_faults()

    def _check_scene(self, frame: Frame, observation: FaceObservation) -> None:
        """Look for a cover that passes light but no face. Only history tells it from a wall."""
        is_due = frame.time - self._scene_checked_at >= _SCENE_INTERVAL_SECONDS
        if not is_due or self._faces_plain_wall or observation.reconstruction is None:
            return
        self._scene_checked_at = frame.time
        if frame.measure_mean_level() < _MIN_SCENE_LEVEL:
            return
        is_plain = measure_scene_haze(observation.reconstruction) > _MAX_SCENE_HAZE
        if self._contrast_sample_count < _MIN_CONTRAST_SAMPLE_COUNT:
            self._contrast_sample_count += 1
            self._faces_plain_wall = is_plain
        else:
            self._cover.add_diagnosis(_COVER_MESSAGE if is_plain else None)
            self._report_faults()

    def _measure_face(self, frame: Frame, observation: FaceObservation) -> None:
        assert observation.reconstruction
        assert observation.landmarks is not None
        haze = measure_face_haze(observation.reconstruction, observation.landmarks)
        self._haze.add_diagnosis(_HAZE_MESSAGE if haze > _MAX_FACE_HAZE else None)
        self._cover.add_diagnosis(None)
        planes = self._deconvolver.compute_planes(frame)
        shift = measure_focus_shift(planes, observation.landmarks, self._deconvolver)
        self._gap.add_visit(shift, self._visitor_name)
        self._report_faults()

    def _report_faults(self) -> None:
        self._set_fault("contrast", self._cover.message or self._haze.message)
        self._set_fault("mask", self._pattern.message or self._gap.message)
