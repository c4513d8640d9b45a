"""Third-party packages for the tests, built and installed with pip."""

import os
import subprocess
import sys

PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "{name}"
version = "1.2"
[project.entry-points."conservai_geo.plugins"]
"""


def pip_installed(folder, name, entries, module, **others):
    """Install a package of plugins into a folder, and return the environment that finds it."""
    (folder / name).mkdir()
    targets = {key: own if ":" in own else f"{name}:{own}" for key, own in entries.items()}
    lines = "".join(f'{key} = "{target}"\n' for key, target in targets.items())
    (folder / "pyproject.toml").write_text(PROJECT.format(name=name) + lines)
    for file, text in {"__init__": module, **others}.items():
        (folder / name / f"{file}.py").write_text(text)
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder / "site", folder], check=True, capture_output=True)
    return {"PYTHONPATH": os.fspath(folder / "site")}
