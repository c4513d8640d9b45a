"""The coordinator's state after each round, from which it goes on as if it had never stopped."""

from __future__ import annotations

from pathlib import Path

from conservai_geo import InputError
from conservai_hsa.federation.strategy import ModalityStrategy
from conservai_hsa.model.storage import Header, read_header, read_tensors, write_tensors
from conservai_hsa.plan import Training

CHECKPOINT = "checkpoint.safetensors"
# These are large and never change, so they are written once.
_FROZEN = "checkpoint-frozen.safetensors"


def write_checkpoint(folder: Path, strategy: ModalityStrategy) -> None:
    header = Header(
        kind="checkpoint",
        plan=strategy.plan,
        round=strategy.round,
        sites=dict(strategy.sites),
        rounds_by_site=strategy.rounds_by_site,
    )
    if not (folder / CHECKPOINT).exists():
        write_tensors(folder / _FROZEN, header, strategy.fixed)
    write_tensors(folder / CHECKPOINT, header, strategy.weights | strategy.moments)


def read_checkpoint(folder: Path, training: Training) -> ModalityStrategy | None:
    path = folder / CHECKPOINT
    if not path.exists():
        return None
    header = read_header(path)
    for setting, began in header.plan.training:
        if began != getattr(training, setting):
            raise InputError(
                f"{path} is from a training with --{setting.replace('_', '-')} {began}. "
                "Give that to resume, or choose another --out."
            )
    read_header(folder / _FROZEN)
    tensors = read_tensors(path)
    weights = {name: tensor for name, tensor in tensors.items() if "/" not in name}
    strategy = ModalityStrategy(header.plan, weights, read_tensors(folder / _FROZEN), header.sites)
    strategy.moments = {name: tensor for name, tensor in tensors.items() if name not in weights}
    strategy.round = header.round
    strategy.rounds_by_site.update(header.rounds_by_site)
    return strategy


def remove_checkpoint(folder: Path) -> None:
    for name in (CHECKPOINT, _FROZEN):
        (folder / name).unlink(missing_ok=True)
