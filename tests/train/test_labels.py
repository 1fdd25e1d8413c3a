import pytest

from lensfr.errors import LensfrError
from lensfr.train.data.labels import read_labels


def parse_groups(directory, text):
    (directory / "labels.csv").write_bytes(text.encode())
    return read_labels(directory / "labels.csv", ["race", "gender"])


@pytest.mark.parametrize(
    "text",
    [
        "file,race,gender\nval/1.jpg,White,Male\nval/2.jpg,White,Male\n",
        "\ufeffGroups\r\n\r\nGender; File;Race\r\nMale;1.jpg;White \r\n;;\r\nmale;val\\2.jpg;WHITE",
    ],
)
def test_read_labels_from_a_spreadsheet_returns_canonical_values(tmp_path, text):
    assert parse_groups(tmp_path, text) == {"1.jpg": ("White", "Male"), "2.jpg": ("White", "Male")}


def test_read_labels_with_conflicting_rows_raises(tmp_path):
    with pytest.raises(LensfrError, match=r"two rows for 1\.jpg"):
        parse_groups(tmp_path, "file,race,gender\na/1.jpg,White,Male\nb/1.jpg,Black,Male")


def test_fairface_sorts_images_and_rejects_ages_saved_as_dates(empty_home_cli, tmp_path):
    for name in ("3.jpg", "10.jpg", "11.jpg"):
        (tmp_path / name).touch()
    labels = tmp_path / "val.csv"
    output_directory = tmp_path / ".faces"
    rows = "3.jpg,20-29,female,Black\n10.jpg,3-9,Male,White\n11.jpg,30-39,Male,White\n"
    command = "fairface", "--set", tmp_path, labels, "--out", output_directory
    labels.write_text("file,age,gender,race\n" + rows.replace("3-9", "09-Mar"))
    assert "09-Mar" in empty_home_cli.train(*command, ok=False).stderr
    labels.write_text("file,age,gender,race\n" + rows)
    empty_home_cli.train(*command)
    linked = sorted(
        path.relative_to(output_directory).as_posix() for path in output_directory.rglob("*.jpg")
    )
    assert linked == ["held-out/11.jpg", "women/0/3.jpg"]
    held_out = read_labels(output_directory / "held-out/labels.csv", ["race", "gender"])
    assert held_out == {"11.jpg": ("White", "Male")}
