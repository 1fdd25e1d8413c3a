"""Stores faces under a name, provided that they show one person who has no other name."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lensfr.arrays import Floats
from lensfr.device.faces.face import Face
from lensfr.device.gallery.access import AccessChanges
from lensfr.device.gallery.names import clean_name
from lensfr.device.gallery.person import MAX_SAMPLES_PER_PERSON, Person
from lensfr.device.recognition.accessories import detect_occlusion
from lensfr.device.recognition.duplicates import find_matching_owners
from lensfr.device.recognition.observation import require_uncovered_face
from lensfr.device.recognition.system import RecognitionSystem
from lensfr.device.recognition.thresholds import average_embeddings
from lensfr.errors import GalleryError, UnlikeError


class EnrolmentResult(NamedTuple):
    person: Person
    rejected_indices: list[int]  # indices of the faces that did not clearly match the person


def enrol_faces(
    recognition: RecognitionSystem,
    name: str,
    faces: Sequence[Face],
    access: AccessChanges | None = None,
    update_person: Callable[[Person], Person] = lambda person: person,
) -> EnrolmentResult:
    """Add `faces` to the person called `name`, who may be new, or raise and change nothing.

    The `access` rules are stored in the same transaction. `update_person` runs in it too, and
    returns the person as it leaves them.
    """
    name = clean_name(name)
    people = recognition.people
    samples = recognition.embeddings.samples
    if len(faces) > MAX_SAMPLES_PER_PERSON:
        raise GalleryError(
            f"A person may have {MAX_SAMPLES_PER_PERSON} face samples. Give fewer files."
        )
    embeddings = np.stack([recognition.pipeline.compute_stored_vector(face) for face in faces])
    for embedding in embeddings:
        require_uncovered_face(detect_occlusion(embedding))
    probes = recognition.thresholds.whiten_embeddings(embeddings)
    recognition.embeddings.get_index()  # computes missing embeddings before the write lock is taken
    with people.begin_change(enrolling=True):
        person = people.find_by_name(name)
        accepted_indices = _select_matching_probes(recognition, person, probes)
        person = person or people.add_person(name)
        accepted_faces = [faces[index] for index in accepted_indices]
        samples.delete_unusable_samples(person.id)
        samples.add_samples(person.id, accepted_faces, embeddings[accepted_indices])
        person = update_person(people.change_access(name, **(access or {})))
        if person.views > MAX_SAMPLES_PER_PERSON:
            raise GalleryError(
                f"That would give {name} {person.views} face samples, and the limit is "
                f"{MAX_SAMPLES_PER_PERSON}. Enrol fewer, or remove the person and start again."
            )
    rejected_indices = [index for index in range(len(faces)) if index not in accepted_indices]
    return EnrolmentResult(person, rejected_indices)


def _select_matching_probes(
    recognition: RecognitionSystem, person: Person | None, probes: Floats
) -> list[int]:
    """Return the indices of the `probes` that show `person`, or one new person if that is None.

    Raise `UnlikeError` if at least as many of them show someone else.
    """
    index = recognition.embeddings.get_index()
    thresholds = recognition.thresholds
    references = index.vectors[index.person_ids == person.id] if person else index.vectors[:0]
    accepted = thresholds.select_same_identity(probes, references)
    _check_duplicate_enrolment(recognition, person, probes[accepted] if accepted else probes)
    outliers = [position for position in range(len(probes)) if position not in accepted]
    # With a template of two or more embeddings, only a clear non-match counts as someone else.
    if accepted and len(references) + len(accepted) > 1:
        scores = probes @ average_embeddings(np.concatenate([references, probes[accepted]]))
        outliers = [
            position
            for position in outliers
            if scores[position] < thresholds.different_identity_threshold
        ]
    if len(outliers) >= len(accepted):
        expected = f"person enrolled as {person.name}" if person and len(references) else "rest"
        raise UnlikeError(
            f"It shows someone other than the {expected}, or is too unlike them. Leave it out, "
            "and enrol each person under a name of their own.",
            outliers[0],
        )
    return accepted


def _check_duplicate_enrolment(
    recognition: RecognitionSystem, person: Person | None, probes: Floats
) -> None:
    """Raise `GalleryError` if any of `probes` matches someone other than `person`."""
    for owner_id in find_matching_owners(recognition, recognition.embeddings.get_index(), probes):
        owner = recognition.people.find_by_id(owner_id)
        if owner and (person is None or owner.id != person.id):
            raise GalleryError(
                f"This face is already enrolled as {owner.name}. Enrol it under that name, "
                "or first use `lensfr people remove`."
            )
