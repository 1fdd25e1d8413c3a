import numpy as np
import pytest

from lensfr.train.evaluation import protocols
from testbed.commands import parse_json_lines
from testbed.frames import IMPOSTOR_PHOTO, MEMBER_PHOTO


def test_closed_set_takes_its_threshold_from_the_earlier_sets_only():
    positions = [0, 1, 7, 100, 101, 170]  # two people: a reference, an early set and a late one
    trials = protocols.Trials([np.array([[x]]) for x in positions], np.repeat([0, 1], 3))
    results = protocols.evaluate_closed_set(trials, trials.distances["min"])
    assert results == {"eer": 0, "far": 0, "frr": 0.5, "accuracy": 0.75}


def test_open_set_counts_an_undetected_face_as_a_rejection():
    sets = [np.array([[100.0 * person + step]]) for person in range(20) for step in (0, 1)]
    sets[1] = np.zeros((0, 1))
    trials = protocols.Trials(sets, np.repeat(range(20), 2))
    results = protocols.evaluate_open_set(trials, trials.distances["mean"])
    assert results["frr"] == pytest.approx(1 / 20, abs=0.03)
    assert results["far"] < 0.05


def test_evaluate_with_light_fields_reports_every_feature_and_distance(
    empty_home_cli, save_image, tmp_path
):
    for name, photo in (("Ada", MEMBER_PHOTO), ("Grace", IMPOSTOR_PHOTO)):
        for number, variant in enumerate((photo, photo // 10 * 9, photo[4:, 4:])):
            save_image(f"set/{name}/{number}.png", variant)
    features = ("--features", "arcface", "--features", "lbp", "--features", "lgbp")
    arguments = "evaluate", tmp_path / "set", "--camera", "lens", "--protocol"
    plot = "--light-field", "--shift-plot", tmp_path / "shift.svg"
    rows = parse_json_lines(empty_home_cli.train(*arguments, "closed", *features, *plot, "--json"))
    assert len({(row["features"], row["distance"]) for row in rows}) == 27
    assert {(row["photos"], row["eer"], row["far"]) for row in rows} == {(150, 0, 0)}
    assert "lgbp" in (tmp_path / "shift.svg").read_text()
    assert "ten or more people" in empty_home_cli.train(*arguments, "open", ok=False).stderr
    assert (
        "three or more sets"
        in empty_home_cli.train(*arguments, "closed", "--sets", "^", ok=False).stderr
    )
