"""Whose face an import stores, and under which name."""

import pytest

from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.gallery.schema import compute_identity_hashes
from testbed.frames import IMPOSTOR_PHOTO, MEMBER_PHOTO
from tests.support.roster import ANY_TIME, read_access
from tests.support.site import add_sample


def read_people(commands):
    return {record["name"]: record["access"] for record in commands.json("people", "list")}


def erase_person(commands, name, staff_number=None):
    commands.home.mkdir(exist_ok=True)
    with GalleryRepository(commands.home / "gallery.db") as people:
        people.add_person(name)
        people.set_staff_number(name, staff_number)
        people.remove_person(name)


@pytest.mark.parametrize(
    "file_name",
    [
        "Zoë_O'Brien_1.jpg",
        "Zoë O'Brien (1).jpg",
        "Zoë O'Brien_0001.jpg",
        "zoe-obrien - Copy (2).jpg",
        "OBrien, Zoe.jpg",
        "ZoeOBrien.jpg",
        "zoeobrien2.jpg",
        "2024 Zoe O\u2019Brien passport.jpg",
        "Zoe OBrien 3/front.jpg",
        "E1001_2.jpg",
    ],
)
def test_import_without_roster_of_erased_name_variant_enrols_nobody(
    empty_home_cli, save_image, tmp_path, file_name
):
    erase_person(empty_home_cli, "Zoë O'Brien", "E1001")
    save_image(f"staff/{file_name}", MEMBER_PHOTO)
    error = empty_home_cli.run_expecting_failure("people", "import", tmp_path / "staff")
    assert "This would bring back someone who was erased" in error
    assert empty_home_cli.count_samples() == {}


@pytest.mark.parametrize("file_name", ["Ada_Lovelace_1", "Lovelace-Ada (2)", "AdaLovelace"])
def test_import_against_tombstone_of_format_3_enrols_nobody(empty_home_cli, save_image, file_name):
    erase_person(empty_home_cli, "Ada Lovelace")
    with (
        GalleryRepository(empty_home_cli.home / "gallery.db") as people,
        people.begin_change() as db,
    ):
        db.execute("UPDATE erasures SET marks = ?", compute_identity_hashes("Ada Lovelace", None))
    directory = save_image(f"staff/{file_name}.jpg", MEMBER_PHOTO).parent
    assert "was erased" in empty_home_cli.run_expecting_failure("people", "import", directory)


@pytest.mark.parametrize("option", [["--bring-back"], ["--confirm", "Ada Lovelace"]])
def test_import_of_erased_person_needs_a_row_and_confirmation(empty_home_cli, save_image, option):
    directory = save_image("staff/Ada_Lovelace_1.jpg", MEMBER_PHOTO).parent
    save_image("staff/Bob_1.jpg", IMPOSTOR_PHOTO)
    roster = directory / "roster.csv"
    full_roster = "name,hours\nBob,Mon 9-12\nAda Lovelace,Tue 9-12"
    roster.write_text(full_roster)
    empty_home_cli.run("people", "import", directory)
    empty_home_cli.run("people", "remove", "Ada Lovelace")
    assert "was erased" in empty_home_cli.run_expecting_failure("people", "import", directory)
    roster.write_text("name,hours\nBob,Mon 9-12")
    assert "was erased" in empty_home_cli.run_expecting_failure("people", "import", directory)
    assert "no row" in empty_home_cli.run_expecting_failure("people", "import", directory, *option)
    assert empty_home_cli.count_samples() == {"Bob": 1}

    roster.write_text(full_roster)
    empty_home_cli.run("people", "import", directory, *option)
    assert read_people(empty_home_cli)["Ada Lovelace"] == "Tue 09:00-12:00"
    assert "brings back" in empty_home_cli.json("events")[-1]["reason"]


def test_import_after_unrelated_erasure_enrols_newcomers(empty_home_cli, save_image):
    erase_person(empty_home_cli, "Ada")
    erase_person(empty_home_cli, "Guest 1")
    directory = save_image("staff/Ada King.jpg", MEMBER_PHOTO).parent
    empty_home_cli.run("people", "import", directory)
    save_image("staff/Guest 2.jpg", IMPOSTOR_PHOTO)
    (directory / "roster.csv").write_text("name\nAda King\nGuest 2")
    empty_home_cli.run("people", "import", directory)
    assert empty_home_cli.count_samples() == {"Ada King": 1, "Guest 2": 1}


def test_import_of_photo_without_row_enrols_nobody(empty_home_cli, save_image):
    directory = save_image("staff/Ada.jpg", MEMBER_PHOTO).parent
    save_image("staff/Bob.jpg", IMPOSTOR_PHOTO)
    (directory / "roster.csv").write_text("name\nAda")
    assert "'Bob': They have photos but no row" in empty_home_cli.run_expecting_failure(
        "people", "import", directory
    )
    assert empty_home_cli.count_samples() == {"Ada": 1}


def test_import_repeated_after_erasing_a_sample_stores_it_only_with_bring_back(
    empty_home_cli, save_image
):
    directory = save_image("staff/Ada/1.png", MEMBER_PHOTO).parents[1]
    save_image("staff/Ada/2.png", MEMBER_PHOTO[:, ::-1])
    empty_home_cli.run("people", "import", directory)
    empty_home_cli.run("people", "remove", "Ada", "--view", 2)
    assert (
        "2.png: It was erased by hand" in empty_home_cli.run("people", "import", directory).stderr
    )
    (directory / "Ada/1.png").unlink()
    (directory / "roster.csv").write_text("name,card\nAda,7")
    empty_home_cli.run("people", "import", directory)
    assert (empty_home_cli.count_samples(), read_access(empty_home_cli)) == (
        {"Ada": 1},
        ["any time, card 7"],
    )

    empty_home_cli.run("people", "import", directory, "--bring-back")
    assert empty_home_cli.count_samples() == {"Ada": 2}
    assert empty_home_cli.json("events")[-1]["event"] == "change_confirmed"
    assert "erased" not in empty_home_cli.run("people", "import", directory).stderr


def test_import_with_photos_keeps_manual_revocation(empty_home_cli, save_image):
    directory = save_image("staff/Ada.png", MEMBER_PHOTO).parent
    (directory / "roster.csv").write_text("name,status\nAda,Active")
    empty_home_cli.run("people", "import", directory)
    empty_home_cli.run("people", "disable", "Ada")
    assert "--confirm" in empty_home_cli.run_expecting_failure(
        "people", "import", directory, "--bring-back"
    )
    assert read_access(empty_home_cli) == ["disabled"]


@pytest.mark.parametrize("newcomer", ["Carol Newhire", "Bob Newhire", "Carol Leaver", "Cy", "B?b"])
def test_import_of_reused_staff_number_leaves_the_leaver_disabled(staff, import_roster, newcomer):
    staff.run("people", "rename", "Bob", "Bob Leaver")
    import_roster("staff number,name,status\n0017,Bob Leaver,Terminated")
    import_roster(f"staff number,name,status\n17,{newcomer},Active", ok=False)
    assert read_people(staff) == {"Ada": ANY_TIME, "Bob Leaver": "disabled", "Cy": ANY_TIME}


def test_disable_missing_with_reused_staff_number_disables_its_holder(staff, import_roster):
    import_roster("staff number,name\n17,Bob")
    import_roster("staff number,name\n,Ada\n,Cy\n17,Carol", "--disable-missing", ok=False)
    assert read_people(staff) == {"Ada": ANY_TIME, "Bob": "disabled", "Cy": ANY_TIME}


def test_import_of_unrelated_name_with_confirmation_renames(staff, import_roster):
    import_roster("staff number,name\n17,Bob")
    import_roster("staff number,name\n17,Roberta", "--confirm", "Bob")
    assert list(read_people(staff)) == ["Ada", "Cy", "Roberta"]
    assert [event["event"] for event in staff.json("events")[-2:]] == [
        "renamed",
        "change_confirmed",
    ]


def test_import_of_namesake_row_leaves_the_other_person_unchanged(staff, import_roster):
    import_roster("name,staff number\nBob,1001")
    error = import_roster("name,staff number,expires\nBob,2002,2020-01-31", ok=False)
    assert "has the staff number 1001" in error
    assert read_access(staff) == [ANY_TIME] * 3


@pytest.mark.parametrize("enrolled_name", [None, "John Smith", "John Smith (Sales)"])
def test_import_of_namesakes_with_staff_numbers_treats_each_separately(
    empty_home_cli, save_image, enrolled_name
):
    photo = save_image("staff/E1001.jpg", MEMBER_PHOTO)
    save_image("staff/John Smith E2002.jpg", IMPOSTOR_PHOTO)
    if enrolled_name:
        empty_home_cli.run("enroll", enrolled_name, photo, "--photo")
        empty_home_cli.run("people", "staff-number", enrolled_name, "E1001")
    roster = photo.with_name("roster.csv")
    for status in ("Active", "Terminated", "Terminated"):
        roster.write_text(
            f"name,staff no,status\nJohn Smith,E1001,Active\nJohn Smith,E2002,{status}"
        )
        empty_home_cli.run("people", "import", photo.parent)
    assert read_people(empty_home_cli) == {
        enrolled_name or "John Smith (E1001)": ANY_TIME,
        "John Smith (E2002)": "disabled",
    }


@pytest.mark.parametrize("file_name", ["0017", "17_2", "17 Zoe OBrien", "Zoe_OBrien (2)"])
def test_import_of_photo_named_by_number_or_without_accents_finds_its_row(
    empty_home_cli, save_image, file_name
):
    directory = save_image(f"staff/{file_name}.jpg", MEMBER_PHOTO).parent
    roster = "name,staff number,card\nZoë O'Brien,17,7"
    (directory / "roster.csv").write_text(roster, encoding="utf-8")
    empty_home_cli.run("people", "import", directory)
    assert read_people(empty_home_cli) == {"Zoë O'Brien": "any time, card 7"}


@pytest.mark.parametrize(
    ("heading", "options", "refusal"),
    [
        ("Consent", [], "No"),
        ("Biometric consent", [], ""),
        ("Consent", ["--column", "Consent=enabled"], ""),
        ("Einwilligung", ["--column", "Einwilligung=enabled"], "No"),
        ("Status", [], "Terminated"),
    ],
)
def test_import_of_refusal_stores_no_face(empty_home_cli, save_image, heading, options, refusal):
    directory = save_image("staff/Ada.jpg", MEMBER_PHOTO).parent
    save_image("staff/Bob.jpg", IMPOSTOR_PHOTO)
    (directory / "roster.csv").write_text(f"name,{heading}\nAda,Yes\nBob,{refusal}")
    assert "face was not stored" in empty_home_cli.run_expecting_failure(
        "people", "import", directory, *options
    )
    assert empty_home_cli.count_samples() == {"Ada": 1}


def test_import_of_withdrawn_consent_disables_and_asks_for_erasure(staff, import_roster):
    add_sample(staff, "Ada")
    assert "lensfr people remove" in import_roster("name,consent\nAda,No\nBob,", ok=False)
    import_roster("name,consent\nAda,Yes")
    assert read_access(staff) == ["disabled", ANY_TIME, ANY_TIME]


def test_import_of_related_name_with_more_access_needs_confirmation(staff, import_roster):
    staff.run("people", "rename", "Bob", "Bob Smith")
    import_roster("staff number,name,expires\n17,Bob Smith,2999-01-31")
    roster = "staff number,name,expires\n17,Bob Baker,none"
    assert "another name and more access" in import_roster(roster, ok=False)
    assert read_people(staff)["Bob Smith"] == "until 2999-01-31"
    import_roster(roster, "--confirm", "Bob Smith")
    assert read_people(staff)["Bob Baker"] == ANY_TIME
