"""Random histories of two doors, in which access never returns and no face is lost unconfirmed.

The model does not predict the galleries. It only records which revocations each door has seen, and
which grants and deletions an administrator has asked for or confirmed.
"""

import itertools
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import lensfr
from testbed.postgres import PASSWORD
from tests.support.site import Site

PHOTO_DIRECTORIES = {"Ada Lovelace": "001", "Bob Leaver": "004", "Cy Young": "005"}
DOORS = st.sampled_from(["front", "back"])
NAMES = st.sampled_from(list(PHOTO_DIRECTORIES))
REVOCATIONS = st.sampled_from(
    [{"enabled": False}, {"expires": date(2020, 1, 1)}, {"starts": date(2090, 1, 1)}, "remove"]
)


@dataclass
class DoorModel:
    unit: object
    api: lensfr.Installation
    admitted: set = field(default_factory=set)
    revoked: set = field(default_factory=set)  # seen refused here, and not granted since
    granted: set = field(default_factory=set)  # granted somewhere, and not yet seen admitted here
    faces: dict = field(default_factory=dict)  # the owner of each stored image
    backups: list = field(default_factory=list)


def identify_person(record_name):
    """Return who a record is, although a join or an import may have added a suffix to the name."""
    return next(name for name in PHOTO_DIRECTORIES if record_name[:2] == name[:2])


class AccessMachine(RuleBasedStateMachine):
    def __init__(self, site, directory, photos):
        super().__init__()
        self.site = site
        self.directory = directory
        self.photos = photos
        self.doors = {}
        self.dumps = []
        self.deletable_faces = set()
        self.file_numbers = itertools.count()

    @initialize(back_joins=st.booleans(), revocations=st.tuples(REVOCATIONS, REVOCATIONS))
    def create_doors(self, back_joins, revocations):
        """Start with a dump and backups that predate an enrolment and two revocations."""
        for door in ("front", "back"):
            unit = self.site.create_unit(door)
            self.doors[door] = DoorModel(unit, lensfr.Installation(unit.home))
        self.join_unattended("front")
        if back_joins:
            self.join_unattended("back")
        for door, name in (("front", "Ada Lovelace"), ("back", "Bob Leaver")):
            self.enrol_person(door, name, "neutral")
        self.synchronise_doors()
        self.dump_server()
        for door in self.doors:
            self.save_backup(door)
        self.enrol_person("front", "Cy Young", "neutral")
        self.assert_no_access_regained()
        self.assert_no_face_lost()
        self.revoke_access("front", "Ada Lovelace", revocations[0])
        self.revoke_access("back", "Bob Leaver", revocations[1])

    def teardown(self):
        for model in self.doors.values():
            model.api.close()
        self.site.close()

    @rule(door=DOORS, name=NAMES, expression=st.sampled_from(["neutral", "smiling"]))
    def enrol_person(self, door, name, expression):
        model = self.doors[door]
        was_enrolled = any(person.name == name for person in model.api.people.all())
        photo = self.photos / PHOTO_DIRECTORIES[name] / f"{expression}_front.jpg"
        with suppress(lensfr.LensfrError):
            model.api.enroll(name, [photo], photo=True)
            if not was_enrolled:
                self.record_grant(door, name)

    @rule(door=DOORS, name=NAMES, revocation=REVOCATIONS)
    def revoke_access(self, door, name, revocation):
        model = self.doors[door]
        for person in model.api.people.all():
            if identify_person(person.name) != name:
                continue
            model.granted.discard(name)
            if revocation == "remove":
                self.allow_deletion(name)
                model.api.people.remove(person.name)
            else:
                with suppress(lensfr.errors.NotEnrolledError):  # another door was quicker
                    model.api.people.change(person.name, **revocation)
        assert name not in self.read_admitted(door)

    @rule(door=DOORS, name=NAMES)
    def grant_access(self, door, name):
        with suppress(lensfr.LensfrError):
            self.doors[door].api.people.change(name, enabled=True, starts=None, expires=None)
            self.record_grant(door, name)

    @rule(door=DOORS, listed=st.sets(NAMES, min_size=1), with_photos=st.booleans())
    def import_stale_roster(self, door, listed, with_photos):
        directory = self.directory / f"import-{next(self.file_numbers)}"
        directory.mkdir()
        rows = [f"{name},Active,never,none" for name in sorted(listed)]
        (directory / "staff.csv").write_text("\n".join(["Name,Status,Expires,Starts", *rows]))
        for name, photo_directory in PHOTO_DIRECTORIES.items() if with_photos else ():
            photo = self.photos / photo_directory / "neutral_front.jpg"
            shutil.copy(photo, directory / f"{name.replace(' ', '_')}_1.jpg")
        self.doors[door].api.people.import_from(
            directory if with_photos else None, directory / "staff.csv"
        )

    @rule(door=DOORS)
    def save_backup(self, door):
        model = self.doors[door]
        path = self.directory / f"backup-{next(self.file_numbers)}.zip"
        model.backups.append(model.api.backups.save(path))

    @rule(door=DOORS, data=st.data())
    def restore_backup(self, door, data):
        model = self.doors[door]
        backup = model.backups[data.draw(st.integers(0, len(model.backups) - 1))]
        plan = model.api.backups.restore(backup, confirm=lambda _: True)
        for change in plan.people:
            name = identify_person(change.name)
            if change.gains_access:
                self.record_grant(door, name)
            if change.then is None or (change.now and change.now.views != change.then.views):
                self.allow_deletion(name)

    @rule(door=DOORS)
    def join_unattended(self, door):
        self.join_site(door)

    @rule(door=DOORS, keep=st.sampled_from(["door", "server"]))
    def join_with_confirmation(self, door, keep):
        def confirm_plan(plan):
            for change in (*plan.conflicts, *plan.site_conflicts):
                if change.subject == "person":
                    self.record_grant(door, identify_person(change.name), everywhere=True)
                    self.allow_deletion(identify_person(change.name))
            return True

        self.join_site(door, keep=keep, confirm=confirm_plan)

    @rule(door=DOORS)
    def leave_site(self, door):
        model = self.doors[door]
        if model.api.site.name:
            self.synchronise_door(door)
            for person in model.api.people.all():
                if not person.may_use_this_door:
                    self.allow_deletion(identify_person(person.name))
            model.api.site.leave(force=True)

    @rule(door=DOORS, state=st.sampled_from(["up", "cut"]))
    def set_network_state(self, door, state):
        self.doors[door].unit.network.state = state

    @rule()
    def synchronise_doors(self):
        for door in (*self.doors, *self.doors):
            self.synchronise_door(door)

    @precondition(lambda self: self.site.execute("SELECT to_regnamespace('lensfr')")[0][0])
    @rule()
    def dump_server(self):
        self.dumps.append(self.site.dump())

    @rule(data=st.data())
    def roll_back_server(self, data):
        self.site.restore(self.dumps[data.draw(st.integers(0, len(self.dumps) - 1))])
        self.synchronise_doors()

    @rule()
    def empty_server(self):
        self.site.execute("DROP SCHEMA IF EXISTS lensfr CASCADE")

    @invariant()
    def assert_no_access_regained(self):
        for door, model in self.doors.items():
            admitted = self.read_admitted(door)
            regained = (admitted & model.revoked) - model.granted
            assert not regained, f"{regained} regained access at {door}"
            model.revoked = (model.revoked | model.admitted) - admitted
            model.granted -= admitted - model.admitted
            model.admitted = admitted

    @invariant()
    def assert_no_face_lost(self):
        for door, model in self.doors.items():
            faces = {
                sample.png: identify_person(person.name)
                for person in model.api.people.all()
                for sample in model.api.people.faces(person.name)
            }
            lost = model.faces.keys() - faces.keys() - self.deletable_faces
            assert not lost, f"{door} lost a face of {[model.faces[png] for png in lost]}"
            model.faces = faces

    def join_site(self, door, **options):
        model = self.doors[door]
        url = self.site.cluster.format_url(self.site.database, model.unit.network.port)
        with suppress(lensfr.errors.SiteError):
            model.api.site.join(url, door, password=PASSWORD, ca=self.site.cluster.ca, **options)

    def synchronise_door(self, door):
        with suppress(lensfr.errors.SiteError):
            self.doors[door].api.site.sync()

    def read_admitted(self, door):
        now = datetime.now().astimezone()
        people = self.doors[door].api.people.all()
        return {identify_person(person.name) for person in people if not person.refusal(now)}

    def record_grant(self, door, name, everywhere=False):
        """Record a grant at `door`, and at the other door too if both are in the site."""
        is_shared = everywhere or all(model.api.site.name for model in self.doors.values())
        for model in self.doors.values() if is_shared else [self.doors[door]]:
            model.granted.add(name)

    def allow_deletion(self, name):
        for model in self.doors.values():
            self.deletable_faces |= {png for png, owner in model.faces.items() if owner == name}


@pytest.mark.parametrize("history_count", [5, pytest.param(60, marks=pytest.mark.soak)])
def test_two_doors_in_random_histories_keep_revocations_and_faces(
    request, cluster, outside_data, tmp_path_factory, history_count
):
    calibrated_home = request.getfixturevalue("_calibrated_home")

    def create_machine():
        directory = tmp_path_factory.mktemp("history")
        site = Site(cluster, directory, calibrated_home)
        return AccessMachine(site, directory, outside_data / "data/london")

    run_state_machine_as_test(
        create_machine,
        settings=settings(
            max_examples=history_count,
            stateful_step_count=30,
            phases=[Phase.generate],  # shrinking a history would take many minutes
            suppress_health_check=list(HealthCheck),
        ),
    )
