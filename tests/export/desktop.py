"""A real QGIS, which has a Python of its own. Name another in CONSERVAI_QGIS_PYTHON."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.support import require

PYTHON = os.environ.get("CONSERVAI_QGIS_PYTHON", "/usr/bin/python3")
HAS_QGIS = "import importlib.util as u; raise SystemExit(u.find_spec('qgis') is None)"


def open_in_qgis(result_folder, work):
    """Return what QGIS makes of a result's project, and leave its view in `work`."""
    present = shutil.which(PYTHON) and not subprocess.run([PYTHON, "-c", HAS_QGIS]).returncode
    require(present, "QGIS is not installed")
    script = Path(__file__).with_name("qgis_probe.py")
    process = subprocess.run(
        [PYTHON, script, result_folder / "study.qgz", work / "view.png"],
        capture_output=True,
        text=True,
        env=os.environ | {"QT_QPA_PLATFORM": "offscreen", "PROJ_NETWORK": "OFF"},
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])
