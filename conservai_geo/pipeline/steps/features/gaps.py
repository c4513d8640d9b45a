"""Land that the imagery leaves empty, said once however many periods there are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import dask
import geopandas as gpd
import xarray as xr

from conservai_geo.files.coverage import report_gap
from conservai_geo.files.crs import near, project
from conservai_geo.grid import cell_size
from conservai_geo.imagery import Scene
from conservai_geo.pipeline.area import Area
from conservai_geo.pipeline.plan import Plan
from conservai_geo.plugin import Period

# What is lacking, and what to do about it.
_NO_SCENE = "no scene", "Lengthen the period, raise max_cloud, or check the catalog."
NO_CLEAR_PIXEL = (
    "no clear pixel",
    "Its scenes show cloud, shadow, snow or nothing there. Lengthen the period, raise max_cloud or "
    "lower cloud_buffer.",
)
_MOST_PERIODS_NAMED = 3


@dataclass
class Gaps:
    area: Area
    kind: tuple[str, str]
    _found: list[tuple[int, int, Period]] = field(default_factory=list)

    def add(self, period: Period, empty: int, whole: int) -> None:
        """Count a period's empty cells. One that is wholly empty is refused at once."""
        if empty >= whole:
            self._say(empty, whole, period)
        if empty:
            self._found.append((empty, whole, period))

    def report(self) -> None:
        if len(self._found) > _MOST_PERIODS_NAMED:
            worst = max(self._found, key=lambda gap: gap[0])
            self._say(*worst, f", the worst of {len(self._found)} with such gaps,")
        else:
            for gap in self._found:
                self._say(*gap)

    def _say(self, empty: int, whole: int, period: Period, rank: str = "") -> None:
        lack, fix = self.kind
        gap = f"Period {period.name} ({period.start} to {period.end}){rank} has {lack}"
        report_gap(gap, empty, whole, self.area.grid, fix)


def check_footprints(plan: Plan, scenes: Mapping[str, Sequence[Scene]]) -> None:
    grid, gaps = plan.area.grid, Gaps(plan.area, _NO_SCENE)
    boundary, side = plan.area.boundary.union_all(), cell_size(grid)
    for period in (period for period in plan.periods if scenes[period.name]):
        outlines = gpd.GeoSeries([scene.footprint for scene in scenes[period.name]], crs=4326)
        # Outlines are drawn roughly, so a cell's width beyond one is no gap.
        unseen = boundary.difference(project(near(outlines, grid), grid).union_all().buffer(side))
        with plan.checking():
            gaps.add(period, round(unseen.area / side**2), round(boundary.area / side**2))
    gaps.report()


def unclear_cells(clear_count: xr.DataArray, area: Area) -> tuple[int, int]:
    """Count the study area's cells that have no clear view, and all its cells."""
    inside, seen = area.inside.data, ((clear_count > 0) & area.inside).data
    counts = [(inside.blocks[x].sum(), seen.blocks[x].sum()) for x in area.blocks]
    whole, clear = map(sum, zip(*dask.compute(*counts), strict=True))
    return int(whole - clear), int(whole)
