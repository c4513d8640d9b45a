"""Where networks run, at what precision, and in batches of what size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from conservai_geo import InputError, warn

Item = TypeVar("Item")
Result = TypeVar("Result")
Network = Callable[[Sequence[Item]], Sequence[Result | None]]


def choose_device(name: str = "auto") -> torch.device:
    """Return the device named, or for "auto" the first of CUDA, Apple's GPU and the CPU."""
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    present = ["cuda", *gpus] if gpus else []
    if torch.backends.mps.is_available():
        present.append("mps")
    present.append("cpu")
    if name != "auto" and name not in present:
        raise InputError(
            f"There is no device '{name}' here. Choose from: auto, {', '.join(present)}."
        )
    device = torch.device(present[0] if name == "auto" else name)
    try:
        # A GPU is counted even if its driver, or the card, is too old for this build of torch.
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError) as error:
        problem = f"torch cannot compute on {device} ({first_line(error)})."
        if name != "auto":
            raise InputError(f"{problem} Choose another --device.") from error
        warn(f"{problem} The CPU is used instead.")
        return torch.device("cpu")
    return device


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def in_mixed_precision(
    device: torch.device, network: Callable[[], Sequence[torch.Tensor]]
) -> list[torch.Tensor]:
    """Call a network in 16 bits where the hardware has them, and return its outputs in 32.

    Some networks overflow 16 bits. Their NaNs would pass for frames with nothing in them, so
    such a batch is computed again in 32.
    """
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    for halved in (True, False):
        with (
            torch.autocast("cuda", torch.float16, enabled=halved)
            if device.type == "cuda"
            else torch.autocast("cpu", enabled=halved and native and device.type == "cpu")
        ):
            outputs = network()
        if all((output < torch.inf).all() for output in outputs):
            return [output.float() for output in outputs]
    raise InputError("The model's outputs are not numbers. Its weights are damaged: replace them.")


def is_out_of_memory(error: Exception) -> bool:
    # Only CUDA's own allocator has an exception. cuBLAS, cuDNN, the CPU and Apple's GPU have words.
    wordings = ("out of memory", "can't allocate memory", "not enough memory", "_STATUS_ALLOC_")
    return isinstance(error, MemoryError) or any(words in str(error) for words in wordings)


class Batcher:
    """Calls a network on batches. What fails is tried again in batches of half the size.

    A network fails by running out of memory, or by returning None for an item, as MegaDetector
    does when it catches that error itself. If smaller batches cure it, they stay small.
    """

    def __init__(self, size: int) -> None:
        self.size = size

    def map(self, network: Network[Item, Result], items: Sequence[Item]) -> list[Result | None]:
        results: list[Result | None] = []
        while len(results) < len(items):
            batch = items[len(results) : len(results) + self.size]
            found = _attempt(network, batch)
            failed = [position for position, result in enumerate(found) if result is None]
            if failed and len(batch) > 1:
                torch.cuda.empty_cache()
                smaller = Batcher(len(batch) // 2)
                again = smaller.map(network, [batch[position] for position in failed])
                for position, result in zip(failed, again, strict=True):
                    found[position] = result
                if all(result is not None for result in again):
                    self.size = smaller.size
            results += found
        return results


def _attempt(network: Network[Item, Result], batch: Sequence[Item]) -> list[Result | None]:
    """Returning lets go of the traceback, which holds a failed batch's tensors."""
    try:
        return list(network(batch))
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        if len(batch) == 1:
            raise MemoryError(
                "One image does not fit in memory. Use a smaller model, or "
                "--device cpu --batch-size 1."
            ) from error
    return [None] * len(batch)
