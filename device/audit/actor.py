"""Identifies the administrator who runs a command, without loading the log."""

import getpass
import os


def get_administrator_name() -> str:
    """Return the name of the user who runs this process, or who invoked sudo."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"
