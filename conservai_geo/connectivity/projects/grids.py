"""Reading and writing rasters whole: ASCII grids as text, and the rest by GDAL.

GDAL would read a damaged cell of an ASCII grid as 0, without a word.
"""

from __future__ import annotations

import gzip
import math
import re
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from conservai_geo.connectivity.checks import warn_if_degrees
from conservai_geo.connectivity.estimate import Estimate
from conservai_geo.connectivity.projects.number_text import format_rows, parse_numbers
from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.errors import InputError, warn
from conservai_geo.files.atomic import atomic_write
from conservai_geo.resources import core_count

NO_DATA = -9999.0
Format = Literal[".asc", ".asc.gz", ".tif"]

_HEADER_LINE = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(ncols|nrows|[xy]llcorner|[xy]llcenter|cellsize|d[xy]|nodata(?:_value)?)"
    rb"[ \t]+(\S+)",
    re.IGNORECASE,
)
_CELLS_AT_ONCE = 2**17


@dataclass(frozen=True)
class Frame:
    """Where a north-up raster lies."""

    shape: tuple[int, int]
    left: float
    bottom: float
    cell_width: float
    cell_height: float
    crs: str = ""

    def __str__(self) -> str:
        name = re.search(r'"([^"]+)"', self.crs)
        return (
            f"{self.shape[0]} rows by {self.shape[1]} columns of {self.cell_width:.10g} by "
            f"{self.cell_height:.10g}, lower left corner ({self.left:.10g}, {self.bottom:.10g}), "
            f"{name[1] if name else 'no CRS'}"
        )

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        right = self.left + self.shape[1] * self.cell_width
        return self.left, self.bottom, right, self.bottom + self.shape[0] * self.cell_height

    def cells_at(self, x: Floats, y: Floats) -> Indices:
        """Return flat cell indices, or -1 outside. An edge belongs to the cell left or above."""
        rows = self.shape[0] - (y - self.bottom) / self.cell_height
        columns = (x - self.left) / self.cell_width
        inside = (rows >= 0) & (rows <= self.shape[0]) & (columns >= 0) & (columns <= self.shape[1])
        row, column = (
            np.ceil(np.where(inside, v, 1).clip(1)).astype(int) - 1 for v in (rows, columns)
        )
        return np.where(inside, row * self.shape[1] + column, -1)


@dataclass(frozen=True)
class Raster:
    """A file's first band, with NaN for no data."""

    path: Path
    values: Floats
    frame: Frame

    def on(self, other: Raster, *, anywhere: bool = False) -> Floats:
        """Return the values, if they lie on the other raster's grid or may lie `anywhere`."""
        a, b = self.frame, other.frame
        apart = max(abs(p - q) for p, q in zip(a.bounds, b.bounds, strict=True))
        if a.shape == b.shape and apart <= b.cell_width / 3 and _same_ground(a, b):
            return self.values
        problem = (
            f"{self.path.name} and {other.path.name} are on different grids.\n"
            f"  {self.path}: {a}\n  {other.path}: {b}\n"
        )
        if a.shape == b.shape and anywhere:
            warn(f"{problem}They are matched cell by cell, as the project allows.")
            return self.values
        raise InputError(
            f"{problem}Resample {self.path.name} to the CRS, extent and cell size of "
            f"{other.path.name}."
        )

    def warn_unless_square(self) -> None:
        frame = self.frame
        warn_if_degrees(self.path.name, frame.crs, frame.bounds, frame.cell_width)
        if abs(frame.cell_width / frame.cell_height - 1) > 0.02:
            warn(f"{self.path.name} has oblong cells ({frame}), which are solved as squares.")


def read_bytes(path: Path, count: int = -1) -> bytes:
    """Return a file's content, or its start, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            is_packed = file.read(2) == b"\x1f\x8b"
        with gzip.open(path) if is_packed else path.open("rb") as content:
            return content.read(count)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read ({error}). Copy or export it again.") from error


def is_raster(path: Path) -> bool:
    """Tell a raster from a text list."""
    start = read_bytes(path, 200)
    is_binary = b"\0" in start and not start.startswith((b"\xff\xfe", b"\xfe\xff"))
    return is_binary or _HEADER_LINE.match(start) is not None or path.suffix.lower() == ".vrt"


def read_raster(path: Path) -> Raster:
    """Read a raster. As in Circuitscape, -9999 is no data whether or not it is declared."""
    is_ascii = _HEADER_LINE.match(read_bytes(path, 200))
    values, frame, no_data = _read_ascii(path) if is_ascii else _read_with_gdal(path)
    # Programs print the lowest float32 to different lengths in the header and in the cells.
    is_extreme = abs(no_data) > 1e30
    declared = np.isclose(values, no_data, rtol=1e-5) if is_extreme else values == no_data
    values[declared | (values == NO_DATA)] = np.nan
    return Raster(path, values, frame)


def write_raster(base: Path, suffix: Format, values: Floats, frame: Frame) -> Path:
    """Write values, with NaN as no data, and return the file."""
    path = base.with_name(base.name + suffix)
    with atomic_write(path) as draft:
        if suffix == ".tif":
            _write_geotiff(draft, values, frame)
        else:
            _write_ascii(draft, values, frame, packed=suffix == ".asc.gz")
    if frame.crs and suffix == ".asc":
        path.with_suffix(".prj").write_text(frame.crs, encoding="utf-8")
    return path


def _require_room(path: Path, shape: tuple[int, int]) -> None:
    Estimate(0, 24 * math.prod(shape)).require(
        f"Reading {path}, with {shape[0]:,} by {shape[1]:,} cells,",
        "Use coarser cells or a smaller area.",
    )


def _read_ascii(path: Path) -> tuple[Floats, Frame, float]:
    start, header, end = read_bytes(path, 4096), {}, 0
    while line := _HEADER_LINE.match(start, end):
        key = line[1].decode().lower().removesuffix("_value")
        header[key], end = line[2].replace(b",", b"."), line.end()
    try:
        numbers = {key: _number(text) for key, text in header.items()}
        shape = int(numbers["nrows"]), int(numbers["ncols"])
        width, height = (numbers.get(key) or numbers["cellsize"] for key in ("dx", "dy"))
        left, bottom = (
            numbers[f"{a}llcorner"]
            if f"{a}llcorner" in numbers
            else numbers[f"{a}llcenter"] - d / 2
            for a, d in (("x", width), ("y", height))
        )
        is_placed = abs(left) + abs(bottom) + width + height < 1e50
        if not (is_placed and min(*shape, width, height) > 1e-50 and max(shape) < 2**31):
            raise ValueError
    except (KeyError, ValueError, OverflowError):
        raise InputError(
            f"{path} has an incomplete header. It needs numbers for ncols, nrows, xllcorner, "
            "yllcorner and cellsize."
        ) from None
    _require_room(path, shape)
    values = _parse_cells(path, read_bytes(path)[end:].replace(b",", b"."), shape)
    projection = path.with_name(re.sub(r"(\.\w+)?(\.gz)?$", "", path.name, count=1) + ".prj")
    crs = projection.read_text("utf-8", "replace").strip() if projection.is_file() else ""
    frame = Frame(shape, left, bottom, width, height, crs)
    return values, frame, numbers.get("nodata", NO_DATA)


def _number(word: bytes) -> float:
    return math.nan if word in (b"NA", b"*") else float(word)


def _parse_cells(path: Path, text: bytes, shape: tuple[int, int]) -> Floats:
    if (plain := parse_numbers(text, math.prod(shape))) is not None:
        return plain.reshape(shape)
    # Word by word, for cells such as NA, and to say what is wrong and where.
    words = text.split()
    values = np.empty(len(words))
    for index, word in enumerate(words):
        try:
            values[index] = _number(word)
        except ValueError:
            row, column = divmod(index, shape[1])
            raise InputError(
                f"{path}, row {row + 1}, column {column + 1}: "
                f"{word[:30].decode(errors='replace')!r} is not a number. Correct that cell."
            ) from None
    if values.size != math.prod(shape):
        raise InputError(
            f"{path} holds {values.size:,} values, but its header promises {shape[0]:,} rows of "
            f"{shape[1]:,}. If it was cut short, copy or export it again."
        )
    return values.reshape(shape)


def _read_with_gdal(path: Path) -> tuple[Floats, Frame, float]:
    import rasterio
    from rasterio.errors import NotGeoreferencedWarning, RasterioError

    name = f"/vsigzip/{path.resolve()}" if path.suffix.lower() == ".gz" else path.resolve()
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.open(name) as file,
        ):
            _require_room(path, file.shape)
            values = file.read(1, out_dtype="float64", masked=True).filled(np.nan)
            values = values * file.scales[0] + file.offsets[0]
            affine, crs, bands = file.transform, file.crs.to_wkt() if file.crs else "", file.count
    except RasterioError as error:
        raise InputError(
            f"{path} cannot be read as a raster ({error}). Export it as GeoTIFF or an ASCII grid."
        ) from error
    if bands > 1:
        warn(f"{path.name} has {bands} bands, and only the first was read.")
    if affine.b or affine.d or affine.a < 0:
        raise InputError(f"{path} is rotated or mirrored. Warp it to a north-up grid.")
    if affine.e > 0 and not affine.is_identity:
        values = values[::-1].copy()
    bottom = min(affine.f, affine.f + affine.e * len(values))
    return values, Frame(values.shape, affine.c, bottom, affine.a, abs(affine.e), crs), NO_DATA


def _write_ascii(path: Path, values: Floats, frame: Frame, *, packed: bool) -> None:
    header: dict[str, Any] = {"ncols": frame.shape[1], "nrows": frame.shape[0]}
    header |= {"xllcorner": frame.left, "yllcorner": frame.bottom}
    # Few programs read dx and dy, so they are kept for cells that are plainly oblong.
    if abs(frame.cell_width / frame.cell_height - 1) * frame.shape[0] < 1 / 3:
        header["cellsize"] = frame.cell_width
    else:
        header |= {"dx": frame.cell_width, "dy": frame.cell_height}
    header["NODATA_value"] = int(NO_DATA)
    rows, threads = max(_CELLS_AT_ONCE // frame.shape[1], 1), core_count()

    def as_text(top: int) -> Any:
        part = values[top : top + rows]
        return format_rows(np.where(np.isfinite(part), part, NO_DATA)).data

    with gzip.open(path, "wb", 3) if packed else path.open("wb") as file:
        file.write("".join(f"{key:<14}{value}\n" for key, value in header.items()).encode())
        with ThreadPoolExecutor(threads) as pool:
            tops = range(0, len(values), rows)
            for start in range(0, len(tops), 8 * threads):
                file.writelines(pool.map(as_text, tops[start : start + 8 * threads]))


def _write_geotiff(path: Path, values: Floats, frame: Frame) -> None:
    import rasterio

    affine = rasterio.Affine(
        frame.cell_width, 0, frame.left, 0, -frame.cell_height, frame.bounds[3]
    )
    layout = {"driver": "GTiff", "count": 1, "dtype": "float64", "nodata": NO_DATA}
    layout |= {"height": frame.shape[0], "width": frame.shape[1], "transform": affine}
    packing = {"compress": "deflate", "zlevel": 1, "tiled": True, "bigtiff": "if_safer"}
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.open(path.resolve(), "w", crs=_parse_crs(frame), **layout, **packing) as file,
    ):
        file.write(np.where(np.isfinite(values), values, NO_DATA), 1)


def _parse_crs(frame: Frame) -> Any:
    from rasterio.crs import CRS
    from rasterio.errors import CRSError

    try:
        return CRS.from_wkt(frame.crs) if frame.crs else None
    except CRSError:
        warn("A .prj file could not be understood, so its raster is treated as having no CRS.")
        return None


def _same_ground(a: Frame, b: Frame) -> bool:
    """Whether the same coordinates mean the same place. One CRS has many spellings."""
    if not a.crs or not b.crs or a.crs == b.crs:
        return True
    first, second = _parse_crs(a), _parse_crs(b)
    if not first or not second or first == second:
        return True
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    corners = np.array([a.bounds[::2], a.bounds[1::2]])
    try:
        moved = Transformer.from_crs(first, second, always_xy=True).transform(*corners)
    except ProjError:
        return False
    return bool(abs(np.array(moved) - corners).max() <= b.cell_width / 3)
