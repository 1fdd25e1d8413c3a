"""Downloads a site's samples, embeds them with this door's models, and finds duplicates."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from lensfr.device.gallery.names import compute_name_key
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.replica import Replica
from lensfr.device.gallery.replica_records import Record
from lensfr.device.gallery.replica_samples import SharedSample
from lensfr.device.gallery.samples import SampleRepository, decode_face
from lensfr.device.recognition.duplicates import find_matching_owners
from lensfr.device.recognition.embedding_cache import compute_stored_embedding
from lensfr.device.recognition.index import GalleryIndex
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.system import RecognitionSystem
from lensfr.device.site.sync import fetch_samples

if TYPE_CHECKING:
    from lensfr.device.site.connection import SiteConnection

_BATCH_SIZE = 25


def embed_sample(pipeline: Pipeline, sample: SharedSample) -> bytes:
    return compute_stored_embedding(pipeline, decode_face(sample.png, sample.kind == "photo"))


def download_missing_samples(
    connection: "SiteConnection",
    replica: Replica,
    pipeline: Pipeline,
    known_embeddings: Mapping[str, bytes],
) -> Iterator[int]:
    """Download and store the replica's missing samples. After each, yield how many remain.

    A sample is stored together with its embedding, so that no decision waits for the recogniser.
    `known_embeddings` holds those that are already computed, by sample id.
    """
    missing_ids = replica.samples.list_missing_ids()
    store = replica.people.database
    repository = SampleRepository(store, pipeline.fingerprint)
    for start in range(0, len(missing_ids), _BATCH_SIZE):
        samples = fetch_samples(connection, missing_ids[start : start + _BATCH_SIZE])
        embeddings = []
        for done_count, sample in enumerate(samples, start + 1):
            embeddings.append(
                known_embeddings.get(sample.sample_id) or embed_sample(pipeline, sample)
            )
            yield len(missing_ids) - done_count
        with store.write_transaction():
            for sample, embedding in zip(samples, embeddings, strict=True):
                if (row_id := replica.samples.store_missing(sample)) is not None:
                    repository.store_embedding(row_id, embedding)


def embed_site_samples(
    connection: "SiteConnection",
    pipeline: Pipeline,
    site_people: dict[str, Record],
    progress: Callable[[int], None],
) -> dict[str, bytes]:
    """Return the embedding of each sample of `site_people`, by sample id."""
    sample_ids = [sample_id for record in site_people.values() for sample_id in record["faces"]]
    embeddings = {}
    for start in range(0, len(sample_ids), _BATCH_SIZE):
        progress(len(sample_ids) - start)
        for sample in fetch_samples(connection, sample_ids[start : start + _BATCH_SIZE]):
            embeddings[sample.sample_id] = embed_sample(pipeline, sample)
    return embeddings


def find_duplicate_enrolments(
    recognition: RecognitionSystem,
    local_people: list[Person],
    site_people: dict[str, Record],
    embeddings: dict[str, bytes],
) -> dict[str, str]:
    """Map the uid of each of `local_people` to that of the site's person whom their face matches.

    A person with the same name is preferred to the one with the best score.
    """
    site_uids = list(site_people)
    samples = [
        (owner_index, embeddings[sample_id])
        for owner_index, uid in enumerate(site_uids)
        for sample_id in site_people[uid]["faces"]
        if embeddings.get(sample_id)
    ]
    if not samples:
        return {}
    thresholds = recognition.thresholds
    vectors = np.stack([np.frombuffer(embedding, "<f4") for _, embedding in samples])
    sample_owners = np.array([owner_index for owner_index, _ in samples])
    index = GalleryIndex(
        thresholds.whiten_embeddings(vectors), sample_owners, np.arange(len(samples))
    )
    local_templates = dict(zip(*recognition.embeddings.get_index().templates, strict=True))
    duplicates = {}
    for person in local_people:
        if person.id not in local_templates:
            continue
        owners = find_matching_owners(recognition, index, local_templates[person.id][np.newaxis])
        uids = [site_uids[owner_index] for owner_index in owners]
        namesake_uids = [
            uid for uid in uids if site_people[uid]["key"] == compute_name_key(person.name)
        ]
        if uids:
            duplicates[person.uid] = (namesake_uids or uids)[0]
    return duplicates
