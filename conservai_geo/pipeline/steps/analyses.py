"""The analyses that plugins add. The manifest keeps all that the outputs and the report need."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import geopandas as gpd
import pandas as pd

from conservai_geo.colours import CLASSES, INK
from conservai_geo.errors import InputError
from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report import blocks
from conservai_geo.export.wording import capital, cell_text
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.plugins import Loaded
from conservai_geo.pipeline.step import Outputs, Run, Step
from conservai_geo.plugin import Analysis, AnalysisContext, Findings, Layer, Table
from conservai_geo.plugin.findings import TEXTS, accept_findings, declared_outputs
from conservai_geo.progress import progress_bar
from conservai_geo.store.declarations import Classes, LayerSpec, Mark, Ramp, TableSpec
from conservai_geo.store.manifest import Manifest, Record
from conservai_geo.store.result import StoredResult

_MOST_ROWS = 20
_MOST_LABELLED = 30


@dataclass(frozen=True)
class Checked:
    loaded: Loaded[Analysis]
    outputs: list[Layer | Table]


def outputs(manifest: Manifest) -> Outputs:
    for record in manifest.get("analyses", {}).values():
        drawn = tuple(table["name"] for table in record["tables"] if "shapes" in table)
        for number, layer in enumerate(record["layers"]):
            named = layer["name"], layer["title"], layer["units"]
            shown: Record = {"overlays": drawn, "overview": 0 if number else 2}
            yield LayerSpec(*named, _style(layer), record["title"], **shown)
        for table in record["tables"]:
            yield TableSpec(table["name"], table["title"], **_drawing(table))


def _style(layer: Record) -> Ramp | Classes:
    if layer["classes"]:
        values, labels = zip(
            *sorted((float(k), x) for k, x in layer["classes"].items()), strict=True
        )
        return Classes(values, CLASSES[: len(values)], labels)
    light, dark = layer["range"] or (0, None)
    return Ramp("current", light, dark, layer["units"], above=dark is None)


def _drawing(table: Record) -> Record:
    if "shapes" not in table:
        return {}
    are_points = table["shapes"] == "points"
    mark = Mark(table["title"], INK, 5 if are_points else 1, True, "#35d0c0" if are_points else "")
    return {"marks": {"": mark}, "label": table["label"], "popup": tuple(table["columns"])}


def check(plan: Plan) -> list[Checked] | None:
    checked = []
    for name, keys in plan.study.analyses.items():
        with plan.checking():
            place, folder = f"[analyses.{name}]", plan.study._folder
            loaded = Loaded[Analysis].of(Analysis, name, keys, place, folder)
            with loaded.blamed():
                loaded.plugin.check(loaded.options)
                own = declared_outputs(loaded.plugin, loaded.options)
                _require_free_names(plan, own)
            plan.settings["analyses"][name] = loaded.options.model_dump(by_alias=True)
            plan.analyses[name] = {
                "title": loaded.plugin.title,
                "package": loaded.origin.package,
                "version": loaded.origin.version,
                "contract": loaded.plugin.contract,
                "layers": [asdict(x) for x in own if isinstance(x, Layer)],
                "tables": [asdict(x) for x in own if isinstance(x, Table)],
            }
            checked.append(Checked(loaded, own))
    return checked or None


def _require_free_names(plan: Plan, own: list[Layer | Table]) -> None:
    taken = {(isinstance(x, LayerSpec), x.name.lower()) for x in plan.declarable}
    for output in own:
        if (isinstance(output, Layer), output.name) in taken:
            raise InputError(
                f"its output {output.name!r} has the name of another in this study. Rename the "
                "feature of that name, or leave out one of the two analyses."
            )


def run(run: Run, inputs: list[Checked]) -> None:
    run.store_periods()
    for checked in inputs:
        loaded, so_far = checked.loaded, StoredResult(run.folder, run.manifest)
        context = AnalysisContext(
            grid=run.area.grid,
            layers=so_far.layers,
            change=so_far.change,
            history=so_far.history,
            scenarios=so_far.scenarios,
            tables=run.whole_tables(),
            cache=loaded.own_cache(run.cache),
            progress=progress_bar,
            seed=run.plan.study.seed,
        )
        with loaded.blamed():
            returned = loaded.plugin.run(loaded.options, context)
            found = accept_findings(returned, checked.outputs, run.area.grid, list(run.layers))
            _add(run, run.manifest["analyses"][loaded.plugin.name], found)
            run.store_periods()  # here, so that a fault in its lazy layers is named as its own


def _add(run: Run, record: Record, found: Findings) -> None:
    record |= {key: getattr(found, key) for key in TEXTS}
    for name, stack in found.layers.items():
        for layer in stack:
            period = str(layer["period"].values)
            if name in run.layers[period]:
                raise InputError(f"its layer {name!r} has the name of another in this study.")
            run.add_layers(period, {name: layer.drop_vars("period")})
    for table in record["tables"]:
        rows = found.tables.get(table["name"])
        run.add_rows(table["name"], rows)
        if isinstance(rows, gpd.GeoDataFrame):
            table["shapes"] = "points" if rows.geom_type.str.contains("Point").all() else "other"
            table["columns"] = list(rows.columns.drop(rows.geometry.name))
            table["label"] = table["label"] if len(rows) <= _MOST_LABELLED else ""


def report(atlas: Atlas) -> Iterator[blocks.Part]:
    for number, record in enumerate(atlas.manifest.get("analyses", {}).values(), 1):
        title = record["title"]
        maps = [x for own in record["layers"] for x in _first_and_last(atlas, own["name"])]
        tables = [_table(own["title"], atlas, own["name"]) for own in record["tables"]]
        paragraphs = map(blocks.Text, record["text"].split("\n\n"))
        content: list[blocks.Block] = [blocks.Text(record["headline"]), *paragraphs]
        yield blocks.Section(f"analysis-{number}", title, [*content, blocks.Maps(maps), *tables])
        if record["headline"]:
            yield blocks.Finding("", record["headline"])
        if record["limits"]:
            yield blocks.Limit(record["limits"], title)
        origin = f"It comes from the plugin {record['package']} {record['version']}."
        yield blocks.Method(f"{record['method']} {origin}".strip(), title)


def _first_and_last(atlas: Atlas, name: str) -> list[Any]:
    layers = [layer for period in atlas.periods if (layer := atlas.find(name, period))]
    return list(dict.fromkeys(layers[:1] + layers[-1:]))


def _table(title: str, atlas: Atlas, name: str) -> blocks.Table:
    table = pd.DataFrame(atlas.table(name)).drop(columns="geometry", errors="ignore")
    is_number = [pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]
    shown = table.head(_MOST_ROWS).itertuples(index=False) if len(table.columns) else ()
    more = f"The first {_MOST_ROWS} of {len(table):,} rows. The table {name} has all of them."
    return blocks.Table(
        title,
        [capital(column.replace("_", " ")) for column in table],
        [[cell_text(value, 4) for value in row] for row in shown],
        more if len(table) > _MOST_ROWS else "",
        names=[*is_number, True].index(True),
    )


def summary(manifest: Manifest) -> list[str]:
    records = manifest.get("analyses", {}).values()
    return [f"{own['title']}: {own['headline']}" for own in records if own["headline"]]


STEP = Step(outputs, check, run, report=report, summary=summary, position=70)
