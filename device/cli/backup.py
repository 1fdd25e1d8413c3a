"""`lensfr backup` and `lensfr restore`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import click

import lensfr
from lensfr.device.cli.common import print_line, with_installation


@click.command()
@click.argument("file", type=click.Path(path_type=Path), default=".")
@click.option(
    "--encrypt-to",
    multiple=True,
    metavar="KEY",
    help="Encrypt it to this public key of age (age1…). Repeat it for more keys.",
)
@with_installation
def backup(installation: lensfr.Installation, file: Path, encrypt_to: tuple[str, ...]) -> None:
    """Save the whole installation as a zip file, even while the service runs.

    It holds people's faces, and is encrypted only with --encrypt-to. In a directory, it is named
    after the date.
    """
    print_line(f"Saved {installation.backups.save(file, encrypt_to=encrypt_to)}")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@click.option(
    "--bring-back",
    is_flag=True,
    help="With --yes, go ahead even if an erased person or face sample would come back.",
)
@click.option("--calibration", is_flag=True, help="Also replace this device's own calibration.")
@click.option(
    "--hardware",
    is_flag=True,
    help="Also replace this device's own settings: lock, lights, inputs, signals, camera, "
    "trust_clock, console and mqtt.id.",
)
@click.option(
    "--identity",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The file with the secret key, for an encrypted backup.",
)
@with_installation
def restore(
    installation: lensfr.Installation,
    file: Path,
    yes: bool,
    bring_back: bool,
    calibration: bool,
    hardware: bool,
    identity: Path | None,
) -> None:
    """Replace the installation with a backup, after listing everything that would change."""

    def confirm_plan(plan: lensfr.RestorePlan) -> bool:
        for text in _format_plan(plan):
            for line in text.split("\n"):
                print_line(line)
        return yes or click.confirm("Restore?", abort=True)

    installation.backups.restore(
        file,
        confirm=confirm_plan,
        calibration=calibration,
        hardware=hardware,
        bring_back=bring_back or not yes,
        identity=identity,
    )
    click.echo("Restored.")


def _format_plan(plan: lensfr.RestorePlan) -> Iterator[str]:
    deletes_holiday = any(
        change.subject == "holiday" and change.after is None for change in plan.changes
    )
    if not deletes_holiday and not any(person.gains_access for person in plan.people):
        yield "Nobody would regain access."
    sections = {
        "These people would regain access:": [
            _format_person(person) for person in plan.people if person.gains_access
        ],
        "These people are not in the backup, and would be erased:": [
            person.name for person in plan.people if not person.then
        ],
        "These people would change or be added, and gain no access:": [
            _format_person(person)
            for person in plan.people
            if person.then and not person.gains_access
        ],
        "These groups and holidays would change:": plan.calendar,
        "These settings would change:": list(map(_format_setting, plan.settings)),
        "These keys and certificates would come back, even if they were withdrawn:": plan.keys,
        "These models would change:": plan.models,
        "This device keeps its own settings. To take the backup's, add --hardware:": [
            f"{setting.key}: {setting.now} (in the backup: {setting.then})"
            for setting in plan.kept_settings
        ],
    }
    for heading, lines in sections.items():
        if lines:
            yield heading
            yield from (f"  {line}" for line in lines)
    if plan.takes_calibration:
        yield "The backup's calibration would be used. It fits only the camera that it was made on."
    if plan.keeps_calibration:
        yield "This device keeps its own calibration. To take the backup's, add --calibration."
    if plan.starts_lockdown:
        yield "The backup was made during a lockdown, which would resume. To end it afterwards, run"
        yield "`lensfr lockdown --end`."
    yield from plan.notes


def _format_person(person: lensfr.PersonChange) -> str:
    """Return the person's access rules after the restore, and then one line for each change."""
    assert person.then
    lines = [f"{person.name} ({person.then.access})"]
    for change in person.changes:
        lines.append(f"    {change.describe().removeprefix(f'{change.name}: ')}")
    return "\n".join(lines)


def _format_setting(setting: lensfr.SettingChange) -> str:
    line = f"{setting.key}: {setting.now} -> {setting.then}"
    return f"{line}  (weakens the door)" if setting.weakens else line
