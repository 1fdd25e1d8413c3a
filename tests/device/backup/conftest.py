import pytest

from lensfr.device.gallery.repository import GalleryRepository
from testbed.commands import CliHarness


@pytest.fixture
def second_device(tmp_path):
    """Commands in a second, empty home."""
    return CliHarness(tmp_path / "other")


@pytest.fixture
def save_backup(tmp_path):
    def save(commands, name="all.zip"):
        commands.run("backup", tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def read_state():
    def read(commands):
        """Return everything that a restore can change."""
        people, events = commands.json("people", "list"), commands.json("events")
        paths = (path for path in commands.home.rglob("*") if ".db" not in path.name)
        return people, events, {path: path.is_file() and path.read_bytes() for path in paths}

    return read


@pytest.fixture
def two_people(empty_home_cli):
    """A home with two people, for tests that recognise nobody."""
    empty_home_cli.write_config("")
    with GalleryRepository(empty_home_cli.home / "gallery.db") as people:
        people.add_person("Ada")
        people.add_person("Bob")
    return empty_home_cli
