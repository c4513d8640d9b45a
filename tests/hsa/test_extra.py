import os
import subprocess
import sys


def test_telemetry_is_off_and_the_entry_point_is_light():
    script = (
        "import sys; from conservai_hsa.plugin import HsaPlugin; HsaPlugin().commands();"
        "assert not {'torch', 'flwr', 'pandas'} & set(sys.modules);"
        "import conservai_hsa.federation.transport, flwr.supercore.telemetry as telemetry;"
        "import os; assert os.environ['FLWR_DISABLE_UPDATE_CHECK'] == '1';"
        "assert os.environ['FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION'] == '1';"
        "print(telemetry.FLWR_TELEMETRY_ENABLED)"
    )
    bare = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
    assert subprocess.check_output([sys.executable, "-c", script], env=bare, text=True) == "0\n"
