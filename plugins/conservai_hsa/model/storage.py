"""Models and checkpoints on disk: safetensors, with a versioned JSON header."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from conservai_geo import InputError
from conservai_geo.plugin.tools import atomic_write
from conservai_hsa.model.network import Model, Tensors, share_of
from conservai_hsa.model.profiles import from_tensors
from conservai_hsa.plan import MODALITIES, Declaration, Modality, Plan

FORMAT = "1"
MODEL_FILE = "model.safetensors"
_FORMAT_KEY, _HEADER_KEY = "conservai_hsa_format", "header"


class Header(BaseModel):
    """What a file holds. Only a checkpoint has `sites`, as only the coordinator may know them."""

    kind: Literal["simulated model", "federated model", "checkpoint"]
    plan: Plan
    round: int
    sites: dict[str, Declaration] = {}
    rounds_by_site: dict[str, int] = {}


def to_bytes(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return save(
        {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, metadata
    )


def write_tensors(path: Path, header: Header, tensors: Mapping[str, Tensor]) -> None:
    metadata = {_FORMAT_KEY: FORMAT, _HEADER_KEY: header.model_dump_json()}
    with atomic_write(path, durable=True) as draft:
        draft.write_bytes(to_bytes(tensors, metadata))


def read_header(path: Path) -> Header:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        if metadata[_FORMAT_KEY] != FORMAT:
            raise InputError(
                f"{path} has format {metadata[_FORMAT_KEY]}, and this version reads {FORMAT}. "
                "Upgrade conservai-geo."
            )
        return Header.model_validate_json(metadata[_HEADER_KEY])
    except (OSError, SafetensorError, KeyError, ValidationError) as error:
        raise InputError(f"{path} is damaged, or was not written by `conservai hsa`.") from error


def read_tensors(path: Path) -> Tensors:
    # Copied, so that no mapping of the file keeps Windows from replacing it.
    with safe_open(path, "pt") as file:
        return {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118


def model_file(model: Path) -> Path:
    """Return the file of a model that is named by its folder, or by that file."""
    path = model / MODEL_FILE if model.is_dir() else model
    if not path.is_file():
        raise InputError(f"There is no finished model at {model}. Give the --out of a training.")
    return path


def load_model(model: Path, modalities: Collection[Modality] = MODALITIES) -> Model:
    """Read a model, with only the encoders that are needed."""
    path = model_file(model)
    loaded = Model(read_header(path).plan, modalities)
    stored = read_tensors(path)
    tensors = share_of(stored, loaded.modalities)
    try:
        loaded.profiles = from_tensors(stored, len(loaded.plan.species))
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. Copy it again.") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} is damaged: some weights are not numbers. Copy it again.")
    try:
        loaded.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"{path} lacks weights that its header names: it is no model.") from error
    return loaded.eval()


def claim_folder(folder: Path, replaceable: str | None = None) -> None:
    """Make the folder for a model, before any training, unless that would lose something."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a model is a folder. Choose another --out.")
    existing = folder / MODEL_FILE
    if existing.exists() and (kind := read_header(existing).kind) != replaceable:
        raise InputError(f"{folder} already holds a {kind}. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
