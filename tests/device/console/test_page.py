"""A real door's console in headless Chromium, over TLS."""

import csv
import os
import re
import signal
import subprocess
import sys
import zipfile
from datetime import UTC, date, datetime

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import lensfr
from lensfr.device.audit.log import AuditLog
from lensfr.device.gallery.repository import GalleryRepository
from testbed.frames import IMPOSTOR_PHOTO
from testbed.hardware import wait_until
from tests.support.browser import TOKEN

NAME_WITH_MARKUP = '<img src=x onerror="alert(1)"> Grace'
PHONE_VIEWPORT = {"width": 390, "height": 780}


def add_people(console, *names):
    with GalleryRepository(console.commands.home / "gallery.db") as people, people.begin_change():
        for name in names:
            people.add_person(name)


def test_person_dialog_with_concurrent_edits_keeps_every_change(console, open_tab):
    add_people(console, ".", "Zoë O'Brien")
    first_tab = open_tab(console, "People")
    second_tab = open_tab(console, "People")
    first_tab.open_person(".")
    first_tab.get_field("Card number").fill("4567")
    second_tab.open_person(".")
    second_tab.get_field("May come in").uncheck()
    second_tab.get_field("Name").fill(NAME_WITH_MARKUP)
    second_tab.submit_dialog()
    expect(first_tab.get_field("May come in")).not_to_be_checked()
    expect(first_tab.get_field("Name")).to_have_value(NAME_WITH_MARKUP)
    first_tab.get_field("Card number").press("Enter")
    expect(first_tab.get_person_row(NAME_WITH_MARKUP)).to_be_focused()
    expect(second_tab.get_person_row(NAME_WITH_MARKUP)).to_contain_text("Disabled, card 4567")
    expect(second_tab.get_person_row(NAME_WITH_MARKUP).locator(".badge")).to_have_text("Disabled")

    console.installation.people.change("Ada", expires=date(2020, 1, 1))
    second_tab.get_field("Search").fill("0004567")
    expect(second_tab["#directory li"]).to_have_count(1)
    expect(first_tab.get_person_row("Ada").locator(".badge")).to_have_text("Expired")
    first_tab.open_person(NAME_WITH_MARKUP)
    second_tab.open_person(NAME_WITH_MARKUP)
    second_tab.click_button("Remove…")
    second_tab.submit_dialog("Erase for good")
    expect(second_tab["#directory"]).to_be_focused()
    expect(first_tab.dialog).to_contain_text("not enrolled any more")
    expect(first_tab.get_button("Save")).to_be_hidden()
    for search, expected_text in (("obrien zoe", "Zoë"), ("nobody", "Nobody matches")):
        second_tab.get_field("Search").fill(search)
        expect(second_tab["#directory"]).not_to_contain_text("Ada")
        second_tab.expect_text("#directory", expected_text)


def test_person_dialog_changes_only_what_was_edited(console, open_tab):
    people = console.installation.people
    for name in ("Lab", "Office", "Stores"):
        console.installation.groups.add(name)
    people.change("Ada", groups=("Lab", "Office"), expires=datetime(2090, 1, 1, 12, tzinfo=UTC))
    end_time = people.get("Ada").access.expires.astimezone().time()
    tab = open_tab(console, "People")
    tab.open_person("Ada")
    tab.get_field("Last day").clear()
    tab.get_field("Last day").fill("2090-01-05")
    tab.get_field("Stores").check()
    tab.get_field("Card number").fill("1")
    tab.get_field("Card number").clear()
    tab.click_button("Add…")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("Save or cancel your changes")
    tab.get_field("First day").fill("2091-01-01")
    tab.click_button("Save")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("first day is after the last")
    tab.get_field("First day").clear()

    release_request = tab.hold_request("person/*")
    tab.click_button("Save")
    people.change("Ada", groups=("Office",), card=9)
    release_request()
    expect(tab.dialog.get_by_role("alert")).to_contain_text("Someone else has just changed")
    expect(tab.get_field("Lab")).not_to_be_checked()
    tab.submit_dialog()
    access = people.get("Ada").access
    assert (access.groups, access.card) == (("Office", "Stores"), 9)
    assert access.expires == datetime.combine(date(2090, 1, 5), end_time)


def test_live_state_with_frozen_daemon_or_lost_connection_is_cleared(console, open_tab):
    tab = open_tab(console)
    for pid, expected_text in (
        (console.daemon.popen.pid, "not answering"),
        (console.console_pid, "last true at"),
    ):
        expect(tab[".pictures img"].first).to_be_visible()
        tab.expect_text("#summary", "Locked")
        os.kill(pid, signal.SIGSTOP)
        try:
            tab.expect_text(".banners", expected_text)
            expect(tab[".pictures img"]).to_have_count(0)
            tab.expect_text("#lock", "Unknown")
            expect(tab.get_button("Unlock")).to_be_disabled()
        finally:
            os.kill(pid, signal.SIGCONT)
        expect(tab[".banners"]).to_be_empty()

    tab.page.route("**/api/pages/events*", lambda route: route.abort(), times=2)
    tab.click_button("Unlock")
    tab.expect_text("#latest li >> nth=0", "Unlocked by console at 127.0.0.1")

    tab.open_view("Health")
    tab.expect_text("#findings", "Daemon")
    console.daemon.close()
    try:
        tab.expect_text(".banners", "no connection")
        expect(tab["#findings li"]).to_have_count(0)
        tab.click_button("Download a backup")
        tab.expect_text("#toast", "The door cannot be reached")
    finally:
        console.start_daemon()
    tab.expect_text("#findings", "Daemon")
    expect(tab["#toast"]).to_be_empty()


def test_damaged_calibration_shows_in_health_and_in_the_backup(console, open_tab):
    tab = open_tab(console, "Health")
    tab.expect_text("#calibration", "Good")
    tab.expect_text("#findings", "Stored files were checked at")
    expect(tab[".fault-indicator"]).to_be_hidden()
    path = console.commands.home / "calibration.npz"
    content = path.read_bytes()
    path.write_bytes(content[:100])
    try:
        expect(tab["#calibration .badge"]).to_be_hidden()
        assert "gallery.db" in zipfile.ZipFile(tab.download_file("Download a backup")).namelist()
        tab.expect_text("#toast", "The calibration was left out")
        tab.open_view("Events")
        tab.expect_text("#log", ".zip, incomplete")
        expect(tab[".fault-indicator"]).to_be_visible()
    finally:
        path.write_bytes(content)


def test_hardware_faults_appear_without_reload_and_failed_grant_is_not_green(
    console, open_tab, frames
):
    health_tab = open_tab(console, "Health")
    tab = open_tab(console)

    def get_finding(name):
        return health_tab["#findings li"].filter(has=health_tab.page.get_by_text(name, exact=True))

    expect(get_finding("Lock")).to_contain_text("Working")
    expect(get_finding("Liveness")).to_contain_text("Warning")
    health_tab.expect_text("#calibration", "Signal to noise")
    console.board.unplug()
    try:
        expect(get_finding("Lock")).to_contain_text("Problem")
        expect(get_finding("Lock")).not_to_contain_text("Errno")
        console.camera.set(scene=frames.member_again)
        tab.expect_text("#visit.error", "Not opened: Ada")
        tab.expect_text("#latest", "Not opened Ada")
        expect(tab["#latest .success, #visit.success"]).to_have_count(0)
    finally:
        console.board.plug_in()
    console.camera.set(fault="hang")
    expect(get_finding("Camera")).to_contain_text("Problem")
    tab.expect_text("#visit", "cannot see")
    console.camera.set(scene=frames.nobody, fault=None)
    expect(get_finding("Lock")).to_contain_text("Working")
    expect(get_finding("Camera")).to_contain_text("Working")


def test_lock_commands_by_keyboard_control_the_lock(console, open_tab):
    tab = open_tab(console)
    tab.expect_text("#summary", "Locked")
    tab.get_button("Hold open…").press("Enter")
    expect(tab.get_field("Until")).to_be_focused()
    tab.page.keyboard.type("2h\n")
    tab.expect_text("#lock", "Held open until")
    expect(tab.get_button("Hold open…")).to_be_focused()
    wait_until(lambda: console.board.is_open)
    tab.get_button("Lock down…").press("Enter")
    tab.page.keyboard.down("Enter")
    tab.expect_text("#summary", "Lockdown")
    expect(tab.get_button("Lock down…")).to_be_focused()
    tab.page.keyboard.down("Enter")  # an automatic repeat, since the key is still down
    tab.page.keyboard.up("Enter")
    tab.get_button("End lockdown…").press("Enter")
    expect(tab.get_button("Cancel")).to_be_focused()
    tab.page.keyboard.press("Enter")
    tab.get_button("Unlock").press("Enter")
    tab.expect_text("#toast", "lockdown")
    assert not console.board.is_open
    console.installation.controller.end_lockdown()
    expect(tab["#toast"]).to_be_empty()
    tab.get_button("Lock down…").press("Enter")
    tab.submit_dialog("Lock down")
    tab.click_button("End lockdown…")
    tab.submit_dialog("End lockdown")
    tab.expect_text("#lock", "no lockdown")


def test_lock_card_after_lock_now_says_that_the_hours_are_suspended(console, open_tab, frames):
    tab = open_tab(console)
    tab.click_button("Unlocked hours…")
    tab.get_field("Hours").fill("daily 00:00-24:00")
    tab.submit_dialog()
    try:
        console.camera.set(scene=frames.member_again)
        tab.expect_text("#lock", "They are running until")
        tab.click_button("Lock now")
        tab.expect_text("#lock", "“Lock now” has suspended them")
    finally:
        console.installation.controller.set_unlocked_hours(None)


def test_camera_enrolment_under_cpu_load_stores_samples(console, open_tab, frames):
    def follow_guidance():
        """Show the camera the requested pose, and return whether the enrolment has ended."""
        preview = console.api.get("preview").json()
        if match := re.search(r"(\d) of 5", preview["guidance"]):
            console.camera.set(scene=frames.poses[int(match[1]) - 1])
        return not preview["enrolling"]

    watcher_tab = open_tab(console)
    tab = open_tab(console, "People")
    tab.get_button("Enrol…").dblclick()
    tab.get_field("Name").fill("ada")
    expect(tab.dialog).to_contain_text("Ada is already enrolled")
    cpu_load = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        tab.get_button("Add samples").dblclick()
        watcher_tab.expect_text("#visit", "Enrolling ada")
        console.camera.set(scene=frames.poses[0])
        tab.expect_text("#visit", "of 5")
        wait_until(follow_guidance, 120)
        expect(tab.dialog).to_be_hidden()
    finally:
        cpu_load.kill()
        cpu_load.wait()
    watcher_tab.expect_text("#visit", "Not being checked")
    tab.open_person("Ada")
    sample_count = console.commands.count_samples()["Ada"]
    assert sample_count >= 4
    expect(tab[".faces img"]).to_have_count(sample_count)
    tab.click_button("Erase face 2")
    tab.click_button("Erase for good")
    expect(tab[".faces img"]).to_have_count(sample_count - 1)
    assert console.commands.count_samples() == {"Ada": sample_count - 1}

    tab.click_button("Add…")
    console.camera.set(scene=frames.nobody)
    tab.click_button("Add samples")
    watcher_tab.expect_text("#visit", "Enrolling Ada")
    tab.click_button("Cancel")
    expect(watcher_tab["#visit"]).not_to_contain_text("Enrolling")


def test_people_view_enrols_photos_edits_groups_and_imports(
    console, open_tab, save_image, tmp_path
):
    faceless_photo = save_image("wall.png", np.full((200, 200, 3), 99, np.uint8))
    tab = open_tab(console, "People")
    tab.click_button("Enrol…")
    tab.get_field("Name").fill("Grace")
    tab.get_field("From photos").check()
    tab.get_field("Photos").set_input_files(faceless_photo)
    tab.click_button("Enrol")
    expect(tab.dialog.get_by_role("alert")).to_contain_text(re.compile(r"\swall.png: .*face"))
    portrait = save_image("grace.png", IMPOSTOR_PHOTO)
    tab.get_field("Photos").set_input_files(portrait)
    release_request = tab.hold_request("photos")
    with tab.page.expect_request("**/api/photos") as request:
        tab.click_button("Enrol")
    with tab.page.expect_response("**/api/operations/*"):
        tab.submit_dialog("Cancel")
    release_request()
    assert request.value.response().json()["code"] == "cancelled"
    assert list(console.commands.count_samples()) == ["Ada"]

    tab.click_button("Enrol…")
    tab.get_field("Name").fill("Grace")
    tab.get_field("From photos").check()
    tab.get_field("Photos").set_input_files(portrait)
    tab.get_field("Last day (optional)").fill("2090-01-01")
    tab.submit_dialog("Enrol")

    tab.click_button("Add a group…")
    tab.get_field("Name").fill("Office")
    tab.get_field("Hours").fill("8am-6pm weekdays")
    tab.click_button("Fri")
    tab.get_field("Ends").fill("05:30")
    tab.submit_dialog()
    tab.expect_text("#groups", "Office Mon-Thu 08:00-05:30")
    tab.click_button("Add a holiday…")
    tab.get_field("First day").fill("2099-01-25")
    tab.get_field("Last day (optional)").fill("2099-12-26")
    tab.click_button("Save")
    tab.dialog.get_by_label("for all 336 days").check()
    tab.submit_dialog()
    tab.click_button("Remove Sun 25 Jan 2099 to Sat 26 Dec 2099")
    tab.submit_dialog("Remove")
    tab.expect_text("#holidays", "None is coming")

    roster = tmp_path / "staff.csv"
    roster.write_text("Name;Team;Card\nGrace;Office;77\nEve;;\n")
    tab.click_button("Import…")
    tab.get_field("Roster and photos").set_input_files(roster)
    tab.click_button("Preview")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("staff.csv has columns that are not")
    expect(tab.dialog.get_by_role("alert")).not_to_contain_text(re.compile("--|scratch"))
    tab.dialog.get_by_text("Options", exact=True).click()
    tab.get_field("What columns mean").fill("Team = group")
    tab.click_button("Preview")
    tab.expect_text("#changes", "1 person would change. 1 has a problem.")
    assert console.installation.people.get("Grace").access.card is None
    console.installation.people.change("Ada", card=5)
    expect(tab.get_button("Apply these changes")).to_be_disabled()
    tab.click_button("Preview again")
    expect(tab.get_button("Apply these changes")).to_be_enabled()
    roster.write_text("Name;Team;Card\nGrace;Office;99\n")
    tab.dialog.get_by_text("1 other is not in the roster").click()
    expect(tab.dialog.get_by_text("Ada", exact=True)).to_be_visible()
    tab.click_button("Apply these changes")
    tab.expect_text("#changes", "1 person changed.")
    tab.submit_dialog("Close")
    tab.select_option("Group", "Office")
    expect(tab["#directory li"]).to_have_text(
        [re.compile("Grace Until 2090-01-01, in Office, card 77")]
    )
    tab.open_person("Grace")
    assert "faces/" in " ".join(zipfile.ZipFile(tab.download_file("Export")).namelist())


def test_import_that_undoes_a_revocation_needs_confirmation(console, open_tab, tmp_path):
    console.installation.people.change("Ada", enabled=False)
    roster = tmp_path / "staff.csv"
    roster.write_text("name,enabled\nAda,yes\n")
    tab = open_tab(console, "People")
    tab.click_button("Import…")
    tab.get_field("Roster and photos").set_input_files(roster)
    tab.click_button("Preview")
    tab.expect_text("#changes", "0 people would change. 1 has a problem.")
    tab.get_field("Confirm this change: Ada").check()
    expect(tab.get_button("Apply these changes")).to_be_disabled()
    tab.click_button("Preview again")
    tab.click_button("Apply these changes")
    tab.expect_text("#changes", "1 person changed.")
    assert console.installation.people.get("Ada").access.enabled


def test_import_when_stopped_enrols_nobody(console, open_tab, save_image, tmp_path):
    (tmp_path / "photos").mkdir()
    portrait = save_image("photos/Hedy.png", IMPOSTOR_PHOTO)
    tab = open_tab(console, "People")
    tab.click_button("Import…")
    tab.get_field("Roster and photos").set_input_files(portrait)
    tab.click_button("Preview")
    tab.expect_text("#changes", "1 person would change.")
    release_request = tab.hold_request("import")
    with tab.page.expect_request("**/api/import") as request:
        tab.click_button("Apply these changes")
    with tab.page.expect_response("**/api/operations/*"):
        tab.submit_dialog("Stop")
    release_request()
    assert request.value.response().json()["code"] == "cancelled"

    # The same stop, arriving after the import has begun.
    result = console.installation.people.import_from(portrait.parent, should_stop=lambda: True)
    assert "was stopped" in result.people[0].problem
    assert list(console.commands.count_samples()) == ["Ada"]


def test_import_dialog_on_short_screen_shows_options_and_revocations(console, open_tab, tmp_path):
    add_people(console, *(f"Guest {number}" for number in range(201)))
    headings = ",".join(f"Unknown heading {number}" for number in range(22))
    roster = tmp_path / "staff.csv"
    rows = "".join(f"Guest {number},{number + 1}{',x' * 22}\n" for number in range(201))
    roster.write_text(f"name,card,{headings}\n{rows}")
    tab = open_tab(console, "People", viewport={"width": 1366, "height": 657})
    tab.click_button("Import…")
    tab.get_field("Roster and photos").set_input_files(roster)
    tab.click_button("Preview")
    expect(tab.dialog.get_by_role("alert")).to_be_in_viewport()
    tab.dialog.get_by_text("Options", exact=True).click()
    tab.get_field("Leave out columns that are not understood").check()
    tab.get_field("Disable whoever is not in the roster").check()
    tab.click_button("Preview")
    tab.expect_text("#changes", "202 people would change")
    expect(tab.dialog.get_by_text("Ada", exact=True)).to_be_in_viewport()
    expect(tab["dialog button:focus"]).to_have_count(0)


def test_message_with_command_or_option_names_the_consoles_control(console, open_tab):
    expected_texts = {
        "Add one with `lensfr enroll NAME`.": "Add one with “Enrol…” under People.",
        "Start it with `lensfr lockdown`.": "Start it with lensfr lockdown.",
        'Map it with --column "HEADING=ROLE".': "Map it with the option “What columns mean”.",
        "Choose with --sheet NAME. A": "Choose with the option “Sheet”. A",
        "Give --bayer RGGB, not a--sheet.": "Give --bayer RGGB, not a--sheet.",
        "[Errno 5] Input/output error: <b>": "Input/output error: <b>",
    }
    tab = open_tab(console)
    show_toast = "async text => (await import('/shared/overlays.js')).showToast(text)"
    for message, expected_text in expected_texts.items():
        tab.page.evaluate(show_toast, message)
        expect(tab["#toast"]).to_have_text(expected_text)


def test_events_view_filters_pages_counts_and_downloads(console, open_tab):
    visits = [("granted", "Zoë", "recognised")] * 60 + [("not_opened", "Zoë", "Unplugged.")]
    event_time = datetime(2090, 2, 3, 12, tzinfo=UTC)
    visits += [("denied", None, "unknown")] * 3 + [("denied", "=Eve", "expired")]
    with AuditLog(console.commands.log) as log, log.database.write_transaction():
        for visit in visits:
            log.add_event(lensfr.Event(*visit), at=event_time)
        for event_type in ("unlocked", "not_opened"):
            log.add_event(lensfr.Event(event_type), by="Renée", at=event_time)
    tab = open_tab(console, "Events", timezone_id="Pacific/Kiritimati")
    tab.get_field("From").fill("2090-02-01")
    tab.get_field("Until").fill("2099-02-05")
    expect(tab[".legend li"]).to_have_text(
        [
            *("Granted 59", "Refused, in all 5"),
            *("Not recognised 3", "The lock did not open 1", "Expired 1"),
        ]
    )
    expect(tab[".bars > div"]).to_have_count(3)
    tab.page.get_by_text("Figures for each day").press("Enter")
    expect(tab["tbody tr"].first).to_contain_text("Fri 3 Feb 2090595 Not recognised: 3")
    expect(tab["#log h3"]).to_have_text("Fri 3 Feb 2090")
    expect(tab["#log li"]).to_have_count(50)
    tab.click_button("Older")
    expect(tab["#log li"]).to_have_count(15)
    expect(tab.get_button("Older")).to_be_disabled()
    tab.select_option("Outcome", "Granted")
    assert tab.download_file("Download CSV").read_text("utf-8").count("granted,Zoë") == 59
    tab.select_option("Outcome", "Refused")
    expect(tab["#log li"]).to_have_count(5)
    tab.get_field("Person").fill("eve")
    tab.page.reload()
    expect(tab["#log li"]).to_have_count(1)
    with tab.download_file("Download CSV").open(encoding="utf-8") as table:
        (row,) = csv.DictReader(table)
    assert (row["name"], row["reason"], "\ufefftime" in row) == ("'=Eve", "expired", True)

    tab.get_field("Person").clear()
    tab.select_option("Outcome", "Everything")
    tab.get_field("Done by").fill("renee")
    expect(tab["#log li"]).to_have_text([re.compile(r"Not opened\s+by Renée")])
    tab.get_field("From, time").press_sequentially("09")
    tab.expect_text(".filters", "This is incomplete")


def test_named_token_is_logged_and_withdrawal_signs_out(console, open_tab):
    owner_tab = open_tab(console, "Health", permissions=["clipboard-read", "clipboard-write"])
    owner_tab.click_button("Give a token…")
    owner_tab.get_field("Name").fill("Rita")
    owner_tab.select_option("Role", "Operator")
    owner_tab.get_field("Last day (optional)").fill("2090-01-01")
    owner_tab.click_button("Make the token")
    owner_tab.click_button("Copy")
    owner_tab.expect_text("dialog", "Copied")
    token = owner_tab.page.evaluate("navigator.clipboard.readText()")
    owner_tab.submit_dialog("Close")
    owner_tab.expect_text("#tokens", "until Sun 1 Jan 2090")
    rita_tab = open_tab(console, "People", token=token)
    expect(rita_tab.get_person_row("Ada")).to_be_disabled()
    expect(rita_tab.get_button("Import…")).to_be_hidden()
    rita_tab.click_button("Enrol…")
    rita_tab.get_field("Name").fill("Vi")
    rita_tab.get_field("Last day").fill("2090-01-01")
    rita_tab.get_field("No face").check()
    rita_tab.get_field("Issue a PIN that admits them until their last day").check()
    rita_tab.click_button("Enrol")
    expect(rita_tab.get_button("Copy")).to_be_visible()
    rita_tab.submit_dialog("Close")
    rita_tab.open_view("Door")
    rita_tab.click_button("Unlock")
    rita_tab.expect_text("#latest", "Unlocked by Rita (console at 127.0.0.1)")
    expect(rita_tab[".pictures"]).to_have_count(0)
    owner_tab.click_button("Withdraw the token of Rita")
    owner_tab.submit_dialog("Withdraw")
    expect(owner_tab["#tokens"]).to_be_focused()
    rita_tab.expect_text("form [role=alert]", "signed out, because your token was withdrawn")
    rita_tab.sign_in(token)
    rita_tab.expect_text("[role=alert]", "wrong, withdrawn")
    rita_tab.sign_in(TOKEN)
    rita_tab.expect_text("#latest", "withdrawn from Rita")


@pytest.mark.parametrize(
    "options",
    [{"color_scheme": "light"}, {"color_scheme": "dark", "viewport": PHONE_VIEWPORT}],
    ids=["laptop", "phone"],
)
def test_every_view_passes_axe_and_fits_the_viewport(console, open_tab, options):
    add_people(console, "W" * 200, *(f"Guest {number}" for number in range(30)))
    console.installation.groups.add("Office")
    console.installation.people.change(
        "Ada", enabled=False, hours=lensfr.Hours.parse("Mon-Fri 8-18")
    )
    tab = open_tab(console, **options)

    def check_view(ready_selector):
        expect(tab[ready_selector].first).to_be_visible()
        results = Axe().run(tab.page)
        assert not results.violations_count, results.generate_report()
        for font_size in ("32px", ""):
            tab["html"].evaluate("(root, size) => root.style.fontSize = size", font_size)
            assert tab["html, dialog"].evaluate_all(
                "elements => elements.every(element => element.scrollWidth <= element.clientWidth)"
            )
        heights = tab["button:visible"].evaluate_all(
            "buttons => buttons.map(button => button.offsetHeight)"
        )
        assert min(heights) >= 44

    check_view(".pictures img")
    assert tab[".pictures .reconstruction"].bounding_box()["width"] > 320
    tab.open_view("People")
    tab.click_button("Next")
    tab.expect_text("#directory", "26–32 of 32 people")
    check_view("#directory li")
    tab.click_button("Previous")
    tab.open_person("Ada")
    check_view(".period")
    tab.page.keyboard.press("Escape")
    for view, ready_selector in (("Events", ".legend"), ("Health", "#findings li")):
        tab.open_view(view)
        check_view(ready_selector)
    tab.page.get_by_role("button", name="Sign out").click()
    check_view("#token")
