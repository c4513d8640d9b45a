import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rioxarray

from conservai_geo.connectivity import link_cores, resistance_from_classes
from tests.support import shared


def opened(path):
    return rioxarray.open_rasterio(path, masked=True)


@pytest.fixture(scope="module")
def graphab():
    folder = shared("data/corridors/graphab-example")
    costs = dict(enumerate([1, 5, 60, 40, 1000, 1]))
    resistance = resistance_from_classes(opened(folder / "landcover.tif"), costs)
    links = pd.read_csv(folder / "links.csv")
    # The reference counts costs in cells of 100 m, and gives the cost with a chance of 0.05.
    dispersal = 100 * 1889.4356657600988 * np.log(0.5) / np.log(0.05)
    found = link_cores(
        resistance, opened(folder / "patch_ids.tif"), pairs=links, dispersal=dispersal
    )
    return found, links, pd.read_csv(folder / "patches.csv")


def test_links_cost_what_graphab_found(graphab):
    found, links, _ = graphab
    ours = found.links.set_index(["core_a", "core_b"])["cost_distance"]
    pairs = list(map(tuple, np.sort(links[["id_a", "id_b"]])))
    assert len(ours) == 203
    np.testing.assert_allclose(ours[pairs] / 100, links["cost"], rtol=1e-6)


def test_pc_and_its_fractions_match_their_definition(graphab):
    found, _, patches = graphab
    assert found.pc == pytest.approx(0.000935847024525, rel=1e-6)
    np.testing.assert_allclose(found.cores["hectares"] * 1e4, patches["area_m2"])
    np.testing.assert_allclose(
        found.cores[["importance", "intra", "flux", "connector"]],
        patches[["dPC", "dPCintra", "dPCflux", "dPCconnector"]],
        rtol=1e-6,
        atol=1e-9,
    )


def test_costs_and_corridor_cells_match_linkage_mappers_demonstration():
    folder = shared("data/corridors/linkage-demo")
    cores = gpd.read_file(folder / "cores.gpkg").set_index("core_id").sort_index()
    expected = pd.read_csv(folder / "links.csv")
    found = link_cores(opened(folder / "resistance.tif"), cores, pairs="all")
    ends = ["core_a", "core_b"]
    assert found.links[ends].to_numpy().tolist() == expected[ends].to_numpy().tolist()
    np.testing.assert_allclose(found.links["cost_distance"], expected["cost_distance"], rtol=1e-6)
    outer = found.corridors(200_000).bands.query("grade == 'outer'")
    assert outer["cells"].tolist() == expected["corridor_cells"].tolist()
