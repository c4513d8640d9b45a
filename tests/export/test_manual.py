"""docs/outputs.md against real results."""

import re
import shutil

import numpy as np

from tests.studies import read
from tests.support import ROOT

MANUAL = (ROOT / "docs/outputs.md").read_text(encoding="utf-8")


def test_its_examples_run_and_recompute_h(finished, tmp_path, monkeypatch):
    recompute, notebook = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    demo = shutil.copytree(finished("demo").folder, tmp_path / "demo")
    monkeypatch.chdir(demo)
    exec(recompute, found := {})
    np.testing.assert_allclose(found["habitat"], read("layers/2025/habitat.tif"), atol=1e-6)
    monkeypatch.chdir(tmp_path)
    exec(notebook, {})
    assert {path.name for path in tmp_path.iterdir()} == {"demo", "corridor.png", "map.html"}


def test_it_names_every_layer_table_column_and_manifest_entry(finished, awkward):
    names = set()
    for result in (finished("demo"), awkward):
        layers = {*result.layers, *result.change, *result.scenarios, *result.history}
        layers -= {*result.manifest["terms"]}
        names |= {name for name in layers if not name.startswith(("contribution_", "surface_"))}
        names |= {*result.manifest, *result.manifest["tables"]}
        names |= {column for table in result.manifest["tables"] for column in result.table(table)}
    stand_ins = {r"^\w+ \w+(?= \((map|SD)\))": "<species>", "^lynx": "<animal>", " 1 ": " <n> "}
    for pattern, word in stand_ins.items():
        names = {re.sub(pattern, word, name) for name in names}
    assert {name for name in names if f"`{name}`" not in MANUAL} == {"geometry"}
