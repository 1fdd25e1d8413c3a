"""What the person at the door sees and hears."""

import os

from lensfr.device.door import indications
from lensfr.device.enrolment.guided import PROMPTS
from lensfr.device.hardware.speaker import Speaker
from testbed.hardware import BUZZER, GREEN, LIGHTS, RED, SIGNALS, wait_until
from tests.support.daemon import get_fault, run_lock_side


def count_beeps(pins):
    return sum(level for _, level in pins.read_history(BUZZER))


def test_annunciator_visit_and_enrolment_are_indicated(
    start_daemon, enrolled_cli, pins, fake_camera, frames, spawn_lensfr, tmp_path
):
    def read_led_levels():
        return pins.read_level(RED), pins.read_level(GREEN)

    def is_indicated(name):
        return enrolled_cli.json("door")[0]["cue"] == name

    (speaker := tmp_path / "espeak-ng").write_text(f'#!/bin/sh\necho "$2" >> {tmp_path}/said\n')
    speaker.chmod(0o755)
    daemon = start_daemon(0.3, f"{SIGNALS}speech = true", PATH=f"{tmp_path}:{os.environ['PATH']}")
    fake_camera.set(scene=frames.member_again)
    wait_until(lambda: read_led_levels() == (0, 1) and count_beeps(pins) == 1)
    wait_until(lambda: read_led_levels() == (0, 0))
    fake_camera.set(scene=frames.stranger)
    wait_until(lambda: read_led_levels() == (1, 1))
    daemon.wait_for_event("denied")
    wait_until(lambda: read_led_levels() == (1, 0) and count_beeps(pins) > 1)

    fake_camera.set(scene=frames.nobody)
    enrolment = spawn_lensfr(enrolled_cli.home, "enroll", "Ada")
    wait_until(lambda: is_indicated("come_closer"))
    fake_camera.set(scene=frames.poses[0])
    for number, pose in enumerate(frames.poses[1:], 2):
        wait_until(lambda number=number: is_indicated(f"pose_{number}"))
        wait_until(lambda number=number: PROMPTS[number - 1] in (tmp_path / "said").read_text())
        fake_camera.set(scene=pose)
    assert enrolment.finish()[0] == 0
    wait_until(lambda: indications.ENROLLED.speech in (tmp_path / "said").read_text())
    assert indications.REFUSED.speech in (tmp_path / "said").read_text()


def test_pose_indication_repeats_its_number_in_flashes_and_beeps():
    for number, words in enumerate(PROMPTS, 1):
        cue = indications.create_pose_indication(number, words)
        for pattern, on in ((cue.light, "green"), (cue.sound, True)):
            trace = "".join(" #"[pattern.get_value(tick / 50) == on] for tick in range(300))
            assert [len(run.split()) for run in trace.split(" " * 30) if run.strip()] == [
                number
            ] * 2


def test_status_light_during_challenge_keeps_colour(
    enrolled_cli, board, pins, wiring, fake_camera, frames, spawn_lensfr
):
    """Even though an alarm, which would make it blink, begins meanwhile."""
    lock = board.config().replace('liveness = "off"', "")
    enrolled_cli.write_config(lock + LIGHTS + SIGNALS + wiring.config())
    fake_camera.set(scene=frames.nobody)
    daemon = spawn_lensfr(enrolled_cli.home, "run", "--json")
    daemon.wait_for_event("started")
    fake_camera.set(scene=frames.member_again)
    wait_until(lambda: pins.read_level(RED) and len(pins.read_history(23)) > 3)
    wiring.set("door_contact", True)
    daemon.wait_for_event("denied")
    lamps = [when for when, _ in pins.read_history(23)]
    changes = [when for pin in (RED, GREEN) for when, _ in pins.read_history(pin)]
    assert [when for when in changes if lamps[2] < when < lamps[-2]] == []
    assert daemon.get_events("forced_open")


def test_annunciator_speaker_failure_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with run_lock_side(tmp_path, signals={"speech": True}) as daemon:
        daemon.annunciator.show_outcome(indications.GRANTED)
        assert "apt install" in wait_until(lambda: get_fault(daemon, "signals"))
        (speaker := tmp_path / "espeak-ng").write_text("#!/bin/sh\necho 'error: No device' >&2\n")
        speaker.chmod(0o755)
        daemon.annunciator.show_outcome(indications.REFUSED)
        wait_until(lambda: "No device" in get_fault(daemon, "signals"))


def test_speaker_sound_card_is_passed_to_alsa(tmp_path, monkeypatch):
    (program := tmp_path / "espeak-ng").write_text('#!/bin/sh\necho "error: $ALSA_CARD" >&2\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    speaker = Speaker("UACDemo")
    speaker.speak_text("Welcome")
    assert "(UACDemo)" in wait_until(speaker.get_fault)
