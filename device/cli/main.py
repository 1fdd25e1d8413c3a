"""The entry point."""

import gc
import importlib
import logging
import re
from collections import UserDict
from typing import Any

import click

from lensfr.device.cli.common import add_common_options, escape_text

# The module in this package, and the name there, of each command.
_COMMAND_LOCATIONS = {
    "models": ("models", "models"),
    "reconstruct": ("reconstruct", "reconstruct"),
    "enroll": ("enroll", "enroll"),
    "identify": ("identify", "identify"),
    "people": ("people", "people"),
    "groups": ("groups", "groups"),
    "holidays": ("holidays", "holidays"),
    "run": ("run", "run"),
    "unlock": ("lock", "unlock"),
    "lock": ("lock", "lock"),
    "hold-open": ("lock", "hold_open"),
    "lockdown": ("lock", "lockdown"),
    "unlocked-hours": ("lock", "unlocked_hours"),
    "door": ("lock", "show_door_state"),
    "simulate-input": ("lock", "simulate_input"),
    "pair": ("lock", "pair"),
    "status": ("status", "status"),
    "report": ("report", "report"),
    "self-test": ("self_test", "run_self_test"),
    "check-lights": ("lights", "check_lights"),
    "test-notifications": ("notifications", "send_test_notification"),
    "events": ("events", "events"),
    "token": ("token", "token"),
    "record": ("record", "record"),
    "site": ("site", "site"),
    "backup": ("backup", "backup"),
    "restore": ("backup", "restore"),
}
# How the dynamic loader, threads, OpenCV and onnxruntime report a failed allocation.
_OUT_OF_MEMORY_PATTERN = re.compile(
    "failed to map segment|cannot map zero-fill|can't start new thread|bad_alloc|"
    "(cannot|failed to) allocate|insufficient memory|pthread_create failed",
    re.IGNORECASE,
)
_logger = logging.getLogger(__name__)


class _LazyCommands(UserDict[str, Any]):
    """Imports a command when it is looked up, so that no command waits for the others."""

    def __getitem__(self, name: str) -> Any:
        module_name, attribute = self.data[name]
        return getattr(importlib.import_module(f"{__package__}.{module_name}"), attribute)


class _MainGroup(click.Group):
    """Reports a lack of memory or a library that cannot be loaded, without a traceback."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Run as the program, whose process ends when this does."""
        try:
            return super().__call__(*arguments, **options)
        finally:
            gc.freeze()  # the collector's passes at exit would take a tenth of a short command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException:
            raise
        except Exception as error:
            if isinstance(error, MemoryError) or _OUT_OF_MEMORY_PATTERN.search(str(error)):
                message = (
                    "There is not enough memory. Close other programs or raise the limit "
                    "(`ulimit -v`), and run the command again."
                )
            elif isinstance(error, ImportError):
                message = (
                    f"A library cannot be loaded ({escape_text(error)}). Install lensfr again."
                )
            else:
                raise
            _logger.debug("The cause was %r.", error)
            raise click.ClickException(message) from error


@click.group(cls=_MainGroup, commands=_LazyCommands(_COMMAND_LOCATIONS))
@click.version_option(package_name="lensfr")
@add_common_options
def main() -> None:
    """A door that recognises faces with a camera that has no lens.

    Try it without hardware: lensfr run --simulate
    """
