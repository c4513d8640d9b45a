"""A result while it is being written. A run and a public copy both fill one."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from conservai_geo.errors import with_period
from conservai_geo.grid import BLOCK, as_layers
from conservai_geo.habitat.index import Term
from conservai_geo.pipeline.area import Area
from conservai_geo.progress import progress_bar
from conservai_geo.store.declarations import FOLDERS, Declarations, LayerSpec, Scope, place_of
from conservai_geo.store.geotiff import described, write_layers, write_tile
from conservai_geo.store.manifest import RESULT_FORMAT, Manifest, as_json
from conservai_geo.store.precision import rounded
from conservai_geo.store.result import StoredResult
from conservai_geo.store.tables import write_tables
from conservai_geo.store.tiles import TILE

_LAYERS_AT_ONCE = 16
# A study whose periods have no more cells than this, all together, keeps its layers in memory.
_MOST_CELLS_HELD = 2_000_000


def _about(spec: LayerSpec) -> dict[str, str]:
    return {"quantity": spec.quantity or spec.title, "units": spec.units}


def _described(layers: xr.Dataset, specs: list[LayerSpec]) -> xr.Dataset:
    return xr.Dataset({spec.name: described(layers[spec.name], **_about(spec)) for spec in specs})


def _storable(cells: Any, inside: Any, spec: LayerSpec) -> Any:
    """Mask and round a NumPy or a dask array."""
    if isinstance(cells, da.Array) or isinstance(inside, da.Array):
        blocks = da.asarray(cells).rechunk(BLOCK)
        return da.map_blocks(_storable, blocks, inside, spec=spec, meta=np.empty((0, 0), "f4"))
    cells = np.asarray(cells, np.float32)
    return np.where(inside & np.isfinite(cells), rounded(cells, spec.precision), np.float32("nan"))


def _one_block(cells: Any) -> da.Array:
    name = f"held-{uuid.uuid4().hex}"
    return da.Array({(name, 0, 0): cells}, name, [(x,) for x in cells.shape], meta=cells[:0, :0])


def _held(array: Any) -> Any:
    """Undo `_one_block`, and leave any other array as it is."""
    is_held = isinstance(array, da.Array) and array.name.startswith("held-")
    return array.dask[array.name, 0, 0] if is_held else array


def _batches(specs: list[LayerSpec]) -> list[list[str]]:
    """Layers share their computing, and so go together. Those of subjects are too many for that."""
    common = [spec.name for spec in specs if not spec.subject]
    others = [spec.name for spec in specs if spec.subject]
    starts = range(0, len(others), _LAYERS_AT_ONCE)
    return list(filter(None, [common, *(others[i : i + _LAYERS_AT_ONCE] for i in starts)]))


@dataclass(kw_only=True)
class Draft:
    """`layers` holds each period's lazy layers so far. Only declared outputs can be stored."""

    folder: Path
    scratch: Path
    area: Area
    manifest: Manifest
    declare: Callable[[Manifest], Declarations]
    layers: dict[str, xr.Dataset] = field(init=False)
    tables: dict[str, list[pd.DataFrame]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.layers = {period: xr.Dataset() for period in self.manifest["periods"]}

    @property
    def terms(self) -> dict[str, Term]:
        """The terms of H. Their weights are final once the weights step has run."""
        return {name: Term(**term) for name, term in self.manifest["terms"].items()}

    def set_terms(self, terms: Mapping[str, Term]) -> None:
        self.manifest["terms"] |= as_json({name: asdict(term) for name, term in terms.items()})

    def record(self, **entries: Any) -> None:
        """Put entries in the manifest."""
        self.manifest.update(as_json(entries))

    def add_layers(self, period: str, layers: Mapping[Any, xr.DataArray]) -> None:
        """Add lazy layers to a period. They are computed together, when the period is stored."""
        self.layers[period] = self.layers[period].assign(layers)

    def add_rows(self, name: str, rows: pd.DataFrame | None, **labels: str) -> None:
        """Add rows to a table, under first columns such as ``period="2020"``."""
        if rows is not None and len(rows):
            self.tables.setdefault(name, []).append(rows.assign(**labels)[[*labels, *rows]])

    def described(self, scope: Scope, member: str, layers: xr.Dataset) -> xr.Dataset:
        """Give layers the quantity and the units of their declarations."""
        return _described(layers, self._specs(scope, member, layers))

    def at_hand(self, layers: xr.Dataset) -> xr.Dataset:
        """Load a small study's layers, whose arithmetic takes less time than planning it would."""
        if not self._is_small:
            return layers
        # Without coordinates, no operation has to align them.
        arrays = {name: _held(layers.variables[name].data) for name in layers}
        if lazy := {name: x for name, x in arrays.items() if isinstance(x, da.Array)}:
            arrays |= dask.compute(lazy, optimize_graph=False, scheduler="synchronous")[0]
        return xr.Dataset({name: (("y", "x"), x) for name, x in arrays.items()})

    def as_stored(self, period: str, names: Iterable[str]) -> xr.Dataset:
        """Return some of a period's layers with the very values that their files will hold."""
        layers = self.at_hand(self.layers[period][list(names)])
        specs = self._specs("period", period, layers)
        return layers.copy(data={x.name: _storable(layers[x.name].data, True, x) for x in specs})

    def store(self, scope: Scope, member: str, layers: xr.Dataset, doing: str) -> xr.Dataset:
        """Write the layers that are new, masked to the study area, and return those as stored."""
        folder, tag, grid = f"{FOLDERS[scope]}/{member}", self.manifest["weights"], self.area.grid
        layers = layers[[x for x in layers if f"{folder}/{x}.tif" not in self.manifest["layers"]]]
        if not layers.data_vars:
            return layers
        specs, files, attrs = self._specs(scope, member, layers), {}, {}
        for spec in specs:
            path = f"{folder}/{spec.name}.tif"
            files[spec.name] = self.folder / path, spec.categorical
            self.manifest["layers"][path] = about = _about(spec)
            attrs[spec.name] = {"long_name": about["quantity"], "units": about["units"]}
        if self._is_small:
            with progress_bar(doing, len(files)) as advance:
                arrays = self._masked(self.at_hand(layers), specs)
                for name, (target, _) in files.items():
                    write_tile(arrays[name], grid, target, attrs[name], tag)
                    advance(1)
            return as_layers({name: _one_block(x) for name, x in arrays.items()}, grid, attrs)
        masked = as_layers(self._masked(layers, specs), grid, attrs)
        stored: dict[Any, xr.DataArray] = {}
        for names in _batches(specs):
            own = {name: files[name] for name in names}
            stored |= write_layers(masked[names], own, self.scratch, tag, doing, self.area.blocks)
        return xr.Dataset(stored)

    def _masked(self, layers: xr.Dataset, specs: list[LayerSpec]) -> dict[str, Any]:
        return {x.name: _storable(layers.variables[x.name].data, self._inside, x) for x in specs}

    @cached_property
    def _is_small(self) -> bool:
        height, width = self.area.grid.shape.yx
        return max(height, width) <= TILE and height * width * len(self.layers) <= _MOST_CELLS_HELD

    @cached_property
    def _inside(self) -> Any:
        return self.area.inside.values if self._is_small else self.area.inside.data

    def _specs(self, scope: Scope, member: str, layers: xr.Dataset) -> list[LayerSpec]:
        declared = self.declare(self.manifest)
        return [declared.layer(scope, member, str(name)) for name in layers]

    def store_periods(self) -> None:
        """Write those of the periods' layers that are not yet written."""
        for period, layers in self.layers.items():
            if stored := self.store("period", period, layers, with_period("Layers", "for", period)):
                self.add_layers(period, stored)

    def whole_tables(self) -> dict[str, pd.DataFrame]:
        """Return each table's rows so far."""
        return {name: pd.concat(own, ignore_index=True) for name, own in self.tables.items()}

    def finish(self) -> StoredResult:
        """Write all that remains but the manifest, which declares what was written."""
        self.store_periods()
        declared = self.declare(self.manifest)
        places = (place_of(path, self.layers) for path in self.manifest["layers"])
        written = {declared.layer(*place) for place in places}
        tables = self.whole_tables()
        listed = [declared.table(name) for name in tables]
        kept = Declarations(
            tuple(dict.fromkeys(spec for spec in declared.layers if spec in written)),
            tuple(sorted(listed, key=declared.tables.index)),
        )
        write_tables(
            self.folder, zip(listed, tables.values(), strict=True), self.manifest["weights"]
        )
        self.record(tables=[*tables], declarations=asdict(kept))
        return StoredResult(self.folder, as_json({"format": RESULT_FORMAT, **self.manifest}))
