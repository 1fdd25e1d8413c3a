"""Checks that an illuminator dims, and changes in the frames in which the door expects it to."""

import time

import numpy as np

from lensfr.arrays import Array
from lensfr.device.camera.illumination import (
    LEFT,
    OFF,
    RIGHT,
    DutyCycles,
    ExposureTiming,
    FrameIllumination,
    IlluminatorState,
    Side,
)
from lensfr.device.camera.picamera import PiCamera
from lensfr.device.decision.illuminated_camera import Lamps
from lensfr.device.self_test.camera import meter_exposure
from lensfr.errors import PinError

_STEP_SECONDS = 0.5  # below the limit of three flashes a second
_SWITCH_COUNT = 6
_CANDIDATE_DELAYS_SECONDS = sorted(np.arange(-0.15, 0.15, 0.002), key=abs)
_MAX_DELAY_SECONDS = 0.015
_MIN_ADDED_LEVEL = 0.002  # as a fraction of the sensor's range
_MIN_ADDED_FRACTION = 0.1  # of the light while the illuminator is on
_TEST_DUTY_CYCLE = 0.5
_MAX_DIMMING_ERROR = 0.15
_PLAIN_LED_HINT = "Use plain LEDs with resistors, without a driver or a capacitor of their own."


def check_illuminator(camera: PiCamera, lamps: Lamps, side: Side, pin: int) -> str:
    full_power = LEFT if side == "left" else RIGHT
    try:
        _measure_steady_level(camera, lamps, full_power)
        meter_exposure(camera)
        lit_level = _measure_steady_level(camera, lamps, full_power)
        unlit_level = _measure_steady_level(camera, lamps, OFF)
        added_level = lit_level - unlit_level
        if added_level < max(_MIN_ADDED_LEVEL, _MIN_ADDED_FRACTION * lit_level):
            raise PinError(
                "It adds too little light. Shade the doorway, and put a sheet of white paper 40 cm "
                f"from the camera. If the lamp stays dark, check its supply and GPIO {pin}."
            )
        delay_seconds = _measure_delay(camera, lamps, full_power)
        summary = f"{delay_seconds * 1000:+.0f} ms from the time that the frames' timestamps give"
        if abs(delay_seconds) > _MAX_DELAY_SECONDS:
            raise PinError(
                f"It switches {summary}, so members can fail the liveness check. {_PLAIN_LED_HINT}"
            )
        if not lamps.dims:
            return f"switches {summary}"
        half_power = DutyCycles(*(duty_cycle * _TEST_DUTY_CYCLE for duty_cycle in full_power))
        fraction = (_measure_steady_level(camera, lamps, half_power) - unlit_level) / added_level
        dimming = f"duty cycle of {_TEST_DUTY_CYCLE:.0%} gives {fraction:.0%} of its light"
        if abs(fraction - _TEST_DUTY_CYCLE) > _MAX_DIMMING_ERROR:
            raise PinError(f"A {dimming}. {_PLAIN_LED_HINT} Otherwise set lights.pwm = false.")
        return f"switches {summary}; a {dimming}"
    finally:
        lamps.light(OFF)


def _measure_steady_level(camera: PiCamera, lamps: Lamps, duty_cycles: DutyCycles) -> float:
    lamps.light(duty_cycles)
    return camera.capture_frame(since=time.monotonic() + _STEP_SECONDS).measure_mean_level()


def _measure_delay(camera: PiCamera, lamps: Lamps, full_power: DutyCycles) -> float:
    """Switch an unlit illuminator on and off, and return the delay that best fits the frames."""
    # The door's own model labels the frames, with "left" standing for on and "right" for off.
    history = [(0.0, IlluminatorState("right"))]
    timings = []
    levels = []
    for index in range(_SWITCH_COUNT):
        is_on = index % 2 == 0
        lamps.light(full_power if is_on else OFF)
        switched_at = time.monotonic()
        history.append((switched_at, IlluminatorState("left" if is_on else "right")))
        while time.monotonic() < switched_at + _STEP_SECONDS:
            frame = camera.capture_frame()
            assert frame.timing
            timings.append(frame.timing)
            levels.append(frame.measure_mean_level())
        # Vary the switch's phase, since a short exposure covers only part of the frame period.
        time.sleep(timings[-1].period * index / _SWITCH_COUNT)

    def compute_residual(delay_seconds: float) -> float:
        predictors = np.vander(_predict_lit_fractions(timings, history, delay_seconds), 2)
        coefficients = np.linalg.lstsq(predictors, np.array(levels), rcond=None)[0]
        return float(np.square(predictors @ coefficients - levels).sum())

    return float(min(_CANDIDATE_DELAYS_SECONDS, key=compute_residual))


def _predict_lit_fractions(
    timings: list[ExposureTiming],
    history: list[tuple[float, IlluminatorState]],
    delay_seconds: float,
) -> Array:
    delayed = [(switched_at + delay_seconds, state) for switched_at, state in history]
    illuminations = [FrameIllumination.from_history(timing, delayed) for timing in timings]
    return np.array([lighting.left_fraction if lighting else 0.0 for lighting in illuminations])
