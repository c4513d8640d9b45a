"""Tables and shapes in place of files, and what SECR's objects show of themselves."""

import conservai_secr as secr
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from shapely import box

import conservai_geo as cg
from tests.notebook.test_display import assert_shows_itself
from tests.secr.cases import GRID, simulated, small_mask

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
CORNER = np.array([500_000, 5_060_000])


@pytest.fixture(scope="module")
def made():
    return simulated(traps=GRID + CORNER, crs=32633)


def test_tables_points_and_polygons_give_what_files_do(made, tmp_path):
    animals, detectors = made.animals[made.animal], made.detectors[made.trap]
    table = pd.DataFrame(
        {"session": 1, "id": animals, "occasion": made.occasion + 1, "detector": detectors}
    )
    traps = pd.DataFrame({"detector": made.detectors, "x": made.xy[:, 0], "y": made.xy[:, 1]})
    points = gpd.GeoDataFrame(
        traps[["detector"]], geometry=gpd.points_from_xy(*made.xy.T), crs=32633
    )
    expected = secr.read_captures(*secr.write_captures(made, tmp_path), "proximity", crs=32633)
    for found in (
        secr.read_captures(table, traps, "proximity", crs=32633),
        secr.read_captures(table, points, "proximity"),
        secr.read_captures(
            table, [points.set_index("detector").to_crs(4326)], "proximity", crs=32633
        ),
    ):
        assert found.crs == expected.crs
        np.testing.assert_allclose(found.centroids(), expected.centroids(), atol=0.01)
    np.testing.assert_allclose(simulated(traps=points).centroids(), made.centroids())

    habitat = gpd.GeoSeries([box(*CORNER - 100, *CORNER + 600)], crs=32633)
    habitat.to_file(tmp_path / "habitat.gpkg")
    ours, theirs = (
        secr.make_mask(made, x, spacing=50) for x in (habitat, tmp_path / "habitat.gpkg")
    )
    np.testing.assert_array_equal(ours.xy, theirs.xy)
    sexes = pd.DataFrame({"animal": made.animals, "sex": np.resize(["F", "M"], len(made.animals))})
    sexes.to_csv(tmp_path / "sexes.csv", index=False)
    ours, theirs = (secr.with_sexes(made, x) for x in (sexes, tmp_path / "sexes.csv"))
    np.testing.assert_array_equal(ours.sex, theirs.sex)


def test_captures_mask_and_fit_show_themselves(made):
    mask = small_mask(made)
    fit = secr.fit(made, mask, method="ml")
    for shown in made, mask, fit:
        assert_shows_itself(shown)
    assert "density_km2" in fit._repr_html_()
    with pytest.raises(cg.InputError, match="`mask` should be a Mask"):
        secr.fit(made, "mask.csv")
