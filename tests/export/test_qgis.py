"""The project, as a real QGIS opens and draws it."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor

from conservai_geo.export.atlas import Atlas, paint
from tests.export import awkward as names
from tests.export.desktop import open_in_qgis
from tests.studies import read


@pytest.fixture(scope="module")
def opened(finished, awkward, tmp_path_factory):
    """Return a function that gives a result, its moved copy, and what QGIS makes of that."""
    seen = {}

    def probe(name):
        if name not in seen:
            result = awkward if name == "awkward" else finished(name)
            work = tmp_path_factory.mktemp("qgis")
            moved = work / "Réserve de l'été (2)" / "año nuevo"
            shutil.copytree(result.folder, moved, ignore=shutil.ignore_patterns(".*", "inputs"))
            seen[name] = result, moved, open_in_qgis(moved, work)
        return seen[name]

    return probe


def rasters(project, moved):
    own = (layer for layer in project["layers"] if "pixels" in layer)
    return {Path(layer["source"]).relative_to(moved).as_posix(): layer for layer in own}


def value_of(label):
    return float(label.strip("≤≥ ").replace("−", "-").replace(",", ""))


# Romania's grid has a coordinate system whose first axis is northing.
STUDIES = pytest.mark.parametrize("name", ["demo", "awkward", "romania"])


@STUDIES
def test_every_layer_is_valid_and_in_place_after_a_move(opened, name):
    result, moved, project = opened(name)
    assert project["crs"] == {"romania": "EPSG:3035"}.get(name, "EPSG:32633")
    assert set(rasters(project, moved)) == set(result.manifest["layers"])
    west, south, east, north = bounds = tuple(result.grid.boundingbox)
    for layer in project["layers"]:
        assert layer["valid"], layer["name"]
        assert layer["source"].startswith(str(moved))
        if "pixels" in layer:
            assert layer["same_crs"]
            assert layer["bounds"] == pytest.approx(bounds, abs=1e-3)
        elif "drawn" in layer:
            left, bottom, right, top = layer["bounds"]
            assert layer["same_crs"]
            assert left < east and right > west and bottom < north and top > south
            assert layer["drawn"], layer["name"]
        else:
            assert layer["features"]


@STUDIES
def test_every_cell_is_coloured_as_its_legend_says_and_as_in_the_report(opened, name):
    result, moved, project = opened(name)
    atlas = Atlas(result)
    layers = {layer.path: layer for layer in atlas.layers}
    for path, layer in rasters(project, moved).items():
        pixels = np.array(layer["pixels"])
        if layers[path].spec.is_picture:
            shown = np.asarray(atlas.image(layers[path], 10_000))[pixels[:, 0], pixels[:, 1]]
            np.testing.assert_allclose(pixels[:, 2:], shown * (shown[:, 3:] > 0), atol=1)
            continue
        values = read(moved / path)[pixels[:, 0], pixels[:, 1]]
        known = np.isfinite(values)
        assert (pixels[:, 5] == 255 * known).all(), path

        legend = atlas.legend(layers[path])
        labels, colours = zip(*layer["legend"], strict=True)
        stops = legend.values if legend.classes else list(map(value_of, labels))
        channels = np.transpose([ImageColor.getrgb(colour) for colour in colours])
        by_legend = np.transpose([np.interp(values[known], stops, own) for own in channels])
        in_report = np.asarray(paint(values[None], legend).convert("RGB"))[0]
        np.testing.assert_allclose(pixels[known, 2:5], by_legend, atol=1.5, err_msg=path)
        np.testing.assert_allclose(pixels[known, 2:5], in_report[known], atol=4, err_msg=path)


@STUDIES
def test_raster_opened_alone_has_the_same_legend_and_states_the_weights(opened, name):
    result, moved, project = opened(name)
    assert result.manifest["weights"] in project["abstract"]
    for layer in rasters(project, moved).values():
        assert layer["legend_when_opened_alone"] == layer["legend"]
        assert result.manifest["weights"] in layer["abstract"]
        assert result.manifest["weights"] in layer["note_when_opened_alone"]


def test_project_opens_on_the_latest_habitat_under_styled_shapes(opened):
    result, _, project = opened("awkward")
    visible = {layer["name"]: layer for layer in project["layers"] if layer["visible"]}
    assert list(visible) == [
        "Stations, 2024",
        "Pinch points, 2024",
        "Core areas",
        "Zones",
        "Study area",
        "Patches of change, 2020 to 2024",
        "Habitat index, 2024",
        "No data / Core area or no data",
    ]
    assert visible["Habitat index, 2024"]["groups"] == [
        "Habitat index (weights declared, not learned)"
    ]
    assert visible["Stations, 2024"]["features"] == sum(result.stations["period"] == "2024")
    assert visible["Zones"]["label"] == "zone"
    assert "#e0218a" in visible["Pinch points, 2024"]["drawn"]
    for name in ("Stations, 2024", "Patches of change, 2020 to 2024"):
        drawn = np.array([ImageColor.getrgb(colour) for colour in visible[name]["drawn"]])
        assert len(visible[name]["legend"]) == 2
        for _, colour in visible[name]["legend"]:
            assert abs(drawn - ImageColor.getrgb(colour)).max(axis=1).min() <= 2


@STUDIES
def test_each_theme_shows_one_map_with_the_shapes_that_the_report_draws_on_it(opened, name):
    result, moved, project = opened(name)
    atlas, themes = Atlas(result), project["themes"]
    all_rasters = {layer["name"] for layer in rasters(project, moved).values()}
    still = {x.label: x for x in atlas.layers if x.label in themes}
    assert {atlas.find("habitat").label, atlas.find("connectivity").label} <= set(still)
    assert len(themes) < 0.6 * len(all_rasters)
    for label, layer in still.items():
        shown = set(themes[label]["layers"])
        assert shown & all_rasters == {label}
        titles = {overlay.spec.title for overlay in atlas.overlays(layer)}
        assert all(any(own.startswith(title) for own in shown) for title in titles), label


@STUDIES
def test_time_slider_steps_through_the_periods_one_at_a_time(opened, name):
    result, _, project = opened(name)
    periods = list(result.manifest["periods"])
    sliding = {k: v for k, v in project["themes"].items() if k.startswith("Time slider: ")}
    assert "Time slider: Habitat index" in sliding
    assert ("Time slider: True colour" in sliding) == (name != "awkward")
    for theme, seen in sliding.items():
        for period, frame in zip(periods, seen["frames"], strict=True):
            assert f"{theme.removeprefix('Time slider: ')}, {period}" in frame
            assert {x[-4:] for x in frame if x[-4:] in periods} == {period}


@STUDIES
def test_print_layout_is_whole_and_true_to_scale(opened, name):
    result, moved, project = opened(name)
    layout, atlas = project["layout"], Atlas(result)
    assert layout["title"] == result.manifest["name"]
    assert layout["linked"] == [True] * 3 and layout["grid_crs"] == "EPSG:4326"
    assert "0 is poor, 1 is good" in layout["legend"][atlas.find("habitat").label]
    page = Image.open(moved.parents[1] / "layout.png").convert("RGB")
    assert page.size == (5 * 297, 5 * 210)
    for item in ("Title", "Legend", "Scale bar", "North arrow", "Credits"):
        left, top, right, bottom = box = layout["boxes"][item]
        assert 0 < left < right < 297 and 0 < top < bottom < 210, item
        assert np.asarray(page.crop([5 * side for side in box])).min() < 80, item
    pixels = np.asarray(page)
    for coordinates in (pixels[5 * 26 : 5 * 29, 80:1080], pixels[155:915, 5 * 11 : 5 * 14]):
        assert coordinates.min() < 120

    west, south, east, north = layout["extent"]
    metres_per_pixel = (east - west) / (5 * 200)
    bar = np.flatnonzero((pixels[5 * 195 : 5 * 201, 5 * 26 : 5 * 99].max(axis=2) < 90).sum(0) > 5)
    assert np.ptp(bar) * metres_per_pixel == pytest.approx(layout["bar_metres"], rel=0.02)
    left, bottom, right, top = atlas.bounds
    assert west < left and east > right and south < bottom and north > top


def test_names_stay_text(opened):
    _, _, project = opened("awkward")
    assert project["title"] == names.NAME
    listed = {layer["name"]: layer for layer in project["layers"]}
    assert f"Density of {names.SPECIES}, 2024" in listed
    assert listed[f"Land changed, scenario “{names.SCENARIO}”"]["features"] == 1


def test_no_output_holds_a_path_of_this_machine(awkward):
    with zipfile.ZipFile(awkward.folder / "study.qgz") as archive:
        contents = [archive.read(name) for name in archive.namelist()]
    products = [
        *awkward.folder.rglob("*.qml"),
        *map(awkward.folder.joinpath, ("report.html", "overview.png")),
    ]
    for content in [*contents, *map(Path.read_bytes, products)]:
        assert awkward.folder.parent.name.encode() not in content
