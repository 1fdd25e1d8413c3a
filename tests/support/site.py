"""A site for tests, and functions that read a unit's gallery without synchronising it."""

import itertools
import os
import re
import secrets
import shutil
import subprocess
from datetime import datetime

import numpy as np

import lensfr
from lensfr.api.context import open_gallery
from lensfr.device.faces.face import Face
from lensfr.device.gallery.samples import SampleRepository
from lensfr.device.storage.home import Home
from testbed.commands import CliHarness
from testbed.postgres import PASSWORD, NetworkProxy

_seeds = itertools.count()


class Site:
    """An empty database, and the units that may join it."""

    def __init__(self, cluster, directory, calibrated_home):
        self.cluster = cluster
        self.database = cluster.create_database()
        self.password_file = directory / "password"
        self.password_file.write_text(f"{PASSWORD}\n")
        self._directory = directory
        self._calibrated_home = calibrated_home
        self._proxies = []

    def close(self):
        for proxy in self._proxies:
            proxy.close()
        self.cluster.execute("postgres", f"DROP DATABASE {self.database} WITH (FORCE)")

    @property
    def url(self):
        return self.cluster.format_url(self.database)

    def create_unit(self, name):
        """Return the commands of a calibrated home that has its own `network` proxy."""
        unit = CliHarness(self._directory / f"{name}-{len(self._proxies)}")
        shutil.copytree(self._calibrated_home, unit.home)
        unit.name = name
        unit.network = NetworkProxy(self.cluster)
        self._proxies.append(unit.network)
        return unit

    def create_doors(self, *names):
        units = [self.create_unit(name) for name in names]
        for unit in units:
            self.join(unit)
        return units

    def join(self, unit, *options, role="--door", user="admin", **run_options):
        """Run `lensfr site join`, and return its output."""
        url = self.cluster.format_url(self.database, unit.network.port, user)
        login = "--password-file", self.password_file, "--ca", self.cluster.ca
        return unit.run(
            "site", "join", url, role, unit.name, *login, *options, **run_options
        ).output

    def shut_out(self, unit, name):
        unit.run(
            "site", "shut-out", self.url, "--door", name, "--password-file", self.password_file
        )

    def execute(self, query):
        return self.cluster.execute(self.database, query)

    def dump(self):
        path = self.cluster.directory / f"{secrets.token_hex(4)}.dump"
        self.cluster.run_tool("pg_dump", "-Fc", "-f", path, self.database)
        return path

    def restore(self, dump_path):
        self.execute("DROP SCHEMA IF EXISTS lensfr CASCADE")
        try:
            self.cluster.run_tool("pg_restore", "-d", self.database, dump_path)
        except subprocess.CalledProcessError as error:
            # pg_restore skips a grant to the role of a door that has left, and restores the rest.
            causes = re.findall(r"ERROR: +(.*)", os.fsdecode(error.stderr))
            if not causes or not all(re.match('role ".*" does not exist', one) for one in causes):
                raise


def add_sample(unit, name):
    """Give `name`, who may be new, a sample of noise. It is quicker than an enrolment."""
    with open_gallery(Home.open(unit.home)) as people, people.begin_change():
        store_noise_sample(people, name, seed=next(_seeds))


def store_noise_sample(people, name, seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (112, 112, 3), np.uint8)
    person = people.find_by_name(name) or people.add_person(name)
    embeddings = np.ones((1, 4), np.float32)
    SampleRepository(people.database, "noise").add_samples(
        person.id, [Face(pixels, "photo")], embeddings
    )


def read_access(unit):
    people = lensfr.Installation(unit.home).people.all()
    return {person.name: str(person.access) for person in people}


def list_admitted(unit):
    now = datetime.now().astimezone()
    people = lensfr.Installation(unit.home).people.all()
    return [person.name for person in people if not person.refusal(now)]


def count_samples(unit):
    """Return how many sample images the unit holds for each person."""
    people = lensfr.Installation(unit.home).people
    return {person.name: len(people.faces(person.name)) for person in people.all()}


def read_database_bytes(unit):
    return b"".join(path.read_bytes() for path in unit.home.glob("*.db*")).lower()


def read_site_finding(unit):
    """Return the site's row of `lensfr status`."""
    findings = lensfr.Installation(unit.home).status()
    return next(finding for finding in findings if finding.part == "site")


def synchronise(*units):
    for unit in units:
        unit.run("site", "sync")
