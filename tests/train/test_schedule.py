from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch", reason="needs the train extra: make test-training")

from lensfr.train import schedule  # noqa: E402
from lensfr.train.schedule import Position, TimeSchedule  # noqa: E402


def test_time_schedule_after_a_break_uses_only_the_remaining_time(monkeypatch):
    clock = SimpleNamespace(now=1000)
    monkeypatch.setattr(schedule, "time", SimpleNamespace(monotonic=lambda: clock.now))
    position = Position()

    def run_steps(setup_seconds, step_count):
        time_schedule = TimeSchedule(100, position, torch.device("cpu"))
        clock.now += setup_seconds
        for _ in range(step_count):
            clock.now += 10
            time_schedule.advance_position()

    run_steps(setup_seconds=10, step_count=5)
    assert position == Position(5, pytest.approx(0.5), 60)
    clock.now += 5000
    run_steps(setup_seconds=10, step_count=2)
    assert position == Position(7, pytest.approx(0.75), 90)
    run_steps(setup_seconds=0, step_count=1)
    assert position == Position(8, 1, 100)
