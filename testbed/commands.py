"""Runs the command-line programs in this process, on one data directory."""

import json

from click.testing import CliRunner

from lensfr.calibrate.cli import main as calibrate
from lensfr.device.cli.main import main as lensfr
from lensfr.train.cli.main import main as train

RAW_FORMAT_OPTIONS = ("--bayer", "BGGR", "--bit-depth", "12", "--black-level", "256")


class CliHarness:
    """Invokes `lensfr`, `lensfr-calibrate` and `lensfr-train` with LENSFR_HOME set to `home`.

    Each method asserts an exit status of 0, or a non-zero one with `ok=False`. `stdin` is the
    text for standard input.
    """

    def __init__(self, home):
        self.home = home
        self.log = home / "events.db"

    def run(self, *arguments, **options):
        return self._invoke_program(lensfr, arguments, **options)

    def calibrate(self, *arguments, **options):
        return self._invoke_program(calibrate, arguments, **options)

    def train(self, *arguments, **options):
        return self._invoke_program(train, arguments, **options)

    def run_expecting_failure(self, *arguments, **options):
        """Run `lensfr`, assert that it fails, and return its standard error."""
        return self.run(*arguments, ok=False, **options).stderr

    def json(self, *arguments, **options):
        """Run `lensfr` with --json, and return the objects that it prints."""
        return parse_json_lines(self.run(*arguments, "--json", **options))

    def identify_names(self, *arguments):
        """Run `identify`, and return each file's matched name, or else its status."""
        return [row["name"] or row["status"] for row in self.json("identify", *arguments)]

    def count_samples(self):
        """Return a dict from each enrolled name to its number of face samples."""
        return {row["name"]: row["views"] for row in self.json("people", "list")}

    def write_config(self, text):
        """Replace config.toml with `text`."""
        self.home.mkdir(exist_ok=True)
        (self.home / "config.toml").write_text(text, encoding="utf-8")

    def _invoke_program(self, program, arguments, ok=True, stdin=None):
        result = CliRunner().invoke(
            program,
            list(map(str, arguments)),
            stdin,
            env={"LENSFR_HOME": str(self.home)},
            catch_exceptions=False,
        )
        assert (result.exit_code == 0) == ok, result.output
        return result


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]
