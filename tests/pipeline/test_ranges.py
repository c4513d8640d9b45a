"""Land that the default ranges do not suit."""

import tomllib

import numpy as np

import conservai_geo as cg
from conservai_geo.pipeline.products import summary_lines
from tests.imagery.scenes import make_item, utm_grid, write_catalog, write_raster
from tests.studies import YEAR

GRID = utm_grid()


def run(folder, low, high, **sections):
    """Run a synthetic scene whose NDVI rises evenly from west to east."""
    ndvi = np.linspace(low, high, GRID.width)
    item = make_item(
        folder, "one", "2024-06-01", GRID, B04=2000, B08=2000 * (1 + ndvi) / (1 - ndvi)
    )
    imagery = {"catalog": str(write_catalog(folder, [item])), "indices": ["ndvi", "ndwi"]}
    area = {"like": write_raster(folder / "like.tif", 1, GRID)}
    return cg.run(cg.Study(area=area, periods=YEAR, imagery=imagery, **sections), folder / "out")


def test_desert_is_told_so_and_the_suggestion_can_be_pasted(tmp_path):
    desert = run(tmp_path, 0.02, 0.27)
    lines = summary_lines(desert.manifest)
    start = lines.index("[ranges]")
    assert "default ranges do not suit this land" in lines[start - 1]
    pasted = tomllib.loads("\n".join(lines[start : start + 2]))
    assert pasted == {"ranges": {"ndvi": [0.0, 0.3]}}
    report = (desert.folder / "report.html").read_text(encoding="utf-8")
    assert "do not suit this land" in report and "[ranges]\nndvi = [0.0, 0.3]</pre>" in report
    assert run(tmp_path, 0.02, 0.27, **pasted).manifest["suggested_ranges"] == {}


def test_land_within_the_default_gets_no_advice_though_it_has_no_water(tmp_path):
    result = run(tmp_path, 0.1, 0.7)
    assert float(result.layers["ndwi"].max()) < result.manifest["terms"]["ndwi"]["low"]
    report = (result.folder / "report.html").read_text(encoding="utf-8")
    assert "do not suit" not in report
    assert "Open water (NDWI), 2024: no map, as it is under −0.2 everywhere." in report
