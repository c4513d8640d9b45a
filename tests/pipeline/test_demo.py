import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from conservai_geo.pipeline.products import summary_lines
from tests.support import assert_refused, conservai


@pytest.mark.quick
def test_demo_has_every_term_and_finds_what_was_planted(finished):
    result = finished("demo")
    assert list(result.manifest["terms"]) == [
        "ndvi",
        "evi",
        "ndwi",
        "bsi",
        "biodiversity",
        "connectivity",
    ]
    assert list(result.layers["period"]) == ["2020", "2022", "2025"]
    # The cleared blocks are 10.5 and 10.2 hectares; the road and the lost connection add to them.
    assert 21 < result.manifest["change"]["2020_2025"]["loss_hectares"] < 80
    assert result.manifest["scenarios"]["corridor"]["mean_connectivity_change"] > 0
    first = result.layers[["biodiversity", "ndvi"]].isel(period=0).to_dataframe().dropna()
    assert np.corrcoef(first["biodiversity"], first["ndvi"])[0, 1] > 0.5


def test_demo_goes_on_to_species_history_corridors_and_a_plan(finished):
    result = finished("demo")
    assert result.table("species_skill").set_index("species")["has_skill"]["Lynx lynx"]
    lost = result.history["first_loss"].to_series().value_counts() / 100
    # 10.5 and 7.5 ha were cut by 2022. By 2025, so were 10.2 ha and a track of about 6.
    assert lost[1] == pytest.approx(18, abs=0.5) and 14 < lost[2] < 17
    assert float((result.history["status"] == 2).sum()) / 100 == pytest.approx(7.5, abs=0.3)
    assert len(result.table("links")) and len(result.table("crossings"))
    latest = result.layers.sel(period="2025")
    assert float(latest["ndvi"].where(latest["Priorities (plan)"] == 1).mean()) > 0.75
    assert len(result.table("new_stations")) == 5
    half_a_square = result.manifest["priorities"]["unit_m"] ** 2 / 2e4
    assert result.table("priority_sites")["hectares"].min() >= half_a_square


def test_places_to_visit_are_in_csv_files_with_their_positions(finished):
    result = finished("demo")
    for name in ("crossings", "priority_sites", "new_stations"):
        rows, shapes = pd.read_csv(result.folder / f"tables/{name}.csv"), result.table(name)
        points = gpd.GeoSeries.from_xy(rows["longitude"], rows["latitude"], crs=4326)
        assert shapes.distance(points.to_crs(shapes.crs)).max() < 0.2
    best = pd.read_csv(result.folder / "tables/crossings.csv").iloc[0]
    line = f"Best crossing: at {best['latitude']:.4f}, {best['longitude']:.4f}"
    assert line in " ".join(summary_lines(result.manifest))


def test_demo_does_not_overwrite_a_study(tmp_path):
    (tmp_path / "study.toml").write_text("mine")
    assert_refused(conservai("demo", "--out", tmp_path), "would overwrite")
    assert (tmp_path / "study.toml").read_text() == "mine"
