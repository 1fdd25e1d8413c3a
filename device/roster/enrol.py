"""Enrols one person of an import from their photos."""

from dataclasses import replace
from pathlib import Path

from lensfr.device.enrolment.enrol import enrol_faces
from lensfr.device.faces.face import Face
from lensfr.device.faces.photo import read_photo
from lensfr.device.gallery.changes import Change, compare_samples
from lensfr.device.gallery.person import MAX_SAMPLES_PER_PERSON, Person
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.gallery.schema import compute_sample_id
from lensfr.device.imaging.image_io import encode_png
from lensfr.device.recognition.system import RecognitionSystem
from lensfr.device.roster.apply import apply_row, format_confirmation
from lensfr.device.roster.matching import Step
from lensfr.device.roster.results import ImportedPerson
from lensfr.errors import FrameError, GalleryError, UnlikeError, describe_error


def enrol_photos(
    recognition: RecognitionSystem, step: Step, result: ImportedPerson, bring_back: bool
) -> ImportedPerson:
    """Store the photos and the row of `step` in one transaction, or store neither.

    Return `result` with the outcome. With `bring_back`, erased samples are stored again.
    """
    people = recognition.people
    paths = step.photo_paths or []
    if len(paths) > MAX_SAMPLES_PER_PERSON:
        return replace(
            result, problem=f"They have {len(paths)} files. Keep at most {MAX_SAMPLES_PER_PERSON}."
        )
    faces, left_out = _read_faces(recognition, paths)
    result = replace(result, photos=len(paths), left_out=left_out)
    if not faces:
        causes = " ".join(left_out) or "Their directory is empty. Add one."
        return replace(result, problem=f"They have no usable photo. {causes}")

    outcome = result
    for path, change in _find_erased_samples(people, result.after, faces).items():
        if bring_back or step.is_confirmed:
            outcome = replace(outcome, confirmed=[format_confirmation(change)])
        else:
            del faces[path]
            left_out.append(f"{path.name}: It was erased by hand. To store it, add --bring-back.")
            outcome = replace(outcome, unconfirmed=[*outcome.unconfirmed, change.describe()])

    def update_person(person: Person) -> Person:
        nonlocal outcome
        if step.person and person.uid != step.person.uid:
            raise GalleryError("They were erased or renamed while the import was running.")
        outcome = apply_row(people, step, person, outcome)
        return outcome.after or person

    name = result.after.name if result.after else step.gallery_name
    used_paths = list(faces)
    try:
        if faces:
            enrolled = enrol_faces(
                recognition, name, list(faces.values()), update_person=update_person
            )
            for index in enrolled.rejected_indices:
                left_out.append(f"{used_paths[index].name}: It is not clearly them.")
        else:
            with people.begin_change():
                update_person(people.get_person(name))
    except UnlikeError as error:
        file_name = used_paths[error.number].name
        return replace(
            result, problem=f"{file_name} is unlike their other photos. Check whose it is."
        )
    except GalleryError as error:
        return replace(result, problem=str(error))
    return replace(outcome, left_out=left_out)


def _read_faces(
    recognition: RecognitionSystem, paths: list[Path]
) -> tuple[dict[Path, Face], list[str]]:
    """Return the face in each usable photo, and a message for each other file."""
    faces = {}
    messages = []
    for path in paths:
        try:
            observation = recognition.pipeline.process_photo(read_photo(path), thorough=True)
            faces[path] = observation.get_face_for_enrolment()
        except (FrameError, OSError) as error:
            messages.append(f"{path.name}: {describe_error(error)}")
        except MemoryError:
            messages.append(f"{path.name}: It is too large for the memory. Scale it down.")
    return faces, messages


def _find_erased_samples(
    gallery: GalleryRepository, person: Person | None, faces: dict[Path, Face]
) -> dict[Path, Change]:
    """Return, by photo, each change that would store again a sample that was erased by hand."""
    if not person or not person.erased_samples:
        return {}
    stored_ids = gallery.read_sample_ids(person).get(person.uid, frozenset())
    changes = {}
    for path, face in faces.items():
        sample_id = compute_sample_id(person.uid, encode_png(face.pixels))
        for change in compare_samples(person, stored_ids, stored_ids | {sample_id}):
            if change.needs_confirmation:
                changes[path] = change
    return changes
