"""The land that a scenario changes, and what was drawn but changes nothing."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from conservai_geo.errors import warn
from conservai_geo.export.wording import counted, distance, hectares
from conservai_geo.files.vectors import covered
from conservai_geo.grid import cell_size
from conservai_geo.habitat.scenarios import ACTIONS, Edit, count_cells, edits
from conservai_geo.pipeline.area import Area, shapes_on
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.steps import connectivity
from conservai_geo.plugin import Period
from conservai_geo.study.model import resistance_keys


@dataclass(frozen=True)
class Land:
    """`hectares` are those of the study's cells that each action keeps, once all are applied."""

    period: Period
    edits: list[Edit]
    hectares: dict[str, float]


def read_land(plan: Plan, name: str) -> Land:
    scenario, section = plan.study.scenarios[name], f"[scenarios.{name}]"
    files = {action: file for action in ACTIONS if (file := getattr(scenario, action))}
    # A road must reach the circuit's edge, or current would flow round its end.
    circuit = plan.inputs.get(connectivity.STEP)
    reach = plan.area.grid if circuit is None else circuit.grid
    changes = []
    for action, file in files.items():
        shapes = shapes_on(file, reach, {1, 2}).geometry
        own = scenario.resistance if action == "cut" else None
        changes += edits(action, shapes, scenario.width, own)
    if circuit:
        _warn_if_barriers_stay(section, changes, circuit.surface.barriers)
    covers = _hectares(changes, plan.area)
    for edit in changes:
        _warn_if_narrow(f"{section} {edit.action}", edit, plan)
    for action in files:
        if not covers.loc[action].any():
            warn(
                f"{section} {action}: {files[action].path.name} changes no cell of the study area."
            )
    for action, advice in (("clear", ""), ("cut", " For a crossing, use `bridge`.")):
        if undone := covers.loc["restore", action]:
            warn(
                f"{section} {action} is applied after restore, and undoes {hectares(undone)} ha of "
                f"the restored land.{advice}"
            )
    if scenario.resistance is not None and not (scenario.cut and resistance_keys(plan.study)):
        warn(f"{section} resistance has no effect: it needs `cut`, and a [connectivity] section.")
    period = next((x for x in plan.periods if x.name == str(scenario.period)), plan.periods[-1])
    return Land(period, changes, {action: covers.loc[action, action] for action in files})


def _warn_if_barriers_stay(section: str, changes: list[Edit], barriers: list[Edit]) -> None:
    if any(edit.action == "bridge" for edit in changes):
        return
    restored = [edit.shapes for edit in changes if edit.action == "restore"]
    if any(x.shapes.sindex.query(land, "intersects").size for x in barriers for land in restored):
        warn(
            f"{section} restore: the land meets one of [connectivity]'s barriers, which stays. "
            "For a crossing, add `bridge`."
        )


def _hectares(changes: list[Edit], area: Area) -> pd.DataFrame:
    """Do `count_cells` in hectares, on only the part of the grid that the shapes reach."""
    left, bottom, right, top = pd.concat([edit.shapes for edit in changes]).total_bounds
    corners = [~area.grid.affine @ corner for corner in ((left, top), (right, bottom))]
    columns, rows = (
        slice(min(max(int(first) - 1, 0), size - 1), min(max(int(last) + 2, 1), size))
        for first, last, size in zip(*corners, area.grid.shape.xy, strict=True)
    )
    inside = covered(area.boundary.geometry, area.grid[rows, columns])
    return count_cells(changes, inside) * abs(area.grid.affine.determinant) / 1e4


def _warn_if_narrow(place: str, edit: Edit, plan: Plan) -> None:
    if edit.all_touched:
        return
    sizes = {"the study's": cell_size(plan.area.grid)}
    if circuit := plan.inputs.get(connectivity.STEP):
        sizes["the circuit's"] = cell_size(circuit.grid)
    for whose, size in sizes.items():
        if narrow := edit.shapes.buffer(-0.49 * size).is_empty.sum():
            warn(
                f"{place}: {counted(narrow, 'polygon is', 'polygons are')} narrower than {whose} "
                f"cells of {distance(size)}, and a polygon changes only the cells whose centres it "
                "holds. Draw a line and give its `width`, or use a finer resolution."
            )
            return
