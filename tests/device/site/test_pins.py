import pytest

import lensfr
from lensfr.device.gallery.repository import GalleryRepository
from tests.support.site import synchronise


@pytest.fixture
def doors(site):
    """Two doors, and the PIN of Ada, who has a card and no face."""
    front, back = site.create_doors("front", "back")
    front.run("people", "add", "Ada", "--card", 7)
    pin = issue_pin(front)
    synchronise(back)
    return front, back, pin


def issue_pin(unit):
    return lensfr.Installation(unit.home).people.issue_pin("Ada")


def is_accepted(unit, pin):
    with GalleryRepository(unit.home / "gallery.db") as gallery:
        return gallery.find_by_pin(pin) is not None


def test_pin_replaced_or_withdrawn_offline_reaches_every_door(doors):
    front, back, old_pin = doors
    assert is_accepted(back, old_pin)
    back.network.state = "cut"
    assert "can only disable" in back.run_expecting_failure("people", "pin", "Ada")
    new_pin = issue_pin(front)
    assert [is_accepted(front, pin) for pin in (old_pin, new_pin)] == [False, True]
    back.run("people", "pin", "Ada", "--withdraw")
    assert not is_accepted(back, old_pin)
    back.network.state = "up"
    synchronise(back, front)
    assert not any(is_accepted(unit, pin) for unit in (front, back) for pin in (old_pin, new_pin))


def test_pin_replaced_before_server_rollback_does_not_return(site, doors):
    front, _, old_pin = doors
    dump = site.dump()
    issue_pin(front)
    site.restore(dump)
    assert "disagree about the PIN" in site.join(front, "--keep", "server", "--yes")
    assert not is_accepted(front, old_pin)


def test_pin_replaced_outside_the_site_does_not_return_at_the_join(site, doors):
    front, back, old_pin = doors
    back.run("site", "leave")
    issue_pin(back)
    site.join(back, "--yes")
    synchronise(front)
    assert not is_accepted(back, old_pin)
    assert not is_accepted(front, old_pin)
