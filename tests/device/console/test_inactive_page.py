"""Erasing expired and disabled people in the console."""

from datetime import date

from playwright.sync_api import expect


def test_inactive_dialog_erases_exactly_the_listed_people(console, open_tab):
    people = console.installation.people
    people.add("<b>Old</b>", expires=date(2020, 1, 1))
    people.add("Recent", enabled=False)
    tab = open_tab(console, "People", viewport={"width": 390, "height": 800})
    tab.click_button("Inactive…")
    tab.expect_text("dialog", "Recent")
    tab.select_option("Inactive for", "At least 90 days")
    expect(tab.dialog).not_to_contain_text("Recent")
    tab.click_button("Erase these…")
    tab.expect_text("dialog", "Erase 1 person")
    tab.expect_text("dialog", "<b>Old</b>")
    people.add("Unseen", expires=date(2020, 1, 1))
    tab.dialog.get_by_role("button", name="Erase", exact=True).click()
    tab.expect_text("dialog", "The list has changed, so nobody was erased")
    people.remove("Unseen")
    tab.submit_dialog("Erase")
    assert [person.name for person in people.all()] == ["Ada", "Recent"]
