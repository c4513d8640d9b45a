"""Install what a task needs into .venv, and run it. Only Python is needed, on any system."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
# Without this, pip prefers a newer release that it must compile to an older one that is built.
WHEELS_ONLY = ["--only-binary", ":all:"]
# Each process takes neighbouring tests, so that a folder's fixtures are seldom made twice.
PARALLEL = ["-n", "auto", "--maxprocesses", "4", "--dist", "worksteal"]
QUICK = ["--quick", "--quiet", "-rfE", *PARALLEL]

PARTS = ["test", "secr", "camtrap", "hsa"]
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
# Each system's platform as uv names it, and its version of macOS.
SYSTEMS = {
    "Windows": ("x86_64-pc-windows-msvc", ""),
    "Linux": ("x86_64-manylinux_2_28", ""),
    "Linux, Arm": ("aarch64-manylinux_2_28", ""),
    "macOS 15, Arm": ("aarch64-apple-darwin", "15.0"),
    "macOS 13, Arm": ("aarch64-apple-darwin", "13.0"),
    "macOS 15, Intel": ("x86_64-apple-darwin", "15.0"),
    "macOS 13, Intel": ("x86_64-apple-darwin", "13.0"),
}


def demo() -> None:
    """Run a synthetic study offline, into the folder demo."""
    install()
    run(program("conservai"), "demo", "--out", "demo")


def quick() -> None:
    """Run the core's quick tests."""
    install("test")
    run(program("pytest"), *QUICK)


def test(extras: list[str]) -> None:
    """Run every test."""
    install("test", *extras)
    run(program("pytest"), *PARALLEL)


def lint(extras: list[str]) -> None:
    """Check style, types and imports."""
    install("lint", *extras)
    run(program("ruff"), "check", ".")
    run(program("ruff"), "format", "--check", ".")
    run(program("mypy"))
    run(program("lint-imports"))


def lowest() -> None:
    """Run the quick tests and the demo on the oldest libraries that the core allows."""
    install("bounds")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pins, python = folder / "pins.txt", program("python", folder)
        create_environment(folder)
        run(*resolver(), "--resolution", "lowest-direct", "--output-file", pins)
        pip_install(folder, "--constraint", pins, "--editable", ".[test]")
        run(python, "-m", "pytest", *QUICK)
        run(python, "-m", "conservai_geo", "demo", "--out", folder / "demo")


def wheels() -> None:
    """Check the table in docs/install.md of what installs where, from the index's metadata."""
    install("bounds")
    page, wrong = (ROOT / "docs/install.md").read_text("utf-8"), 0
    for system in SYSTEMS:
        with ThreadPoolExecutor() as pool:
            parts = list(pool.map(partial(parts_with_wheels, system), PYTHONS))
        cells = [
            ", ".join(python for python, own in zip(PYTHONS, parts, strict=True) if part in own)
            for part in PARTS
        ]
        row = f"| {system} | {' | '.join(cell or 'none' for cell in cells)} |"
        print(row, flush=True)
        if row not in page:
            wrong += 1
    if wrong:
        sys.exit(f"{wrong} of these rows are not in docs/install.md. Fix the bounds, or the page.")


def parts_with_wheels(system: str, python: str) -> list[str]:
    if has_wheels(system, python, PARTS):
        return PARTS
    return [part for part in PARTS if has_wheels(system, python, [part])]


def has_wheels(system: str, python: str, extras: list[str]) -> bool:
    platform, macos = SYSTEMS[system]
    target = ["--python-platform", platform, "--python-version", python]
    done = subprocess.run(
        [*resolver(), *target, *(f"--extra={extra}" for extra in extras)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": macos},
        cwd=ROOT,
    )
    if done.returncode and "No solution found" not in done.stderr:
        sys.exit(done.stderr)
    return done.returncode == 0


def resolver() -> list[str | Path]:
    options = ["--quiet", "--prerelease", "disallow", *WHEELS_ONLY]
    return [program("uv"), "pip", "compile", "pyproject.toml", *options]


def install(*extras: str) -> None:
    """Install the core and these extras, unless the project and its version are as they were."""
    if not program("pip").exists():
        create_environment(VENV)
    stamps = [VENV / f"with-{extra}" for extra in ("core", *extras)]
    sources = ROOT / "pyproject.toml", ROOT / "conservai_geo/_version.py"
    edited = max(path.stat().st_mtime for path in sources)
    if not all(stamp.exists() and stamp.stat().st_mtime >= edited for stamp in stamps):
        print("Installing into .venv, which can take some minutes ...", flush=True)
        pip_install(VENV, "--editable", f".[{','.join(extras)}]" if extras else ".")
        for stamp in stamps:
            stamp.touch()


def create_environment(folder: Path) -> None:
    run(sys.executable, "-m", "venv", folder)
    pip_install(folder, "--upgrade", "pip")


def pip_install(folder: Path, *arguments: str | Path) -> None:
    pip = [program("python", folder), "-m", "pip", "install", "--quiet", *WHEELS_ONLY]
    if subprocess.call([*pip, *arguments], cwd=ROOT):
        sys.exit("Installing failed. docs/install.md says which Python works on which system.")


def program(name: str, folder: Path = VENV) -> Path:
    return folder / "Scripts" / f"{name}.exe" if os.name == "nt" else folder / "bin" / name


def run(*command: str | Path) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def main() -> None:
    tasks = {task.__name__: task for task in (demo, quick, test, lint, lowest, wheels)}
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:8}{task.__doc__}" for name, task in tasks.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("task", choices=tasks)
    parser.add_argument(
        "--extras",
        nargs="*",
        default=["all"],
        help="the plugins whose libraries `test` and `lint` install; none if no name follows",
    )
    arguments = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Python 3.11 or later is needed, and this is {sys.version.split()[0]}.")
    task = tasks[arguments.task]
    if task in (test, lint):
        task(arguments.extras)
    else:
        task()


if __name__ == "__main__":
    main()
