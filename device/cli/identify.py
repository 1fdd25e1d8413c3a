"""The `lensfr identify` command."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path

import click

import lensfr
from lensfr.device.cli.common import (
    FILE_PATH,
    FileBatch,
    json_option,
    photo_option,
    print_line,
    reject_options,
    with_installation,
)


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE_PATH, metavar="FILE...")
@photo_option
@json_option
@click.option("--embedding", is_flag=True, help="With --json, add the face's embedding.")
@with_installation
def identify(
    installation: lensfr.Installation,
    files: tuple[Path, ...],
    photo: bool,
    as_json: bool,
    embedding: bool,
) -> None:
    """Say who is in each file. This opens nothing, and does not check liveness."""
    if not as_json:
        reject_options(["embedding"], "only applies with --json")
    identify_file = partial(installation.identify, photo=photo)
    if embedding and not _has_thresholds(installation):
        identify_file = partial(_embed_without_matching, installation, photo=photo)
    batch = FileBatch()
    for path, verdict in batch.process_files(identify_file, files):
        name = verdict.name
        score = None if verdict.score is None else round(verdict.score, 4)
        if as_json:
            fields = {"file": str(path), "status": verdict.status, "name": name, "score": score}
            vector = None if verdict.embedding is None else verdict.embedding.tolist()
            extra = {"embedding": vector} if embedding else {}
            click.echo(json.dumps({**fields, "reason": verdict.reason, **extra}))
        else:
            words = filter(None, (verdict.status.replace("_", " "), name or verdict.reason))
            scores = f" (score {score:.2f}, threshold {verdict.threshold:.2f})" if name else ""
            print_line(f"{path}: {', '.join(words)}{scores}")
    batch.exit_if_failed()


def _has_thresholds(installation: lensfr.Installation) -> bool:
    models = installation.models.all()
    return any(model.has_thresholds for model in models if model.in_use)


def _embed_without_matching(
    installation: lensfr.Installation, path: Path, photo: bool
) -> lensfr.Verdict:
    if (embedding := installation.compute_embedding(path, photo=photo)) is None:
        return lensfr.Verdict("no_face")
    reason = "the recogniser has no thresholds, so nobody was compared"
    return lensfr.Verdict("unknown", reason=reason, embedding=embedding)
