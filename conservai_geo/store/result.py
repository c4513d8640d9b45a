"""A result as it lies on disk: its manifest, layers and tables."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import pyogrio
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from pydantic import TypeAdapter, ValidationError

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, suggest
from conservai_geo.grid import crs_of
from conservai_geo.progress import progress_bar
from conservai_geo.store.declarations import FOLDERS, Declarations, Scope, history_member
from conservai_geo.store.geotiff import open_layers
from conservai_geo.store.manifest import MANIFEST, RESULT_FORMAT, Manifest, identity
from conservai_geo.store.tables import GEOPACKAGE


@dataclass(frozen=True, eq=False, repr=False)
class StoredResult:
    folder: Path
    manifest: Manifest
    _identity: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_identity", identity(self.folder))

    @property
    def grid(self) -> GeoBox:
        """The grid of every layer."""
        grid = self.manifest["grid"]
        return GeoBox((grid["shape"][0], grid["shape"][1]), Affine(*grid["transform"]), grid["crs"])

    @cached_property
    def layers(self) -> xr.Dataset:
        """Every period's layers, lazy, with dimensions (period, y, x)."""
        return self._stack("period", list(self.manifest["periods"]))

    @cached_property
    def change(self) -> xr.Dataset:
        """Change in H, each term's part of it, and `significant`, as (pair, y, x)."""
        return self._stack("pair", list(self.manifest["change"]))

    @cached_property
    def scenarios(self) -> xr.Dataset:
        """H and C under each scenario, and their change, as (scenario, y, x)."""
        return self._stack("scenario", list(self.manifest["scenarios"]))

    @cached_property
    def history(self) -> xr.Dataset:
        """What all the periods show together, such as `first_loss`, as (y, x)."""
        member = history_member(self.manifest["periods"])
        if not self._files("history", member):
            return xr.Dataset()
        return self._stack("history", [member]).isel(history=0, drop=True)

    @property
    def stations(self) -> gpd.GeoDataFrame:
        """A row for each station, sensor and period. Empty if the result holds none."""
        if "stations" in self.manifest["tables"]:
            return self.table("stations")
        return gpd.GeoDataFrame(geometry=[], crs=crs_of(self.grid).wkt)

    @checks_arguments
    def table(self, name: str) -> pd.DataFrame:
        """Read a table of the GeoPackage, as a GeoDataFrame if it has shapes.

        Parameters
        ----------
        name
            One of ``manifest["tables"]``.

        Returns
        -------
        pandas.DataFrame
            All of its rows.

        Raises
        ------
        InputError
            If the result holds no such table.
        """
        if name not in self.manifest["tables"]:
            raise InputError(
                f"{self.folder} has no table {name!r}. {suggest(name, self.manifest['tables'])}"
            )
        return pyogrio.read_dataframe(self._existing(GEOPACKAGE), layer=name)

    @cached_property
    def _declarations(self) -> Declarations:
        try:
            return TypeAdapter(Declarations).validate_python(self.manifest.get("declarations"))
        except ValidationError:
            raise InputError(
                f"{self.folder / MANIFEST} is damaged: its declarations cannot be read. "
                "Restore it, or run the study again."
            ) from None

    def _stack(self, dimension: Scope, names: list[str]) -> xr.Dataset:
        if not names:
            return xr.Dataset()
        groups = [open_layers(self._files(dimension, name), self.grid) for name in names]
        stacked = xr.concat(groups, dimension, data_vars="all", coords="minimal", compat="override")
        for layer in stacked.values():
            layer.encoding["grid_mapping"] = "spatial_ref"
            # Blocks are read when they are computed, which may be after the next run.
            unchanged = partial(_unchanged, self.folder, self._identity)
            layer.data = layer.data.map_blocks(unchanged, meta=layer.data._meta)
        labels = {"title": self.manifest["name"], "weights": self.manifest["weights"]}
        return stacked.assign_coords({dimension: names}).assign_attrs(labels)

    def _files(self, scope: Scope, member: str, pictures: bool = False) -> dict[str, Path]:
        """Return a member's layers of values, or else its pictures."""
        listed = [Path(p) for p, x in self.manifest["layers"].items() if ("bands" in x) == pictures]
        return {
            p.stem: self._existing(p) for p in listed if p.parent == Path(FOLDERS[scope], member)
        }

    def _existing(self, name: str | Path) -> Path:
        path = _unchanged(self.folder, self._identity, self.folder / name)
        if not path.exists():
            raise InputError(
                f"{path} is missing from the result. Restore it, or run the study again."
            )
        return path


def _unchanged(folder: Path, expected: str, value: Any) -> Any:
    if identity(folder) != expected:
        raise InputError(
            f"The result in {folder} has been replaced or removed since it was opened. Open it "
            "again with `open_result`. To compare two runs, give each its own folder."
        )
    return value


def write_zarr(result: StoredResult) -> None:
    groups = {None: result.layers, "change": result.change, "scenarios": result.scenarios}
    # A group cannot take the name of a layer beside it.
    groups[history_member(map(str, result.layers))] = result.history
    with progress_bar("Writing Zarr", len(groups)) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        for group, layers in groups.items():
            if layers.data_vars:
                stamped = layers.assign_attrs(format=RESULT_FORMAT)
                stamped.to_zarr(result.folder / "layers.zarr", group=group, zarr_format=2)
            advance(1)
