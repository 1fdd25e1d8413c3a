"""`Installation.people.import_from`: plans an import, applies it and logs it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from lensfr.api.context import Context
from lensfr.api.site import SiteApi
from lensfr.device.audit import person_events
from lensfr.device.audit.erasure import read_legacy_tombstones
from lensfr.device.audit.event import Event, EventType
from lensfr.device.gallery.access import format_time_limit
from lensfr.device.gallery.changes import index_erasure_dates
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.gallery.temporary_copy import copy_gallery
from lensfr.device.roster.apply import add_faceless_person, apply_step
from lensfr.device.roster.matching import Step
from lensfr.device.roster.plan import ImportRequest, make_plan
from lensfr.device.roster.results import Import, ImportedPerson
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.home import Home
from lensfr.errors import LensfrError, SiteError

_BATCH_SIZE = 250  # changes in one transaction, few enough that a running door never waits long
_STOPPED = "The import was stopped before their photos were enrolled."


def import_people(
    context: Context,
    request: ImportRequest,
    progress: Callable[[ImportedPerson], None],
    should_stop: Callable[[], bool],
) -> Import:
    """Run the import that `request` describes, and call `progress` with each person's result."""
    SiteApi(context).refresh()
    with _open_gallery_copy(context.home) if request.dry_run else context.open_gallery() as gallery:
        tombstones = read_legacy_tombstones(context.home) | gallery.read_tombstones()
        plan = make_plan(request, gallery, index_erasure_dates(tombstones))
        # Rows come first, so that neither slow photos nor a broken model delays a revocation.
        all_results = _apply_steps(context, request, gallery, [*plan.steps, *plan.missing_steps])
        if plan.error:
            raise LensfrError(plan.error)
        results = all_results[: len(plan.steps)]
        pending_steps = {}
        for index, step in enumerate(plan.steps):
            if step.is_faceless and not results[index].problem:
                results[index] = add_faceless_person(gallery, step, results[index])
                _log_results(context, request, [results[index]])
            if step.photo_paths is None or results[index].problem:
                progress(results[index])
            else:
                pending_steps[index] = step
        if pending_steps:
            enrol_step = _load_photo_enrolment(context, request, gallery)
            for index, step in pending_steps.items():
                if should_stop():
                    results[index] = replace(results[index], problem=_STOPPED)
                else:
                    results[index] = enrol_step(step, results[index])
                progress(results[index])
    notes = [*plan.notes, *_describe_expired_rows(plan.steps, results)]
    return Import(results, all_results[len(plan.steps) :], plan.roster_path, notes)


@contextmanager
def _open_gallery_copy(home: Home) -> Iterator[GalleryRepository]:
    """Yield a temporary copy of the gallery, so that a dry run fails where an import would."""
    with copy_gallery(home) as temporary_home, GalleryRepository(temporary_home.gallery) as gallery:
        yield gallery


def _apply_steps(
    context: Context, request: ImportRequest, gallery: GalleryRepository, steps: list[Step]
) -> list[ImportedPerson]:
    """Apply and log `steps`, apart from their photos, and return the results in the same order."""

    def releases_card(index: int) -> bool:
        access = steps[index].entry.access
        return "card" in access and access["card"] is None

    # A card is released before another row can be given it.
    order = sorted(range(len(steps)), key=releases_card, reverse=True)
    results: dict[int, ImportedPerson] = {}
    try:
        for start in range(0, len(order), _BATCH_SIZE):
            indices = order[start : start + _BATCH_SIZE]
            with gallery.begin_change():
                batch = {index: apply_step(gallery, steps[index]) for index in indices}
            results |= batch
    except SiteError as error:
        indices = [index for index in order if index not in results]
        with gallery.begin_change(revoking=True):
            batch = {index: apply_step(gallery, steps[index], str(error)) for index in indices}
        results |= batch
    finally:  # logged last, so that a broken log cannot prevent a revocation
        _log_results(context, request, list(results.values()))
    return [results[index] for index in range(len(steps))]


def _load_photo_enrolment(
    context: Context, request: ImportRequest, gallery: GalleryRepository
) -> Callable[[Step, ImportedPerson], ImportedPerson]:
    """Load the models, and return a function that enrols and logs one step's photos."""
    # These load OpenCV and onnxruntime, which a roster without photos does not need.
    from lensfr.device.recognition.system import RecognitionSystem
    from lensfr.device.roster.enrol import enrol_photos

    with suppress(SiteError):  # each enrolment then reports the server's failure
        context.prepare_enrolment()
    recognition = RecognitionSystem(
        context.get_pipeline(), gallery, read_config(context.home.config).matching
    )

    def enrol_step(step: Step, result: ImportedPerson) -> ImportedPerson:
        # Another process may have changed the person since their row was applied.
        person = gallery.find_by_uid(result.after.uid) if result.after else None
        result = enrol_photos(recognition, step, replace(result, after=person), request.bring_back)
        _log_results(context, request, [replace(result, before=person)])
        return result

    return enrol_step


def _log_results(context: Context, request: ImportRequest, results: list[ImportedPerson]) -> None:
    if request.dry_run:
        return
    events = [event for result in results for event in _make_events(result)]
    for start in range(0, len(events), _BATCH_SIZE):
        context.record_events(*events[start : start + _BATCH_SIZE])


def _make_events(result: ImportedPerson) -> list[Event]:
    before = result.before
    after = result.after
    if not after:
        return []
    events = []
    if not before or before.views != after.views:
        events.append(person_events.build_enrolled_event(after))
    if before:
        events += person_events.build_change_events(before, after)
    for reason in result.confirmed:
        events.append(Event(EventType.CHANGE_CONFIRMED, after.name, reason))
    return events


def _describe_expired_rows(steps: list[Step], results: list[ImportedPerson]) -> Iterator[str]:
    """Yield a note for each person whom a row calls active, but whose stored end has passed."""
    for step, result in zip(steps, results, strict=True):
        access = step.entry.access
        person = result.after
        is_active_row = access.get("enabled") and "expires" not in access and not result.problem
        if is_active_row and person and person.state == "expired":
            end = format_time_limit(person.access.expires)
            yield f"{person.name} is active in the roster, but their access ended on {end}."
