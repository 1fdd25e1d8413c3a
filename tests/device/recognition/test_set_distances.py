import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, directed_hausdorff

from lensfr.device.recognition.index import GalleryIndex
from lensfr.device.recognition.set_distances import SET_DISTANCES, compute_set_score
from lensfr.device.simulation.light_field import render_sub_aperture_view
from testbed.frames import IMPOSTOR_PHOTO, MEMBER_LANDMARKS, MEMBER_PHOTO


def make_unit_vectors(rng, count):
    vectors = rng.normal(size=(count, 8)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_set_distances_two_light_fields_match_definitions(rng):
    first, second = make_unit_vectors(rng, 25), make_unit_vectors(rng, 25)
    pairwise = cdist(first, second)
    corners = cdist(
        *(vectors.reshape(5, 5, -1)[::4, ::4].reshape(4, -1) for vectors in (first, second))
    )
    expected = {
        "central": np.linalg.norm(first[12] - second[12]),
        **{name: getattr(pairwise, name)() for name in ("min", "mean", "max")},
        **{f"{name}-corners": getattr(corners, name)() for name in ("min", "mean", "max")},
        "hausdorff-mean": (pairwise.min(axis=0).sum() + pairwise.min(axis=1).sum()) / 50,
        "hausdorff-max": max(
            directed_hausdorff(first, second)[0], directed_hausdorff(second, first)[0]
        ),
    }
    assert {
        name: distance.reduce_matrix(pairwise) for name, distance in SET_DISTANCES.items()
    } == pytest.approx(expected)


@given(st.sampled_from(list(SET_DISTANCES)), st.integers(0, 999), st.integers(1, 9))
def test_index_any_set_distance_finds_two_nearest_people(name, seed, count):
    rng = np.random.default_rng(seed)
    distance = SET_DISTANCES[name]
    person_ids = np.repeat(np.arange(count) * 3, rng.integers(1, 6, count))
    index = GalleryIndex(make_unit_vectors(rng, len(person_ids)), person_ids, person_ids)
    probes = make_unit_vectors(rng, rng.integers(1, 5))
    scores = {
        person_id: compute_set_score(distance, probes @ index.vectors[person_ids == person_id].T)
        for person_id in set(person_ids)
    }
    best = sorted(scores, key=scores.get, reverse=True)[:2]
    assert dict(index.find_nearest_sets(probes, distance, -2)) == pytest.approx(
        {person_id: scores[person_id] for person_id in best}, abs=1e-5
    )
    min_score = rng.choice(list(scores.values())) - 1e-3
    above = [
        person_id
        for person_id, score in index.find_nearest_sets(probes, distance, min_score)
        if score > min_score
    ]
    assert above == [person_id for person_id in best if scores[person_id] > min_score]


@pytest.fixture
def write_light_field(save_image):
    def write_views(name, photo=MEMBER_PHOTO):
        for index in range(25):
            path = save_image(
                f"{name}/view{index}.png", render_sub_aperture_view(photo, MEMBER_LANDMARKS, index)
            )
        return path.parent

    return write_views


def test_light_field_directory_is_matched_as_one_set(empty_home_cli, write_light_field, save_image):
    empty_home_cli.run("enroll", "Ada", write_light_field("ada"))
    assert empty_home_cli.count_samples() == {"Ada": 25}
    again, other = (
        write_light_field("again", MEMBER_PHOTO // 5 * 4),
        write_light_field("other", IMPOSTOR_PHOTO),
    )
    for name in ("min", "central", "mean-corners", "Hausdorff-Max"):
        empty_home_cli.write_config(f'[matching]\ndistance = "{name}"')
        assert empty_home_cli.identify_names(again, other) == ["Ada", "unknown"]
    save_image("again/view7.png", IMPOSTOR_PHOTO)
    assert "more than one person" in empty_home_cli.run("identify", again).stdout
    assert "Picture 8 shows someone other" in empty_home_cli.run_expecting_failure(
        "enroll", "Ada", again
    )
    (again / "view7.png").unlink()
    assert "holds 24" in empty_home_cli.run_expecting_failure("identify", again)
