"""Putting the sections and their maps into the templates."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from conservai_geo.colours import NO_DATA
from conservai_geo.export import wording
from conservai_geo.export.atlas import Atlas
from conservai_geo.export.graticule import north_angle
from conservai_geo.export.report.blocks import Part
from conservai_geo.export.report.charts import lay_out
from conservai_geo.export.report.closeups import close_up
from conservai_geo.export.report.introduction import as_html
from conservai_geo.export.report.maps import Cartographer
from conservai_geo.export.report.tidying import tidied


def write_report(atlas: Atlas, parts: Sequence[Part]) -> None:
    manifest = atlas.manifest
    page = _render(
        "report.html",
        atlas,
        list(tidied(atlas, parts)),
        cartographer=Cartographer(atlas),
        credits=wording.imagery_credits(manifest),
        inputs=list(dict.fromkeys(PurePosixPath(path).name for path in manifest.get("inputs", ()))),
        no_data=NO_DATA,
        north=north_angle(atlas.result.grid),
        lay_out=lay_out,
        close_up=close_up,
    )
    (atlas.result.folder / "report.html").write_text(page, encoding="utf-8", errors="replace")


def summary_html(atlas: Atlas, parts: Sequence[Part]) -> str:
    """Return the report's opening as a fragment, for a notebook."""
    names = dict.fromkeys(layer.spec.name for layer in atlas.layers if layer.spec.scope == "period")
    return _render("summary.html", atlas, parts, layers=list(names))


def _render(template: str, atlas: Atlas, parts: Sequence[Part], **values: Any) -> str:
    by_kind = defaultdict(list)
    for part in parts:
        by_kind[type(part).__name__].append(part)
    values |= {"atlas": atlas, "manifest": atlas.manifest, "parts": by_kind}
    provisos = wording.provisos(atlas.manifest)
    return _templates().get_template(template).render(values, provisos=provisos)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("counted", "distance", "hectares", "listed"):
        environment.filters[name] = getattr(wording, name)
    environment.filters["markdown"] = as_html
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment
