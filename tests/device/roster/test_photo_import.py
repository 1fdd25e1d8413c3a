"""Imports of photos, with and without a roster."""

from contextlib import closing

import pytest

from lensfr.device.gallery.schema import MIGRATIONS
from lensfr.device.storage.database import SqliteDatabase
from testbed.frames import BACKGROUND, IMPOSTOR_PHOTO, MEMBER_PHOTO


def test_import_with_some_failures_enrols_the_other_people(empty_home_cli, save_image, tmp_path):
    save_image("staff/Ada_Lovelace/1.jpg", MEMBER_PHOTO)
    save_image("staff/Ada_Lovelace/wall.png", BACKGROUND)
    save_image("staff/Ada again/1.png", MEMBER_PHOTO[:, ::-1])
    save_image("staff/Grace Hopper/old/1.JPG", IMPOSTOR_PHOTO)
    save_image("staff/Nobody/1.png", BACKGROUND)
    roster = tmp_path / "staff/list.csv"
    roster.write_text("name,card,expires\nada lovelace,7,2030-01-31\nHopper Grace,8,2020-01-31\n")
    result = empty_home_cli.run("people", "import", tmp_path / "staff", ok=False)
    assert "Enrolled 1 of 5" in result.stdout
    for message in ("wall.png: No face", "'Grace Hopper': They have photos but no row"):
        assert message in result.stderr

    roster.write_text(
        "name,card,expires\nAda Lovelace,,2031-01-31\nGrace Hopper,7,\nAda again,,\nNobody,,\n"
    )
    reasons = {
        record["name"]: record["reason"]
        for record in empty_home_cli.json("people", "import", roster.parent, ok=False)
    }
    assert "Card 7 belongs to" in reasons["Grace Hopper"]
    assert "already enrolled" in reasons["Ada again"]
    assert "no usable photo" in reasons["Nobody"]
    save_image("staff/Ada_Lovelace/2.png", IMPOSTOR_PHOTO)
    roster.write_text("name,expires\nAda Lovelace,2040-01-31\n")
    assert "2.png is unlike" in empty_home_cli.run_expecting_failure(
        "people", "import", roster.parent
    )
    (ada,) = empty_home_cli.json("people", "list")
    assert (ada["views"], ada["card"], ada["expires"]) == (1, 7, "2031-01-31")
    assert empty_home_cli.identify_names(
        save_image("a.png", MEMBER_PHOTO), save_image("g.png", IMPOSTOR_PHOTO), "--photo"
    ) == [
        "ada lovelace",
        "unknown",
    ]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("list.csv", "Ada,7,2020-01-31", "no row of headings"),
        ("list.csv", "name,card,Ablauf\nAda,7,2020-01-31", "'Ablauf' (C)"),
        ("list.tsv", "name\tContract end\nAda\t31-Dec-20", "'Contract end' (B)"),
        ("list.csv", "name,Shift\nAda,Mon 08:00-18:00", "'Shift' (B)"),
        ("list.csv", "name,card,expires,\nAda,1,,2020-01-31", "D (no heading)"),
        ("list.csv", "name,,card\nAda,31-Dec-20,1", "B (no heading)"),
        ("list.ods", "", "Save it as CSV"),
        ("list.xlsx", "", "Save it as CSV"),
    ],
)
def test_import_with_unreadable_roster_enrols_nobody(
    empty_home_cli, save_image, file, text, message
):
    directory = save_image("staff/Ada/1.jpg", MEMBER_PHOTO).parents[1]
    (directory / file).write_text(text)
    assert message in empty_home_cli.run_expecting_failure("people", "import", directory)
    assert empty_home_cli.count_samples() == {}


def test_gallery_in_format_1_accepts_a_card(empty_home_cli):
    empty_home_cli.home.mkdir()
    with (
        closing(SqliteDatabase(empty_home_cli.home / "gallery.db", MIGRATIONS[:1])) as store,
        store.write_transaction() as db,
    ):
        db.execute("INSERT INTO people (name, key, enrolled) VALUES ('Ada', 'ada', '2026')")
    assert "card 9" in empty_home_cli.run("people", "card", "Ada", "9").stdout


@pytest.mark.parametrize("rows", [",,Contractors", ",,Contractors\nAda L,2020-01-01,"])
def test_import_with_nameless_row_enrols_no_unlisted_photo(empty_home_cli, save_image, rows):
    directory = save_image("staff/Ada/1.jpg", MEMBER_PHOTO).parents[1]
    (directory / "list.csv").write_text(f"name,expires,team\n{rows}")
    assert "no row" in empty_home_cli.run_expecting_failure(
        "people", "import", directory, "--ignore-column", "team"
    )
    assert empty_home_cli.count_samples() == {}


def test_import_repeated_logs_nothing_more(empty_home_cli, save_image):
    for _ in range(2):
        empty_home_cli.run(
            "people", "import", save_image("staff/Ada/1.jpg", MEMBER_PHOTO).parents[1]
        )
    assert len(empty_home_cli.json("events")) == 1


def test_import_of_flat_directory_groups_photos_by_name(empty_home_cli, save_image):
    directory = save_image("staff/Ada_Lovelace.jpg", MEMBER_PHOTO).parent
    save_image("staff/Ada_Lovelace (2).png", MEMBER_PHOTO[:, ::-1])
    save_image("staff/Guest 2.PNG", IMPOSTOR_PHOTO)
    (directory / "list.csv").write_text("name,card\nAda Lovelace,7\nGuest 2,8")
    empty_home_cli.run("people", "import", directory)
    assert [
        (record["name"], record["views"], record["card"])
        for record in empty_home_cli.json("people", "list")
    ] == [
        ("Ada Lovelace", 2, 7),
        ("Guest 2", 1, 8),
    ]


def test_import_of_stray_photo_among_directories_enrols_nobody(empty_home_cli, save_image):
    save_image("staff/Ada/1.jpg", MEMBER_PHOTO)
    directory = save_image("staff/visitor.jpg", IMPOSTOR_PHOTO).parent
    assert "visitor.jpg lies among" in empty_home_cli.run_expecting_failure(
        "people", "import", directory
    )
    assert empty_home_cli.count_samples() == {"Ada": 1}


def test_import_of_new_samples_and_rules_logs_both(empty_home_cli, save_image):
    directory = save_image("staff/Ada/1.jpg", MEMBER_PHOTO).parents[1]
    empty_home_cli.run("people", "import", directory)
    (directory / "list.csv").write_text("name,enabled\nAda,no")
    empty_home_cli.run("people", "import", directory)
    save_image("staff/Ada/2.png", MEMBER_PHOTO[:, ::-1])
    (directory / "list.csv").write_text("name,enabled\nAda,yes")
    empty_home_cli.run("people", "import", directory)
    assert [(record["event"], record["reason"]) for record in empty_home_cli.json("events")] == [
        ("enrolled", "face samples: 1"),
        ("access_changed", "disabled"),
        ("enrolled", "face samples: 2"),
        ("access_changed", "any time"),
    ]


def test_import_without_usable_photo_still_revokes(empty_home_cli, save_image):
    directory = save_image("staff/Ada/1.png", MEMBER_PHOTO).parents[1]
    empty_home_cli.run("people", "import", directory)
    save_image("staff/Ada/1.png", BACKGROUND)
    with (directory / "Ada/party.mp4").open("wb") as video:
        video.truncate(2_500_000_000)
    (directory / "list.csv").write_text("name,enabled,card\nAda,no,7")
    (row,) = empty_home_cli.json("people", "import", directory, ok=False)
    assert (row["enrolled"], row["access"]) == (False, "disabled")
    for cause in ("no usable photo", "1.png: No face", "party.mp4: The file is over"):
        assert cause in row["reason"]


def test_import_dry_run_reports_what_the_real_run_does(empty_home_cli, save_image):
    directory = save_image("staff/Ada/1.jpg", MEMBER_PHOTO).parents[1]
    save_image("staff/Ada again/1.png", MEMBER_PHOTO[:, ::-1])
    save_image("staff/Grace/1.png", IMPOSTOR_PHOTO)
    (directory / "list.csv").write_text("name,card\nAda,7\nAda again,\nGrace,7")
    preview = empty_home_cli.json("people", "import", directory, "--dry-run", ok=False)
    assert list(empty_home_cli.home.iterdir()) == []
    assert [row["enrolled"] for row in preview] == [True, False, False]
    assert empty_home_cli.json("people", "import", directory, ok=False) == preview


def test_disable_missing_with_remaining_photos_disables_the_leaver(empty_home_cli, save_image):
    save_image("staff/Ada.png", MEMBER_PHOTO)
    directory = save_image("staff/Grace.png", IMPOSTOR_PHOTO).parent
    empty_home_cli.run("people", "import", directory)
    assert "no roster" in empty_home_cli.run_expecting_failure(
        "people", "import", directory, "--disable-missing"
    )
    (directory / "list.csv").write_text("name\nAda")
    empty_home_cli.run("people", "import", directory, "--disable-missing")
    assert [record["enabled"] for record in empty_home_cli.json("people", "list")] == [True, False]


def test_commands_given_control_characters_print_them_escaped(empty_home_cli, save_image, tmp_path):
    control_characters = "\x1b]0;title\x07\x9b\r\n\u202e"
    photo = save_image(f"staff/Ada/{control_characters}.png", BACKGROUND)
    save_image("staff/Ada/1.png", MEMBER_PHOTO)
    save_image(f"staff/{control_characters}/1.png", IMPOSTOR_PHOTO)
    (roster := tmp_path / f"{control_characters}.csv").write_text("name,\x1b]x\nAda,\x1b]y")
    for ok, *command in [
        (False, "people", "import", tmp_path / "staff"),
        (False, "people", "import", roster),
        (False, "people", "import", roster, photo),
        (True, "people", "import", roster, "--ignore-other-columns"),
        (True, "identify", "--photo", photo),
        (False, "identify", "--photo", f"{control_characters}.jpg"),
        (False, "enroll", "Ada", "--photo", photo),
        (False, "enroll", "Ada", "--photo", photo, photo.with_name("1.png")),
        (False, "reconstruct", photo, "--out", photo.parent),
    ]:
        output = empty_home_cli.run(*command, ok=ok).output
        assert r"\x1b]0;title\x07\x9b\r\n\u202e" in output, command
        assert output.replace("\n", "").isprintable(), command
