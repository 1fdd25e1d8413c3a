"""Keeps a long-running process in the system's time zone, which libc reads only once."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

_mutex = threading.Lock()
_loaded_file_state: tuple[object, ...] = ()


def reload_time_zone() -> None:
    """Reload the time zone. Call this before using local times; it takes microseconds."""
    global _loaded_file_state
    if not hasattr(time, "tzset"):  # Windows
        return
    with _mutex:
        setting = os.environ.get("TZ", "")
        if (zone_file := setting.removeprefix(":")).startswith("/"):
            with suppress(OSError):
                metadata = Path(zone_file).stat()
                file_state = (zone_file, metadata.st_ino, metadata.st_mtime_ns)
                if file_state != _loaded_file_state:
                    _loaded_file_state = file_state
                    # glibc reads the file again only if the text of TZ has changed.
                    os.environ["TZ"] = f"/{zone_file}"
                    time.tzset()
                    os.environ["TZ"] = setting
        time.tzset()
