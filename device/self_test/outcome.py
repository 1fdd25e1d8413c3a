"""What the checks share: the question callback, and the error for a check that cannot run."""

from collections.abc import Callable

from lensfr.errors import LensfrError

# Asks the installer a question, and returns whether the answer was yes.
Confirm = Callable[[str], bool]

REPORT_HINT = "Send the file that `lensfr report` writes."


class SkippedCheckError(LensfrError):
    """The check neither passed nor failed. The message says what it needs."""
