"""`lensfr test-notifications`."""

from __future__ import annotations

import sys

import click

import lensfr
from lensfr.device.cli.common import print_line, with_installation


@click.command("test-notifications")
@with_installation
def send_test_notification(installation: lensfr.Installation) -> None:
    """Send a test message to each address under [notifications] in config.toml."""
    findings = installation.send_test_notification()
    for finding in findings:
        print_line(finding.detail, err=not finding.ok)
    if not all(finding.ok for finding in findings):
        sys.exit(1)
