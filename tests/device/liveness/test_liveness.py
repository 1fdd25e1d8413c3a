"""Replays recorded frames under default settings, which require a liveness response."""

import pytest

from benchmarks.yale import YaleHead, read_faces
from lensfr.device.camera.illumination import LEFT, IlluminatorState
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.presentations import Head, Print, Screen
from testbed.frames import BACKGROUND, DETECTOR, MEMBER_LANDMARKS, MEMBER_PHOTO

HEAD = Head(MEMBER_LANDMARKS)


@pytest.fixture
def replay(enrolled_cli, tmp_path):
    def replay_frames(*frames):
        """Return the name or denial reason of each decision on (frame path, side) pairs."""
        directory = tmp_path / f"replay-{len(list(tmp_path.iterdir()))}"
        directory.mkdir()
        for index, (frame, side) in enumerate(frames):
            suffix = f"-{side}" if side else ""
            (directory / f"{index}{suffix}.npy").symlink_to(frame)
        return [
            row["name"] or row["reason"] for row in enrolled_cli.json("run", "--replay", directory)
        ]

    return replay_frames


@pytest.fixture
def capture_frame(camera, save_image, rng):
    def capture_lit_frame(form, side, **scene_options):
        scene = Scene(MEMBER_PHOTO, BACKGROUND, offset=tuple(rng.normal(0, 4, 2)), **scene_options)
        pixels = camera.capture_frame(
            form.illuminate_scene(scene, IlluminatorState(side).duty_cycles), rng
        ).pixels
        return save_image(f"{rng.integers(1 << 40)}.npy", pixels), side

    return capture_lit_frame


def test_replay_left_and_right_frame_in_either_order_is_granted(replay, frames):
    left, right = (frames.member_left, "left"), (frames.member_right, "RIGHT")
    assert replay(left, right) == replay((frames.member, "off"), right, left) == ["Ada"]


def test_replay_without_shading_response_reports_no_answer(replay, frames):
    unlabelled = [(frames.member_left, ""), (frames.member_right, "")]
    sunlit = [(frames.member, "left"), (frames.member_again, "right")]
    one_side = [(frames.member_left, "left")] * 3
    for visit in (unlabelled, sunlit, one_side):
        assert replay(*visit) == ["no_answer_to_lights"]


def test_replay_mostly_too_noisy_for_liveness_reports_poor_quality(replay, frames):
    noisy_frames = [(frames.member_in_the_dark, "right")] * 5
    assert replay((frames.member_left, "left"), *noisy_frames) == ["poor_quality"]


def test_replay_reversed_shading_is_denied_without_retry(replay, frames):
    left, right = frames.member_left, frames.member_right
    visit = (left, "right"), (right, "left"), (left, "left"), (right, "right")
    assert replay(*visit) == ["wrong_answer_to_lights"]


def test_replay_shading_switch_without_illuminator_switch_is_denied(replay, frames):
    left, right = frames.member_left, frames.member_right
    assert replay((right, "left"), (left, "left"), (right, "right")) == ["wrong_answer_to_lights"]


def test_replay_liveness_of_another_face_is_not_accepted(replay, frames):
    live_frames = (frames.stranger_left, "left"), (frames.stranger_right, "right")
    assert replay(*live_frames) == ["unknown"]
    assert "Ada" not in replay(
        *live_frames, (frames.member_left, "left"), (frames.member_left, "left")
    )


def test_replay_frames_far_apart_in_time_are_not_paired(replay, frames):
    unlit_frames = [(frames.member, "off")] * 12
    assert "Ada" not in replay(
        (frames.member_left, "left"), *unlit_frames, (frames.member_right, "right")
    )


@pytest.mark.parametrize(
    ("forms", "reason"),
    [
        ([Print()] * 2, "not_live"),
        ([Print(bend=(1 / 90, 1 / 300))] * 2, "not_live"),
        ([Print(crease=0.5)] * 2, "not_live"),
        ([Print((0.2, 0), (1 / 150, 0)), Print((0.05, 0.1), (1 / 120, 0))], "not_live"),
        ([Screen(), Screen((0.1, -0.1))], "no_answer_to_lights"),
    ],
    ids=["flat", "bent", "creased", "shaken", "screen"],
)
def test_replay_print_or_screen_of_side_lit_face_is_denied(replay, capture_frame, forms, reason):
    shading = HEAD.illuminate_scene(Scene(MEMBER_PHOTO, BACKGROUND), LEFT).shading ** 2
    sides = "left", "right", "left", "right"
    visit = [
        capture_frame(form, side, shading=shading)
        for form, side in zip(forms * 2, sides, strict=True)
    ]
    assert replay(*visit) == [reason]


def test_replay_real_face_shading_is_granted(replay, capture_frame, outside_data):
    for face in read_faces(sorted((outside_data / "data/yale-b").iterdir())[:4], DETECTOR):
        head = YaleHead(face, MEMBER_LANDMARKS)
        assert replay(*(capture_frame(head, side) for side in ("right", "left", "right"))) == [
            "Ada"
        ]


def test_replay_photo_swapped_with_live_face_is_denied(replay, frames):
    photo = [(frames.member, "left")] * 10
    live_frames = [(frames.stranger_left, "left"), (frames.stranger_right, "right")]
    for visit in (
        photo + live_frames,
        live_frames + photo,
        photo + live_frames[1:],
        [live_frames[0], (frames.member, "right")],
    ):
        assert "Ada" not in replay(*visit)
