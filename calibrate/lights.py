"""Checks the illuminators on a stationary face, and reports their faults."""

from lensfr.arrays import Array
from lensfr.calibrate.lights_report import LampReport, LightsReport
from lensfr.device.camera.frame import FRAME_RATE, Frame
from lensfr.device.camera.illumination import LEFT, OFF, RIGHT, DutyCycles, Side
from lensfr.device.decision.illuminated_camera import Lamps
from lensfr.device.decision.observation import create_observation
from lensfr.device.decision.pipeline import DecisionPipeline
from lensfr.device.faces.alignment import estimate_alignment
from lensfr.device.faces.patch import Patch, average_patches
from lensfr.device.liveness.detector import EVIDENCE_BITS_PER_CHANGE, LivenessDetector
from lensfr.device.liveness.shading import MIN_ILLUMINATOR_FRACTION, compare_shading
from lensfr.device.storage.config import LightSettings
from lensfr.errors import LensfrError

# Each illuminator state lasts for the settling frames plus the measured frames, which keeps the
# flash rate below its safety limit.
_SETTLING_FRAME_COUNT = 8
_MEASURED_FRAME_COUNT = 4
_FACE_TIMEOUT_SECONDS = 15
_CHALLENGE_TIMEOUT_SECONDS = 6
_DIMMED_DUTY_CYCLES = DutyCycles(0.65, 0)
# An illuminator counts as dead if it gives less than this fraction of the light on the face.
_DEAD_FRACTION = 0.04
_RECOMMENDED_FRACTION = 0.5
_MAX_BRIGHTNESS_RATIO = 1.5  # the brighter illuminator's light over the dimmer's


def check_lights(
    pipeline: DecisionPipeline, illuminators: Lamps, settings: LightSettings
) -> LightsReport:
    """Measure each illuminator's brightness, side and dimming, then time a liveness challenge."""
    photometer = _FacePhotometer(pipeline, illuminators)
    left, off, right = (photometer.measure_face(duty_cycles) for duty_cycles in (LEFT, OFF, RIGHT))
    fractions = [max(0.0, 1 - off.mean_luminance / patch.mean_luminance) for patch in (left, right)]
    shading = compare_shading(left, right) if min(fractions) > _DEAD_FRACTION else None
    margins = shading.compute_margins(min(fractions)) if shading else {}
    gradient = margins.get("sweep", 0)
    sides: list[Side | None] = ["left", "right"] if abs(gradient) >= 1 else [None, None]
    if gradient < 0:
        sides.reverse()
    reports = [
        LampReport(
            "left",
            settings.left_pin,
            sides[0],
            fractions[0],
            fractions[0] / MIN_ILLUMINATOR_FRACTION,
        ),
        LampReport(
            "right",
            settings.right_pin,
            sides[1],
            fractions[1],
            fractions[1] / MIN_ILLUMINATOR_FRACTION,
        ),
    ]
    faults = _find_faults(reports, margins)
    if illuminators.dims and fractions[0] > MIN_ILLUMINATOR_FRACTION:
        dimmed = photometer.measure_face(_DIMMED_DUTY_CYCLES)
        measured_duty_cycle = (dimmed.mean_luminance - off.mean_luminance) / (
            left.mean_luminance - off.mean_luminance
        )
        if abs(measured_duty_cycle - _DIMMED_DUTY_CYCLES.left) > 0.15:
            faults.append(
                f"Dimmed to {_DIMMED_DUTY_CYCLES.left:.0%}, the left lamp gave "
                f"{measured_duty_cycle:.0%} of its light. Use plain LED lamps without a driver of "
                "their own, or set pwm = false."
            )
    illuminators.light(LEFT)
    seconds = None if faults else _measure_challenge_seconds(pipeline, settings)
    if seconds is None and not faults:
        faults.append(
            "The face did not pass the liveness challenge. Hold still and try again. If it fails "
            "again, use lamps that switch at once, and add light."
        )
    return LightsReport(reports, margins, seconds, faults, _list_advice(fractions, illuminators))


class _FacePhotometer:
    def __init__(self, pipeline: DecisionPipeline, illuminators: Lamps) -> None:
        self._pipeline = pipeline
        self._illuminators = illuminators
        self._landmarks = self._find_face()

    def measure_face(self, duty_cycles: DutyCycles) -> Patch:
        """Set the illuminators to `duty_cycles`, and return the mean face patch once settled."""
        self._illuminators.light(duty_cycles)
        for _ in range(_SETTLING_FRAME_COUNT):
            self._pipeline.camera.capture_frame()
        return average_patches(
            [
                self._extract_patch(self._pipeline.camera.capture_frame())
                for _ in range(_MEASURED_FRAME_COUNT)
            ]
        )

    def _find_face(self) -> Array:
        """Return the landmarks of the first face seen, or raise `LensfrError` on timeout."""
        for frame_index in range(_FACE_TIMEOUT_SECONDS * FRAME_RATE):
            # Alternate sides each second, because one illuminator may be dead.
            self._illuminators.light(RIGHT if frame_index // FRAME_RATE % 2 else LEFT)
            observation = self._pipeline.processor.track_face(
                self._pipeline.camera.capture_frame()
            ).observation
            if (
                observation.face
                and observation.landmarks is not None
                and frame_index >= _SETTLING_FRAME_COUNT
            ):
                return observation.landmarks
        raise LensfrError(
            f"No face was seen in {_FACE_TIMEOUT_SECONDS} seconds. Stand 40 cm from the camera "
            "and face it. If neither lamp came on, check their supply and pins."
        )

    def _extract_patch(self, frame: Frame) -> Patch:
        """Return the face patch of `frame`, normalised by its exposure.

        If the frame is too dark to locate the face, the previous landmarks are used.
        """
        tracker = self._pipeline.processor.tracker
        reconstruction = tracker.deconvolver(frame)
        observation = tracker.pipeline.track_face(reconstruction, self._landmarks)
        if observation and observation.landmarks is not None:
            self._landmarks = observation.landmarks
        return Patch.from_reconstruction(
            reconstruction, self._landmarks, estimate_alignment(self._landmarks)
        ).normalise_exposure(frame.exposure)


def _measure_challenge_seconds(pipeline: DecisionPipeline, settings: LightSettings) -> float | None:
    """Return the seconds that the face takes to pass the liveness challenge, or None on timeout.

    A pass also shows that the illuminators are synchronised with the frames.
    """
    detector = LivenessDetector(settings.changes * EVIDENCE_BITS_PER_CHANGE)
    tracker = pipeline.processor.tracker
    with pipeline.create_frame_queue() as frames:
        for frame_index in range(1, _CHALLENGE_TIMEOUT_SECONDS * FRAME_RATE):
            frame, reconstruction = frames.take_frame(challenge=True)
            tracking_result = tracker.process_frame(frame, "quick", reconstruction)
            observation = create_observation(
                tracker, tracking_result, frame.illumination, frame.exposure
            )
            if observation.challenge_frame:
                detector.add_frame(observation.challenge_frame)
            if detector.select_binding_samples():
                return frame_index / FRAME_RATE
    return None


def _find_faults(reports: list[LampReport], margins: dict[str, float]) -> list[str]:
    """Return the messages for the most basic kind of fault found, or an empty list."""
    if dead_reports := [report for report in reports if report.share <= _DEAD_FRACTION]:
        return [
            f"The {report.name} lamp adds no light to the face. Check its supply, its aim, and its "
            f"wire to GPIO {report.pin}. In sunlight, shade the doorway."
            for report in dead_reports
        ]
    if reports[0].side == "right":
        return ["The lamps are the wrong way round. Swap left_pin and right_pin under [lights]."]
    if min(report.margin for report in reports) < 1:
        return ["Other light drowns the lamps. Shade the doorway, or fit brighter lamps."]
    if margins.get("sweep", 0) < 1 or margins["relief"] < 1:
        return ["The lamps shade the face too little. Put them 70 mm to each side of the sensor."]
    if min(margins.values()) < 1:
        return [
            "The shading is not that of a face. Take off any glasses, hold still, and try again. "
            "If it fails again, put the lamps level with the sensor, and diffuse them."
        ]
    return []


def _list_advice(fractions: list[float], illuminators: Lamps) -> list[str]:
    """Return suggestions for illuminators that work but could be improved."""
    # Each illuminator's brightness relative to the ambient light.
    dimmer, brighter = sorted(fraction / max(1 - fraction, 0.01) for fraction in fractions)
    advice = {
        "The door answers sooner if the lamps give half of the light or more.": (
            MIN_ILLUMINATOR_FRACTION <= min(fractions) < _RECOMMENDED_FRACTION
        ),
        "One lamp is much brighter. Aim both at the face, and stand in the middle.": (
            brighter > _MAX_BRIGHTNESS_RATIO * dimmer > _MAX_BRIGHTNESS_RATIO * _DEAD_FRACTION
        ),
        "With the lamps on GPIO 12 and 13 and pwm = true, the door answers twice as fast.": (
            not illuminators.dims
        ),
    }
    return [text for text, applies in advice.items() if applies]
