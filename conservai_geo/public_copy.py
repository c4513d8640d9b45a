"""A copy of a result that is safe to share.

Hiding the station points is not enough: the dips in B's uncertainty mark them. So B is built again
from values averaged over a coarse grid, and H from that B. The copy takes only what is named here,
so whatever a result gains later stays private until it is added.
"""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from conservai_geo.biodiversity import Biodiversity
from conservai_geo.biodiversity.cells import Cells
from conservai_geo.biodiversity.combining import coarsen_biodiversity
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.errors import InputError, collect_warnings, suggest, warn
from conservai_geo.export.finish import finish_result
from conservai_geo.files.vectors import covered
from conservai_geo.habitat.index import Term, scores
from conservai_geo.pipeline.assessment import Outcome, Rules, assess
from conservai_geo.pipeline.evidence import stored_surfaces, surface_layers
from conservai_geo.result import Result, open_result
from conservai_geo.store.folder import MANIFEST, new_result, read_manifest
from conservai_geo.store.geotiff import LayerWriter
from conservai_geo.surveys.names import species_key

_ENTRIES = ("name", "created", "seed", "versions", "plugins", "grid", "periods", "terms_left_out")
_WEIGHT_ENTRIES = ("weights", "validation", "learning")
_TABLES = ("boundary", "zones", "scenarios", "cores", "core_resistances", "pinch_points", "species")
_LAYERS = ("clear_count", "connectivity", "current", "resistance", "restoration")
_DEFAULT_DEGREES = 0.01


def publish(
    result: Result | str | Path,
    out: str | Path,
    *,
    grid: float | None = None,
    sensitive: Iterable[str] = (),
) -> Result:
    """Write a copy of a result that places no station better than a coarse grid does.

    Parameters
    ----------
    result
        A result, or its folder.
    out
        A new folder, or that of an earlier public copy.
    grid
        The side of the coarse cells, in degrees. By default the study's ``[publish] grid``, or
        0.01 (about 1.1 km).
    sensitive
        Species to withhold, besides those under the study's ``[publish] sensitive``.
    """
    source = result if isinstance(result, Result) else open_result(result)
    out = Path(out).expanduser().resolve()
    _check_folders(source, out)
    settings = source.manifest["study"].get("publish", {})
    degrees = settings.get("grid", _DEFAULT_DEGREES) if grid is None else grid
    if not 0.001 <= degrees <= 1:
        raise InputError(f"--grid is {degrees:g}. Give degrees from 0.001 to 1, such as 0.01.")
    asked = [sensitive] if isinstance(sensitive, str) else list(sensitive)
    withheld = _withheld(source, asked, settings.get("sensitive", []))
    with collect_warnings() as warnings, new_result(out) as folder:
        _write_copy(source, folder, degrees, withheld, warnings)
    return open_result(out)


def _write_copy(
    source: Result, folder: Path, degrees: float, withheld: Sequence[str], warnings: list[str]
) -> None:
    old = source.manifest
    tables = {name: source.table(name) for name in _TABLES if name in old["tables"]}
    if "species" in tables:
        names = tables["species"]["species"]
        tables["species"] = tables["species"][[not _mentions(name, withheld) for name in names]]
    terms = {name: Term(**term) for name, term in old["terms"].items()}
    features = {
        name: term for name, term in terms.items() if name not in ("biodiversity", *_LAYERS)
    }
    kept = [name for name in source.layers if name in features or name in _LAYERS]
    layers = {
        period: source.layers.sel(period=period, drop=True)[kept] for period in old["periods"]
    }

    manifest = {
        key: old[key] for key in (*_ENTRIES, *_WEIGHT_ENTRIES, "connectivity") if key in old
    }
    manifest |= {"biodiversity": None, "surfaces": {}}
    if old["biodiversity"]:
        scaled = {period: scores(own, features) for period, own in layers.items()}
        b, surfaces = _coarse_biodiversity(source, scaled, degrees, withheld)
        for period in layers:
            rasters, manifest["surfaces"][period] = surfaces[period]
            layers[period] = layers[period].assign({**b.layers[period], **rasters})
        manifest["biodiversity"] = b.summary
        terms["biodiversity"] = _rescaled(terms["biodiversity"], old["biodiversity"], b)

    covariance = pd.DataFrame(old["weight_covariance"])
    breaks = tuple(old["classes"]["breaks"])
    rules = Rules(terms, covariance, tables.get("zones"), breaks, **old["change_settings"])
    with tempfile.TemporaryDirectory(dir=folder, prefix=".scratch") as scratch:
        inside = covered(tables["boundary"].geometry, source.grid)
        writer = LayerWriter(folder, Path(scratch), inside, old["weights"])
        entries, assessed = assess(writer, layers, _outcomes(source), rules)
    published = {"grid_degrees": degrees, "species_withheld": len(withheld)}
    published |= {"warnings_withheld": len(old["warnings"])}
    manifest |= entries | {"warnings": warnings, "published": published}
    finish_result(folder, manifest, tables | assessed, zarr=False)


def _coarse_biodiversity(
    source: Result, features: Mapping[str, xr.Dataset], degrees: float, withheld: Sequence[str]
) -> tuple[Biodiversity, dict[str, tuple[xr.Dataset, list[dict[str, Any]]]]]:
    cells = Cells.over(Ground.of(source.grid), degrees)
    surfaces, coarse = {}, {}
    for period, records in source.manifest["surfaces"].items():
        records = list(filter(None, (_public_surface(record, withheld) for record in records)))
        surfaces[period] = stored_surfaces(source.layers.sel(period=period, drop=True), records)
        layers, records = surface_layers(surfaces[period])
        coarse[period] = (
            layers.map(lambda layer: layer.copy(data=cells.averaged(layer.data)), keep_attrs=True),
            records,
        )
    stations = pd.DataFrame(source.stations.drop(columns="geometry"))
    if stations.empty and not any(surfaces.values()):
        raise InputError(
            "B rests wholly on species that are withheld, so H would map them. "
            "Run the study without that source, and publish that."
        )
    seed = source.manifest["seed"]
    b = coarsen_biodiversity(stations, surfaces, source.grid, features, degrees=degrees, seed=seed)
    return b, coarse


def _public_surface(record: dict[str, Any], withheld: Sequence[str]) -> dict[str, Any] | None:
    if record["kind"] == "indicator":
        return None if _mentions(record, withheld) else record
    layers = {
        name: file for name, file in record["layers"].items() if not _mentions(name, withheld)
    }
    summary = _redacted(record["summary"], withheld)
    return record | {"layers": layers, "summary": summary} if layers else None


def _rescaled(term: Term, before: Mapping[str, Any], b: Biodiversity) -> Term:
    """Follow the coarse B's own scale, unless the study had set one for the same quantity."""
    was_set = (term.low, term.high) != (before["low"], before["high"])
    if was_set and term.quantity == b.quantity:
        return term
    return replace(term, low=b.low, high=b.high, quantity=b.quantity, units=b.units)


def _outcomes(source: Result) -> dict[str, Outcome]:
    return {
        name: Outcome(
            record["period"],
            source.scenarios.sel(scenario=name, drop=True).drop_vars("habitat"),
            {"edited_hectares": record["edited_hectares"]},
        )
        for name, record in source.manifest["scenarios"].items()
    }


def _check_folders(source: Result, out: Path) -> None:
    if "published" in source.manifest:
        raise InputError(f"{source.folder} is a public copy already. Give the original result.")
    if out.is_dir() and any(
        not entry.name.startswith(".") or entry.name == ".cache" for entry in out.iterdir()
    ):
        earlier = read_manifest(out) if (out / MANIFEST).exists() else {}
        if "published" not in earlier or (out / ".cache").exists():
            raise InputError(
                f"{out} holds other files, which would be shared too. Choose a new folder."
            )


def _withheld(source: Result, asked: Sequence[str], listed: Sequence[str]) -> list[str]:
    """Return the result's own spelling of each species to withhold."""
    manifest = source.manifest
    present = list(source.table("species")["species"]) if "species" in manifest["tables"] else []
    records = [record for own in manifest["surfaces"].values() for record in own]
    mapped = sorted({name for r in records for name in r.get("layers") or [r["quantity"]]})
    present += mapped
    named = [*asked, *listed]
    withheld = sorted({name for name in present if _mentions(name, named)})
    if _mentions(manifest.get("learning", {}).get("target"), [*named, *withheld]):
        raise InputError(
            "The weights were learned from a species that is withheld, so H maps its habitat. "
            "Run the study with declared weights, and publish that."
        )
    for name in named:
        if not _mentions(present, [name]):
            missing = f"The result holds no species {name!r} to withhold. {suggest(name, present)}"
            if name in asked:
                raise InputError(missing)
            warn(missing)
    if named and (kept := [name for name in mapped if name not in withheld]):
        warn(
            f"The copy keeps the maps of: {', '.join(kept)}. If one shows a sensitive species "
            "under another name, withhold that name too."
        )
    return withheld


def _mentions(value: Any, species: Sequence[str]) -> bool:
    """Say whether any of the names occurs as whole words, in any letter case."""
    text = species_key(json.dumps(value, ensure_ascii=False, default=str))
    return any(re.search(rf"(?<!\w){re.escape(species_key(name))}(?!\w)", text) for name in species)


def _redacted(summary: Mapping[str, Any], species: Sequence[str]) -> dict[str, Any]:
    """Drop the rows, notes and entries of a plugin's summary that name a withheld species."""
    rows_dropped = {
        key: [row for row in item if not _mentions(row, species)]
        if isinstance(item, list)
        else item
        for key, item in summary.items()
    }
    return {key: item for key, item in rows_dropped.items() if not _mentions([key, item], species)}
