"""The report on the imagery, and on how other features were derived."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median

import numpy as np

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import Limit, Maps, Method, Part, Section, Table, Text
from conservai_geo.export.wording import decimal, distance, listed, percent
from conservai_geo.store.manifest import Record


def report(atlas: Atlas) -> Iterator[Part]:
    yield from _derived(atlas)
    if atlas.find("clear_count") is None:
        return
    yield _clouds(atlas)
    yield Limit(
        "Satellites see greenness from above. A crop or a plantation can score like old forest, "
        "and hunting or grazing under the canopy does not show."
    )
    yield Method(
        "Cloud, shadow and snow are masked by each scene's classification layer. Indices are "
        "computed from each band's median surface reflectance over the period's clear views.",
        "Imagery",
    )


def _derived(atlas: Atlas) -> Iterator[Part]:
    recipes = atlas.manifest.get("derived", {})
    if recipes:
        text = " ".join(f"“{name}” is {_in_words(recipe)}." for name, recipe in recipes.items())
        yield Method(text, "Derived features")
    spread = [x for x, own in recipes.items() if "smooth" in own or own.get("derive") == "distance"]
    if atlas.manifest["scenarios"] and (
        terms := [x for x in spread if x in atlas.manifest["terms"]]
    ):
        yield Limit(
            f"Scenarios change the scores of {listed(terms)} only on the land that is drawn. "
            "Distances and means are not computed again for the land round it."
        )


def _in_words(recipe: Record) -> str:
    classes = " or ".join(f"{code:.10g}" for code in recipe.get("classes", ()))
    if recipe.get("derive") == "distance":
        text = f"the distance in metres to {f'class {classes}' if classes else 'the nearest shape'}"
    elif recipe.get("derive") == "slope":
        text = "the slope in degrees"
    else:
        text = f"the share of class {classes}" if classes else "read from its raster"
    if "smooth" in recipe:
        text += f", averaged within {distance(recipe['smooth'])}"
    if "peak" in recipe:
        first, *best, last = (f"{value:,.10g}" for value in recipe["peak"])
        text += f", scored 0 at {first}, 1 at {' to '.join(best)}, and 0 again at {last}"
    return text


def _clouds(atlas: Atlas) -> Section:
    rows = []
    for name, period in atlas.manifest["periods"].items():
        layer, totals = atlas.find("clear_count", name), atlas.manifest["habitat"][name]
        views = atlas.sample(layer)
        cover = [s["cloud_cover"] for s in period["scenes"] if s.get("cloud_cover") is not None]
        rows.append(
            [
                name,
                f"{period['start']} to {period['end']}",
                f"{len(period['scenes']):,}",
                percent(median(cover) / 100 if cover else None),
                decimal(float(np.median(views)) if views.size else None, 0),
                percent(1 - totals["hectares"] / sum(totals["hectares_by_class"].values())),
            ]
        )
    headers = ["Period", "Dates", "Scenes", "Median cloud", "Typical clear views", "No score"]
    shown = dict.fromkeys([atlas.periods[0], atlas.latest])
    text = (
        "Each period's picture is the median of its cloud-free views. Where there are only one or "
        "two, haze or a missed cloud can pass for change. Where there is none, H has no value."
    )
    note = "Median cloud is that of whole scenes. manifest.json lists each scene."
    return Section(
        "clouds",
        "Cloud coverage",
        [
            Text(text),
            Table("Imagery in each period", headers, rows, note, names=2),
            Maps([atlas.find("clear_count", period) for period in shown]),
        ],
    )
