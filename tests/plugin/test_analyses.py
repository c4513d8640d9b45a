"""Analyses from another package, really installed with pip. The first is the manual's example."""

import json
import os

import jsonschema
import numpy as np
import pandas as pd
import pytest

import conservai_geo as cg
from conservai_geo.plugin import Analysis, Findings, Layer, Table
from conservai_geo.plugin.testing import check_analysis, check_plugin
from tests.export.desktop import open_in_qgis
from tests.plugin.packages import pip_installed
from tests.studies import digests, write_raster
from tests.support import assert_refused, conservai
from tests.test_manual import blocks

EXAMPLE = next(text for _, text in blocks("docs/plugins.md") if "class Refuges" in text)
DENS = """
from pathlib import Path
import geopandas as gpd
import numpy as np

class DenOptions(Options):
    notes: Path
    share: float = 1

class Dens(Analysis):
    name, contract, title, options = "dens", 2, "Dens <i>", DenOptions

    def outputs(self, options):
        score = Layer("dens_score", "Score", "%", range=(0, 100))
        return [score, Table("dens", "Dens", label="den")]

    def run(self, options, context):
        print("chatter")
        middle = gpd.GeoSeries([context.grid.geographic_extent.centroid.geom], crs=4326)
        dens = gpd.GeoDataFrame({"den": [options.notes.read_text()]}, geometry=middle)
        dens = dens.assign(again=middle, age=np.timedelta64(3, "D")).set_axis(["Badger"])
        score = context.layers["cover"].coarsen(x=2, y=2).mean() * (1 / options.share)
        seen = f"It saw {len(context.tables['hectares'])} rows and {len(context.change)} changes."
        found = {"layers": {"dens_score": score}, "tables": {"dens": dens}}
        return Findings(**found, text=seen, limits="Few.")
"""
STUDY = """
area.like = "2024.tif"
periods = {2020 = [2020-01-01, 2020-12-31], 2024 = [2024-01-01, 2024-12-31]}
features.cover = {path = {2020 = "2020.tif", 2024 = "2024.tif"}, range = [0, 100]}
"""
BOTH = '[analyses.refuges]\nmin_habitat = 0.5\n[analyses.dens]\nnotes = "notes.txt"\n'
BEFORE = np.tile(np.float32([10] * 10 + [90] * 10), (20, 1))
AFTER = np.where(np.arange(20)[:, None] < 10, 10, BEFORE).astype("f4")


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    entries = {"refuges": "Refuges", "dens": "Dens"}
    return pip_installed(tmp_path_factory.mktemp("wild"), "wild", entries, EXAMPLE + DENS)


def command(folder, env, sections, *arguments):
    for year, cover in {2020: BEFORE, 2024: AFTER}.items():
        write_raster(folder / f"{year}.tif", cover)
    (folder / "notes.txt").write_text("<b>Old oak")
    (folder / "study.toml").write_text(STUDY + sections)
    return conservai(*arguments, "study.toml", cwd=folder, env=env)


@pytest.fixture(scope="module")
def ran(tmp_path_factory, env):
    process = command(folder := tmp_path_factory.mktemp("study"), env, BOTH, "run", "--json")
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout), cg.open_result(folder / "results")


def report_of(result):
    return (result.folder / "report.html").read_text("utf-8")


def test_it_adds_a_section_a_layer_a_table_and_its_part_of_the_report(ran):
    printed, result = ran  # opened here, where the plugin is not installed
    np.testing.assert_array_equal(result.layers["refuges"].sel(period="2024"), AFTER > 50)
    assert result.table("refuges_hectares").to_dict("list") == {
        "period": ["2020", "2024"],
        "hectares": pytest.approx([18, 9]),
    }
    assert "Lasting refuges: 9 ha were good habitat in every period." in printed["summary"]
    for text in (
        "Lasting refuges</h2>",
        "Map: Lasting refuges, 2024",
        "Good habitat in each period",
        "an H of 0.5 or more",
        "wild 1.2",
        "Few.",
    ):
        assert text in report_of(result)
    assert "9 ha were good habitat" in result._repr_html_()
    assert result.manifest["study"]["analyses"]["refuges"] == {"min_habitat": 0.5}
    assert result.plot("refuges").axes[0].images
    assert "Lasting refuges, 2024" in result.explore().get_root().render()


def test_shapes_other_grids_files_and_awkward_text(ran):
    _, result = ran
    assert result.layers["dens_score"].values[:, 0, -1].tolist() == [90, 10]
    assert result.table("dens").geometry[0].distance(result.grid.extent.centroid.geom) < 1
    assert result.table("dens")["index"].tolist() == ["Badger"]
    assert "notes.txt" in result.manifest["inputs"]
    page = report_of(result)
    assert "&lt;b&gt;Old oak" in page and "<b>Old" not in page and "Dens <i>" not in page
    assert f"It saw {len(result.table('hectares'))} rows and {len(result.change)} changes." in page


def test_qgis_shows_it_styled_in_its_own_group(ran, tmp_path):
    layers = {layer["name"]: layer for layer in open_in_qgis(ran[1].folder, tmp_path)["layers"]}
    assert layers["Lasting refuges, 2024"]["groups"][0] == "Lasting refuges"
    assert [name for name, _ in layers["Lasting refuges, 2024"]["legend"]] == [
        "Other land",
        "Refuge",
    ]
    assert "Dens" in layers


def test_a_public_copy_holds_none_of_it(ran, tmp_path):
    public = cg.publish(ran[1], tmp_path)
    assert "refuge" not in f"{public.manifest} {report_of(public)}".lower()
    assert "dens_score" not in public.layers and "dens" not in public.manifest["tables"]
    assert "Old oak" not in report_of(public)


def test_its_crash_is_named_and_harms_nothing(ran, env):
    folder = ran[1].folder
    before = digests(folder)
    process = command(folder.parent, env, BOTH + "share = 0", "run")
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert "The plugin 'dens' failed (ZeroDivisionError" in process.stderr
    assert digests(folder) == before


def test_check_lists_every_mistake_in_its_sections(tmp_path, env):
    sections = (
        "features.refuges.path = '2024.tif'\n[analyses.refuges]\n[analyses.dens]\nnote = 'a'\n"
        "[analyses.survey]\n[analyses.refugees]\n[[biodiversity.sources]]\nplugin = 'dens'\n"
    )
    assert_refused(
        command(tmp_path, env, sections, "check"),
        "[analyses.refuges]: its output 'refuges' has the name of another",
        "[analyses.dens] note: unknown key. Did you mean 'notes'?",
        "'survey' belongs under [[biodiversity.sources]]",
        "Did you mean 'refuges'?",
        "'dens' belongs under [analyses.dens]",
    )
    assert_refused(command(tmp_path, env, "[refuges]", "check"), "Write [analyses.refuges]")


def test_it_is_listed_and_its_keys_join_the_schema(env):
    assert (
        "min_habitat (default 0.8)\n    Use it under [analyses.refuges]"
        in conservai("plugins", env=env).stdout
    )
    schema = jsonschema.Draft7Validator(json.loads(conservai("schema", env=env).stdout))
    study = {"area": {"like": "a.tif"}}
    assert schema.is_valid(study | {"analyses": {"refuges": {"min_habitat": 0.5}}})
    assert not schema.is_valid(study | {"analyses": {"refuges": {"min_habitats": 0.5}}})


def test_the_kit_runs_it_on_a_synthetic_study_or_on_a_result(ran, env, monkeypatch):
    monkeypatch.syspath_prepend(os.fspath(env["PYTHONPATH"]))
    found = check_analysis("refuges", {"min_habitat": 0.5})
    assert found.layers["refuges"].sum() == 15 * 15
    assert check_analysis("refuges", result=ran[1]).headline.startswith("9 ha")
    with pytest.raises(AssertionError, match="an Analysis with check_analysis"):
        check_plugin("refuges")


USUAL = Layer("own", "A"), Table("own", "T")


def analysis(run, outputs=USUAL, **members):
    members = {"name": "own", "contract": 2, "title": "Own", **members}
    members |= {
        "outputs": lambda self, options: outputs,
        "run": lambda s, o, c: run(c.layers["ndvi"]),
    }
    return type("Own", (Analysis,), members)


def layer(make):
    return lambda ndvi: Findings(layers={"own": make(ndvi)})


@pytest.mark.parametrize(
    ("faulty", "words"),
    [
        (analysis(lambda ndvi: ndvi), "returned a DataArray, not Findings"),
        (analysis(lambda ndvi: Findings(layers={"b": ndvi})), "declares no Layer 'b'"),
        (analysis(layer(lambda ndvi: ndvi.values)), "not a DataArray"),
        (analysis(layer(lambda ndvi: ndvi.expand_dims(z=2))), r"must be \(period, y, x\)"),
        (analysis(layer(lambda ndvi: ndvi.assign_coords(period=[1, 2020]))), "the period '1'"),
        (analysis(layer(lambda ndvi: ndvi * np.nan)), "has no data"),
        (analysis(layer(lambda ndvi: ndvi * np.random.default_rng().random())), "two runs"),
        (
            analysis(layer(abs), [Layer("own", "A", classes={0: "", 1: ""})]),
            "0.2, which is no class",
        ),
        (analysis(layer(abs), [Layer("own", "A", range=(1, 1))]), "two different numbers"),
        (analysis(layer(abs), [Layer("stations", "A")]), "cannot name an output"),
        (analysis(layer(abs), [Layer("own", "A")] * 2), "twice"),
        (analysis(lambda _: Findings(tables={"own": pd.DataFrame({"fid": [1]})})), "named fid"),
        (analysis(lambda _: Findings(headline=3)), "headline is not text"),
        (analysis(layer(abs), contract=1), "needs `contract = 2`"),
        (analysis(layer(abs), contract=3), "the newest is 2"),
        (analysis(layer(abs), title=None), "no `title`"),
    ],
)
def test_the_kit_says_how_an_analysis_breaks_the_contract(faulty, words):
    with pytest.raises(AssertionError, match=words):
        check_analysis(faulty)
