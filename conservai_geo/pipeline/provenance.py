"""What went into a result: settings, files and software."""

from __future__ import annotations

import os
import platform
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit, urlunsplit

import pyproj
import rasterio

from conservai_geo._version import __version__
from conservai_geo.files.hashes import files_of, fingerprint
from conservai_geo.files.temporary import without_temporary_paths
from conservai_geo.grid import cell_size, crs_of
from conservai_geo.pipeline.plan import Plan
from conservai_geo.plugin import Period
from conservai_geo.store.manifest import Manifest, as_json
from conservai_geo.study import Study
from conservai_geo.study.model import UNDATED

_LIBRARIES = ("dask", "geopandas", "numba", "numpy", "pandas", "rasterio", "scipy", "xarray")


def provenance(plan: Plan) -> Manifest:
    study, grid = plan.study, plan.area.grid
    paths: list[Path] = []
    settings = _plain(plan.settings, study._folder, paths)
    if study.imagery:
        settings["imagery"]["catalog"] = _catalog(study.imagery.catalog, study._folder)
    paths += [study._file] if study._file else []
    entries = {
        "name": study.name,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": study.seed,
        "versions": versions(),
        "study": settings,
        "inputs": {_relative(path, study._folder): fingerprint(path) for path in paths},
        "grid": {
            "crs": crs_of(grid).wkt,
            "crs_name": _crs_name(crs_of(grid).proj),
            "shape": grid.shape.yx,
            "transform": grid.affine[:6],
            "resolution_m": cell_size(grid),
        },
        "periods": {period.name: _period(period) for period in plan.periods},
        "terms_left_out": [
            name for name in ("imagery", "biodiversity", "connectivity") if not getattr(study, name)
        ],
    }
    return as_json(entries) | plan.manifest


def input_files(plan: Plan) -> set[Path]:
    """Return the files that a run must not replace. Saved weights are copied into its result."""
    paths: list[Path] = []
    _plain(plan.settings, plan.study._folder, paths)
    paths += [part for path in filter(Path.is_file, paths) for part in files_of(path)]
    return {path.resolve() for path in paths} - {plan.study.learn and plan.study.learn.saved}


def portable(messages: list[str], study: Study) -> list[str]:
    """Shorten the paths in messages, which would otherwise tell readers of this machine."""
    messages = list(map(without_temporary_paths, messages))
    for folder in (study._folder, *study._folder.parents)[:-1]:
        prefix = "" if folder == study._folder else _relative(folder, study._folder) + "/"
        start = re.compile(rf"(?<![\w./]){re.escape(f'{folder}{os.sep}')}")
        messages = [start.sub(prefix, message) for message in messages]
    return messages


def versions() -> dict[str, str]:
    own = {"conservai-geo": __version__, "python": platform.python_version()}
    return own | {"gdal": rasterio.__gdal_version__} | {name: version(name) for name in _LIBRARIES}


def _crs_name(crs: pyproj.CRS) -> str:
    is_unnamed = crs.name.lower() in ("", "unknown", "unnamed", "undefined")
    return (
        crs.coordinate_operation.method_name
        if is_unnamed and crs.coordinate_operation
        else crs.name
    )


def _period(period: Period) -> dict[str, Any]:
    start, end = (None, None) if period == UNDATED else (period.start, period.end)
    return {"start": start, "end": end, "scenes": []}


def _plain(value: Any, folder: Path, paths: list[Path]) -> Any:
    """Turn settings into JSON values with relative paths, and note each path in `paths`."""
    if isinstance(value, Path):
        paths.append(value)
        return _relative(value, folder)
    if isinstance(value, dict):
        return {key: _plain(item, folder, paths) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item, folder, paths) for item in value]
    return value if isinstance(value, int | float | None) else str(value)


def _relative(path: Path, folder: Path) -> str:
    if (name := without_temporary_paths(str(path))) != str(path):
        return name
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another Windows drive
        return path.as_posix()


def _catalog(catalog: str, folder: Path) -> str:
    if "://" in catalog:
        url = urlsplit(catalog)
        return urlunsplit((url.scheme, url.netloc.rpartition("@")[2], url.path, "", ""))
    return _relative(Path(catalog), folder) if Path(catalog).is_absolute() else catalog
