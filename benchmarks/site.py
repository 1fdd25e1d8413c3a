"""A site of 50 doors: the time to join it, and to replicate one change, at 100 and 10,000 people.

    python -m benchmarks.site [--doors 50] [--people 100 10000]

It starts its own PostgreSQL on loopback, with TLS. Each door is a home with its own role and
gallery, and a process that runs the daemon's replicator, without a camera. Everyone has one sample.
One door downloads and stores all the samples; the others pull only the records. Embedding is timed
on 100 samples, since it costs the same for each and is nearly all of a real join.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from lensfr import Installation
from lensfr.api.context import Context
from lensfr.device.gallery.replica_samples import SharedSample
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.gallery.samples import SampleRepository
from lensfr.device.imaging.image_io import encode_png
from lensfr.device.recognition.accessories import split_components
from lensfr.device.site.address import parse_url
from lensfr.device.site.connection import SiteConnection
from lensfr.device.site.join import Join
from lensfr.device.site.membership import Login
from lensfr.device.site.samples import download_missing_samples, embed_sample
from lensfr.device.storage.home import Home
from testbed.frames import MEMBER_PHOTO
from testbed.hardware import wait_until
from testbed.postgres import PASSWORD, Cluster

_REPLICATOR_SCRIPT = """
import sys, pathlib
from lensfr.device.site.replicator import Replicator
from lensfr.device.recognition.accessories import split_components
from lensfr.device.storage.home import Home
replicator = Replicator(Home.open(pathlib.Path(sys.argv[1])), lambda fault: None, lambda *_: None)
replicator.repeat_task(replicator.replicate_records)
"""
_CHANGE_COUNT = 21


def _measure_seconds(
    function: Callable[[], object], clock: Callable[[], float] = time.perf_counter
) -> float:
    start_time = clock()
    function()
    return clock() - start_time


def _measure_median_seconds(function: Callable[[], object], repeat_count: int) -> float:
    return statistics.median(_measure_seconds(function) for _ in range(repeat_count))


def _fill_gallery(context: Context, person_count: int) -> bytes:
    """Enrol people, and return their one image. Random embeddings cost as much as real ones."""
    pipeline = context.get_pipeline()
    rng = np.random.default_rng(0)
    face = pipeline.process_photo(MEMBER_PHOTO, thorough=True).get_face_for_enrolment()
    png = encode_png(face.pixels)
    embedding, components = split_components(pipeline.compute_stored_vector(face))
    with GalleryRepository(context.home.gallery) as gallery, gallery.begin_change() as db:
        repository = SampleRepository(gallery.database, pipeline.fingerprint)
        for index in range(person_count):
            row = {"person": gallery.add_person(f"Person {index}").id, "kind": "photo", "png": png}
            row_id = db.execute(
                "INSERT INTO faces (person, kind, png) VALUES (:person, :kind, :png)", row
            ).lastrowid
            vector = np.append(rng.standard_normal(len(embedding), np.float32), components)
            repository.store_embedding(row_id, vector.tobytes())
    return png


def _join_without_samples(home: Home, login: Login) -> None:
    with SiteConnection(login) as admin:
        Join(home, admin, login, home.path.name, True, Context(home, None).get_recognition).run()


def _download_samples(context: Context, embedding: bytes) -> None:
    with context.open_gallery() as gallery, context.sessions.open_session(gallery) as session:
        replica = gallery.replica
        embeddings = dict.fromkeys(replica.samples.list_missing_ids(), embedding)
        list(
            download_missing_samples(
                session.connection, replica, context.get_pipeline(), embeddings
            )
        )


def _measure_change_cpu_time(sender: Installation, receiver: Context) -> dict[str, float]:
    """Measure processor time, which other programs on the machine disturb less."""
    send_times = []
    receive_times = []
    with receiver.open_gallery() as gallery, receiver.sessions.open_session(gallery) as session:

        def receive_change() -> None:
            session.exchange_records()
            session.confirm_position()

        for index in range(_CHANGE_COUNT):
            send_change = partial(sender.people.change, f"Person {index}", card=index + 1)
            send_times.append(_measure_seconds(send_change, time.process_time))
            receive_times.append(_measure_seconds(receive_change, time.process_time))
    return {
        "processor time to make a change": statistics.median(send_times),
        "processor time for a door to take it": statistics.median(receive_times),
    }


def _measure_revocations(context: Context, homes: list[Home], login: Login) -> dict[str, float]:
    """Measure revocations while every home runs a replicator."""
    installation = Installation(homes[0])
    with ExitStack() as stack:
        for home in homes:
            process = subprocess.Popen([sys.executable, "-c", _REPLICATOR_SCRIPT, home.path])
            stack.callback(process.wait)
            stack.callback(process.kill)
            time.sleep(0.3)  # fifty simultaneous starts would exceed the connection timeout
        admin = stack.enter_context(SiteConnection(login))
        query = "SELECT bool_and(confirmed = position) FROM lensfr.members, lensfr.site"
        wait_until_confirmed = partial(wait_until, lambda: admin.execute(query)[0][0], 300)
        wait_until_confirmed()
        probe = context.get_recognition().embeddings.get_index().vectors[:1]
        match_probe = partial(context.get_recognition().matcher.match_probes, probe)
        match_probe()
        command_times = []
        confirmation_times = []
        match_times = []
        for index in range(_CHANGE_COUNT):
            disable = partial(installation.people.change, f"Person {index}", enabled=False)
            command_times.append(_measure_seconds(disable))
            confirmation_times.append(command_times[-1] + _measure_seconds(wait_until_confirmed))
            match_times.append(_measure_seconds(match_probe))
    for home in homes:
        people = Installation(home).people.all()
        assert sum(not person.access.enabled for person in people) == _CHANGE_COUNT
    return {
        "disabling someone returns": statistics.median(command_times),
        "every door has confirmed it": statistics.median(confirmation_times),
        f"the same, the slowest of {_CHANGE_COUNT}": max(confirmation_times),
        "a door's next match": statistics.median(match_times),
    }


def _measure_site(
    cluster: Cluster, directory: Path, door_count: int, person_count: int
) -> dict[str, float]:
    homes = [Home.open(directory / f"door-{index}") for index in range(door_count)]
    url = cluster.format_url(cluster.create_database())
    login = Login(parse_url(url, cluster.ca).address, "admin", PASSWORD, cluster.ca)
    times = {}
    with closing(Context(homes[0], None)) as first, closing(Context(homes[1], None)) as second:
        installation = Installation(homes[0])
        sample = SharedSample("", "", "lensless", _fill_gallery(first, person_count))
        join = partial(installation.site.join, url, "door-0", password=PASSWORD, ca=cluster.ca)
        times["the first door joins, and sends everyone"] = _measure_seconds(join)
        times["another door joins, and takes the records"] = statistics.median(
            _measure_seconds(partial(_join_without_samples, home, login)) for home in homes[1:]
        )
        embed = partial(embed_sample, first.get_pipeline(), sample)
        embedding = embed()
        assert embedding
        download = partial(_download_samples, second, embedding)
        times["it fetches and stores the faces"] = _measure_seconds(download)
        times["it embeds one face"] = _measure_median_seconds(embed, 100)
        times |= _measure_change_cpu_time(installation, second)
        times |= _measure_revocations(first, homes, login)
        times["a page of 50 people"] = _measure_median_seconds(installation.people.page, 21)
        times["a search"] = _measure_median_seconds(partial(installation.people.page, "son 7"), 21)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--doors", type=int, default=50)
    parser.add_argument("--people", type=int, nargs="+", default=[100, 10_000])
    options = parser.parse_args()
    columns = []
    with closing(Cluster(max_connections=2 * options.doors + 20)) as cluster:
        for person_count in options.people:
            with tempfile.TemporaryDirectory() as directory:
                columns.append(_measure_site(cluster, Path(directory), options.doors, person_count))
    headings = (f"{person_count:>9,}" for person_count in options.people)
    print(f"{f'{options.doors} doors; ms':44}", *headings, "   ratio")
    for step in columns[0]:
        ratio = columns[-1][step] / columns[0][step]
        cells = (f"{1000 * column[step]:9,.1f}" for column in columns)
        print(f"{step:44}", *cells, f"{ratio:8.1f}")


if __name__ == "__main__":
    main()
