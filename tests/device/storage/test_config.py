from pathlib import Path

import pytest

from lensfr.device.storage.config import Config
from lensfr.device.storage.config_file import read_config
from lensfr.errors import ConfigError


def parse_config(tmp_path, text):
    (path := tmp_path / "config.toml").write_bytes(text.encode())
    return read_config(path)


def test_read_config_example_file_equals_defaults(tmp_path):
    assert read_config(Path(__file__).parents[3] / "systemd/config.toml") == Config()
    assert read_config(tmp_path / "missing.toml").lock.kind == "none"


def test_read_config_bom_and_crlf_are_accepted(tmp_path):
    config = parse_config(
        tmp_path, '\ufeff[lock]\r\nkind = "LCUS"\r\nport = "/dev/x"\r\nseconds = 2\r\n'
    )
    assert (config.lock.kind, config.lock.seconds, config.log.days) == ("lcus", 2, 90)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[lock]\nsecond = 3", "lock.second: unknown key; did you mean lock.seconds"),
        ('[lock]\nliveness = "off"', "lock.liveness: unknown key; did you mean liveness"),
        ("[lock]\nleft_pin = 3", "did you mean lights.left_pin"),
        ("[Lock]\nseconds = 3", "Lock: unknown key; did you mean lock"),
        ("[lock]\nseconds = 3600", "lock.seconds: .* 30"),
        ("[lock]\nseconds = nan", "lock.seconds"),
        ("[lock]\nseconds = true", "lock.seconds"),
        ("[lock]\nseconds = 2,5", "line 2.*decimal point"),
        ('[lock]\nkind = "lcus"', "needs lock.port"),
        ('[lock]\nport = "/dev/x"', "needs lock.kind"),
        ('[lock]\nkind = "lcus"\nport = "loop://"', "lock.port"),
        ("[lights]\nleft_pin = 4", "lights.right_pin"),
        (
            '[lock]\nkind = "gpio"\npin = 4\n[lights]\nleft_pin = 4\nright_pin = 5',
            "must all differ",
        ),
        ("[fire_alarm]\npin = 4", "fire_alarm.normally"),
        ("[signals]\nred_pin = 4\nbuzzer_pin = 4", "red_pin and signals.buzzer_pin are both 4"),
        (
            f'[lock]\nkind = "osdp"\nport = "/x"\nkey = "{"0" * 32}"\n'
            '[exit_button]\npin = 5\nnormally = "open"',
            "to the panel",
        ),
        ("[matching]\nstranger_odds = 0.0001", "matching.stranger_odds"),
        ("version = 3", "version"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * 70_000, "over 64 KiB"),
    ],
    ids=lambda value: value[:30],
)
def test_read_config_invalid_value_names_key(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        parse_config(tmp_path, text)


@pytest.mark.parametrize(
    ("version", "written", "expected"),
    [(1, "min", "pooled"), (1, "Min", "pooled"), (1, "mean", "mean"), (2, "min", "min")],
)
def test_read_config_version_1_default_distance_is_upgraded(tmp_path, version, written, expected):
    config = parse_config(tmp_path, f'version = {version}\n[matching]\ndistance = "{written}"')
    assert config.matching.distance == expected


@pytest.mark.parametrize("changes", [4, 5])
def test_status_short_liveness_challenge_warns(empty_home_cli, changes):
    empty_home_cli.write_config(f"[lights]\nleft_pin = 12\nright_pin = 13\nchanges = {changes}")
    liveness = {row["part"]: row for row in empty_home_cli.json("status")}["liveness"]
    assert (liveness["ok"], liveness["warning"]) == (True, changes < 5)
