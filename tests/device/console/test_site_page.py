"""The console of a door that is in a site."""

import re

from playwright.sync_api import expect

from tests.device.site.conftest import cluster, site  # noqa: F401
from tests.support.browser import RunningConsole
from tests.support.site import add_sample


def test_site_console_with_two_doors_lists_both(site, open_tab, fake_camera, frames):  # noqa: F811
    front, back = site.create_doors("front", "back")
    fake_camera.set(scene=frames.nobody)
    console = RunningConsole(front, "")
    try:
        tab = open_tab(console, "People")
        tab.click_button("Add a group…")
        tab.get_field("Name").fill("Stores")
        tab.get_field("Every door").uncheck()
        tab.get_field("back").check()
        tab.submit_dialog()
        tab.expect_text("#groups", "Stores Any time · back")
        add_sample(front, "Ada")
        front.run("people", "groups", "Ada", "Stores")
        tab["#groups .row-button"].click()
        tab.get_field("Name").fill("Depot")
        tab.submit_dialog()
        back.run("site", "sync")
        assert [person["groups"] for person in back.json("people", "list")] == [["Depot"]]
        assert [group["name"] for group in back.json("groups", "list")] == ["Depot"]
        tab.open_view("Events")
        tab.select_option("Door", "The whole site")
        back.run("holidays", "add", "2099-12-25")
        tab.expect_text("#log", "added 2099-12-25 at back")
        tab.expect_text("#log", "Stores: any time, only at back at front")
        tab.get_field("Done by").fill("console")
        expect(tab["#log"]).not_to_contain_text("added 2099-12-25")
        tab.expect_text("#log", "renamed from Stores")
        tab.get_field("Done by").clear()
        tab.select_option("Door", "back")
        expect(tab["#log"]).not_to_contain_text("at front")
        assert tab.download_file("Download CSV").read_text().split()[0].endswith(",door")

        tab.open_view("Door")
        expect(tab["#site li"].first).to_have_text(re.compile("back.*Not reporting"))
        tab.click_button("Lock down every door…")
        tab.dialog.get_by_role("button", name="Lock down", exact=True).click()
        tab.expect_text("dialog", "back: it has not answered")
        tab.expect_text("dialog", "In lockdown: front.")
        tab.submit_dialog("Close")
        tab.expect_text("#site .heading", "Lockdown")
        tab.click_button("End at every door…")
        tab.dialog.get_by_role("button", name="End lockdown", exact=True).click()
        tab.expect_text("dialog", "Not in lockdown: front.")
    finally:
        console.close()
