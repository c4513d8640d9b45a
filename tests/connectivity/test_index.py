"""C, the connectivity term."""

import numpy as np
import pytest
from distributed import Client

from conservai_geo.connectivity import (
    connectivity_index,
    resistance_from_habitat,
    window_estimate,
)
from conservai_geo.connectivity.windows import lazy as lazy_windows
from conservai_geo.connectivity.windows.window import block_correction, disc
from conservai_geo.errors import InputError
from tests.connectivity import dense
from tests.connectivity.dense import layer


def score(resistance, source=None, **options):
    source = np.ones_like(resistance) if source is None else source
    return connectivity_index(layer(resistance), layer(source), **options).connectivity.values


def test_score_follows_its_definition():
    rng = np.random.default_rng(0)
    resistance, source = 10 ** rng.uniform(0, 2, (9, 12)), rng.random((9, 12))
    resistance[0, 0], resistance[2, 5], source[0, 0], source[2, 5] = np.nan, np.inf, 0, 0
    known, radius = ~np.isnan(resistance), 5
    plain, driven, ideal = np.zeros((3, 9, 12))
    for row, column in np.ndindex(3, 4):
        row, column = 3 * row + 1, 3 * column + 1

        def placed(window, row=row, column=column):
            return np.pad(window, 20)[25 - row :, 25 - column :][:9, :12]

        inside = placed(disc(radius, radius))
        block = placed(np.pad(np.ones((3, 3)), 4)) > 0
        ground = np.where(placed(np.pad([[1]], 5)), np.inf, 0)
        real, even = (
            dense.links_of(x * inside, mean_resistance=True)
            for x in (np.nan_to_num(1 / resistance), 1.0 * known)
        )
        ours, ones = (
            s * inside * ~block * s[block].sum() / s[inside & ~block].sum() for s in (source, known)
        )
        current, voltage = dense.solve(real, ours, ground)
        powers = [ours.ravel() @ v for v in (dense.solve(even, ours, ground)[1], voltage)]
        correction = placed(block_correction(radius, 0, 3, True))
        plain += correction * current.reshape(9, 12)
        driven += correction * current.reshape(9, 12) * np.sqrt(powers[0] / powers[1])
        ideal += correction * dense.solve(even, ones, ground)[0].reshape(9, 12)

    layers = connectivity_index(layer(resistance), layer(source), radius=radius, block=3)
    expected = np.minimum(driven[known] / ideal[known], 1)
    np.testing.assert_allclose(layers.connectivity.values[known], expected, atol=1e-6)
    np.testing.assert_allclose(layers.current.values[known], plain[known], rtol=1e-5)
    assert np.isnan(layers.connectivity[0, 0])
    assert layers.connectivity[2, 5] == 0


@pytest.mark.parametrize(
    ("shape", "radius", "block"), [((41, 37), 12, 5), ((4, 3), 50, 21), ((1, 30), 6, None)]
)
def test_even_ground_scores_the_same_in_every_cell(shape, radius, block):
    resistance = np.full(shape, 100.0)
    if shape[0] > 20:
        resistance[10:19, 11:16] = np.nan
    expected = np.where(np.isnan(resistance), np.nan, 0.1)
    np.testing.assert_allclose(score(resistance, radius=radius, block=block), expected, rtol=1e-5)


def test_road_lowers_the_score_less_with_distance():
    resistance = np.ones((60, 60))
    resistance[:, 29:31] = 1000
    across = score(resistance, 1 / resistance, radius=12)[30]
    np.testing.assert_allclose(across[[32, 35, 42]], [0.38, 0.51, 0.94], atol=0.05)


def test_barrier_at_each_block_centre_silences_no_block():
    resistance = np.ones((45, 45))
    resistance[2::5, 2::5] = np.inf
    assert score(resistance, radius=20, block=5)[np.isfinite(resistance)].min() > 0.6


def test_ground_without_sources_and_islands_score_zero():
    resistance, source = np.ones((30, 60)), np.ones((30, 60))
    source[:, 25:] = 0
    resistance[10:13, 10:13] = np.inf
    resistance[11, 11] = 1
    result = score(resistance, source, radius=8, block=1)
    assert np.isfinite(result).all()
    assert result[11, 11] == 0
    assert not result[:, 35:].any()


def test_chunks_and_a_cluster_change_nothing(monkeypatch):
    habitat = layer(np.random.default_rng(1).random((70, 140)))
    whole = connectivity_index(
        resistance_from_habitat(habitat), habitat, radius=6, block=5
    ).compute()
    monkeypatch.setattr(lazy_windows, "BLOCK", 32)
    lazy = habitat.chunk(45)
    layers = connectivity_index(resistance_from_habitat(lazy), lazy, radius=6, block=5)
    assert layers.connectivity.chunks is not None
    assert layers.connectivity.dtype == np.float32
    with Client(
        processes=False, n_workers=1, host="127.0.0.1", protocol="tcp", dashboard_address=None
    ):
        np.testing.assert_allclose(layers.connectivity.values, whole.connectivity, rtol=1e-6)


def test_local_change_recomputes_only_the_tile_it_touches(tmp_path):
    resistance = np.full((60, 190), 3.0)
    score(resistance, radius=6, block=5, cache=tmp_path)
    before = set(tmp_path.rglob("*.npz"))
    resistance[30, 30] = 50
    cached = score(resistance, radius=6, block=5, cache=tmp_path)
    assert len(before) == 3
    assert len(set(tmp_path.rglob("*.npz")) - before) == 1
    np.testing.assert_array_equal(cached, score(resistance, radius=6, block=5))


def test_windows_that_reach_no_cell_inside_are_not_solved(tmp_path):
    resistance = layer(10 ** np.random.default_rng(2).uniform(0, 2, (60, 60)))
    inside = np.hypot(resistance.y - 20, resistance.x - 25) < 8
    whole = connectivity_index(resistance, 1 / resistance, radius=6, block=3)
    part = connectivity_index(
        resistance, 1 / resistance, radius=6, block=3, inside=inside, cache=tmp_path
    ).compute()
    for name in whole:
        np.testing.assert_allclose(part[name], whole[name].where(inside), rtol=1e-6)
    (tile,) = tmp_path.rglob("*.npz")
    assert (np.load(tile)["maps"][0] > 0).sum() < np.pi * (8 + 2 * 6) ** 2


def test_bad_input_is_refused():
    even = np.ones((20, 20))
    with pytest.raises(InputError, match="above zero"):
        score(0 * even, radius=5)
    with pytest.raises(InputError, match="too large"):
        score(even, radius=3, block=9)
    with pytest.raises(InputError, match=r"(?s)different grids.*20 cells.*19 cells"):
        score(even, even[1:], radius=5)


def test_estimate_grows_with_the_work():
    small, wide, fine = (window_estimate((900, 900), *x) for x in ((50, 11), (200, 11), (50, 1)))
    assert small.memory_bytes < wide.memory_bytes
    assert small.seconds < min(wide.seconds, fine.seconds)
