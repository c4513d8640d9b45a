"""Damaged project files are refused plainly, or else give finite results."""

from pathlib import Path

import numpy as np
import pytest

from conservai_geo.connectivity import run_circuitscape, run_omniscape
from conservai_geo.tables.classes import read_class_table
from tests.fuzzing import assert_survives_damage

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

HEADER = "ncols 4\nnrows 3\nxllcorner 0\nyllcorner 0\ncellsize 1\nNODATA_value -9999\n"
MAPS = "write_cur_maps = True\nwrite_volt_maps = True\n"
FILES = {
    "habitat.asc": HEADER + "1 2 3 4\n5 -9999 7 8\n1 1 2.5 1\n",
    "regions.asc": HEADER + "0 0 7 7\n0 0 0 0\n8 0 0 8\n",
    "points.txt": "id x y\n1 0.5 2.5\n2 3.5 0.5\n2 2.5 0.5\n3 3.5 2.5\n",
    "pairs.txt": "mode include\n1 2\n1 3\n",
    "matrix.txt": "min 1\nmax 5\n0 1 2 3\n1 0 2 9\n2 2 0 3\n3 9 3 0\n",
    "values.txt": "1 2\n2 0.5\n3 4\n",
    "sources.txt": "1 0.5 2.5\n-0.5 1.5 0.5\n",
    "grounds.txt": "0 3.5 0.5\n2 3.5 2.5\n",
    "edges.txt": "1 2 1\n2 3 2\n3 4 0.5\n4 1 3\n4 5 1\n",
    "nodes.txt": "1\n3\n5\n",
    "node_grounds.txt": "4 1\n5 0\n",
    "pairwise": f"scenario = pairwise\nhabitat_file = habitat.asc\npoint_file = points.txt\n{MAPS}"
    "use_polygons = True\npolygon_file = regions.asc\nmax_parallel = 1\n"
    "use_included_pairs = True\nincluded_pairs_file = pairs.txt\n",
    "star": f"scenario = all-to-one\nhabitat_file = habitat.asc\npoint_file = points.txt\n{MAPS}"
    "use_variable_source_strengths = True\nvariable_source_file = values.txt\n"
    "use_included_pairs = True\nincluded_pairs_file = matrix.txt\n",
    "advanced": f"scenario = advanced\nhabitat_file = habitat.asc\n{MAPS}"
    "source_file = sources.txt\nground_file = grounds.txt\n"
    "use_reclass_table = True\nreclass_file = values.txt\n",
    "network": f"data_type = network\nscenario = pairwise\nhabitat_file = edges.txt\n{MAPS}"
    "point_file = nodes.txt\n",
    "leaky": f"data_type = network\nscenario = advanced\nhabitat_file = edges.txt\n{MAPS}"
    "source_file = values.txt\nground_file = node_grounds.txt\n",
    "windows": "[Options]\nresistance_file = habitat.asc\nsource_file = regions.asc\nradius = 2\n"
    "block_size = 1\nbuffer = 1\nconditional = true\ncondition1_file = habitat.asc\n"
    "condition1_lower = -3\ncondition1_upper = 3\ncalc_normalized_current = true\n",
}
DAMAGED = {
    "pairwise": ["pairwise", "habitat.asc", "regions.asc", "points.txt", "pairs.txt"],
    "star": ["points.txt", "matrix.txt", "values.txt"],
    "advanced": ["sources.txt", "grounds.txt", "values.txt"],
    "network": ["edges.txt", "nodes.txt"],
    "leaky": ["edges.txt", "values.txt", "node_grounds.txt"],
    "windows": ["windows", "habitat.asc", "regions.asc"],
}


@pytest.mark.parametrize(("job", "name"), [(j, n) for j in DAMAGED for n in DAMAGED[j]])
def test_project_survives_damage(job, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for each, text in FILES.items():
        Path(each).write_text(text)
    # Kept from damage, so that nothing is written outside this test's folder.
    outputs = b"\noutput_file = a.out\nproject_name = p\nwrite_as_tif = false\n"

    def run():
        Path("job.ini").write_bytes(Path(job).read_bytes() + outputs)
        for path in (run_omniscape if job == "windows" else run_circuitscape)("job.ini"):
            if path.name not in ("a.out", "config.ini"):
                words = path.read_text().split()[12 * (path.suffix == ".asc") :]
                assert np.isfinite(np.array(words, float)).all(), path.name

    assert_survives_damage(Path(name), run, rounds=40)


def test_class_table_survives_damage(tmp_path):
    path = tmp_path / "classes.csv"
    path.write_text('class,name,cost\n11,"Water, open",100\n23,Town,missing\n41,Oak,0.5\n')
    assert_survives_damage(path, lambda: read_class_table(path), rounds=300)
