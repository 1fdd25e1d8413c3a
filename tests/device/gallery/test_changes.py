"""The classification of changes, against the decisions that the rules really give."""

import sqlite3
import time
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lensfr
from lensfr.device.gallery.changes import Effect, GalleryState, compare_people, compute_change_set
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.errors import DamagedError

MONDAY = datetime(2037, 1, 5, tzinfo=UTC)
SCHEDULES = st.sampled_from(
    [None, *map(lensfr.Hours.parse, ["Mon 8-18", "Mon-Fri 10-12", "Sun 22:00-09:00"])]
)
DOORS = st.sampled_from([None, (), ("a",), ("b",), ("a", "b")])
TIME_LIMITS = st.sampled_from(
    [None, date(2037, 1, 4), date(2037, 1, 5), MONDAY + timedelta(hours=11), date.max]
)
ACCESS_RULES = st.builds(
    lensfr.Access,
    enabled=st.booleans(),
    starts=TIME_LIMITS,
    expires=TIME_LIMITS,
    hours=SCHEDULES,
    groups=st.sampled_from([(), ("day",), ("lab",), ("day", "lab")]),
    doors=DOORS,
)
GROUPS = st.fixed_dictionaries(
    {name: st.builds(lensfr.Group, st.just(name), SCHEDULES, DOORS) for name in ("day", "lab")}
)


def make_person(name="Ada", **fields):
    return lensfr.Person(1, name, "", 1, **{"access": lensfr.Access(), "uid": "1"} | fields)


def make_state(access, groups, holidays):
    member_of = tuple(groups[name] for name in access.groups)
    person = make_person(access=access, groups=member_of, holidays=holidays, door="a")
    return GalleryState({"1": person}, groups=groups, holidays=holidays)


@given(st.data(), ACCESS_RULES, GROUPS, st.frozensets(st.just(MONDAY.date())))
def test_change_set_with_any_gain_of_access_needs_confirmation(data, access, groups, holidays):
    current = make_state(access, groups, holidays)
    field_name = data.draw(st.sampled_from(["enabled", "starts", "expires", "hours", "groups"]))
    variants = [
        make_state(
            replace(access, **{field_name: getattr(data.draw(ACCESS_RULES), field_name)}),
            groups,
            holidays,
        ),
        make_state(replace(access, doors=data.draw(DOORS)), groups, holidays),
        make_state(access, data.draw(GROUPS), holidays),
        make_state(access, groups, frozenset()),
    ]
    for incoming in variants:
        gains_access = any(
            current.people["1"].refusal(now) and not incoming.people["1"].refusal(now)
            for now in (MONDAY + timedelta(hours=hour) for hour in range(-24, 48))
        )
        changes = compute_change_set(current, incoming)
        assert any(change.needs_confirmation for change in changes) >= gains_access


@pytest.mark.parametrize(
    ("new_name", "enabled", "needs_confirmation"),
    [
        ("Byron, Ada", False, False),
        ("Ada Lovelace", True, False),
        ("Ada King Byron", True, False),
        ("Ada Lovelace", False, True),
        ("Carol Newhire", True, True),
        ("George Byron", True, True),
    ],
)
def test_rename_to_another_identity_needs_confirmation(new_name, enabled, needs_confirmation):
    before = make_person("Ada Byron", access=lensfr.Access(enabled=enabled))
    (change,) = compare_people(before, replace(before, name=new_name))
    assert change.needs_confirmation == needs_confirmation


def test_revoked_fields_protect_only_rules_set_by_hand(tmp_path):
    with GalleryRepository(tmp_path / "gallery.db") as gallery:
        gallery.add_person("Ada")
        gallery.change_access("Ada", expires=date(2030, 1, 1))
        before = gallery.change_access("Ada", manual=False, enabled=False)
        changes = compare_people(before, replace(before, access=lensfr.Access()))
        assert [(change.field, change.effect, change.needs_confirmation) for change in changes] == [
            ("enabled", Effect.WIDENING, False),
            ("expires", Effect.WIDENING, True),
        ]
        assert not gallery.change_access("Ada", expires=None).revoked_fields


@pytest.fixture
def berlin_time_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("expires", ["2027-10-31T00:30Z", "2027-10-31T02:30"])
def test_expiry_in_repeated_hour_stays_expired(tmp_path, berlin_time_zone, expires):
    with GalleryRepository(tmp_path / "gallery.db") as gallery:
        gallery.add_person("Ada")
        person = gallery.change_access("Ada", expires=datetime.fromisoformat(expires))
    times = [datetime.fromisoformat(f"2027-10-31T{text}Z") for text in ("00:15", "00:45", "01:15")]
    assert [person.refusal(now.astimezone()) for now in times] == [None, "expired", "expired"]


def test_search_with_vowel_signs_finds_only_that_name(tmp_path):
    with GalleryRepository(tmp_path / "gallery.db") as gallery:
        for name in ("राम", "रीमा"):
            gallery.add_person(name)
        assert [person.name for person in gallery.read_page("राम", None, 0, 9).people] == ["राम"]


def test_database_with_programming_error_is_not_reported_as_damaged(tmp_path):
    with GalleryRepository(tmp_path / "gallery.db") as gallery:
        with pytest.raises(sqlite3.ProgrammingError):
            gallery.find_by_uid(UUID(int=1))
        with pytest.raises(sqlite3.OperationalError), gallery.database.read_transaction() as db:
            db.execute("SELECT misspelt FROM people")
        with gallery.database.write_transaction() as db:
            db.execute("DROP TABLE holidays")
        with pytest.raises(DamagedError):
            gallery.holidays.list_holidays()
