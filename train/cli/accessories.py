"""`lensfr-train accessories`."""

from pathlib import Path

import click

from lensfr.device.cli.common import print_line, with_home
from lensfr.device.storage.home import Home
from lensfr.train.cli.training import require_train_extra


@click.command(context_settings={"show_default": True})
@click.argument("faces", nargs=-1, required=True, type=click.Path(True, path_type=Path))
@click.option(
    "--recogniser", metavar="MODEL", help="A model's name or manifest.  [default: the one in use]"
)
@click.option("--people", type=click.IntRange(10), default=40, help="Who wear each design.")
@click.option("--designs", type=click.IntRange(1), default=8, help="Of each accessory.")
@with_home
def accessories(
    home: Home, faces: tuple[Path, ...], recogniser: str | None, people: int, designs: int
) -> None:
    """Fit a recogniser's threshold offsets for two people who wear the same thing.

    FACES are directories or zips of portraits, on which glasses, headwear and beards are drawn.
    """
    require_train_extra()
    # These import PyTorch and onnxruntime, which would slow --help down.
    import numpy as np

    from lensfr.device.inference.registry import ModelRegistry
    from lensfr.device.recognition.pipeline import Pipeline
    from lensfr.train.accessory_offsets import fit_accessory_offsets, select_bare_portraits

    registry = ModelRegistry(home.models)
    pipeline = Pipeline.from_registry(registry, recogniser)
    portraits = select_bare_portraits(pipeline, faces, people, np.random.default_rng(0))
    offsets = fit_accessory_offsets(pipeline, portraits, designs, np.random.default_rng(0))
    manifest = pipeline.recogniser.manifest.model_copy(update={"accessory_offsets": offsets})
    path = registry.save_manifest(manifest, recogniser)
    summary = ", ".join(f"{name} {offset:.3f}" for name, offset in offsets.items())
    print_line(f"Wrote {path}, with the offsets {summary}.")
