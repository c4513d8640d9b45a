"""manifest.json: its entries and their types, and reading and writing it.

docs/outputs.md says what each entry means. Format 2 added `declarations` and `notes`.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from conservai_geo.cache import cache_key
from conservai_geo.errors import InputError
from conservai_geo.files.atomic import atomic_write
from conservai_geo.files.text import read_text

RESULT_FORMAT = 2
MANIFEST = "manifest.json"

Record = dict[str, Any]


class Grid(TypedDict):
    crs: str
    crs_name: str
    shape: tuple[int, int]
    transform: tuple[float, ...]
    resolution_m: float


class Period(TypedDict):
    start: str | None  # None in a study without dates
    end: str | None
    scenes: list[Record]


class Term(TypedDict):
    weight: float
    low: float
    high: float
    quantity: str
    units: str


class Covariate(TypedDict):
    quantity: str
    units: str
    legend: tuple[float, float]


class Totals(TypedDict):
    mean: float
    hectares: float
    hectares_by_class: dict[str, float]
    sensitivity: NotRequired[dict[str, Record]]


class Published(TypedDict):
    grid_degrees: float
    species_withheld: int
    warnings_withheld: int
    connectivity_withheld: NotRequired[bool]


class Manifest(TypedDict, total=False):
    """A run starts with the first group of entries. Its steps add the second, and others."""

    format: int
    name: str
    created: str
    seed: int
    versions: dict[str, str]
    study: Record
    inputs: dict[str, Record]
    grid: Grid
    periods: dict[str, Period]
    terms_left_out: list[str]
    warnings: list[str]
    notes: list[str]
    layers: dict[str, dict[str, str]]
    tables: list[str]
    declarations: Record
    files: list[str]
    published: Published

    terms: dict[str, Term]
    covariates: dict[str, Covariate]
    derived: dict[str, Record]
    plugins: list[dict[str, str]]
    biodiversity: Record | None
    surfaces: dict[str, list[Record]]
    species_maps: list[Record]
    connectivity: Record | None
    corridors: dict[str, Record]
    corridor_agreement: Record
    weights: str
    weight_covariance: dict[str, dict[str, float]]
    validation: Record
    learning: Record
    classes: Record
    habitat: dict[str, Totals]
    suggested_ranges: dict[str, Record]
    report: Record
    tracks_auc: dict[str, dict[str, float]]
    change_settings: Record
    change: dict[str, Record]
    history: Record
    scenarios: dict[str, Record]
    priorities: Record
    analyses: dict[str, Record]


def empty_entries() -> Manifest:
    """Return the entries that every result has, even if no step fills them."""
    return Manifest(
        layers={},
        plugins=[],
        biodiversity=None,
        surfaces={},
        connectivity=None,
        change={},
        scenarios={},
    )


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """List the folder's files in the manifest, and write it."""
    files = sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
    text = json.dumps({**manifest, "files": files}, indent=1, ensure_ascii=False, allow_nan=False)
    with atomic_write(folder / MANIFEST) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(
            f"{folder} holds no finished result: it has no {MANIFEST}. "
            "Give the folder that `conservai run --out` wrote, or run the study again."
        )
    try:
        manifest = json.loads(read_text(path))
        version = int(manifest["format"])
        if version <= RESULT_FORMAT and not _is_ours(manifest):
            raise ValueError
    except (ValueError, KeyError, TypeError, OverflowError):
        raise InputError(
            f"{path} is damaged, or is not a conservai-geo manifest. Choose another folder."
        ) from None
    if version > RESULT_FORMAT:
        raise InputError(
            f"{path} has format {version}, and this version reads up to {RESULT_FORMAT}. "
            "Upgrade conservai-geo."
        )
    return manifest


def identity(folder: Path) -> str:
    """Tell one result in a folder from the next. A run that only repeats it keeps its identity."""
    try:
        status = (folder / MANIFEST).stat()
    except OSError:
        return ""
    return _digest(folder, status.st_mtime_ns, status.st_ino)


@lru_cache
def _digest(folder: Path, *version_of_file: int) -> str:
    return cache_key(read_manifest(folder) | {"created": ""})


def _is_ours(manifest: Record) -> bool:
    files = manifest["files"]
    named = isinstance(files, list) and all(Path(name).parts for name in files)
    return named and "terms" in manifest


def as_json(value: Any) -> Any:
    """Return a value as it will be read back. What is not a finite number becomes None."""
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, np.generic):
        return as_json(value.item())
    if isinstance(value, date):
        return value.isoformat()
    return None if isinstance(value, float) and not math.isfinite(value) else value
