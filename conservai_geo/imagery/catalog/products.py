"""Recognising scenes in a folder: ESA's SAFE products, and GeoTIFFs as people name them."""

from __future__ import annotations

import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from conservai_geo.errors import InputError, warn
from conservai_geo.imagery.catalog.items import in_utc
from conservai_geo.imagery.indices import band_named
from conservai_geo.imagery.read.gdal import GDAL_ERRORS, gdal_env, open_raster
from conservai_geo.imagery.scene import SCALE, Band

_RASTERS = (".tif", ".tiff", ".jp2")
_METADATA = "MTD_MSIL2A.xml"
# The order of `band_id` in a product's metadata.
_BAND_IDS = "B01 B02 B03 B04 B05 B06 B07 B08 B8A B09 B10 B11 B12"
_DAMAGE = (
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
    *(ElementTree.ParseError, LookupError, ValueError, ArithmeticError),
)
_WORD = re.compile(r"[^\W_]+")
_METRES = re.compile(r"(?<![a-z0-9])R?[126]0m(?![a-z0-9])", re.IGNORECASE)
_NOT_BANDS = re.compile(
    r"(?<![a-z])(TCI|AOT|WVP|PVI|MSK|visual|preview|thumbnail|red[\W_]edge)(?![a-z])", re.IGNORECASE
)
_DAY = re.compile(
    r"(?<!\d)(20\d\d)(?:(\d\d)(\d\d)|[-_./](\d\d?)[-_./](\d\d?))(?:T?(\d\d)(\d\d)(\d\d))?(?!\d)"
)


@dataclass
class Product:
    """A scene on disk. A band's scale and offset are those that its files state."""

    id: str
    time: datetime
    bands: dict[str, Band] = field(default_factory=dict)
    properties: dict[str, Any] = field(default_factory=dict)
    #: Whether ESA's own metadata came with it.
    is_safe: bool = False

    def add(self, name: str, band: Band) -> None:
        """Keep the finest file of each band."""
        known = self.bands.get(name)
        if known is None or (band.resolution or 0) < (known.resolution or 0):
            self.bands[name] = band


def find_products(folder: Path, order: Sequence[str] | None, problems: list[str]) -> list[Product]:
    """Return the scenes in a folder and below it. Add what is wrong with any file to `problems`."""
    files = sorted(_files_in(folder))
    roots = {path.parent for path in files if path.name in (_METADATA, "MTD_MSIL1C.xml")}
    products: dict[str, Product] = {}
    skipped = []
    # Unpacked products come first, and so win over their own archives.
    for path in sorted(files, key=lambda path: path.suffix.lower() == ".zip"):
        try:
            if path.name == _METADATA or path.suffix.lower() == ".zip":
                for product in _read_safe(path):
                    products.setdefault(product.id, product)
            elif path.name == "MTD_MSIL1C.xml":
                raise InputError(_level_1(path.parent))
            elif (
                path.suffix.lower() in _RASTERS
                and roots.isdisjoint(path.parents)
                and not _NOT_BANDS.search(path.stem)
                and not _add_file(products, path, folder, order)
            ):
                skipped.append(str(path.relative_to(folder)))
        except InputError as error:
            problems.append(str(error))
    if skipped:
        warn(
            f"{len(skipped)} rasters name no Sentinel-2 band and were left out: "
            f"{', '.join(skipped[:5])}. For files of several bands, give their order with --bands."
        )
    return list(products.values())


def _files_in(folder: Path) -> Iterator[Path]:
    """Yield the files below a folder, also through links, without the hidden ones."""

    def leave_out(error: OSError) -> None:
        warn(f"{error.filename} cannot be listed and was left out: {error.strerror}.")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=leave_out, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _level_1(path: Path) -> str:
    return f"{path} is Level-1C, which has no cloud classes. Download the Level-2A product."


def _read_safe(path: Path) -> list[Product]:
    """Read an unpacked product by its metadata file, or the products in an archive."""
    try:
        if path.name == _METADATA:
            images = map(str, path.parent.glob("GRANULE/*/IMG_DATA/**/*"))
            return [_safe_product(path.read_bytes(), path.parent.name, images)]
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
            documents = {n: archive.read(n) for n in names if Path(n).name == _METADATA}
        if any(name.endswith("MTD_MSIL1C.xml") for name in names):
            raise InputError(_level_1(path))
        if not documents:
            warn(f"{path} holds no SAFE product and was left out. Unpack it if it holds scenes.")
        return [
            _safe_product(
                document,
                Path(name).parent.name or path.stem,
                (
                    f"zip://{path}!{member}"
                    for member in names
                    if member.startswith(name.removesuffix(_METADATA)) and "/IMG_DATA/" in member
                ),
            )
            for name, document in documents.items()
        ]
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or incomplete ({error}). Download it again.") from None


def _safe_product(document: bytes, name: str, images: Iterable[str]) -> Product:
    root = ElementTree.fromstring(document)

    def text(tag: str) -> str | None:
        return (root.findtext(f".//{{*}}{tag}") or "").strip() or None

    scale = 1 / float(text("BOA_QUANTIFICATION_VALUE") or 1 / SCALE)
    by_id = {str(number): band for number, band in enumerate(_BAND_IDS.split())}
    offsets = {
        by_id.get(element.get("band_id", "")): round(float(element.text or "") * scale, 9)
        for element in root.iterfind(".//{*}BOA_ADD_OFFSET")
    }
    granule = root.find(".//{*}Granule")
    start = text("PRODUCT_START_TIME")
    time = in_utc(start) if start else _time_in(name)
    if time is None:
        raise ValueError("it has no PRODUCT_START_TIME")
    product = Product(
        id=(text("PRODUCT_URI") or name).removesuffix(".SAFE"),
        time=time,
        properties={
            "platform": text("SPACECRAFT_NAME"),
            "s2:processing_baseline": text("PROCESSING_BASELINE"),
            "s2:generation_time": text("GENERATION_TIME"),
            "s2:datastrip_id": None if granule is None else granule.get("datastripIdentifier"),
        },
        is_safe=True,
    )
    for href in sorted(images):
        image = Path(href)
        if image.suffix.lower() in _RASTERS and (found := _band_in(image.stem)):
            metres = re.search(r"(\d+)m$", image.stem)
            resolution = float(metres[1]) if metres else None
            product.add(found[0], Band(href, 1, scale, offsets.get(found[0]), resolution))
    return product


def _add_file(
    products: dict[str, Product], path: Path, folder: Path, order: Sequence[str] | None
) -> bool:
    """Add a file's bands to the scene that its name stands for. Say whether it had any."""
    try:
        with gdal_env({}), open_raster(str(path)) as dataset:
            descriptions, stamp = dataset.descriptions, dataset.tags().get("datetime")
            scales, offsets, resolution = dataset.scales, dataset.offsets, dataset.res[0]
            is_picture = dataset.count > 1 and dataset.dtypes[0] == "uint8"
    except GDAL_ERRORS:
        raise InputError(f"{path} is not a readable raster. Download it again.") from None
    name = path.relative_to(folder).with_suffix("").as_posix()
    layers = [found[0] if (found := _band_in(text or "")) else None for text in descriptions]
    if len(layers) == 1:
        # The band may be in the file's name or be its folder's. What is left names the scene.
        *folders, stem = name.split("/")
        if found := _band_in(stem):
            layers, name = [found[0]], "/".join([*folders, found[1]])
        elif folders and (band := band_named(folders[-1])):
            layers, name = [band], "/".join([*folders[:-1], stem])
    elif order and not any(layers) and len(order) == len(layers):
        layers = list(order)
    if is_picture or not any(layers):
        return False
    time = _stated_time(stamp) or _time_in(path.stem) or _time_in(f"{folder.name}/{name}", True)
    if time is None:
        raise InputError(f"{path}: found no date. Put one in its name or folder, as 2024-06-02.")
    key = "_".join(_WORD.findall(_METRES.sub("", name))) or folder.name
    key += "" if _time_in(key) else f"_{time:%Y%m%d}"
    product = products.setdefault(key, Product(key, time))
    for number, band in enumerate(layers):
        if band:
            stated = 0 < scales[number] < 1 and abs(offsets[number]) < 1
            scale, offset = (scales[number], offsets[number]) if stated else (None, None)
            product.add(band, Band(str(path), number + 1, scale, offset, resolution))
    return True


def _band_in(text: str) -> tuple[str, str] | None:
    """Return the band that a text names, and the text without it. A code beats a colour.

    >>> _band_in("red_river_T33TWN_B08_10m")
    ('B08', 'red_river_T33TWN__10m')
    """
    named = [(word, band) for word in _WORD.finditer(text) if (band := band_named(word[0]))]
    codes = [pair for pair in named if re.fullmatch(r"b\d.?|scl", pair[0][0].lower())]
    if not named:
        return None
    word, band = (codes or named)[-1]
    return band, text[: word.start()] + text[word.end() :]


def _stated_time(stamp: str | None) -> datetime | None:
    try:
        return in_utc(stamp or "")
    except (ValueError, OverflowError):
        return None


def _time_in(text: str, is_path: bool = False) -> datetime | None:
    """Return the first time in a name; in a path, that of the innermost folder with one.

    >>> str(_time_in("S2A_MSIL2A_20200301T090901_N0500_R050_T35UPU_20230630T033416"))
    '2020-03-01 09:09:01+00:00'
    """
    for part in [*reversed(text.split("/")), text] if is_path else [text]:
        for match in _DAY.finditer(part):
            numbers: list[Any] = [int(number) for number in match.groups() if number]
            try:
                return datetime(*numbers).replace(tzinfo=UTC)
            except ValueError:
                continue
    return None
