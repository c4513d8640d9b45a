"""The study's grid, and the cells and zones that count."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError, note, suggest, warn
from conservai_geo.files.crs import near, project
from conservai_geo.files.vectors import covered, read_shapes
from conservai_geo.grid import BlockSet, blocks_under, cell_size, crs_of
from conservai_geo.habitat.zones import WHOLE_AREA
from conservai_geo.pipeline.projection import choose_grid
from conservai_geo.study import sections
from conservai_geo.study.fields import VectorFile

_MOST_CELLS = 10**10
_NAME_COLUMNS = ("name", "zone", "label", "nom", "nombre", "compartment")
_CODE_COLUMNS = ("code", "id")


@dataclass(frozen=True)
class Area:
    """`boundary` is what remains after exclusions. Shapes are in the grid's CRS."""

    grid: GeoBox
    boundary: gpd.GeoDataFrame
    zones: gpd.GeoDataFrame | None

    @cached_property
    def inside(self) -> xr.DataArray:
        return covered(self.boundary.geometry, self.grid)

    @cached_property
    def blocks(self) -> BlockSet:
        """The blocks that may hold a cell inside."""
        return blocks_under(self.boundary.union_all(), self.grid)


def read_area(section: sections.Area) -> Area:
    grid, outline = choose_grid(section)
    if grid.width * grid.height > _MOST_CELLS:
        raise InputError(
            f"[area]: it makes {grid.width:,} × {grid.height:,} cells of {cell_size(grid):g} m. "
            "Check the area, or choose a coarser resolution."
        )
    shape = project(outline, grid).union_all()
    if section.exclude is not None:
        shape = shape.difference(shapes_on(section.exclude, grid, {2}).union_all())
    if shape.area < cell_size(grid) ** 2:
        raise InputError(
            "[area]: less than one cell of it is left. Check the boundary and what `exclude` "
            "removes, or choose a finer resolution."
        )
    boundary = gpd.GeoDataFrame(geometry=[shape], crs=crs_of(grid).wkt)
    return Area(grid, boundary, _zones(section.zones, grid) if section.zones else None)


def shapes_on(file: VectorFile, grid: GeoBox, dimensions: set[int]) -> gpd.GeoDataFrame:
    """Read the shapes on and around a grid into its CRS. At least one must reach the grid."""
    shapes = read_shapes(file.path, file.layer, dimensions)
    placed = project(near(shapes.geometry, grid), grid)
    reaching = placed.intersects(grid.extent.geom).sum()
    if not reaching:
        raise InputError(
            f"{file.path}: none of its shapes lies in the study area. Check its coordinate system."
        )
    if outside := len(shapes) - reaching:
        note(f"{file.path.name}: {outside:,} of {len(shapes):,} shapes lie outside the study area.")
    return shapes.loc[placed.index].set_geometry(placed.array)


def names_of(shapes: gpd.GeoDataFrame, file: VectorFile) -> list[str]:
    """Name each shape from the chosen column, or from the likeliest one, or by its number."""
    column = _name_column(shapes, file)
    if column is None:
        return [str(index + 1) for index in shapes.index]
    names = shapes[column].convert_dtypes().astype("string").fillna("").str.strip()
    return [name or f"unnamed {index + 1}" for index, name in names.items()]


def _name_column(shapes: gpd.GeoDataFrame, file: VectorFile) -> str | None:
    columns = [column for column in shapes.columns if column != shapes.geometry.name]
    if file.names is not None:
        if file.names in columns:
            return file.names
        raise InputError(
            f"{file.path} has no column {file.names!r}. {suggest(file.names, columns)}"
        )
    filled = {c.lower(): c for c in columns if shapes[c].dropna().astype(str).str.strip().any()}
    exact = [filled[name] for name in _NAME_COLUMNS if name in filled]
    likely = exact + [column for name, column in filled.items() if "name" in name]
    likely += [filled[name] for name in _CODE_COLUMNS if name in filled]
    likely += [column for column in filled.values() if shapes[column].map(type).eq(str).all()]
    # One value throughout, like a park's name or the zeros in ArcGIS's `Id`, merges every shape.
    varied = [c for c in likely if len(shapes) == 1 or shapes[c].astype(str).nunique() > 1]
    return next(iter(varied + exact), None)


def _zones(file: VectorFile, grid: GeoBox) -> gpd.GeoDataFrame:
    shapes = shapes_on(file, grid, {2})
    names = [f"{name} (zone)" if name == WHOLE_AREA else name for name in names_of(shapes, file)]
    zones = gpd.GeoDataFrame({"zone": names}, geometry=shapes.geometry.array)
    if file.names is None:
        column, other = _name_column(shapes, file), "To name them by another, give `names`."
        if len(set(names)) == 1 < len(names):
            warn(f"{file.path.name}: its shapes form one zone, by the column {column!r}. {other}")
        elif column:
            note(f"{file.path.name}: the zones are named by the column {column!r}.")
    zones = zones[zones.intersects(grid.extent.geom)]
    return zones.dissolve("zone", as_index=False, sort=False)[["zone", "geometry"]]
