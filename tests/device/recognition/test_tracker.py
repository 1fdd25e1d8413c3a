"""Face tracking and multi-frame fusion."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from benchmarks.rig import BenchmarkRig
from lensfr.device.faces.alignment import FACE_SIZE, estimate_alignment, warp_face
from lensfr.device.faces.face import Face
from lensfr.device.recognition import binding, fusion
from lensfr.device.storage.home import Home
from lensfr.train.evaluation.visits import (
    VisitConditions,
    find_subject_landmarks,
    generate_visit_scenes,
)
from testbed.frames import IMPOSTOR_PHOTO, MEMBER_LANDMARKS, MEMBER_PHOTO


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return BenchmarkRig(Home.open(tmp_path_factory.mktemp("home")))


def track_visit(rig, photo=MEMBER_PHOTO, frame_count=8, **circumstances):
    landmarks = find_subject_landmarks(rig.pipeline, photo)
    conditions = VisitConditions(**{"distance": 400} | circumstances)
    scenes = generate_visit_scenes(photo, landmarks, conditions, np.random.default_rng(1))
    return [rig.track_frame(next(scenes)) for _ in range(frame_count)]


def score_against_photo(rig, observation):
    photo = Face(warp_face(MEMBER_PHOTO, estimate_alignment(MEMBER_LANDMARKS)), "photo")
    return rig.pipeline.compute_embedding(observation.face) @ rig.pipeline.compute_embedding(photo)


@pytest.mark.parametrize(
    "circumstances",
    [{"lux": 60}, {"lux": 100, "movement": 5}, {"degrees": -20, "lux": 150}, {"distance": 700}],
    ids=str,
)
def test_fusion_noisy_frames_scores_higher_than_single_frames(rig, circumstances):
    rig.start_visit()
    results = track_visit(rig, frame_count=10, **circumstances)
    track_frames = results[-1].track.frames
    assert len(track_frames) >= 7
    fused = rig.tracker.fuse_frames(track_frames)
    assert fused.quality_problem is None
    assert score_against_photo(rig, fused) > 0.03 + np.mean(
        [score_against_photo(rig, result.observation) for result in results[-7:]]
    )


def test_fusion_moving_face_corrects_motion_blur(rig):
    rig.start_visit()
    track_frames = track_visit(rig, movement=8, lux=2000)[-1].track.frames
    without_exposure_time = [replace(frame, exposure_seconds=0) for frame in track_frames]
    sharp, blurred = (
        score_against_photo(rig, rig.tracker.fuse_frames(track_variant))
        for track_variant in (track_frames, without_exposure_time)
    )
    assert sharp > blurred + 0.01


def test_tracker_different_face_in_same_position_starts_new_track(rig):
    rig.start_visit()
    results = track_visit(rig, frame_count=3) + track_visit(rig, IMPOSTOR_PHOTO, frame_count=3)
    assert [len(result.track.frames) for result in results] == [1, 2, 3, 1, 2, 3]
    rig.start_visit()
    assert len(track_visit(rig, IMPOSTOR_PHOTO, frame_count=1)[0].track.frames) == 1


@pytest.mark.parametrize("movement", [1, 6], ids=["shifting", "rolling"])
def test_fusion_summed_spectra_equal_separately_filtered_frames(rig, monkeypatch, movement):
    monkeypatch.setattr(rig, "rng", np.random.default_rng(0))
    rig.start_visit()
    track_frames = track_visit(rig, movement=movement)[-1].track.frames
    alignment = estimate_alignment(track_frames[-1].landmarks)

    def render_fused_face():
        return fusion.FusedFace(track_frames, rig.deconvolver).render_face(alignment, FACE_SIZE)

    summed = render_fused_face()
    monkeypatch.setattr(fusion, "_MAX_TRANSLATION_ERROR_PIXELS", 0)
    grey_level_error = abs(summed.astype(int) - render_fused_face()).mean()
    assert 0 < grey_level_error < 3


def test_matches_fused_face_accepts_only_same_person_with_or_without_restoration(rig, monkeypatch):
    rig.start_visit()
    results = track_visit(rig, frame_count=3)
    fused = rig.tracker.fuse_frames(results[-1].track.frames).face
    faces = [result.observation.face for result in results[:2]]
    impostor = track_visit(rig, IMPOSTOR_PHOTO, frame_count=1)[0].observation.face
    get_restored_pixels = Mock(wraps=rig.pipeline.get_restored_pixels)
    monkeypatch.setattr(rig.pipeline, "get_restored_pixels", get_restored_pixels)
    assert binding.matches_fused_face(rig.pipeline, fused, faces)
    get_restored_pixels.assert_called_once_with(fused)
    assert not binding.matches_fused_face(rig.pipeline, fused, [*faces, impostor])
    get_restored_pixels.assert_called_with(impostor)
    # No frame reaches this rate's threshold, so each is restored.
    monkeypatch.setattr(binding, "_UNRESTORED_FMR", 1e-300)
    assert binding.matches_fused_face(rig.pipeline, fused, faces)
    get_restored_pixels.assert_called_with(faces[-1])
