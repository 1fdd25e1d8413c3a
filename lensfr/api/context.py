"""The state that the API's objects share: a home, the actor, and whatever is slow to load."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lensfr.device.audit.event import Event
from lensfr.device.audit.recording import record_change
from lensfr.device.daemon.ipc import request_reload
from lensfr.device.site.gallery import ReplicatedGallery, create_offline_error
from lensfr.device.site.membership import is_member
from lensfr.device.site.session import SessionFactory
from lensfr.device.storage.home import Home
from lensfr.errors import SiteError, StorageError

if TYPE_CHECKING:
    from lensfr.device.imaging.deconvolution import Deconvolver
    from lensfr.device.inference.registry import ModelRegistry
    from lensfr.device.recognition.pipeline import Pipeline
    from lensfr.device.recognition.system import RecognitionSystem


def open_gallery(home: Home, sessions: SessionFactory | None = None) -> ReplicatedGallery:
    """Open the gallery of `home`. If the home is in a site, its changes reach the whole site."""
    return ReplicatedGallery(home, sessions)


class Context:
    """Each cached object is loaded again after any process has changed its files.

    The imports inside methods defer OpenCV and onnxruntime, which most commands do not need.
    """

    def __init__(self, home: Home, by: str | None) -> None:
        self.home = home
        self.by = by
        self.sessions = SessionFactory(home)
        self.has_noted_jpeg = False
        self.shares_networks = False  # whether loaded networks outlive this context, for the next
        self._exit_stack = ExitStack()
        # Each cached value is a tuple of its cache key and the object.
        self._recognition: tuple[object, RecognitionSystem] | None = None
        self._pipeline: tuple[object, Pipeline] | None = None
        self._deconvolver: tuple[object, Deconvolver] | None = None

    def close(self) -> None:
        self._close_recognition()
        self._pipeline = None
        self._deconvolver = None

    def get_pipeline(self) -> "Pipeline":
        from lensfr.device.recognition.pipeline import Pipeline

        cache_key = _read_file_version(self.home.models)
        if self._pipeline is None or self._pipeline[0] != cache_key:
            self._pipeline = cache_key, Pipeline.from_registry(self._open_registry(cache_key))
        return self._pipeline[1]

    def get_recognition(self) -> "RecognitionSystem":
        from lensfr.device.recognition.system import RecognitionSystem
        from lensfr.device.storage.config_file import read_config

        pipeline = self.get_pipeline()
        cache_key = _read_file_version(self.home.config), pipeline
        if self._recognition is None or self._recognition[0] != cache_key:
            self._close_recognition()
            settings = read_config(self.home.config).matching
            people = self._exit_stack.enter_context(self.open_gallery())
            self._recognition = cache_key, RecognitionSystem(pipeline, people, settings)
        return self._recognition[1]

    def get_deconvolver(self, binning: int | None = None) -> "Deconvolver":
        from lensfr.device.imaging.calibration import Calibration
        from lensfr.device.imaging.deconvolution import Deconvolver

        cache_key = _read_file_version(self.home.calibration), binning
        if self._deconvolver is None or self._deconvolver[0] != cache_key:
            calibration = Calibration.read_file(self.home.calibration)
            if binning is not None:
                calibration = calibration.with_binning(binning)
            self._deconvolver = cache_key, Deconvolver(calibration)
        return self._deconvolver[1]

    def open_gallery(self) -> ReplicatedGallery:
        return open_gallery(self.home, self.sessions)

    def synchronise_site(
        self,
        progress: Callable[[int], None] = lambda _: None,
        known_embeddings: Mapping[str, bytes] | None = None,
    ) -> None:
        """Exchange records and events with the site's server, and download the missing samples."""
        with self.open_gallery() as gallery, self.sessions.open_session(gallery) as session:
            session.synchronise()
            if gallery.replica.samples.count_missing():
                from lensfr.device.site.samples import download_missing_samples

                for remaining_count in download_missing_samples(
                    session.connection, gallery.replica, self.get_pipeline(), known_embeddings or {}
                ):
                    progress(remaining_count)
                session.synchronise()

    def prepare_enrolment(self) -> None:
        """In a site, download every sample, because a new face is compared with all of them."""
        if is_member(self.home):
            try:
                self.synchronise_site()
            except SiteError as error:
                raise create_offline_error(error) from None

    def record_events(self, *events: Event, gallery: ReplicatedGallery | None = None) -> None:
        """Log `events`. In a site, send them too, since no daemon may be running to do so.

        `gallery` spares opening it again. The change must have been committed.
        """
        record_change(self.home, *events, by=self.by, gallery=gallery)
        if is_member(self.home):
            with (
                suppress(SiteError, StorageError),
                nullcontext(gallery) if gallery else self.open_gallery() as replica,
                self.sessions.open_session(replica) as session,
            ):
                session.synchronise()

    def reload_and_record(self, *events: Event) -> None:
        """Make a running daemon reload, and then log `events`, so a damaged log cannot stop it."""
        self.close()
        try:
            request_reload(self.home)
        finally:
            self.record_events(*events)

    def _open_registry(self, directory_version: object) -> "ModelRegistry":
        from lensfr.api.shared_networks import get_shared_registry
        from lensfr.device.inference.registry import ModelRegistry

        if self.shares_networks:
            return get_shared_registry(self.home.models, directory_version)
        return ModelRegistry(self.home.models)

    def _close_recognition(self) -> None:
        self._recognition = None
        self._exit_stack.close()


def _read_file_version(path: Path) -> tuple[int, int, int] | None:
    """Return a value that changes when `path` is modified or replaced, or None if it is absent."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
