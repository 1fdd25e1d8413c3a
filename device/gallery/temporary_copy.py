"""A throwaway copy of the gallery, for replays and dry runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.storage.home import Home
from lensfr.device.storage.temporary import create_temporary_home


@contextmanager
def copy_gallery(home: Home) -> Iterator[Home]:
    """Yield a temporary home with the people and models of `home`."""
    with create_temporary_home(home) as copy:
        if home.gallery.exists():
            with (
                GalleryRepository(home.gallery) as real,
                GalleryRepository(copy.gallery) as gallery,
            ):
                gallery.database.replace_content(real.database)
        yield replace(copy, models=home.models)
