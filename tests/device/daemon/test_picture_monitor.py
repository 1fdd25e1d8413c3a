"""The diagnosis of a dirty window and a moved mask, on simulated frames."""

from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from lensfr.device.audit.event import Event
from lensfr.device.daemon.health.picture_monitor import PictureMonitor
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.simulation.optics.camera import build_camera
from lensfr.device.simulation.optics.film import Film
from lensfr.device.simulation.optics.reference import build_named_camera, calibrate_simulated_camera
from lensfr.device.simulation.optics.scene import Scene
from testbed.frames import BACKGROUND, IMPOSTOR_PHOTO, MEMBER_PHOTO

VISITOR = Scene(MEMBER_PHOTO, BACKGROUND)
PLAIN_WALL = Scene(BACKGROUND[:1, :1], BACKGROUND, background_lux=3000)
# A wall with a dark door frame, 2 m away.
DOOR_FRAME = Scene(np.pad(BACKGROUND, ((0, 0), (1, 1), (0, 0))), BACKGROUND, 150, 2000, lux=3000)


@cache
def build_calibrated_camera(mask):
    camera = build_named_camera(mask)
    calibration, _ = calibrate_simulated_camera(camera, np.random.default_rng(0))
    return camera, Deconvolver(calibration)


class Door:
    def __init__(self, mask):
        self.camera, self._deconvolver = build_calibrated_camera(mask)
        self._faults = {}
        self.monitor = PictureMonitor(self._deconvolver, self._faults.__setitem__)
        self._pipeline = Pipeline.from_registry(ModelRegistry(PACKAGE_MODEL_DIRECTORY))
        self._time = 0

    def show_scene(self, scene, camera=None, count=3):
        """Show `scene` `count` times, 15 s apart, and return the faults after the last."""
        frame = (camera or self.camera).capture_frame(scene, np.random.default_rng(1))
        observation = self._pipeline.detect_face(self._deconvolver(frame))
        for _ in range(count):
            self._time += 15
            self.monitor.record_frame(replace(frame, time=self._time), observation, False)
            self.monitor.update_visit(in_visit=False, is_undecided=False)
        return {component: message for component, message in self._faults.items() if message}

    def add_film(self, film):
        camera = copy(self.camera)
        camera.film = film
        return camera


@pytest.mark.parametrize("mask", ["balanced", "pinhole", "lens"])
def test_picture_monitor_dirty_window_is_raised_at_third_visit_and_cleared(mask):
    door = Door(mask)
    dirty = door.add_film(Film(0.65, 6))
    assert not door.show_scene(VISITOR, dirty, count=2)
    assert door.show_scene(VISITOR, dirty, count=1).keys() == {"contrast"}
    assert not door.show_scene(VISITOR)


@pytest.mark.parametrize(("gap", "direction"), [(2.3, "towards"), (3.7, "away from")])
def test_picture_monitor_changed_gap_is_raised_with_direction_by_second_person(gap, direction):
    door = Door("balanced")
    moved = build_camera(door.camera.psf.mask, gap, door.camera.sensor)
    door.monitor.record_decision(Event("granted", "Ada"))
    assert not door.show_scene(VISITOR, moved)
    door.monitor.record_decision(Event("granted", "Bo"))
    faults = door.show_scene(VISITOR, moved, count=1)
    assert faults.keys() == {"mask"}
    assert direction in faults["mask"]
    assert not door.show_scene(VISITOR)


def test_picture_monitor_changed_gap_is_raised_by_one_member_who_was_in_focus_before():
    door = Door("balanced")
    moved = build_camera(door.camera.psf.mask, 3.7, door.camera.sensor)
    door.monitor.record_decision(Event("granted", "Ada"))
    assert not door.show_scene(VISITOR, count=1)
    assert not door.show_scene(VISITOR, moved, count=2)
    assert door.show_scene(VISITOR, moved, count=1).keys() == {"mask"}


def test_picture_monitor_unmeasurable_visits_neither_raise_nor_clear_changed_gap():
    door = Door("balanced")
    moved = build_camera(door.camera.psf.mask, 3.7, door.camera.sensor)
    backlit = replace(VISITOR, background_lux=10_000)
    for _ in range(2):
        assert not door.show_scene(VISITOR, moved, count=2)
        assert not door.show_scene(backlit, moved, count=1)
    assert door.show_scene(VISITOR, moved).keys() == {"mask"}
    assert door.show_scene(backlit, moved).keys() == {"mask"}


def test_picture_monitor_rotated_mask_is_raised_without_a_face():
    door = Door("zone-plates")
    camera = door.camera
    rotated = build_camera(camera.psf.mask.rotate_plates(90), camera.gap, camera.sensor)
    assert not door.show_scene(PLAIN_WALL)
    assert "turned" in door.show_scene(VISITOR, rotated)["mask"]
    assert not door.show_scene(VISITOR)


@pytest.mark.parametrize(
    "changes",
    [
        {"lux": 60, "background_lux": 20},
        {"background_lux": 10_000},
        {"motion": (12, 0)},
        {"distance": 900},
        {"offset": (0, -160), "lux": 1500},
    ],
    ids=["dim", "backlit", "moving", "distant", "tall"],
)
def test_picture_monitor_difficult_visitor_raises_nothing(changes):
    door = Door("balanced")
    for photo in (MEMBER_PHOTO, IMPOSTOR_PHOTO):
        assert not door.show_scene(replace(VISITOR, photo=photo, **changes))


def test_picture_monitor_paper_over_window_is_raised_within_a_minute_and_cleared():
    door = Door("balanced")
    assert not door.show_scene(DOOR_FRAME, count=50)
    assert "Uncover" in door.show_scene(DOOR_FRAME, door.add_film(Film(1, 25)))["contrast"]
    assert not door.show_scene(DOOR_FRAME)


def test_picture_monitor_plain_wall_raises_nothing_after_noise_or_a_parked_van():
    door = Door("balanced")
    for scene in (replace(PLAIN_WALL, lux=0, background_lux=2), PLAIN_WALL, DOOR_FRAME, PLAIN_WALL):
        assert not door.show_scene(scene, count=50)
