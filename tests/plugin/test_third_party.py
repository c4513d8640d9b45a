"""Plugins from another package, really installed with pip."""

import numpy as np
import pytest

import conservai_geo as cg
from tests.plugin.packages import pip_installed
from tests.studies import assert_recomputable, digests, write_raster
from tests.support import assert_refused, conservai

ENTRIES = {"owls": "Owls", "hungry": "Hungry", "future": "Future", "survey": "Owls"}
ENTRIES["broken"] = "owls.broken:Broken"
MODULE = """
import typer
from conservai_geo.plugin import Indicator, Options, Plugin

class OwlOptions(Options):
    share: float

class Owls(Plugin):
    '''Owl occupancy from cover.'''
    name, contract, options = "owls", 1, OwlOptions

    def run(self, options, context):
        values = context.features["cover"] / 100 * (1 / (1 / options.share))
        return Indicator(values=values, sd=values / 9, quantity="Owls", units="share", range=(0, 1))

    def commands(self):
        app = typer.Typer()
        app.command("hoot")(lambda: print("hoot"))
        return app

class Hungry(Owls):
    name, requires, install = "hungry", ("no_such_mice",), "pip install owls[mice]"

class Future(Owls):
    name, contract = "future", 99
"""
STUDY = """
[area]
like = "cover.tif"
[periods]
2024 = [2024-01-01, 2024-12-31]
[features.cover]
path = "cover.tif"
range = [0, 100]
[[biodiversity.sources]]
"""
COVER = np.tile(np.linspace(0, 100, 20, dtype=np.float32), (20, 1))


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    broken = "raise SystemExit('no licence')"
    return pip_installed(tmp_path_factory.mktemp("owls"), "owls", ENTRIES, MODULE, broken=broken)


def run(folder, env, source):
    write_raster(folder / "cover.tif", COVER)
    (folder / "study.toml").write_text(STUDY + source)
    return conservai("run", "study.toml", "--out", "out", cwd=folder, env=env)


def test_plugin_gives_b_and_its_crash_harms_nothing(tmp_path, env):
    process = run(tmp_path, env, 'plugin = "owls"\nshare = 0.5')
    assert process.returncode == 0, process.stderr
    result = cg.open_result(tmp_path / "out")
    np.testing.assert_allclose(result.layers["biodiversity"][0], COVER / 200, atol=1e-6)
    assert result.manifest["plugins"][0]["version"] == "1.2"
    assert_recomputable(result.folder)

    before = digests(result.folder)
    crashed = run(tmp_path, env, 'plugin = "owls"\nshare = 0')
    assert crashed.returncode == 1
    assert "The plugin 'owls' failed (ZeroDivisionError" in crashed.stderr
    assert "Traceback" not in crashed.stderr
    assert digests(result.folder) == before


def test_unusable_plugins_are_listed_with_their_fix_beside_the_good(env):
    process = conservai("plugins", env=env)
    assert process.returncode == 0
    for words in (
        "owls (owls 1.2): ready\n    Owl occupancy from cover.\n    share (required)",
        "broken (owls 1.2): unusable: loading it failed (SystemExit: no licence)",
        "Run `pip install owls[mice]`",
        "needs contract 99",
        "survey (owls 1.2): unusable: conservai-geo has a plugin of the same name",
        f"survey (conservai-geo {cg.__version__}): ready",
    ):
        assert words in process.stdout


def test_study_that_names_a_broken_plugin_or_a_wrong_option_is_refused(tmp_path, env):
    sources = 'plugin = "broken"\n[[biodiversity.sources]]\nplugin = "owls"\nshar = 1'
    assert_refused(run(tmp_path, env, sources), "pip uninstall owls", "Did you mean 'share'")


def test_plugin_adds_commands(env):
    assert conservai("owls", "hoot", env=env).stdout == "hoot\n"
    assert "owls" in conservai("--help", env=env).stdout
    assert_refused(conservai("hungry", "hoot", env=env), "pip install owls[mice]")


def test_help_and_listing_import_nothing_heavy():
    for command in ("--help", "plugins"):
        imported = conservai(command, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
        assert "typer" in modules
        assert not modules & {"numpy", "pandas", "torch", "pymc", "flwr"}


def test_a_mistake_in_a_study_file_is_shown_before_the_heavy_libraries_load(tmp_path):
    (tmp_path / "study.toml").write_text("are = 1")
    process = conservai("check", "study.toml", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "Did you mean 'area'" in process.stderr and "pydantic" in modules
    assert not modules & {"pandas", "xarray", "rasterio", "matplotlib"}
