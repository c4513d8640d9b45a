"""The notebooks in examples/, run by a real kernel."""

import os
import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import ROOT

# What each notebook must come to show, as patterns, and how many figures it draws.
EXPECTED = {
    "1-study": (
        [r"<progress value", r"ha are good habitat", r"declared, not learned", r"<iframe"],
        3,
    ),
    "2-connectivity": ([r"West wood", r"between the woods by [1-9]\d%"], 2),
    "4-plan": ([r"Land to protect", r"Targets met</th><td[^>]*>\d of 3", r"<iframe"], 3),
    "3-plugin": ([r"Occupancy runs from 0\.08 to 0\.86"], 1),
}


def test_every_notebook_is_run():
    assert {path.stem for path in (ROOT / "examples").glob("*.ipynb")} == set(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
def test_notebook_is_stored_clean_and_runs(name, tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "examples" / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    for variable in ("CONSERVAI_PROGRESS", "MPLBACKEND"):
        monkeypatch.delenv(variable)
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, os.fspath(tmp_path / "jupyter"))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, tmp_path / "executed.ipynb")

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    warned = "".join(output.text for output in outputs if output.get("name") == "stderr")
    # Only a public copy warns, of what it leaves out. Python adds the notebook's own line.
    lines = [line for line in warned.splitlines() if not line.startswith("  public = cg.publish(")]
    omitted = [re.sub(r".*DataWarning: (.*) are left out of this copy.*", r"\1", x) for x in lines]
    assert omitted == (["Corridors", "Priority sites"] if name == "1-study" else [])
    shown = [output.get("data", {"text/plain": output.get("text")}) for output in outputs]
    text = "\n".join(own.get("text/html") or own["text/plain"] for own in shown)
    patterns, figures = EXPECTED[name]
    for pattern in patterns:
        assert re.search(pattern, text), pattern
    assert sum("image/png" in own for own in shown) == figures
