"""The public surface, as one line for each thing that a user's program may rely on.

A callable's line lists the arguments that it needs, so a new required one changes that line.
`python -m tests.promises.surface` lists new lines in unreleased.txt, where they may still change.
With `--pin`, for a release, it moves them to surface.txt, from which no line is ever removed.
"""

import inspect
import sys
import typing
from importlib import import_module
from pathlib import Path

import typer
from pydantic import BaseModel

import conservai_geo as cg
from conservai_geo.cli.app import build_app
from conservai_geo.imagery.profiles import Profile, list_profiles
from conservai_geo.plugin.discovery import find_plugin

RECORD = Path(__file__).with_name("surface.txt")
UNRELEASED = RECORD.with_name("unreleased.txt")
PARTS = ("core", "camtrap", "hsa", "secr")
CORE_MODULES = ("", ".biodiversity", ".connectivity", ".demo", ".habitat", ".imagery", ".plugin")
CORE_MODULES += (".planning", ".plugin.testing", ".plugin.tools", ".species", ".surveys", ".tables")

# Users build these. Other classes are only handed to them, so their constructors are private.
_BUILT = {"Activity", "Condition", "Context", "DensitySurfaces", "Indicator", "Period", "Priors"}
_BUILT |= {"Findings", "Layer", "Survey", "Table", "Term"}
# These are passed from one function to the next, and show only a few members.
_SHOWN = {
    "Captures": {"animals", "detectors", "sessions", "xy", "crs"},
    "Mask": {"xy", "cell_km2", "covariates", "with_covariates"},
    "Scene": {"id", "time", "cloud_cover", "baseline"},
}


def recorded(part, file=RECORD):
    lines = file.read_text("utf-8").splitlines()
    return {line.removeprefix(f"{part}: ") for line in lines if line.startswith(f"{part}: ")}


def current(part):
    plugin, _ = find_plugin("survey" if part == "core" else part)
    lines = {*_keys(f"plugin {plugin.name}", plugin.options)}
    if part != "core":
        command = typer.main.get_command(plugin.commands())
        return lines | {*_module(f"conservai_{part}"), *_command(f"conservai {part}", command)}
    lines |= {line for name in CORE_MODULES for line in _module(f"conservai_geo{name}")}
    lines |= {*_command("conservai", typer.main.get_command(build_app(["run"])))}
    lines |= {*_members("conservai_geo.check()", typing.get_type_hints(cg.check)["return"])}
    lines |= {f"profile named {name}" for name in list_profiles()}
    return lines | {*_keys("study", cg.Study), *_keys("profile", Profile)}


def broken(recorded, current):
    """Return the recorded lines that no longer hold. What was needed may have become optional."""

    def needs(line):
        name, found, listed = line.partition(" needs (")
        return (name, set(filter(None, listed[:-1].split(", ")))) if found else (None, None)

    now = dict(map(needs, current))
    gone = {line: needs(line) for line in recorded - current}
    return {x for x, (name, old) in gone.items() if not (name and name in now and now[name] <= old)}


def _module(name):
    module = import_module(name)
    for short in getattr(module, "__all__", ()):
        value, full = getattr(module, short), f"{name}.{short}"
        yield full
        if inspect.isfunction(value) or short in _BUILT:
            yield from _signature(full, value)
        if inspect.isclass(value):
            yield from _members(full, value)


def _members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("conservai")]
    names = {n for base in ours for n in (*vars(base), *inspect.get_annotations(base))}
    for member in names & _SHOWN.get(kind.__name__, names):
        if not member.startswith(("_", "model_")):
            yield f"{name}.{member}"
            if inspect.isfunction(method := getattr(kind, member, None)):
                yield from _signature(f"{name}.{member}", method)


def _signature(name, function):
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    needed = [p.name for p in given if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    yield f"{name} needs ({', '.join(needed)})"
    for position, p in enumerate(given):
        place = "" if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) else f" at {position}"
        yield f"{name} takes {p.name}{place}{_default(p.default)}"


def _command(name, command):
    for child, own in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {child}", own)
    options = [p for p in command.params if p.param_type_name == "option"]
    options = [p for p in options if "completion" not in p.name]
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    needed = [p.name.upper() for p in arguments if p.required]
    yield f"{name} needs ({', '.join(needed + sorted(p.opts[0] for p in options if p.required))})"
    for position, p in enumerate(arguments):
        yield f"{name} takes {p.name.upper()} at {position}"
    for p in options:
        for flag in (*p.opts, *p.secondary_opts):
            yield f"{name} takes {flag}{'' if p.required else _default(p.default)}"


def _keys(name, model):
    fields = {field.alias or key: field for key, field in model.model_fields.items()}
    yield f"{name} needs ({', '.join(key for key, f in fields.items() if f.is_required())})"
    for key, field in fields.items():
        yield f"{name} takes {key}{_default(field.default)}"
        for inner in _models(field.annotation):
            yield from _keys(f"{name}.{key}", inner)


def _models(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models(argument)


def _default(value):
    value = str(value) if isinstance(value, Path) else getattr(value, "value", value)
    return f" = {value!r}" if isinstance(value, str | int | float | tuple | None) else ""


def _write(file, by_part):
    lines = (f"{part}: {line}\n" for part, own in by_part.items() for line in sorted(own))
    file.write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    pin, now = sys.argv[1:] == ["--pin"], {part: current(part) for part in PARTS}
    if pin:
        _write(RECORD, {part: recorded(part) | now[part] for part in PARTS})
    _write(UNRELEASED, {part: now[part] - recorded(part) for part in PARTS})
