"""Options, logging and error reporting shared by the four programs."""

import functools
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

import lensfr
from lensfr.device.storage.home import Home
from lensfr.errors import FrameError, LensfrError, describe_error

Result = TypeVar("Result")
Command = TypeVar("Command", bound=Callable[..., Any])

FILE_PATH = click.Path(path_type=Path, readable=False)
DIRECTORY_PATH = click.Path(path_type=Path, file_okay=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
photo_option = click.option("--photo", is_flag=True, help="The files are photos taken with a lens.")

# Controls, line separators, marks that reorder text, and bytes of a file name that are not text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_text(text: object) -> str:
    """Return `text` with control characters escaped, so that it cannot drive a terminal."""
    if (string := str(text)).isprintable():
        return string
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], string)


def print_line(line: object, err: bool = False) -> None:
    """Print one `line` of untrusted text, such as a file's name, on stdout or stderr."""
    click.echo(escape_text(line), err=err)


def escape_message(message: str) -> str:
    """Return `message` escaped, keeping the line breaks before its indented lines."""
    return "\n  ".join(map(escape_text, message.split("\n  ")))


@contextmanager
def _escape_error_messages() -> Iterator[None]:
    try:
        yield
    except click.ClickException as error:
        if not isinstance(error, click.exceptions.NoArgsIsHelpError):
            vars(error)["message"] = escape_message(error.message)
        raise


def _store_home_option(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    is_on_command_line = context.get_parameter_source("home") == ParameterSource.COMMANDLINE
    if is_on_command_line or "home" not in context.meta:
        context.meta["home"] = path


class _DiagnosticsHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.WARNING: "Warning: ", logging.DEBUG: f"{record.name}: "}
        click.echo(prefix.get(record.levelno, "") + escape_message(self.format(record)), err=True)


def _start_logging(context: click.Context, _: click.Parameter, verbose: bool) -> None:
    logger = logging.getLogger("lensfr")
    context.meta["verbose"] = verbose or context.meta.get("verbose", False)
    logger.setLevel(logging.DEBUG if context.meta["verbose"] else logging.INFO)
    logger.handlers = [_DiagnosticsHandler()]
    context.with_resource(_escape_error_messages())  # click quotes a subcommand's surplus arguments


def add_common_options(command: Command) -> Command:
    """Add --home and --verbose, which are accepted both before and after a subcommand's name."""
    home = click.option(
        "--home",
        type=FILE_PATH,
        metavar="DIR",
        envvar="LENSFR_HOME",
        expose_value=False,
        callback=_store_home_option,
        help="The directory with the calibration, gallery and models. Also LENSFR_HOME.",
    )
    verbose = click.option(
        "--verbose",
        is_flag=True,
        expose_value=False,
        callback=_start_logging,
        help="Print diagnostics on standard error.",
    )
    return home(verbose(command))


def with_home(command: Callable[..., None]) -> Callable[..., None]:
    """Add --home, pass the `Home` as the first argument, and report expected errors."""

    @add_common_options
    @functools.wraps(command)
    def run_command(**options: Any) -> None:
        with report_errors():
            command(Home.open(click.get_current_context().meta["home"]), **options)

    return run_command


def with_installation(command: Callable[..., None]) -> Callable[..., None]:
    """Like `with_home`, but pass the home's `Installation`."""

    @with_home
    @functools.wraps(command)
    def run_command(home: Home, **options: Any) -> None:
        from lensfr.api.installation import Installation

        with Installation(home) as installation:
            command(installation, **options)

    return run_command


def with_simulate_option(help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Like `with_installation`, but with --simulate the command gets the simulator's."""

    def decorate_command(command: Callable[..., None]) -> Callable[..., None]:
        @click.option("--simulate", is_flag=True, help=help)
        @with_installation
        @functools.wraps(command)
        def run_command(
            installation: "lensfr.Installation", simulate: bool, **options: Any
        ) -> None:
            with installation.simulated() if simulate else installation as selected:
                command(selected, **options)

        return run_command

    return decorate_command


def reject_options(names: Iterable[str], reason: str) -> None:
    """Raise a usage error, "--option `reason`.", if an option in `names` was given."""
    context = click.get_current_context()
    ignored_names = set(names)
    for option in (
        parameter for parameter in context.command.params if parameter.name in ignored_names
    ):
        if context.get_parameter_source(option.name or "") == ParameterSource.COMMANDLINE:
            negated = option.secondary_opts and not context.params[option.name or ""]
            raise click.UsageError(
                f"{(option.secondary_opts if negated else option.opts)[0]} {reason}."
            )


@contextmanager
def report_errors() -> Iterator[None]:
    with _escape_error_messages():
        try:
            yield
        except BrokenPipeError:
            raise  # click exits quietly on a broken pipe
        except LensfrError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{describe_error(error)}") from error


class FileBatch:
    """Processes files one by one, reporting each failure and continuing with the rest."""

    def __init__(self) -> None:
        self.failed = False

    def process_files(
        self, process_file: Callable[[Path], Result], paths: Iterable[Path]
    ) -> Iterator[tuple[Path, Result]]:
        for path in paths:
            try:
                result = process_file(path)
            except (FrameError, OSError) as error:
                self.report_error(path, error)
            else:
                yield path, result

    def report_error(self, path: Path, error: Exception) -> None:
        print_line(f"Error: {path}: {describe_error(error)}", err=True)
        self.failed = True

    def exit_if_failed(self) -> None:
        if self.failed:
            raise click.exceptions.Exit(1)
