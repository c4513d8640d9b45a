"""A new analysis needs one file. This one marks the better half of the scale as refuges."""

import re

import geopandas as gpd
import numpy as np
import pytest
from PIL import ImageColor

import conservai_geo as cg
from conservai_geo.export.report.blocks import Finding, Maps, Section
from conservai_geo.pipeline import steps
from conservai_geo.pipeline.step import Cost, Step
from conservai_geo.store.declarations import Classes, LayerSpec, Mark, TableSpec
from tests.export.desktop import open_in_qgis
from tests.studies import cover_study, write_raster
from tests.support import ROOT

COLOURS = "#eeeeee", "#7a0177"
DEN = Mark("Den sites", "#000000", 5, dot_fill="#00c8ff")


def refuge_step(**sharing):
    def outputs(manifest):
        style = Classes((0, 1), COLOURS, ("Other land", "Refuge"))
        about = {"group": "Refuges", "overlays": ("dens",)}
        yield LayerSpec("refuge", "Refuges", "1 or 0", style, **about, **sharing)
        yield TableSpec("dens", "Dens", {"": DEN}, label="den", popup=("den",), **sharing)

    def run(run, threshold):
        for period, layers in run.layers.items():
            run.add_layers(period, {"refuge": layers["habitat"] > threshold})
            middle = run.area.boundary.centroid
            run.add_rows(
                "dens", gpd.GeoDataFrame({"den": ["Old oak"]}, geometry=middle), period=period
            )
        run.record(refuges={"threshold": threshold})

    def report(atlas):
        yield Finding("", f"There is a den at {atlas.rows('dens')['den'].iloc[0]}.")
        yield Section("refuges", "Where to hide", [Maps([atlas.find("refuge")], 1)])

    return Step(outputs, lambda plan: 0.5, run, lambda plan, _: Cost(seconds=3600), report)


def run_with(step, folder):
    """Return the estimate, the result and its public copy."""
    study = cg.Study(**cover_study(folder, np.tile([10.0] * 10 + [90.0] * 10, (20, 1))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(steps, "STEPS", (*steps.STEPS, step))
        result = cg.run(study, folder / "out")
        return cg.check(study), result, cg.publish(result, folder / "public")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return run_with(refuge_step(), tmp_path_factory.mktemp("refuges"))


def report_of(result):
    return (result.folder / "report.html").read_text("utf-8")


def test_its_outputs_are_stored_costed_and_reported(made):
    estimate, result, _ = made
    assert estimate.seconds > 3600
    assert result.layers["refuge"].values[0, 0].tolist() == [0] * 10 + [1] * 10
    assert result.table("dens")["period"].tolist() == ["2024"]
    for text in (
        "Where to hide",
        "a den at Old oak",
        "Map: Refuges, 2024",
        COLOURS[1],
        DEN.dot_fill,
    ):
        assert text in report_of(result)


def test_plot_and_explore_style_it_from_the_manifest_alone(made):
    result = cg.open_result(made[1].folder)
    figure = result.plot("refuge")
    (image,) = figure.axes[0].images
    assert [tuple(image.get_array()[0, x, :3]) for x in (0, -1)] == [
        *map(ImageColor.getrgb, COLOURS)
    ]
    assert "Den sites" in [text.get_text() for text in figure.legends[0].get_texts()]
    assert "Old oak" in result.explore("refuge").get_root().render()


def test_qgis_shows_it_styled_in_its_own_group(made, tmp_path):
    project = open_in_qgis(made[1].folder, tmp_path)
    layers = {layer["name"]: layer for layer in project["layers"]}
    assert layers["Refuges, 2024"]["groups"] == ["Refuges"]
    assert layers["Refuges, 2024"]["legend"] == [["Other land", COLOURS[0]], ["Refuge", COLOURS[1]]]
    assert DEN.dot_fill in layers["Dens, 2024"]["drawn"]


def test_public_copy_withholds_it(made, tmp_path):
    for public in (made[2], cg.publish(made[1], tmp_path)):  # with its step installed, and without
        assert "habitat" in public.layers
        text = f"{public.manifest} {report_of(public)}".lower()
        assert "refuge" not in text and "old oak" not in text
        assert "dens" not in public.manifest["tables"]


def test_public_copy_takes_what_is_declared_safe(tmp_path):
    _, result, public = run_with(refuge_step(sharing="copy"), tmp_path)
    assert public.layers["refuge"].equals(result.layers["refuge"])
    assert "a den at Old oak" in report_of(public)
    assert "refuges" not in public.manifest


@pytest.mark.parametrize("name", ["Refuge", "habitat_sd", "contribution_cover", "clear_count"])
def test_feature_cannot_take_a_declared_name(tmp_path, monkeypatch, name):
    monkeypatch.setattr(steps, "STEPS", (*steps.STEPS, refuge_step()))
    study = cover_study(tmp_path, np.ones((5, 5)))
    study["features"][name] = {
        "path": write_raster(tmp_path / "own.tif", np.ones((5, 5))),
        "range": [0, 1],
    }
    with pytest.raises(cg.InputError, match=f"features.{name}.: a built-in layer has that name"):
        cg.check(cg.Study(**study))


def test_the_manuals_example_is_a_whole_step(tmp_path):
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], module := {})
    _, result, public = run_with(module["STEP"], tmp_path)
    assert result.table("shortfall")["mean"].tolist() == pytest.approx([(0.8 - 0.1) / 2])
    assert "Map: Shortfall of H, 2024" in report_of(result)
    assert "hortfall" not in report_of(public)
