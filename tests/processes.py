"""Running the command in a process of its own, without paying for its imports each time.

A server imports the core once, and runs nothing. Each command is a fork of that server, so it has
its own exit code, output, folder and environment, and leaves no state behind.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import conservai_geo

# What the core imports only inside its functions, and what a fork needs to find this module.
_LIBRARIES = ["distributed", "matplotlib.pyplot", "pyogrio", "pytest", "rioxarray"]


def conservai(*arguments, cwd=None, env=None, fresh=False):
    """Run the real command, and return a `subprocess.CompletedProcess` with text output.

    `fresh=True` starts a new interpreter, which takes seconds. Ask for it to test what is imported,
    or what a library reads as it is imported. It is also used when `env` changes anything but
    PYTHONPATH and our own CONSERVAI_ settings.
    """
    arguments = [str(argument) for argument in arguments]
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    changed = [name for name in env or () if environment[name] != os.environ.get(name)]
    can_fork = all(name.startswith(("CONSERVAI_", "PYTHONPATH")) for name in changed)
    command = [sys.executable, "-m", "conservai_geo", *arguments]
    # macOS cannot fork safely once its system libraries are loaded, and Windows cannot fork.
    if fresh or not can_fork or sys.platform != "linux":
        return subprocess.run(
            command, capture_output=True, encoding="utf-8", cwd=cwd, env=environment, check=False
        )
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*_LIBRARIES, *_core_modules()])
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, "stdout"), Path(folder, "stderr")]
        fork = context.Process(target=_run, args=(arguments, cwd or ".", environment, streams))
        fork.start()
        try:
            fork.join()
        finally:
            fork.kill()
        output = [stream.read_text("utf-8") for stream in streams]
    return subprocess.CompletedProcess(command, fork.exitcode, *output)


def _core_modules():
    package = Path(conservai_geo.__file__).parent
    paths = sorted(package.rglob("[a-z]*.py"))
    return [".".join(path.relative_to(package.parent).with_suffix("").parts) for path in paths]


def _run(arguments, cwd, environment, streams):
    import dask.config

    for descriptor, stream in enumerate(streams, start=1):
        with stream.open("wb") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    dask.config.refresh()
    sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv[1:] = arguments
    runpy.run_module("conservai_geo", run_name="__main__")
