"""The examples in the README and the manual, run as they are printed."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from odc.geo.geobox import GeoBox

import conservai_geo as cg
from conservai_geo.plugin.testing import check_plugin
from tests.imagery.scenes import FOREST_NDVI, make_item
from tests.imagery.servers import serve
from tests.studies import write_raster
from tests.support import ROOT, conservai


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


def follow(page, folder, env=None):
    """Do what a page says, in order. Return the commands that were run."""
    commands = []
    for language, text in blocks(page):
        if language == "toml":
            with (folder / "study.toml").open("a", encoding="utf-8") as study:
                study.write(text)
        elif language == "python":
            command = [sys.executable, "-c", text]
            subprocess.run(command, cwd=folder, env=os.environ | (env or {}), check=True)
        for line in text.splitlines() if language == "sh" else ():
            program, command, *arguments = shlex.split(line, comments=True)
            if program == "conservai" and command != "demo":
                process = conservai(command, *arguments, cwd=folder, env=env)
                assert process.returncode == 0, process.stderr
                commands.append(command)
    return commands


def test_readme_study_runs_against_an_earth_search_on_loopback(tmp_path):
    grid = GeoBox.from_bbox((497_000, 5_054_000, 508_000, 5_064_000), 32633, resolution=20)
    items = [
        make_item(tmp_path / "served", f"S2A_33TWL_{year}0715_0_L2A", f"{year}-07-15", grid)
        for year in (2020, 2024)
    ]
    with serve(tmp_path / "served") as provider:
        provider.publish(items)
        env = provider.mirror("earth-search", tmp_path / "profiles")
        assert follow("README.md", tmp_path, env) == ["check", "run"]

        provider_requests = len(provider.requests(r"\.tif"))
        with (tmp_path / "study.toml").open("a") as study:
            study.write("[weights]\nndvi = 1\n")
        assert conservai("run", "study.toml", cwd=tmp_path, env=env).returncode == 0
        assert len(provider.requests(r"\.tif")) == provider_requests > 0
    layers = cg.open_result(tmp_path / "results").layers
    np.testing.assert_allclose(layers["ndvi"], FOREST_NDVI, atol=1e-6)
    np.testing.assert_allclose(layers["habitat"], 1)


def test_tutorial_runs_from_start_to_end(finished, tmp_path):
    shutil.copytree(finished("demo").folder / "inputs", tmp_path / "demo/inputs")
    assert follow("docs/tutorial.md", tmp_path) == ["check", "survey", "run", "publish"]
    public = cg.open_result(tmp_path / "public").manifest
    assert public["weights"].startswith("learned")
    assert list(public["scenarios"]) == ["corridor"]
    result = cg.open_result(tmp_path / "results")
    assert {"species_skill", "links", "crossings", "priority_sites"} <= {*result.manifest["tables"]}
    assert result.manifest["history"]["loss_hectares"] > 25


def test_api_example_reweighs_the_demo(finished, tmp_path, monkeypatch):
    shutil.copytree(finished("demo").folder, tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("docs/api.md")[0][1], names)
    ndvi, connectivity = names["layers"]["ndvi"], names["layers"]["connectivity"]
    expected = 0.25 * ((ndvi - 0.2) / 0.6).clip(0, 1) + 0.75 * connectivity
    np.testing.assert_allclose(names["habitat"], expected, atol=1e-6)
    assert (names["change"].layers["significant"] < 0).any()
    exec(blocks("docs/api.md")[1][1], names)
    assert names["woods"].manifest["study"]["area"]["boundary"]["path"].endswith("(GeoDataFrame)")


def test_example_plugin_keeps_the_contract(tmp_path):
    module = {}
    exec(blocks("docs/plugins.md")[0][1], module)
    path = write_raster(tmp_path / "owls.tif", np.full((50, 50), 0.4, np.float32))
    (owls,) = check_plugin(module["Owls"], {"path": path})
    assert float(owls.values.mean()) == pytest.approx(0.4)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *(ROOT / "docs").glob("*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
