"""Settings for every test and doctest: quiet, and never a cloud-credential lookup."""

import os
from importlib.util import find_spec

pytest_plugins = ["tests.quick"]

os.environ["CONSERVAI_PROGRESS"] = "0"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["AWS_NO_SIGN_REQUEST"] = "YES"
os.environ["MPLBACKEND"] = "Agg"
# Test processes already fill the cores, and further OpenMP or BLAS threads would only spin.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# Collecting a plugin's doctests imports its libraries.
_NEEDS = {"camtrap": "effdet", "hsa": "flwr", "secr": "pymc"}
collect_ignore_glob = [f"plugins/conservai_{p}/*" for p, m in _NEEDS.items() if not find_spec(m)]
