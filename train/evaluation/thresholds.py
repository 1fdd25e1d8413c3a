"""Fits the impostor score distributions from which the device computes its match thresholds."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from lensfr.arrays import Array, Floats
from lensfr.device.inference.manifest import ImpostorStatistics
from lensfr.device.recognition.thresholds import compute_template_offsets, whiten_embeddings
from lensfr.errors import LensfrError
from lensfr.train.data.labels import LABELS_FILE_NAME, read_labels

_MIN_PEOPLE_PER_GROUP = 40  # the minimum for a demographic group under each capture condition
_FOLD_COUNT = 4
# Whitening treats smaller variances as equal to this quantile, since they are mostly noise.
_VARIANCE_FLOOR_QUANTILE = 0.25
# The tail is fitted at these false-match rates, and extrapolated to lower ones. In FairFace, most
# higher-scoring pairs are one person twice, in poses too different to be merged as duplicates.
_TAIL_FIT_RATES = np.geomspace(3e-2, 3e-4, 9)
_TYPICAL_FMR = 3e-7  # what a gallery of 100 people needs
_RIDGE_PENALTY = 3.0
# An embedding predicts its group only noisily, which roughly halves the regression's slopes.
_SLOPE_CORRECTION = 2.0
_DUPLICATE_SCORE = 0.45  # two sharp photos with this whitened score or more show one person

Tail = tuple[float, float]  # mean and standard deviation of a Gaussian in arctanh(score)


class _ImpostorScores(NamedTuple):
    """The scores of one group's probes under one condition, against one type of template."""

    template_type: str
    photo_indices: Array
    scores: Array  # templates × probes; NaN for a genuine pair or a failed quality check


def read_demographic_groups(directory: Path, photos: Sequence[Path]) -> Array:
    """Return each photo's race and gender, as FairFace labels them."""
    path = directory / LABELS_FILE_NAME
    labels = read_labels(path, ["race", "gender"])
    for photo in photos:
        if photo.name not in labels:
            raise LensfrError(
                f"Thresholds need the columns file, race and gender in {path}, with a row for "
                f"{photo.name}. `lensfr-train fairface` makes such a directory."
            )
    return np.array([" ".join(labels[photo.name]) for photo in photos])


def merge_duplicate_identities(person_ids: Array, embeddings_by_model: Sequence[Array]) -> Array:
    """Return new person ids, shared by photos whose mean score over the models marks a duplicate.

    FairFace shows some people twice, and they would otherwise be the highest-scoring impostors.
    """
    whitened = [whiten_embeddings(rows, _fit_whitening([rows])) for rows in embeddings_by_model]
    is_duplicate = np.mean([rows @ rows.T for rows in whitened], axis=0) >= _DUPLICATE_SCORE
    merged_ids: Array = connected_components(is_duplicate | (person_ids[:, None] == person_ids))[1]
    return merged_ids


def fit_impostor_statistics(
    probes: dict[str, Array],
    groups: Array,
    person_ids: Array,
    templates: Mapping[str, Sequence[Array]] | None = None,
    min_person_count: int = _MIN_PEOPLE_PER_GROUP,
) -> ImpostorStatistics:
    """Return the whitening, the score tail of each group and condition, and the offset weights.

    `probes` maps a capture condition to each photo's embedding, or NaNs if it failed the quality
    check. Probes are scored against other people's embeddings under the same condition, and
    against each type of `templates`, which lists the embeddings that the template averages.
    """
    templates = templates or {}
    folds = np.random.default_rng(0).integers(_FOLD_COUNT, size=person_ids.max() + 1)[person_ids]
    samples_by_type = {condition: [rows] for condition, rows in probes.items()} | dict(templates)
    # Each pair is scored through a whitening that was fitted without the folds of both faces.
    held_out_whitenings = {
        fold_pair: _fit_whitening([rows[~np.isin(folds, fold_pair)] for rows in probes.values()])
        for fold_pair in combinations(range(_FOLD_COUNT), 2)
    }
    cases = {}
    for (condition, embeddings), group in product(probes.items(), np.unique(groups)):
        indices = np.flatnonzero(groups == group)
        person_count = len(set(person_ids[indices][~np.isnan(embeddings[indices, 0])]))
        if person_count < min_person_count:
            raise LensfrError(
                f"Only {person_count} people of the group {group} pass the quality check "
                f"({condition}), and thresholds need {min_person_count}. Use more photos."
            )
        for template_type in (condition, *templates):
            samples = [rows[indices] for rows in samples_by_type[template_type]]
            scores = _score_held_out_pairs(
                samples, embeddings[indices], folds[indices], held_out_whitenings
            )
            scores[person_ids[indices, None] == person_ids[indices]] = np.nan
            name = f"{group}, {condition}"
            if template_type != condition:
                name += f" against {template_type}"
            cases[name] = _ImpostorScores(template_type, indices, scores)
    whitening = _fit_whitening(list(probes.values()))
    templates_by_type = {
        template_type: _compute_templates(samples, whitening)
        for template_type, samples in samples_by_type.items()
    }
    weights, offsets = _fit_offsets(cases, templates_by_type, folds)
    return ImpostorStatistics.from_arrays(whitening, _fit_tails(cases, offsets), weights)


def _score_held_out_pairs(
    samples: Sequence[Array],
    probes: Array,
    folds: Array,
    whitenings: Mapping[tuple[int, int], Floats],
) -> Array:
    """Return templates × probes, with each pair scored by the whitening for its two folds."""
    scores = np.zeros((len(probes), len(probes)))
    for fold_pair, whitening in whitenings.items():
        indices = np.flatnonzero(np.isin(folds, fold_pair))
        templates = _compute_templates([rows[indices] for rows in samples], whitening)
        scores[np.ix_(indices, indices)] = (
            templates @ whiten_embeddings(probes[indices], whitening).T
        )
    return scores


def _fit_offsets(
    cases: dict[str, _ImpostorScores], templates_by_type: dict[str, Array], folds: Array
) -> tuple[Floats, dict[str, Array]]:
    """Regress the threshold that a template's group and type require on the template itself.

    Return the weights, and each template's offset under weights fitted without its fold.
    """
    tails = _fit_tails(cases, {key: np.zeros(len(folds)) for key in templates_by_type})
    thresholds = {key: np.zeros(len(folds)) for key in templates_by_type}
    for name, (template_type, indices, _) in cases.items():
        mean, deviation = tails[name]
        threshold = np.tanh(mean - ndtri(_TYPICAL_FMR) * deviation)
        required = thresholds[template_type]
        required[indices] = np.maximum(required[indices], threshold)
    inputs = np.concatenate(list(templates_by_type.values()))
    targets = np.concatenate(list(thresholds.values()))
    is_usable = ~np.isnan(inputs[:, 0])
    input_folds = np.tile(folds, len(templates_by_type))

    offsets = np.zeros(len(inputs))
    for fold in range(_FOLD_COUNT):
        is_held_out = input_folds == fold
        is_training = is_usable & ~is_held_out
        weights = _fit_ridge_regression(inputs[is_training], targets[is_training])
        offsets[is_held_out] = compute_template_offsets(inputs[is_held_out], weights)
    offsets_by_type = zip(templates_by_type, np.split(offsets, len(templates_by_type)), strict=True)
    return _fit_ridge_regression(inputs[is_usable], targets[is_usable]), dict(offsets_by_type)


def _fit_ridge_regression(inputs: Array, targets: Array) -> Floats:
    """Return the slopes, followed by the intercept that makes the mean prediction zero."""
    mean_input = inputs.mean(axis=0)
    x = inputs - mean_input
    y = targets - targets.mean()
    gram = x.T @ x + _RIDGE_PENALTY * np.eye(x.shape[1])
    slopes = _SLOPE_CORRECTION * np.linalg.solve(gram, x.T @ y)
    return np.append(slopes, -mean_input @ slopes).astype(np.float32)


def _compute_templates(samples: Sequence[Array], whitening: Floats) -> Array:
    """Return each photo's normalised sum of whitened samples, or NaNs if it has none."""
    total = np.nansum([whiten_embeddings(embeddings, whitening) for embeddings in samples], axis=0)
    norms = np.linalg.norm(total, axis=1, keepdims=True)
    templates: Array = total / np.where(norms > 0, norms, np.nan)
    return templates


def _fit_tails(cases: dict[str, _ImpostorScores], offsets: dict[str, Array]) -> dict[str, Tail]:
    """Fit a Gaussian to the upper tail of each case's scores, less their templates' offsets.

    One case has too few pairs to show its tail, so all share a shape, at their own mean and scale.
    """
    samples = {}
    for name, case in cases.items():
        scores = case.scores - offsets[case.template_type][case.photo_indices, None]
        samples[name] = np.arctanh(scores[~np.isnan(scores)].clip(-0.999, 0.999))
    standardised = np.concatenate(
        [(values - values.mean()) / values.std() for values in samples.values()]
    )
    quantiles = np.quantile(standardised, 1 - _TAIL_FIT_RATES)
    slope, intercept = np.polyfit(-ndtri(_TAIL_FIT_RATES), quantiles, 1)
    tails = {}
    for name, values in samples.items():
        mean = float(values.mean() + intercept * values.std())
        tails[name] = round(mean, 4), round(float(slope * values.std()), 4)
    return tails


def _fit_whitening(embedding_sets: list[Array]) -> Floats:
    """Return a whitening matrix, with a last row that subtracts the mean."""
    embeddings = np.concatenate(embedding_sets)
    embeddings = embeddings[~np.isnan(embeddings[:, 0])]
    variances, directions = np.linalg.eigh(np.cov(embeddings.T))
    floor = max(np.quantile(variances, _VARIANCE_FLOOR_QUANTILE), 0.05 * variances.mean())
    matrix = directions * np.sqrt(floor / np.maximum(variances, floor))
    whitening: Floats = np.vstack([matrix, -embeddings.mean(axis=0) @ matrix]).astype(np.float32)
    return whitening
