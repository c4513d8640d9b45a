"""From rows of a table to batches that an encoder takes."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from conservai_geo import InputError, progress_bar
from conservai_geo.plugin.tools import ImageError, read_image
from conservai_hsa.model.network import Model
from conservai_hsa.plan import DateOrder, Modality, Plan
from conservai_hsa.records.observations import Observations
from conservai_hsa.sensors.barcodes import read_barcodes
from conservai_hsa.sensors.tracks import read_tracks

_BATCH = 16
# Decoders tell of a damaged file in many ways. libsndfile's is a RuntimeError.
_UNREADABLE = (OSError, ValueError, EOFError, RuntimeError, zlib.error)


@dataclass(frozen=True, eq=False)
class Windows:
    """Prepared inputs, with the row that each came from and its start within the recording."""

    inputs: Tensor
    rows: NDArray[np.int64]
    seconds: NDArray[np.float64]


def read_windows(
    model: Model, observations: Observations, modality: Modality, problems: dict[int, str]
) -> Iterator[Windows]:
    """Yield batches in row order. A row that cannot be read to its end is noted in `problems`."""
    stream = _each_window(model.plan, observations, modality, problems)
    while batch := list(islice(stream, _BATCH)):
        rows, seconds, arrays = zip(*batch, strict=True)
        stacked = torch.from_numpy(np.stack(arrays)).to(model.device)
        inputs = model.encoder(modality).prepare(stacked).cpu()
        yield Windows(inputs, np.array(rows), np.array(seconds))


def _each_window(
    plan: Plan, observations: Observations, modality: Modality, problems: dict[int, str]
) -> Iterator[tuple[int, float, NDArray[Any]]]:
    inputs = observations.of(modality)["input"]
    with progress_bar(f"Reading {observations.path.name}, {modality}", len(inputs)) as advance:
        for row, text in inputs.items():
            source = observations.source(modality, text)
            try:
                for seconds, window in _read(plan, modality, source, observations.date_order):
                    yield row, seconds, window
            except _UNREADABLE as error:
                problems[row] = _describe(error, modality, text)
            advance(1)


def _read(
    plan: Plan, modality: Modality, source: Any, date_order: DateOrder | None
) -> Iterator[tuple[float, NDArray[Any]]]:
    # Path.is_file raises for a mistyped sequence, which is too long for a file's name.
    if isinstance(source, Path) and not os.path.isfile(source):  # noqa: PTH113
        raise FileNotFoundError(source)
    if modality == "visual":
        size = plan.backbones[modality].size
        square = read_image(source, 2 * size).resize((size, size), Image.Resampling.BICUBIC)
        yield 0.0, np.asarray(square).transpose(2, 0, 1)
    elif modality == "acoustic":
        # libsndfile is loaded only at a site that records sound.
        from conservai_hsa.sensors.audio import read_audio

        yield from read_audio(source, plan.backbones[modality].size)
    else:
        own = read_barcodes(source) if modality == "genomic" else read_tracks(source, date_order)
        yield from ((0.0, window) for window in own)


def _describe(error: Exception, modality: Modality, text: str) -> str:
    name = repr(text if len(text) <= 100 else f"{text[:40]}...")
    if isinstance(error, FileNotFoundError) and modality == "genomic":
        return f"{name} is neither a file nor a sequence of nucleotide codes."
    if isinstance(error, FileNotFoundError):
        return f"there is no file {name}. Paths start from the table's folder."
    if isinstance(error, ImageError):
        return f"{name}: {error.reason}."
    if isinstance(error, InputError):
        return f"{name}: {error}"
    detail = getattr(error, "error_string", error)
    return f"{name} is damaged, or is not {modality} data ({str(detail).rstrip('.')})."
