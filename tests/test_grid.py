import subprocess
import sys

import pytest

LAYER = """
import numpy as np, xarray as xr, conservai_geo as cg
layer = xr.DataArray(np.ones((4, 4)), coords={"y": [3.5, 2.5, 1.5, 0.5], "x": [0.5, 1.5, 2.5, 3.5]})
found = cg.habitat.habitat_index(xr.Dataset({"a": layer}), {"a": cg.habitat.Term(1, 0, 1)})
assert found.rio.transform() == found.odc.geobox.affine
"""
HELP = """
import sys, conservai_geo.cli.app
conservai_geo.cli.app.build_app(["--help"])
assert not {"rioxarray", "xarray"} & set(sys.modules)
"""


@pytest.mark.parametrize("program", [LAYER, HELP], ids=["layer", "help"])
def test_a_fresh_process_has_both_accessors_only_once_it_needs_layers(program):
    subprocess.run([sys.executable, "-c", program], check=True)
