"""Indexing a folder of scenes as a static STAC catalog."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from odc.geo.crs import CRS
from odc.geo.geobox import GeoBox

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, suggest, warn
from conservai_geo.files.atomic import atomic_write
from conservai_geo.imagery import footprints
from conservai_geo.imagery.catalog.items import (
    CATALOG_FORMAT,
    FORMAT_KEY,
    SETTLED_BY,
    Json,
    to_scene,
)
from conservai_geo.imagery.catalog.products import Product, find_products
from conservai_geo.imagery.indices import BANDS, SCL, band_named
from conservai_geo.imagery.profiles import Profile, RadiometryRule
from conservai_geo.imagery.read.access import with_file
from conservai_geo.imagery.read.bands import check_file
from conservai_geo.imagery.read.gdal import Opener, local_file
from conservai_geo.imagery.scene import SCALE, Band, Scene
from conservai_geo.imagery.sentinel2.radiometry import (
    OFFSET,
    UnclearOffset,
    needs_pixels,
    settle,
    sparse_sample,
    with_offset,
)
from conservai_geo.progress import progress_bar

_EXTENSIONS = [
    f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json"
    for name in ("eo", "projection", "raster")
]


@checks_arguments
def build_catalog(
    folder: str | Path,
    *,
    out: str | Path | None = None,
    bands: Sequence[str] | None = None,
    offset: float | None = None,
) -> Path:
    """Index downloaded Sentinel-2 Level-2A scenes, so that a study can name them as its catalog.

    Parameters
    ----------
    folder
        Holds SAFE products, zipped or not, or GeoTIFFs, at any depth. None is changed.
    out
        The folder to write ``catalog.json`` in, or the file's own name. By default `folder`.
    bands
        The order of the bands, for files that hold several and do not name them.
    offset
        -0.1 if the GeoTIFFs' values include ESA's offset of 1000, or 0 if they do not. By default
        each scene's dark pixels decide.

    Returns
    -------
    pathlib.Path
        The catalog file.

    Raises
    ------
    InputError
        If the folder holds no scene, a file is damaged, a scene has no SCL, no scene's offset can
        be found, or the catalog cannot be written. It lists every faulty file.

    See Also
    --------
    composite, open_cube : Read the catalog, and have examples that build one.
    """
    folder = Path(folder).resolve()
    target = Path(out or folder).resolve()
    target = target if target.suffix.lower() == ".json" else target / "catalog.json"
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    if offset not in (None, 0, OFFSET):
        raise InputError(f"The offset is {offset:g}. Give -0.1 if values include 1000, or else 0.")
    _refuse_to_overwrite(target)
    problems: list[str] = []
    products = find_products(folder, bands and [_band_code(name) for name in bands], problems)
    items = []
    unclear: list[str] = []
    with progress_bar("Indexing scenes", len(products)) as advance:
        for product in sorted(products, key=lambda p: (p.time, p.id)):
            try:
                items.append(_item(product, offset, unclear))
            except InputError as error:
                problems.append(str(error))
            advance(1)
    if problems:
        raise InputError("\n".join(problems))
    if not items:
        raise InputError(
            f"{folder} holds no Sentinel-2 scenes. Expected SAFE products, or GeoTIFFs named like "
            "2024-06-02_B04.tif."
        )
    _report_offsets(items, unclear)
    try:
        _write(items, target, folder.name)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror}. Name another folder with --out."
        ) from None
    return target


def _band_code(name: str) -> str:
    if code := band_named(name):
        return code
    raise InputError(f"There is no band called {name!r}. {suggest(name, [*BANDS, SCL])}")


def _refuse_to_overwrite(target: Path) -> None:
    if target.is_dir() or (target.exists() and FORMAT_KEY.encode() not in target.read_bytes()):
        raise InputError(
            f"{target} exists and was not made by this command. Use it as it is, or write the new "
            "catalog elsewhere with --out."
        )


def _item(product: Product, offset: float | None, unclear: list[str]) -> Json:
    """Describe a scene. One whose offset stays unclear declares none, and joins `unclear`."""
    if SCL not in product.bands or len(product.bands) == 1:
        lacking = "reflectance band" if SCL in product.bands else "SCL, which marks its clouds"
        example = next(iter(product.bands.values()), Band(product.id)).href
        raise InputError(
            f"Scene {product.id} ({example}) has no {lacking}. Add the file, named like the "
            "scene's others, or move the scene out of the folder."
        )
    stated = {key: value for key, value in product.properties.items() if value is not None}
    properties: Json = {
        "datetime": product.time.isoformat(),
        "constellation": "sentinel-2",
        **stated,
    }
    rule = RadiometryRule(offset="baseline" if product.is_safe else "dark-pixels")
    bare = {"id": product.id, "properties": properties, "assets": {}}
    scene = replace(to_scene(bare, Profile(radiometry=rule)), bands=product.bands)
    grids = {name: _grid_of(scene, name) for name in scene.bands}
    properties["eo:cloud_cover"] = _cloud_cover(scene)
    try:
        settled = _settle(scene, product.is_safe, offset)
    except UnclearOffset:
        settled = None
        unclear.append(product.id)
    if settled is not None:
        properties[SETTLED_BY] = settled.settled_by
    outline = footprints.of_grid(grids[SCL])
    boxes = footprints.search_boxes(outline)
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": _EXTENSIONS,
        "id": product.id,
        "geometry": footprints.to_geojson(outline),
        "bbox": [*boxes[0][:2], *boxes[-1][2:]],
        "properties": properties,
        "assets": _assets(settled or scene, grids, declare=settled is not None),
    }


def _cloud_cover(scene: Scene) -> float:
    classes = sparse_sample(scene, SCL)
    seen = classes[classes != 0]
    return round(100 * float(np.isin(seen, (8, 9, 10)).mean()), 2) if seen.size else 100.0


def _report_offsets(items: list[Json], unclear: list[str]) -> None:
    """Name the scenes that a study would stop at, and those that differ from the others."""
    if unclear:
        message = (
            f"The pixels do not show whether these scenes include the offset of 1000: "
            f"{', '.join(unclear)}. To use them, build with `--offset -0.1` if they do, or "
            "`--offset 0` if not."
        )
        if not any(SETTLED_BY in item["properties"] for item in items):
            raise InputError(message)
        warn(message)
    by_offset: dict[float, list[str]] = {}
    for item in items:
        if item["properties"].get(SETTLED_BY, "").startswith("dark pixels"):
            offset = to_scene(item, Profile()).record()["offset"]
            by_offset.setdefault(offset, []).append(item["id"])
    if len(by_offset) > 1:
        offset, fewer = min(by_offset.items(), key=lambda pair: len(pair[1]))
        warn(
            f"Dark pixels give an offset of {offset:g} to {', '.join(fewer)}, unlike the other "
            "scenes. Haze can look like an offset: if all came from one source, give --offset."
        )


def _grid_of(scene: Scene, band: str) -> GeoBox:
    def read(open_file: Opener) -> GeoBox:
        with open_file() as dataset:
            check_file(scene, band, dataset)
            return GeoBox(dataset.shape, dataset.transform, dataset.crs.to_wkt())

    return with_file(scene, band, read)


def _settle(scene: Scene, is_safe: bool, given: float | None) -> Scene | None:
    """Find the scale and offset. A GeoTIFF may differ from ESA's file, so its pixels decide."""
    own = scene.reflectance_bands.values()
    states_offset = all(band.offset is not None for band in own)
    odd_scale = any(not np.isclose(band.scale or SCALE, SCALE, atol=0) for band in own)
    stated = with_offset(scene, None, "stated in the scene's files") if states_offset else None
    if stated and (is_safe or odd_scale):
        return stated
    if is_safe and not needs_pixels(scene):
        return settle(scene)
    try:
        measured = settle(scene)
    except UnclearOffset:
        if given is None and not stated:
            raise
        measured = None
    if given is None:
        return measured or stated
    record = measured.record() if measured else {"offset": given, "scale": SCALE}
    if record["offset"] != given:
        warn(f"Scene {scene.id} takes the given offset {given:g}, but its pixels say otherwise.")
    return with_offset(scene, given, "given by the user", record["scale"])


def _assets(scene: Scene, grids: dict[str, GeoBox], declare: bool) -> Json:
    files: dict[str, dict[int, str]] = {}
    for name, band in scene.bands.items():
        files.setdefault(band.href, {})[band.layer] = name
    assets: Json = {}
    for href, layers in files.items():
        names = [layers.get(layer) for layer in range(1, max(layers) + 1)]
        grid = grids[layers[min(layers)]]
        crs = CRS(grid.crs)
        is_jp2 = href.lower().endswith(".jp2")
        assets[layers[1] if len(names) == 1 else f"stack-{len(assets) + 1}"] = {
            "href": href,
            "type": "image/jp2" if is_jp2 else "image/tiff; application=geotiff",
            "roles": ["data"],
            "eo:bands": [{"name": name or "other"} for name in names],
            "raster:bands": [
                {"nodata": 0, "scale": scene.bands[name].scale, "offset": scene.bands[name].offset}
                if declare and name and name != SCL
                else {"nodata": 0}
                for name in names
            ],
            "proj:epsg": crs.epsg,
            **({} if crs.epsg else {"proj:wkt2": crs.wkt}),
            "proj:shape": list(grid.shape.yx),
            "proj:transform": list(grid.affine[:6]),
        }
    return assets


def _write(items: list[Json], target: Path, title: str) -> None:
    """Write the items and then the catalog. Links are relative, so the folder can be moved."""
    folder = target.with_name(f"{target.stem}-items")
    folder.mkdir(parents=True, exist_ok=True)
    links = [{"rel": "root", "href": f"./{target.name}", "type": "application/json"}]
    for number, item in enumerate(items, start=1):
        safe_id = re.sub(r"[^\w-]", "_", item["id"], flags=re.ASCII)[-80:]
        name = f"{number:04d}_{safe_id}.json"
        for asset in item["assets"].values():
            asset["href"] = _relative(asset["href"], folder)
        item["links"] = [{"rel": rel, "href": f"../{target.name}"} for rel in ("root", "parent")]
        _write_json(item, folder / name)
        links.append({"rel": "item", "href": f"./{folder.name}/{name}"})
    catalog = {
        "type": "Catalog",
        "stac_version": "1.0.0",
        "id": title or "scenes",
        "description": "Local Sentinel-2 Level-2A scenes",
        FORMAT_KEY: CATALOG_FORMAT,
        "links": links,
    }
    _write_json(catalog, target)
    listed = {Path(link["href"]).name for link in links}
    for stale in folder.glob("[0-9][0-9][0-9][0-9]_*.json"):
        if stale.name not in listed:
            stale.unlink()


def _relative(href: str, folder: Path) -> str:
    file = local_file(href)
    # On Windows, no relative path leads to another drive.
    path = Path(os.path.relpath(file, folder)) if file.anchor == folder.anchor else file
    member = href.rpartition("!")[2]
    return f"zip://{path.as_posix()}!{member}" if href.startswith("zip://") else path.as_posix()


def _write_json(document: Json, path: Path) -> None:
    with atomic_write(path) as draft:
        draft.write_text(json.dumps(document, indent=1), encoding="utf-8")
