import re

import cv2

from testbed.frames import IMPOSTOR_PHOTO, MEMBER_PHOTO, read_png


def summarise_decisions(rows):
    """Return (event type, name or else reason) for each event in `rows`."""
    return [(row["event"], row["name"] or row["reason"]) for row in rows]


def test_simulate_demo_grants_member_without_touching_real_state(empty_home_cli, board):
    empty_home_cli.write_config(board.config())
    visits = [("granted", "Eileen Collins"), ("denied", "unknown"), ("denied", "not_live")]
    assert summarise_decisions(empty_home_cli.json("run", "--simulate")) == [
        ("enrolled", "Eileen Collins"),
        *visits,
    ]
    assert summarise_decisions(empty_home_cli.json("run", "--simulate")) == visits
    assert read_png(empty_home_cli.home / "simulation/picture.png").std() > 30
    assert {path.name for path in empty_home_cli.home.iterdir()} == {"config.toml", "simulation"}
    assert board.received_commands == []


def test_simulate_demo_prints_each_score_with_its_threshold(empty_home_cli):
    output = empty_home_cli.run("run", "--simulate").stdout
    rows = re.findall(r"^(\w+) .*score (\S+), threshold (\S+)\)", output, re.MULTILINE)
    assert [(event, float(score) >= float(threshold)) for event, score, threshold in rows] == [
        ("granted", True),
        ("denied", False),
    ]


def test_simulate_video_enrolment_matches_photo_visits(empty_home_cli, save_image, tmp_path):
    video = cv2.VideoWriter(
        str(tmp_path / "me.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (260, 260)
    )
    for index in range(70):
        stretched = cv2.resize(MEMBER_PHOTO, None, fx=1 + 0.12 * (index // 4 % 5), fy=1)
        left = (stretched.shape[1] - 260) // 2
        video.write(stretched[:, left : left + 260, ::-1].copy())
    video.release()
    empty_home_cli.run("enroll", "Me", "--simulate", tmp_path / "me.avi")
    scenes = (
        save_image("me.jpg", MEMBER_PHOTO),
        save_image("other.jpg", IMPOSTOR_PHOTO),
        save_image("wall.jpg", MEMBER_PHOTO * 0),
    )
    rows = empty_home_cli.json("run", "--simulate", *scenes, "--distance", 350, "--lux", 800)
    *visitors, wall = summarise_decisions(rows)
    assert visitors == [("granted", "Me"), ("denied", "unknown")]
    assert wall in (("no_face", None), ("denied", "poor_quality"))
    assert (
        summarise_decisions(empty_home_cli.json("run", "--simulate", scenes[0], "--lux", 2))[0][0]
        != "granted"
    )
    screen = empty_home_cli.json("run", "--simulate", scenes[0], "--as", "screen")
    assert summarise_decisions(screen) == [("denied", "no_answer_to_lights")]
    assert empty_home_cli.count_samples() == {}
    empty_home_cli.run("people", "remove", "Me", "--simulate")


def test_simulate_unreadable_scene_reports_cause(empty_home_cli, tmp_path):
    (tmp_path / "junk.mp4").write_bytes(b"junk")
    error = empty_home_cli.run_expecting_failure(
        "run", "--simulate", tmp_path / "junk.mp4", "gone.mp4", "webcam:97"
    )
    assert all(
        message in error for message in ("readable photo or video", "No such file", "webcam cannot")
    )


def test_simulate_daylight_denies_and_matching_config_applies(empty_home_cli, save_image):
    photo = save_image("me.jpg", MEMBER_PHOTO)
    empty_home_cli.run("enroll", "Me", "--simulate", photo)
    for daylight in (("--lux", 100_000), ("--ambient", 20_000)):
        rows = empty_home_cli.json("run", "--simulate", photo, *daylight)
        assert summarise_decisions(rows) == [("denied", "no_answer_to_lights")]
    backlit_command = (
        "run",
        "--simulate",
        photo,
        "--backlight",
        5000,
        "--distance",
        550,
        "--height",
        100,
    )
    (event,) = empty_home_cli.json(*backlit_command)
    assert event["name"] == "Me"
    empty_home_cli.run("enroll", "Me", "--simulate", save_image("again.jpg", MEMBER_PHOTO[:, ::-1]))
    (pooled,) = empty_home_cli.json(*backlit_command)
    empty_home_cli.write_config('[matching]\ndistance = "max"')
    assert empty_home_cli.json(*backlit_command)[0]["score"] < pooled["score"]


def test_simulate_as_option_without_scene_fails(empty_home_cli):
    assert "--as needs a SCENE" in empty_home_cli.run_expecting_failure(
        "run", "--simulate", "--as", "print"
    )
