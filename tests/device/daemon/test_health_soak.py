"""A healthy door raises no problem, in any light, with members and strangers."""

import time
from contextlib import closing

import pytest

from lensfr.device.faces.photo import find_landmarks
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.presentations import Head
from testbed.frames import (
    BACKGROUND,
    DETECTOR,
    IMPOSTOR_PHOTO,
    MEMBER_PHOTO,
    render_illuminated_frames,
)
from testbed.hardware import DIMMED, CliProcess, wait_until
from tests.support.daemon import get_failed_findings, wait_for_visit_end

# Light on the face in lux, the fraction of it that is ambient, and light on the background.
NIGHT = 500, 0, 0
DAY = 1000, 0.5, 2000
# Longer than the delays before the standby and before a test of the lamps in the dark.
IDLE_SECONDS = 14


@pytest.mark.soak
def test_health_healthy_door_by_day_and_night_raises_nothing(
    enrolled_cli, board, fake_camera, pins, camera, rng, save_image, tmp_path
):
    def render_light(name, lux, ambient_fraction, background_lux):
        """Return the fake camera's states for the empty scene, the member and the stranger."""
        empty = Scene(BACKGROUND[:1, :1], BACKGROUND, lux=0, background_lux=background_lux)
        pixels = camera.capture_frame(empty, rng).pixels
        empty_state = {"scene": save_image(f"{name}.npy", pixels), "lit": None}
        return empty_state, *(
            render_illuminated_frames(
                camera,
                Head(find_landmarks(DETECTOR, photo), ambient_fraction),
                Scene(photo, BACKGROUND, lux=lux, background_lux=background_lux),
                tmp_path,
            )
            | {"noisy": False}
            for photo in (MEMBER_PHOTO, IMPOSTOR_PHOTO)
        )

    def count_decisions():
        return len(daemon.get_events("granted") + daemon.get_events("denied"))

    def is_dimmed():
        return max(pins.read_duty_cycles(pin)[-1][1] for pin in (12, 13)) == 0.25

    night = render_light("night", *NIGHT)
    day = render_light("day", *DAY)
    pins.add_pwm()
    enrolled_cli.write_config(
        board.config().replace('liveness = "off"', "trust_clock = true") + DIMMED
    )
    fake_camera.set(**night[0])
    with closing(CliProcess(enrolled_cli.home, "run", "--json")) as daemon:
        daemon.wait_for_event("started")
        for empty, member, stranger in (night, day, night):
            fake_camera.set(**empty)
            time.sleep(IDLE_SECONDS)
            wait_until(is_dimmed)
            grant_count = len(daemon.get_events("granted"))
            for visitor in (member, member, stranger, member):
                decision_count = count_decisions()
                fake_camera.set(**visitor)
                wait_until(lambda previous=decision_count: count_decisions() > previous, 60)
                fake_camera.set(**empty)
                wait_for_visit_end(enrolled_cli)
            assert len(daemon.get_events("granted")) > grant_count
        assert get_failed_findings(enrolled_cli) == {}
        assert [event for event in daemon.events if event["event"].endswith("failed")] == []
        print([event["reason"] for event in daemon.events if "reason" in event])
