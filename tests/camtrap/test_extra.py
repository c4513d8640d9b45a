import subprocess
import sys


def test_help_loads_nothing_heavy():
    code = "import sys, conservai_camtrap.plugin as p; p.CamtrapPlugin().commands()"
    code += "; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pandas", "transformers"} & set(loaded)
