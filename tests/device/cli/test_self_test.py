"""`lensfr self-test` on the fakes, and each check against a fault that it must detect."""

import time
from contextlib import closing

import numpy as np
import pytest

import lensfr
from lensfr.device.camera.frame import Exposure, Frame, RawFormat
from lensfr.device.camera.illumination import OFF, ExposureTiming
from lensfr.device.camera.picamera import PiCamera
from lensfr.device.self_test import camera as camera_checks
from lensfr.device.self_test.illuminators import check_illuminator
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_instance_lock
from testbed.hardware import DIMMED, SIGNALS, FakeInputs
from tests.device.cli.test_report import read_report

SMALL_MODEL = "imx477_small"


def test_self_test_unattended_passes_stays_locked_and_is_in_the_report(
    empty_home_cli, board, fake_camera, pins, save_image, tmp_path, monkeypatch
):
    def save_uniform_frame(counts):
        return save_image(f"{counts}.npy", np.full((288, 384), 256 + counts, np.uint16))

    pins.add_pwm()
    monkeypatch.setenv("SYSFS_PATH", str(pins.directory))
    lit = {12: save_uniform_frame(1500), 13: save_uniform_frame(1400)}
    fake_camera.set(model=SMALL_MODEL, lit=lit, unlit=save_uniform_frame(500))
    empty_home_cli.write_config(f"trust_clock = true\n{board.config()}{DIMMED}")
    findings = empty_home_cli.json("self-test", "--unattended")
    assert [row["part"] for row in findings if row["ok"] and not row["warning"]] == [
        *("clock", "raw format", "timestamps", "black level", "exposure"),
        *("left lamp", "right lamp"),
    ]
    assert "Not tested" in findings[-1]["detail"]
    board.wait_until_idle()
    assert board.received_commands == []
    assert pins.read_duty_cycles(12)[-1][1] == pins.read_duty_cycles(13)[-1][1] == 0

    with acquire_instance_lock(Home.open(empty_home_cli.home)):
        assert "Stop it first" in empty_home_cli.run_expecting_failure("self-test")
        report = read_report(empty_home_cli, tmp_path / "report.zip")
    assert report["self-test.json"]["findings"] == findings
    assert "384x288" in report["camera.json"]["modes"][0]


def test_report_free_camera_lists_every_mode(empty_home_cli, fake_camera, tmp_path):
    report = read_report(empty_home_cli, tmp_path / "report.zip")
    sizes = [mode.split()[1] for mode in report["camera.json"]["modes"]]
    assert sizes == ["4056x3040,", "2028x1520,", "1332x990,"]
    assert report["self-test.json"] is None


@pytest.mark.parametrize(
    ("answers", "expected_pulse_count", "expected_text"),
    [
        ("\n", 0, "Not tested"),
        ("y\ny\ny\n", 1, "locked again"),
        ("y\nn\n", 1, "lock.relay_on"),
        ("y\ny\nn\n", 1, "lock.channel"),
    ],
)
def test_self_test_relay_pulses_only_with_consent(
    empty_home_cli, board, fake_camera, answers, expected_pulse_count, expected_text
):
    fake_camera.set(fault="absent")
    empty_home_cli.write_config(board.config(0.1))
    output = empty_home_cli.run("self-test", ok=False, stdin=answers).stdout
    assert "ribbon cable" in output
    assert expected_text in output.splitlines()[-1]
    board.wait_until_idle()
    assert (board.received_commands.count("open"), board.is_open) == (expected_pulse_count, False)


def test_self_test_miswired_pins_are_named_and_do_not_unlock(
    empty_home_cli, board, fake_camera, pins
):
    def answer_question(question):
        if "exit button" in question:
            wiring.press_exit()
        return not question.startswith(("Unlock", "Is the buzzer"))

    fake_camera.set(fault="absent")
    wiring = FakeInputs(pins)
    wiring.set("fire_alarm", True)
    empty_home_cli.write_config(board.config() + wiring.config() + SIGNALS)
    findings = lensfr.Installation(empty_home_cli.home).run_self_test(answer_question)
    faults = {finding.part: finding.detail for finding in findings if not finding.ok}
    assert "exit button" not in faults
    assert "did not change" in faults["door contact"]
    assert "fire_alarm.normally" in faults["fire alarm"]
    assert "signals.buzzer_pin" in faults["signals"]
    board.wait_until_idle()
    assert board.received_commands == []


@pytest.mark.parametrize(
    ("check", "metadata", "expected_text"),
    [
        (camera_checks.check_raw_format, {"SensorBlackLevels": [60_000]}, "aligned"),
        (camera_checks.check_black_level, {"SensorBlackLevels": [3840]}, "states 240"),
        (camera_checks.check_timestamps, {"SensorTimestamp": 2 * 10**18}, "monotonic"),
        (camera_checks.check_exposure_control, {"ExposureTime": 60_000}, "not applied"),
        (camera_checks.check_exposure_control, {"SensorBlackLevels": [0]}, "of the signal"),
    ],
)
def test_camera_check_false_metadata_fails(fake_camera, check, metadata, expected_text):
    fake_camera.set(model=SMALL_MODEL, paced=False, metadata=metadata)
    with (
        closing(PiCamera(None, camera_checks.MAX_EXPOSURE)) as camera,
        pytest.raises(lensfr.LensfrError, match=expected_text),
    ):
        check(camera)


class SimulatedBench:
    """A global-shutter camera and a left illuminator, on a simulated clock."""

    dims = True

    def __init__(self, delay_seconds=0.0, counts=1000, exponent=1):
        self.now = 100.0
        self._delay_seconds = delay_seconds
        self._counts = counts
        self._exponent = exponent
        self._changes = [(0.0, OFF.left)]

    def advance_time(self, seconds):
        self.now += seconds

    def light(self, duty_cycles):
        self._changes.append((self.now + self._delay_seconds, duty_cycles.left**self._exponent))

    def set_exposure(self, exposure):
        pass

    def capture_frame(self, since=0):
        timing = ExposureTiming(max(self.now, since), 0.06, 0, 1 / 15)
        self.now = timing.start + timing.period
        times, levels = np.transpose(self._changes)
        exposed_fractions = ((timing.start + timing.seconds - times) / timing.seconds).clip(0, 1)
        counts = 756 + self._counts * exposed_fractions @ np.diff(levels, prepend=0)
        raw_format = RawFormat(40, 1, "grey", 12, 256)
        return Frame(
            np.full((1, 40), counts), raw_format, exposure=Exposure(0.06, 2), timing=timing
        )


@pytest.mark.parametrize(
    ("fault", "expected_text"),
    [
        ({"delay_seconds": 0.04}, r"switches \+40 ms"),
        ({"counts": 0}, "GPIO 12"),
        ({"exponent": 4}, "gives 6% of its light"),
    ],
)
def test_check_illuminator_faulty_lamp_fails(monkeypatch, fault, expected_text):
    bench = SimulatedBench(**fault)
    monkeypatch.setattr(time, "monotonic", lambda: bench.now)
    monkeypatch.setattr(time, "sleep", bench.advance_time)
    with pytest.raises(lensfr.LensfrError, match=expected_text):
        check_illuminator(bench, bench, "left", 12)
