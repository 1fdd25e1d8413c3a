"""These embeddings are random. Each group shares a direction, as real groups do."""

import numpy as np
import pytest

from lensfr.device.inference.manifest import Manifest
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY
from lensfr.device.recognition.accessories import ACCESSORIES
from lensfr.device.recognition.thresholds import Thresholds
from lensfr.errors import LensfrError
from lensfr.train.evaluation.thresholds import fit_impostor_statistics, merge_duplicate_identities
from testbed.frames import IMPOSTOR_PHOTO, MEMBER_PHOTO


def sample_embeddings(rng, group, count, is_dim=False):
    vectors = rng.normal(size=(count, 64))
    vectors[:, 8 * group : 8 * group + 8] *= 1 + group  # the group's dominant directions
    vectors[:, 60 + group] += 3
    if is_dim:
        vectors[:, 63] += 4
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def whiten_bare_faces(thresholds, embeddings):
    return thresholds.whiten_embeddings(np.pad(embeddings, ((0, 0), (0, len(ACCESSORIES)))))


def fit_thresholds(rng, count):
    probes = {
        name: np.vstack([sample_embeddings(rng, group, count, name == "dim") for group in range(3)])
        for name in ("bright", "dim")
    }
    statistics = fit_impostor_statistics(
        probes, np.repeat(list("ABC"), count), np.arange(3 * count)
    )
    manifest = Manifest.read_file(PACKAGE_MODEL_DIRECTORY / "sface.json")
    return Thresholds(manifest.model_copy(update={"strangers": statistics}))


def test_thresholds_on_new_people_of_the_worst_group_hold_the_fmr(rng):
    thresholds = fit_thresholds(rng, 300)
    rates = []
    for group in range(3):
        for is_dim in (False, True):
            first, second = (
                whiten_bare_faces(thresholds, sample_embeddings(rng, group, 2000, is_dim))
                for _ in range(2)
            )
            rates.append(
                np.mean(
                    first @ second.T - thresholds.compute_offsets(second, first[0])
                    >= thresholds.compute_threshold_at_fmr(1e-4)
                )
            )
    assert 1e-5 < max(rates) < 1.2e-4


def test_offset_of_an_easier_group_is_lower_than_the_worst_groups(rng):
    thresholds = fit_thresholds(rng, 300)
    groups = [
        whiten_bare_faces(thresholds, sample_embeddings(rng, group, 500)) for group in range(3)
    ]
    offsets = [thresholds.compute_offsets(group, group[0]).mean() for group in groups]
    assert offsets[0] < 0 < offsets[2]


def test_merge_duplicate_identities_joins_two_photos_of_one_person(rng):
    embeddings = sample_embeddings(rng, 0, 300)
    embeddings[7] = 0.9 * embeddings[3] + 0.3 * embeddings[7]
    merged = merge_duplicate_identities(np.arange(300), [embeddings])
    assert merged[7] == merged[3]
    assert len(set(merged)) > 295


def test_fit_impostor_statistics_with_a_small_group_raises(rng):
    with pytest.raises(LensfrError, match="Only 30 people of the group A"):
        fit_thresholds(rng, 30)


def test_write_thresholds_without_a_label_names_the_photo(empty_home_cli, save_image):
    save_image("set/1.jpg", MEMBER_PHOTO)
    directory = save_image("set/2.jpg", IMPOSTOR_PHOTO).parent
    (directory / "labels.csv").write_text("file,gender,race\n1.jpg,Female,White\n")
    assert (
        "row for 2.jpg"
        in empty_home_cli.train("evaluate", directory, "--write-thresholds", ok=False).stderr
    )
