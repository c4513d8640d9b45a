"""The read with which a study's check tries a remote catalog."""

import pytest

import conservai_geo as cg
from conservai_geo.imagery import composite, find_scenes
from conservai_geo.imagery.composites.trial import try_reading
from tests.imagery.scenes import make_item, utm_grid, write_raster

GRID = utm_grid()
HOW = {"indices": ["ndvi"], "cloud_buffer": 40}


@pytest.fixture
def months(provider, tmp_path):
    """The scenes of June and July. June has a cloudier one too."""
    provider.publish(
        [
            make_item(tmp_path, "cloudy", "2024-06-01", GRID, properties={"eo:cloud_cover": 70}),
            make_item(tmp_path, "june", "2024-06-11", GRID),
            make_item(tmp_path, "july", "2024-07-01", GRID),
        ]
    )
    return [
        find_scenes(provider.url(), GRID, f"2024-{m}-01", f"2024-{m}-30", indices=["ndvi"])
        for m in ("06", "07")
    ]


def files_asked_for(provider):
    return {"/".join(r["line"].split("/")[-2:]) for r in provider.requests(r"\.tif")}


def test_only_the_needed_bands_of_one_clear_scene_are_read(provider, months):
    try_reading(months, GRID, **HOW, cache=None)
    assert files_asked_for(provider) == {"june/SCL.tif", "june/B04.tif", "june/B08.tif"}


def test_what_the_cache_holds_is_not_read_again(provider, months, tmp_path):
    composite(months[0], GRID, **HOW, cache=tmp_path).compute()
    provider.inject(r"\.tif", 403, times=1000)
    try_reading(months[:1], GRID, **HOW, cache=tmp_path)
    with pytest.raises(ConnectionError, match=r"Scene july: cannot read SCL.*403"):
        try_reading(months, GRID, **HOW, cache=tmp_path)


def test_pixels_are_read_and_not_only_the_header(provider, months, tmp_path):
    path = tmp_path / "june/B08.tif"
    path.write_bytes(path.read_bytes()[:-1500])
    with pytest.raises(ConnectionError, match="Scene june: cannot read B08"):
        try_reading(months, GRID, **HOW, cache=None)


def test_check_refuses_a_catalog_whose_files_cannot_be_read(provider, months, tmp_path):
    study = cg.Study(
        area={"like": write_raster(tmp_path / "like.tif", 1, GRID)},
        periods={"june": ["2024-06-01", "2024-06-30"]},
        imagery={"catalog": provider.url()},
    )
    provider.inject(r"\.tif", 403, times=1000)
    with pytest.raises(ConnectionError, match=r"Scene june: cannot read SCL.*403"):
        cg.check(study)
    provider.heal()
    assert cg.check(study).scenes == 2
