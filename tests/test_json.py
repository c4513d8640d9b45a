"""`check --json` and `run --json`."""

import json

import numpy as np

import conservai_geo as cg
from tests.studies import write_raster
from tests.support import conservai

STUDY = """
name = "Kočevje"
area.like = "cover.tif"
features.cover = {path = "cover.tif", range = [0, 100]}
change.min_views = 2
"""


def answer(folder, study, *command):
    write_raster(folder / "cover.tif", np.full((4, 6), 50.0))
    (folder / "study.toml").write_text(study, "utf-8")
    process = conservai(*command, "study.toml", "--json", cwd=folder)
    return process.returncode, json.loads(process.stdout)


def test_check_gives_the_estimate_and_its_warnings(tmp_path):
    status, found = answer(tmp_path, STUDY, "check")
    assert (status, found["format"], found["ok"], found["problems"]) == (0, 1, True, [])
    assert (found["shape"], found["resolution_m"], found["scenes"]) == ([4, 6], 30, 0)
    assert any("[change] has no effect" in warning for warning in found["warnings"])


def test_run_lists_what_it_wrote(tmp_path):
    status, found = answer(tmp_path, STUDY, "run")
    assert (status, found["ok"], found["name"]) == (0, True, "Kočevje")
    result = cg.open_result(found["folder"])
    assert found["warnings"] == result.manifest["warnings"] != []
    assert "report.html" in found["files"]
    assert all((result.folder / name).is_file() for name in found["files"])
    assert any("mean H 0.500" in line for line in found["summary"])


def test_bad_input_is_json_too_with_a_line_for_each_problem(tmp_path):
    for command in ("check", "run"):
        status, found = answer(tmp_path, STUDY + "sed = 1\noutput.zar = true", command)
        assert (status, found["ok"], len(found["problems"])) == (2, False, 2)
