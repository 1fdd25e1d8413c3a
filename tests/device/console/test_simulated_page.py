"""The simulated door's console in headless Chromium."""

import re
from base64 import b64encode
from itertools import groupby

import numpy as np
import pytest
from playwright.sync_api import expect

import lensfr
from lensfr.device.imaging.image_io import encode_jpeg
from testbed.frames import MEMBER_PHOTO
from testbed.hardware import RED, SIGNALS, FakeInputs, wait_until
from tests.support.browser import RunningConsole

# Long enough for a later request to reach the daemon, unless the page keeps its requests in order.
OVERTAKING_TIME_MS = 1000
# Appends the headline of the visit to `window.headlines` whenever it changes.
RECORD_HEADLINES = """() => {
  const headline = document.querySelector("#visit .headline");
  window.headlines = [];
  new MutationObserver(() => headlines.push(headline.textContent))
    .observe(headline, { characterData: true, childList: true, subtree: true });
}"""


def read_visit_stages(tab):
    """Return the recorded headlines of the visits so far, without repeats, joined by " > "."""
    headlines = tab.page.evaluate("headlines")
    stages = [text for text in headlines if text.startswith(("Checking", "Granted", "Refused"))]
    return " > ".join(stage for stage, _ in groupby(stages))


@pytest.fixture
def simulated_console(empty_home_cli, board, pins):
    console = RunningConsole(
        empty_home_cli, board.config() + FakeInputs(pins).config() + SIGNALS, "--simulate"
    )
    yield console
    console.close()
    assert (board.received_commands, pins.read_history(RED), pins.is_held(5)) == ([], [], False)
    assert {path.name for path in empty_home_cli.home.iterdir()} == {"config.toml", "simulation"}


def test_simulated_console_handles_visitors_inputs_and_restart(
    simulated_console, open_tab, empty_home_cli, save_image
):
    tab = open_tab(simulated_console)
    tab.expect_text("#visit", "Nobody is at the door")
    tab.page.evaluate(RECORD_HEADLINES)
    release_first_request = tab.hold_request("simulation/visitor")
    for visitor in ("Member", "Stranger", "Member"):
        tab.click_button(visitor)
    tab.page.wait_for_timeout(OVERTAKING_TIME_MS)
    release_first_request()
    wait_until(lambda: re.search("Refused.*Granted", read_visit_stages(tab)), 240)
    assert re.match(
        "(Checking… > Granted: Eileen Collins > )+Checking… > Refused", read_visit_stages(tab)
    )
    assert [event["reason"] for event in simulated_console.daemon.get_events("denied")] == [
        "unknown"
    ]

    tab["[type=file]"].set_input_files(save_image("wall.png", np.full((200, 200, 3), 99, np.uint8)))
    tab.expect_text("#toast", "No face was found")
    blank_jpeg = encode_jpeg(np.full((200, 200, 3), 99, np.uint8), 200)
    with lensfr.Installation(empty_home_cli.home).simulated() as installation:
        installation.daemon.ask("send", visitor="photo", photo=b64encode(blank_jpeg).decode())
    tab.expect_text("#toast", "left without a decision")
    tab.click_button("Press exit")
    tab.expect_text("#latest", "Exit pressed")
    unlock_box = tab.get_button("Unlock").bounding_box()
    empty_home_cli.run("simulate-input", "fire-alarm", "on")
    tab.expect_text(".banners", "The fire alarm is on")
    assert tab.get_button("Unlock").bounding_box() == unlock_box
    tab.expect_text("#lock", "Unlocked by the fire alarm")
    tab.click_button("Fire alarm")
    expect(tab[".banners"]).to_be_empty()
    assert "LENSFR_TOKEN" in empty_home_cli.run_expecting_failure("token")

    tab.get_field("Card").fill("4567")
    tab.click_button("Present")
    tab.expect_text("#latest", "Refused Unknown card")

    tab.open_view("People")
    expect(tab.get_person_row("Eileen Collins")).to_contain_text("Last came in")
    tab.open_person("Eileen Collins")
    tab.click_button("Reset learning…")
    tab.submit_dialog("Reset")
    assert simulated_console.api.get("people").json()[0]["learnt_samples"] == 0
    tab.click_button("Enrol…")
    tab.get_field("Name").fill("Vi")
    tab.get_field("Last day (optional)").fill("2090-01-01")
    tab.get_field("No face").check()
    tab.click_button("Use the last unknown card, 4567")
    tab.submit_dialog("Enrol")
    tab.open_person("Vi")
    tab.click_button("Issue a PIN…")
    expect(tab.get_button("Cancel")).to_be_focused()
    tab.click_button("Issue the PIN")
    pin = tab.get_field("PIN").input_value()
    tab.submit_dialog("Close")
    expect(tab.get_person_row("Vi")).to_contain_text("card 4567, PIN · No face")
    tab.open_view("Door")
    tab.get_field("PIN").fill(pin)
    tab.click_button("Present")
    tab.expect_text("#latest", "Granted Vi By PIN")
    assert simulated_console.api.delete("people/Vi").is_success

    tab.open_view("People")
    tab.click_button("Enrol…")
    tab.get_field("Name").fill("Me")
    tab.click_button("Enrol")
    wait_until(lambda: simulated_console.api.get("preview").json()["enrolling"])
    simulated_console.api.post(
        "simulation/photo", content=save_image("me.png", MEMBER_PHOTO).read_bytes()
    )
    expect(tab.dialog.get_by_role("alert")).to_contain_text("nothing was stored")
    tab.submit_dialog("Cancel")
    tab.open_view("Health")
    tab.expect_text("#calibration", "Good")
    assert simulated_console.api.get("calibration").content.startswith(b"\x89PNG")

    assert simulated_console.api.delete("people/Eileen Collins").is_success
    simulated_console.daemon.close()
    simulated_console.start_daemon()
    assert simulated_console.api.get("people").json() == []
    tab.open_view("Door")
    tab.get_button("Print").click(click_count=3)
    tab.expect_text("#simulator", "2 waiting")
