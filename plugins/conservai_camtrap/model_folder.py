"""A trained model on disk: settings as JSON, weights as safetensors, and a card."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from conservai_geo import InputError, __version__

SETTINGS, WEIGHTS, CARD, BACKBONE = "camtrap.json", "model.safetensors", "README.md", "backbone"
FAMILIARITY = "familiarity.safetensors"
FILES = (SETTINGS, WEIGHTS, FAMILIARITY, CARD, BACKBONE)
VERSION = 1
SIDES = range(32, 4097)
Side = Annotated[int, Field(ge=SIDES[0], le=SIDES[-1])]
Width = Annotated[int, Field(gt=0, le=2**14)]
_COMMANDS = {"classifier": "train", "detector": "train-detector", "reid": "train-reid"}


def write_model(
    folder: Path, kind: str, settings: Mapping[str, Any], network: nn.Module, card: str
) -> None:
    head = {"kind": kind, "version": VERSION, "written_by": f"conservai-geo {__version__}"}
    (folder / SETTINGS).write_text(json.dumps(head | dict(settings), indent=1), "utf-8")
    save_weights(folder, network)
    (folder / CARD).write_text(card, "utf-8")


def save_weights(folder: Path, network: nn.Module, file: str = WEIGHTS) -> None:
    weights = {name: t.detach().cpu().contiguous() for name, t in network.state_dict().items()}
    save_file(weights, folder / file)


@contextmanager
def read_settings(folder: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Yield a model's settings. A setting found missing in the block is reported as damage."""
    fix = f"Give a folder written by `conservai camtrap {_COMMANDS[kind]}`."
    if not (folder / SETTINGS).is_file():
        raise InputError(f"{folder} is not a model: it has no {SETTINGS}. {fix}")
    try:
        settings = json.loads((folder / SETTINGS).read_bytes())
        if settings["kind"] != kind:
            raise InputError(f"{folder} holds a {settings['kind']} model, not a {kind}. {fix}")
        if settings["version"] > VERSION:
            raise InputError(f"{folder} was written by a newer version. Upgrade conservai-geo.")
        if not settings["training_steps"] > 0:
            raise InputError(f"{folder} was never trained, so its weights are random. {fix}")
        yield settings
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / SETTINGS} is damaged ({error!r}). {fix}") from error


def checked(setting: Any, kind: Any) -> Any:
    """Return a setting as a value of this type, or raise ValueError."""
    try:
        return TypeAdapter(kind).validate_python(setting)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{first['input']!r}: {first['msg']}") from error


def load_weights(folder: Path, network: nn.Module, file: str = WEIGHTS) -> None:
    """Fill every weight of a network from the folder, or refuse."""
    try:
        network.load_state_dict(load_file(folder / file))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(
            f"{folder / file} is missing, damaged or of another model. Copy the whole folder "
            "again. Pickled weights (.pt, .pth, .bin) are never loaded."
        ) from error
    network.eval()


def card(title: str, facts: Mapping[str, object], limits: str) -> str:
    """Write a model card in Markdown."""
    rows = "".join(f"| {_plain(name)} | {_plain(fact)} |\n" for name, fact in facts.items())
    return f"# {title}\n\n| Fact | Value |\n| --- | --- |\n{rows}\n## Limits\n\n{limits}\n"


def _plain(text: object) -> str:
    return "".join(f"\\{c}" if c in "\\|<>[]*`" else c for c in str(text))
