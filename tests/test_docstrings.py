"""Every public function and method has a numpydoc docstring that matches its signature."""

import inspect
import pkgutil
import re

import pytest

from conservai_geo.plugin.discovery import installed_plugins
from tests.promises import surface
from tests.support import require


def sections(docstring):
    _, *parts = re.split(r"^([A-Z][\w ]+)\n-{3,}$", docstring, flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def faults(function):
    """Yield what a function's docstring lacks."""
    found, signature = sections(inspect.getdoc(function) or ""), inspect.signature(function)
    if not inspect.getdoc(function):
        yield "a docstring"
    entries = re.findall(r"^([\w*, ]*?\w)(?: :.*)?$", found.get("Parameters", ""), re.M)
    described = {
        name.strip(" *") for entry in entries if entry[0] != " " for name in entry.split(",")
    }
    taken = set(signature.parameters) - {"self", "cls"}
    if taken - described:
        yield f"Parameters for {', '.join(sorted(taken - described))}"
    if described - taken:
        yield f"an argument for {', '.join(sorted(described - taken))}"
    returns_nothing = signature.return_annotation in (None, "None")
    if not returns_nothing and not found.keys() & {"Returns", "Yields"}:
        yield "Returns"
    if "raise InputError" in inspect.getsource(function) and "Raises" not in found:
        yield "Raises"


def public_functions(part):
    """Find the functions and methods of the promised surface, by their names in it."""
    for line in surface.current(part):
        if match := re.match(r"(conservai_\w+)\.([\w.]+) needs", line):
            value = pkgutil.resolve_name(f"{match[1]}.{match[2]}")
            if inspect.isfunction(value):
                yield value


@pytest.mark.parametrize("part", surface.PARTS)
def test_public_functions_are_fully_described(part):
    for found in installed_plugins(part):
        require(found.plugin, found.problem)
    functions = set(public_functions(part))
    lacking = [
        f"{function.__module__}.{function.__qualname__} lacks {fault}"
        for function in functions
        for fault in faults(function)
    ]
    assert functions or part == "hsa"  # It has only commands.
    assert not lacking, "\n".join(sorted(lacking))


def test_a_docstring_that_has_fallen_behind_is_noticed():
    def area(width: float, depth: float) -> float:
        """Multiply.

        Parameters
        ----------
        width, height : float
            In metres
        """
        return width * depth

    assert list(faults(area)) == ["Parameters for depth", "an argument for height", "Returns"]
