"""The entry point."""

import click

from lensfr.device.cli.common import add_common_options
from lensfr.train.cli.accessories import accessories
from lensfr.train.cli.deploy import deploy
from lensfr.train.cli.evaluate import evaluate
from lensfr.train.cli.fairface import fairface
from lensfr.train.cli.training import classifier, distil, unet


@click.group(commands=[unet, distil, classifier, evaluate, accessories, deploy, fairface])
@click.version_option(package_name="lensfr")
@add_common_options
def main() -> None:
    """Build and measure lensfr's models."""
