"""The step behind [report]: the author, logo and introduction, and shapes that orient a reader."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import geopandas as gpd
import shapely

from conservai_geo.errors import warn
from conservai_geo.export.report.introduction import left_out
from conservai_geo.export.report.logo import read_logo
from conservai_geo.export.wording import capital, listed
from conservai_geo.files.text import read_text
from conservai_geo.pipeline.area import names_of, shapes_on
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Copy, Outputs, Run, Step
from conservai_geo.store.declarations import Mark, TableSpec
from conservai_geo.store.manifest import Manifest, Record
from conservai_geo.study.report import ContextFile

# Unlike the colours of any step's own shapes.
_COLOURS = "#8a4513", "#0079b8", "#7a2fb0", "#8a7a00", "#c81e1e", "#00857a"
_NAME_COLUMNS = "name", "label", "nom", "nombre", "nome"


@dataclass(frozen=True)
class Inputs:
    record: Record
    context: dict[str, gpd.GeoDataFrame]  # by table


def outputs(manifest: Manifest) -> Outputs:
    for own, colour in zip(manifest.get("report", {}).get("context", ()), cycle(_COLOURS)):
        title = own["title"]
        mark = Mark(title, colour, 1.1, halo=True)
        if own["is_points"]:
            mark = Mark(title, "#ffffff", 6, dot_fill=colour)
        yield TableSpec(
            own["table"],
            title,
            {"": mark},
            label="name",
            popup=("name",),
            on_every_map=True,
            is_context=True,
        )


def check(plan: Plan) -> Inputs | None:
    section, context = plan.study.report, {}
    record: Record = {"author": section.author.strip(), "logo": "", "intro": "", "context": []}
    if section.logo:
        with plan.checking():
            record["logo"] = read_logo(section.logo)
    with plan.checking():
        intro = section.intro
        record["intro"] = (read_text(intro) if isinstance(intro, Path) else intro).strip()
        if lacking := left_out(record["intro"]):
            warn(f"[report] intro: {listed(lacking)}, so that the report is safe to open offline.")
    for number, file in enumerate(section.context, start=1):
        with plan.checking():
            shapes = context[table := f"context_{number}"] = _shapes(plan, file)
            title = file.title or capital((file.layer or file.path.stem).replace("_", " "))
            is_points = not shapely.get_dimensions(shapes.geometry.array).any()
            record["context"].append({"table": table, "title": title, "is_points": is_points})
    return Inputs(record, context) if any(record.values()) else None


def _shapes(plan: Plan, file: ContextFile) -> gpd.GeoDataFrame:
    """Keep the shapes that reach the grid. Only real names label them, never numbers or codes."""
    grid = plan.area.grid
    shapes = shapes_on(file, grid, {0, 1, 2})
    shapes = shapes[shapes.intersects(grid.extent.geom)]
    if file.names:
        names_of(shapes, file)  # which refuses a column that the file lacks
    likely = [x for x in shapes if x.lower() in _NAME_COLUMNS]
    likely += [x for x in shapes if "name" in x.lower()]
    names = ""
    if column := file.names or next(iter(likely), None):
        names = shapes[column].convert_dtypes().astype("string").fillna("").str.strip()
    return shapes[[shapes.geometry.name]].assign(name=names)


def run(run: Run, inputs: Inputs) -> None:
    run.record(report=inputs.record)
    for table, shapes in inputs.context.items():
        run.add_rows(table, shapes)


def publish(copy: Copy) -> None:
    """The introduction and the context may name or show a den, a station or a withheld species."""
    if own := copy.source.manifest.get("report"):
        private = {"intro": "introduction", "context": "context layers"}
        withheld = [words for key, words in private.items() if own[key]]
        copy.record(report=own | {"intro": "", "context": [], "withheld": withheld})


STEP = Step(outputs, check, run, publish=publish, position=95)
