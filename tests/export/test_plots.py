"""overview.png, and a result's own summary, plots and interactive map."""

import base64
import html
import io
import re
import subprocess
import sys

import folium
import numpy as np
import pyproj
import pytest
from affine import Affine
from odc.geo.geobox import GeoBox
from PIL import Image, ImageColor

import conservai_geo as cg
from conservai_geo.export.atlas import Atlas
from tests.export import awkward as names
from tests.studies import YEAR, write_raster


def titles(figure):
    return [axes.get_label() for axes in figure.axes if axes.get_label()]


def children(page, kind):
    own = list(page._children.values())
    inner = [x for child in own for x in children(child, kind)]
    return [child for child in own if isinstance(child, kind)] + inner


def test_overview_shows_habitat_and_each_analysis_with_the_provisos(finished):
    demo = finished("demo")
    figure = demo.plot()
    assert titles(figure) == [
        "Habitat index, 2020",
        "Habitat index, 2025",
        "Land to protect, 2025",
        "When land was first lost, 2020 to 2025",
        "Corridors: lynx, 2025",
        "Lynx lynx, 2025",
    ]
    assert any("declared, not learned" in text.get_text() for text in figure.texts)
    figure.savefig(drawn := io.BytesIO())
    np.testing.assert_array_equal(Image.open(drawn), Image.open(demo.folder / "overview.png"))


def test_plot_is_true_to_its_legend_and_its_scale_bar(awkward):
    figure = awkward.plot("cover", period=2024)
    figure.savefig(drawn := io.BytesIO())
    image, axes, atlas = Image.open(drawn).convert("RGB"), figure.axes[0], Atlas(awkward)
    for cell, value in {(6, 6): 5, (6, 30): 95, (28, 32): 95, (40, 32): 5}.items():
        x, y = axes.transData.transform(awkward.grid.affine @ cell)
        expected = ImageColor.getrgb(atlas.legend(atlas.find("cover")).colour(value))
        assert image.getpixel((x, image.height - y)) == pytest.approx(expected, abs=3)
    (bar,) = figure.findobj(lambda artist: artist.get_gid() == "scale")
    (left, _), (right, _) = axes.transData.inverted().transform(bar.get_window_extent())
    assert right - left == pytest.approx(500)
    assert "500 m" in [text.get_text() for text in figure.texts]


@pytest.mark.filterwarnings("error:Glyph")
def test_dollar_signs_and_other_scripts_are_drawn_as_text(awkward):
    figure = awkward.plot("surface_3")
    assert titles(figure) == [f"{names.QUANTITY}, {year}" for year in (2020, 2024)]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_plot_reaches_change_and_scenarios_and_names_the_nearest_choice(awkward):
    assert titles(awkward.plot("significant", pair="2020_2024")) == [
        "Clear loss and gain, 2020 to 2024"
    ]
    assert titles(awkward.plot(scenario="road")) == ["Habitat index, scenario “road”"]
    with pytest.raises(cg.InputError, match=r"no layer 'habitats'\. Did you mean 'habitat'"):
        awkward.plot("habitats")
    with pytest.raises(cg.InputError, match=r"no period '2025'\. Did you mean '2024'"):
        awkward.explore(period=2025)
    with pytest.raises(cg.InputError, match="one of period, pair and scenario"):
        awkward.plot(period="2024", scenario="road")


def test_products_need_no_pyplot_and_ignore_the_users_style(awkward, tmp_path):
    script = (
        "import shutil, sys, matplotlib, conservai_geo as cg\n"
        "from conservai_geo.pipeline.products import write_products\n"
        "matplotlib.rcParams.update({'text.usetex': True, 'savefig.dpi': 20})\n"
        "write_products(cg.open_result(shutil.copytree(*sys.argv[1:])))\n"
        "assert 'matplotlib.pyplot' not in sys.modules and matplotlib.rcParams['text.usetex']"
    )
    subprocess.run([sys.executable, "-c", script, awkward.folder, tmp_path / "copy"], check=True)
    for name in ("overview.png", "report.html", "study.qgz"):
        assert (tmp_path / "copy" / name).read_bytes() == (awkward.folder / name).read_bytes()


def test_summary_gives_the_findings_as_text(awkward):
    summary = awkward._repr_html_()
    assert not re.search("<(script|img|i)\\b", summary)
    for text in (names.NAME, names.ZONE, "declared, not learned", "Left out of H: imagery"):
        assert text in html.unescape(summary)


def test_explore_keeps_names_as_text(awkward):
    page = awkward.explore("biodiversity")
    shapes = {layer.layer_name: layer.data["features"] for layer in children(page, folium.GeoJson)}
    zones = [feature["properties"]["zone"] for feature in shapes["Zones"]]
    assert html.unescape(zones[0]) == names.ZONE
    assert not set("<>`${}") & set("".join(zones))
    gate = next(f for f in shapes["Stations"] if "Gate" in f["properties"]["station"])
    known = awkward.stations.set_index(["period", "station"]).loc["2024", names.STATION]
    assert gate["geometry"]["coordinates"] == pytest.approx((known.longitude, known.latitude))

    source = awkward.explore("surface_3").get_root().render()
    assert "<em>" not in source and "u003cem" not in source
    for text in (names.QUANTITY, "declared, not learned"):
        assert text in html.unescape(source)
    assert [layer.show for layer in children(page, folium.FeatureGroup)] == [False, True]


@pytest.mark.parametrize(("crs", "west", "north"), [(3035, 5e6, 4.9e6), (32760, 815e3, 8.12e6)])
def test_explore_places_cells_on_a_turned_grid_and_across_180_degrees(tmp_path, crs, west, north):
    grid = GeoBox((20, 20), Affine(500, 0, west, 0, -500, north), f"EPSG:{crs}")
    cover = np.zeros((20, 20), np.float32)
    cover[2, 17] = 1
    path = write_raster(tmp_path / "cover.tif", cover, grid)
    study = cg.Study(
        area={"like": path}, periods=YEAR, features={"cover": {"path": path, "range": [0, 1]}}
    )
    page = cg.run(study, tmp_path / "out").explore()
    (overlay,) = children(page, folium.raster_layers.ImageOverlay)
    image = np.asarray(
        Image.open(io.BytesIO(base64.b64decode(overlay.url.split(",")[1]))).convert("RGBA")
    )
    rows, columns = np.nonzero((image[..., 3] > 0) & (image[..., 0] < 100))
    (south, left), (top, right) = overlay.bounds
    assert 0 < right - left < 1
    heights = np.arcsinh(np.tan(np.radians([top, south])))
    height = np.interp(rows.mean() + 0.5, [0, image.shape[0]], heights)
    longitude = np.interp(columns.mean() + 0.5, [0, image.shape[1]], [left, right])
    to_grid = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    found = to_grid.transform(longitude, np.degrees(np.arctan(np.sinh(height))))
    assert found == pytest.approx(grid.affine @ (17.5, 2.5), abs=25)
    ring = children(page, folium.GeoJson)[0].data["features"][0]["geometry"]["coordinates"][0]
    assert np.ptp(np.array(ring)[:, 0]) < 1
