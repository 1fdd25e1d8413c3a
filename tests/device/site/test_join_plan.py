"""Joins that would undo a revocation, and joins that are interrupted."""

import pytest

import lensfr
from lensfr.device.cli import site as site_commands
from lensfr.device.site import join
from lensfr.errors import SiteError
from testbed.postgres import PASSWORD
from tests.support.site import (
    add_sample,
    list_admitted,
    read_access,
    read_site_finding,
    synchronise,
)


def test_join_that_overrides_the_doors_revocations_shows_them_and_asks(site, frames, monkeypatch):
    (front,) = site.create_doors("front")
    lab = site.create_unit("lab")
    front.run("enroll", "Ada", frames.member)
    front.run("enroll", "Robert", frames.stranger)
    lab.run("enroll", "Ada", frames.member_again)
    lab.run("enroll", "Bob", frames.stranger_left)
    add_sample(front, "Cy")
    add_sample(front, "Di")
    add_sample(lab, "Cy")
    lab.run("people", "disable", "Ada")
    lab.run("people", "hours", "Bob", "Mon 8-18")
    lab.run("people", "remove", "Cy")
    before = read_access(lab)
    refusal = site.join(lab, ok=False)
    for text in ("Ada: enabled no -> yes", "Bob: hours", "Cy: added (brings back", "--yes"):
        assert text in refusal
    with pytest.raises(SiteError, match="would undo a revocation"):
        lensfr.Installation(lab.home).site.join(site.url, "lab", password=PASSWORD)
    monkeypatch.setattr(site_commands, "_has_terminal", lambda: True)
    assert "may use this door: Ada, Cy, Di, Robert" in site.join(lab, stdin="n\n", ok=False)
    assert read_access(lab) == before
    assert len(front.count_samples()) == 4
    assert lensfr.Installation(lab.home).site.name is None
    site.join(lab, stdin="y\n")
    assert list_admitted(lab) == ["Ada", "Cy", "Di", "Robert"]


def test_join_when_the_plan_changes_after_confirmation_is_refused(site):
    front, back = site.create_doors("front", "back")
    add_sample(front, "Ada")
    back.run("site", "leave")

    def confirm(plan):
        back.run("people", "disable", "Ada")
        return not plan.needs_confirmation

    with pytest.raises(SiteError, match="after the plan was shown"):
        lensfr.Installation(back.home).site.join(
            site.url, "back", password=PASSWORD, confirm=confirm
        )
    assert list_admitted(back) == []


def test_rejoin_after_leaving_keeps_or_shows_each_revocation(site):
    front, back = site.create_doors("front", "back")
    for name in ("Ada", "Bob", "Cy", "Di"):
        add_sample(front, name)
    synchronise(back)
    back.network.state = "cut"
    back.run("people", "disable", "Di")
    assert "never received 1" in back.run("site", "leave", "--force").stderr
    back.run("people", "remove", "Ada")
    back.run("people", "disable", "Bob")
    back.run("people", "expire", "Cy", "2020-01-31")
    back.network.state = "up"
    refusal = site.join(back, ok=False)
    for text in ("Ada: added (brings back", "Bob: enabled", "Cy: expires"):
        assert text in refusal
    front.run("people", "remove", "Ada")
    front.run("people", "disable", "Bob")
    front.run("people", "expire", "Cy", "2020-01-31")
    assert "whole site. Di: enabled yes -> no" in site.join(back)
    synchronise(front)
    assert list_admitted(front) == list_admitted(back) == []


def test_rejoin_after_leaving_without_changes_needs_no_confirmation(site):
    front, back = site.create_doors("front", "back")
    add_sample(front, "Ada")
    front.run("groups", "add", "Day", "--doors", "back", "--hours", "Mon 8-18")
    front.run("groups", "add", "Shop", "--doors", "front")
    front.run("people", "groups", "Ada", "Day", "Shop")
    back.run("site", "leave")
    assert site.join(back).startswith("Joined")
    assert read_access(back) == {"Ada": "in Day and Shop"}
    assert len(lensfr.Installation(back.home).groups.all()) == 2


def test_replacement_from_a_backup_delivers_its_unsent_revocation(site, tmp_path):
    front, back = site.create_doors("front", "back")
    add_sample(back, "Ada")
    add_sample(back, "Bob")
    back.network.state = "cut"
    back.run("people", "disable", "Ada")
    back.run("backup", tmp_path / "back.zip")
    replacement = site.create_unit("back")
    replacement.run("restore", tmp_path / "back.zip", "--yes")
    site.join(replacement)
    synchronise(front)
    assert list_admitted(front) == list_admitted(replacement) == ["Bob"]


def test_rejoin_of_a_shut_out_unit_does_not_erase_without_confirmation(site):
    front, back = site.create_doors("front", "back")
    add_sample(back, "Ada")
    site.shut_out(front, "back")
    back.run("people", "remove", "Ada")
    assert "at every other door, Ada: deleted" in site.join(back, ok=False)
    site.join(back, "--keep", "server", "--yes")
    synchronise(front)
    assert list_admitted(front) == list_admitted(back) == ["Ada"]


@pytest.mark.parametrize("is_membership_saved", [False, True])
def test_join_interrupted_after_the_servers_commit_can_be_repeated(
    site, frames, monkeypatch, is_membership_saved
):
    front = site.create_unit("front")
    back = site.create_unit("back")
    front.run("enroll", "Ada", frames.member)
    back.run("enroll", "Ada", frames.member_again)
    site.join(front)
    save_membership = join.save_membership

    def interrupt(*arguments):
        if is_membership_saved:
            save_membership(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(join, "save_membership", interrupt)
        site.join(back, ok=False)
    assert "site join" in back.run_expecting_failure("site", "sync")
    site.join(back)
    assert back.count_samples() == {"Ada": 2}
    assert list_admitted(back) == ["Ada"]
    events = back.json("events", "--site", "--event", "enrolled")
    assert [event["name"] for event in events] == ["Ada", "Ada"]


def test_replacement_interrupted_after_the_servers_commit_shuts_out_the_old_unit(site, monkeypatch):
    (old,) = site.create_doors("back")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(join, "save_membership", interrupt)
    site.join(site.create_unit("back"), ok=False)
    assert "must join again" in old.run_expecting_failure("groups", "add", "Lab")


def test_shut_out_drops_roles_that_belong_to_no_member(site):
    front, _, orphan = site.create_doors("front", "back", "orphan")
    site.execute("DELETE FROM lensfr.members WHERE name = 'orphan'")
    site.shut_out(front, "back")
    assert "must join again" in orphan.run_expecting_failure("groups", "add", "Lab")
    front.run("groups", "add", "Lab")


def test_status_at_a_door_that_nobody_may_use_names_a_one_command_fix(site):
    front = site.create_unit("front")
    for name in ("Ada", "Bob", "Cy"):
        add_sample(front, name)
    site.join(front)
    front.run("people", "doors", "Bob", "front")
    front.run("groups", "add", "Shop", "--doors", "front")
    front.run("people", "groups", "Cy", "Shop")
    (back,) = site.create_doors("back")
    finding = read_site_finding(back)
    assert not finding.ok
    assert "site copy-access" in finding.detail
    assert "Bob's doors were set by hand" in back.run("site", "copy-access", "Front", "back").output
    assert list_admitted(back) == ["Ada", "Cy"]
    assert read_site_finding(back).ok
