import pytest
from openpyxl import Workbook

from lensfr.device.gallery.repository import GalleryRepository


@pytest.fixture
def staff(empty_home_cli):
    """Commands in a home where Ada, Bob and Cy are enrolled, without samples."""
    empty_home_cli.home.mkdir()
    with GalleryRepository(empty_home_cli.home / "gallery.db") as people:
        for name in ("Ada", "Bob", "Cy"):
            people.add_person(name)
    return empty_home_cli


@pytest.fixture
def import_roster(staff, tmp_path):
    """A function that imports CSV text or a workbook, and returns the standard error."""

    def run_import(content, *options, ok=True):
        if isinstance(content, Workbook):
            path = tmp_path / "list.xlsx"
            content.save(path)
        else:
            path = tmp_path / "list.csv"
            path.write_text(content, encoding="utf-8")
        return staff.run("people", "import", path, *options, ok=ok).stderr

    return run_import
