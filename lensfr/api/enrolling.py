"""Enrolment from images, and at the door's camera."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from datetime import date
from itertools import count
from pathlib import Path
from typing import TypeVar

import numpy as np

from lensfr.api.context import Context
from lensfr.api.results import Enrolment, LeftOut
from lensfr.arrays import Array
from lensfr.device.audit import person_events
from lensfr.device.audit.actor import get_administrator_name
from lensfr.device.daemon import ipc
from lensfr.device.decision.pipeline import open_live_pipeline
from lensfr.device.enrolment.enrol import enrol_faces
from lensfr.device.enrolment.guided import SampleCollector
from lensfr.device.faces.face import Face
from lensfr.device.gallery.access import AccessChanges, format_time_limit
from lensfr.device.gallery.names import clean_name
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.validation import validate_access_changes
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.locks import acquire_instance_lock
from lensfr.errors import (
    FrameError,
    GalleryError,
    NotRunningError,
    PoorPictureError,
    UnlikeError,
    describe_error,
)

Source = TypeVar("Source", Path, Path | Array)


def build_enrolment_access(expires: date | None, groups: Iterable[str]) -> AccessChanges:
    """Return the rules that an enrolment sets. It leaves alone those that it is not given."""
    values = {"expires": expires, "groups": (groups,) if isinstance(groups, str) else tuple(groups)}
    access: AccessChanges = validate_access_changes(
        {field: value for field, value in values.items() if value not in (None, ())}
    )
    return access


def enrol_from_images(
    context: Context,
    name: str,
    sources: Sequence[Source],
    extract_faces: Callable[[Source], list[Face]],
    access: AccessChanges,
    before_commit: Callable[[], None] = lambda: None,
) -> Enrolment:
    """Enrol the faces that `extract_faces` finds in `sources`, and report each unused source."""
    name = clean_name(name)
    context.prepare_enrolment()
    faces: list[Face] = []
    face_labels: list[str] = []
    left_out = []
    for position, source in enumerate(sources, 1):
        label = str(source) if isinstance(source, Path) else f"Picture {position}"
        try:
            source_faces = extract_faces(source)
        except (FrameError, OSError) as error:
            is_error = not isinstance(error, PoorPictureError)
            left_out.append(LeftOut(label, describe_error(error), is_error))
            continue
        faces += source_faces
        if len(source_faces) == 1:
            face_labels.append(label)
        else:
            face_labels += [f"{label}, view {index + 1}" for index in range(len(source_faces))]
    details = "".join(f"\n  {unused}" for unused in left_out)
    if not faces:
        raise GalleryError(f"There was no usable face, so {name} was not enrolled.{details}")

    def finish_transaction(person: Person) -> Person:
        before_commit()
        return person

    try:
        person, rejected_indices = enrol_faces(
            context.get_recognition(), name, faces, access, finish_transaction
        )
    except UnlikeError as error:
        raise GalleryError(f"{face_labels[error.number]}: {error}{details}") from error
    context.record_events(person_events.build_enrolled_event(person))
    for index in rejected_indices:
        left_out.append(LeftOut(face_labels[index], f"It is not clearly {person.name}.", False))
    return Enrolment(person, left_out)


def extract_matching_faces(
    pipeline: Pipeline, observations: Sequence[FaceObservation]
) -> list[Face]:
    """Return the face in each of `observations`. Raise `FrameError` unless they show one person.

    A light field is a single exposure, so a second person means that files were mixed up.
    """
    faces = [observation.get_face_for_enrolment() for observation in observations]
    if len(faces) > 1:
        probes = np.stack([pipeline.compute_embedding(face) for face in faces])
        outliers = set(range(len(faces))) - set(pipeline.thresholds.select_same_identity(probes))
        if outliers:
            raise FrameError(
                f"Picture {min(outliers) + 1} shows someone other than the rest. Check the files."
            )
    return faces


def enrol_at_camera(
    context: Context, name: str, guide: Callable[[str], None], access: AccessChanges
) -> Person:
    """Run a guided enrolment, through the daemon if it is running. `guide` gets each prompt."""
    name = clean_name(name)
    context.prepare_enrolment()
    # Check the groups first, so that an unknown one does not waste the enrolment.
    with context.open_gallery() as gallery:
        gallery.groups.resolve_group_names(access.get("groups", ()))
    try:
        _enrol_through_daemon(context, name, guide, access)
    except NotRunningError:
        _enrol_without_daemon(context, name, guide, access)
    with context.open_gallery() as gallery:
        return gallery.get_person(name)


def _enrol_through_daemon(
    context: Context, name: str, guide: Callable[[str], None], access: AccessChanges
) -> None:
    """Run the enrolment in the daemon.

    Closing the connection cancels the enrolment, so an exception from `guide` does too.
    """
    request = {
        "command": "enrol",
        "name": name,
        "by": context.by or get_administrator_name(),
        "expires": format_time_limit(access.get("expires")),
        "groups": access.get("groups"),
    }
    with closing(ipc.send_request(context.home, request)) as replies:
        for reply in replies:
            if not reply.get("done"):
                guide(reply["guidance"])


def _enrol_without_daemon(
    context: Context, name: str, guide: Callable[[str], None], access: AccessChanges
) -> None:
    with (
        acquire_instance_lock(context.home),
        open_live_pipeline(context.home, read_config(context.home.config)) as door,
    ):
        frames = (
            door.processor.track_face(door.camera.capture_frame(), "thorough") for _ in count()
        )
        faces = SampleCollector(door.processor.tracker).collect_faces(frames, guide)
        context.record_events(
            person_events.build_enrolled_event(
                enrol_faces(door.recognition, name, faces, access).person
            )
        )
