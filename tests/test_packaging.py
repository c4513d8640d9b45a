"""What the packages import, against what pyproject.toml and environment.yml declare."""

import ast
import re
import sys
import tomllib
from importlib import import_module
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.promises.surface import CORE_MODULES
from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PACKAGES = [ROOT / "conservai_geo", *sorted((ROOT / "plugins").glob("conservai_*"))]
# Imported only where the user has them: in a notebook, and for a detector that they install.
OPTIONAL = {"IPython", "megadetector"}
# The distributions that are named unlike their modules, for when an extra is not installed.
DISTRIBUTIONS = {"grpc": ["grpcio"]} | packages_distributions()


def names(requirements):
    """Name the distributions, and the extras of them: dask[distributed] is a package too."""
    parsed = [Requirement(text) for text in requirements]
    return {canonicalize_name(name) for own in parsed for name in (own.name, *own.extras)}


def imports(package):
    """Yield the name of the file, the module and the names of each absolute import."""
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name, []) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield path.name, node.module, [alias.name for alias in node.names]


@pytest.mark.parametrize("package", PACKAGES, ids=lambda path: path.name)
def test_every_library_that_is_imported_is_declared(package):
    extra = PROJECT["optional-dependencies"].get(package.name.removeprefix("conservai_"), [])
    declared = names([*PROJECT["dependencies"], *extra])
    exempt = {*sys.stdlib_module_names, *OPTIONAL, *(own.name for own in PACKAGES)}
    libraries = {module.partition(".")[0] for _, module, _ in imports(package)} - exempt
    undeclared = {
        library
        for library in libraries
        if not declared & names(DISTRIBUTIONS.get(library, [library]))
    }
    assert "numpy" in libraries
    assert undeclared == set()


def test_conda_installs_every_dependency_within_the_same_bounds():
    """Otherwise pip would add its own, and could replace conda's compiled libraries."""
    listed = re.findall(r"^ +- ([^\s#]+)", (ROOT / "environment.yml").read_text("utf-8"), re.M)
    wanted = [Requirement(text) for text in PROJECT["dependencies"]]
    assert {f"{own.name}{own.specifier}" for own in wanted if not own.marker} <= set(listed)


@pytest.mark.parametrize("package", PACKAGES[1:], ids=lambda path: path.name)
def test_plugins_take_only_public_names_from_the_core(package):
    """`lint-imports` sees which modules are imported, and this sees which names."""
    private = [
        f"{file}: {module}.{name}"
        for file, module, taken in imports(package)
        if module.partition(".")[0] == "conservai_geo"
        for name in taken
        if name not in getattr(import_module(module), "__all__", ())
        and f"{module}.{name}".removeprefix("conservai_geo") not in CORE_MODULES
    ]
    assert private == []
