"""What the command and the report say of how well B predicts."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import (
    Caution,
    Method,
    Table,
)
from conservai_geo.export.wording import (
    UNKNOWN,
    capital,
    decimal,
    listed,
    percent,
    roughly,
    term_name,
)
from conservai_geo.store.manifest import Manifest, Record

_WEAK_R2, _NO_SKILL_R2 = 0.3, 0.05


def summary(manifest: Manifest) -> Iterator[str]:
    periods = manifest["biodiversity"]["periods"] if manifest["biodiversity"] else {}
    for own in list(periods.values())[-1] if periods else ():
        if own["kind"] != "survey":
            continue
        subject = f"B from the {own['name']} survey ({_method_name(own).lower()})"
        if own["block_r2"] is None:
            yield f"{subject} is untested"
        else:
            verdict = "has skill" if _has_skill(own) else "has no useful skill"
            yield f"{subject} {verdict}: R² {own['block_r2']:.2f} in spatial cross-validation"


def _has_skill(survey: Record) -> bool:
    """A result of version 0.1.0 has only its R² to go by."""
    return bool(survey.get("has_skill", survey["block_r2"] >= _NO_SKILL_R2))


def _method_name(survey: Record) -> str:
    return "Species models" if survey.get("method") == "species" else "Kriging"


def method(surveys: list[Record]) -> Method:
    """Describe how these surveys were mapped."""
    ways = {
        "species": "predicted from the features by species distribution models and a forest of "
        "extremely randomised trees, with a Gaussian process for what they leave",
        "kriging": "interpolated by a Gaussian process (kriging)",
    }
    used = dict.fromkeys(ways[survey.get("method", "kriging")] for survey in surveys)
    corrected = (
        ""
        if all(survey.get("species_lists") for survey in surveys)
        else ("corrected for unseen species (Chao, Wang and Jost 2013), and ")
    )
    return Method(
        f"Each station's Shannon diversity is {corrected}{', or else '.join(used)}. It is tested "
        "by leaving out stations and spatial blocks, and marked as extrapolated beyond the reach "
        "of that test (Meyer and Pebesma 2021).",
        "Biodiversity",
    )


def caution(atlas: Atlas, surfaces: list[Record]) -> Iterator[Caution]:
    surveys = [surface for surface in surfaces if "blocks" in surface]
    if not surveys:
        return
    cells = atlas.sample(atlas.find("biodiversity_extrapolation"))
    beyond = ""
    if cells.size and cells.mean() >= 0.01:
        beyond = f" Over {roughly(cells.mean())} of the area it is extrapolated, and untested."
    skill = pd.Series([survey.get("block_r2") for survey in surveys], dtype=float).min(skipna=False)
    if np.isnan(skill):
        text = f"The stations are too few or too alike to test it.{beyond}"
        yield Caution(text, "The wildlife map is untested.")
        return
    subject = (
        "surveyed part of the wildlife map" if len(surveys) < len(surfaces) else "wildlife map"
    )
    verdict = "holds up between stations" if skill >= _WEAK_R2 else "is weak away from the stations"
    if skill < _NO_SKILL_R2:
        verdict = "is no better than an average away from the stations, and has no useful skill"
    elif not all(map(_has_skill, surveys)):
        verdict = "has no useful skill away from the stations"
    yield Caution(
        f"With whole groups of stations held back, it explains "
        f"{percent(skill) if skill > 0 else 'none'} of the differences among them"
        f"{' (for the weakest sensor)' if len(surveys) > 1 else ''}.{beyond}",
        f"The {subject} {verdict}.",
    )


def skill_table(atlas: Atlas, summary: Record) -> Table:
    rows = [
        [
            period,
            capital(own["name"]),
            _method_name(own),
            capital(listed(term_name(atlas.manifest, name) for name in own.get("features", ())))
            or "Position only",
            f"{own['stations']:,}",
            *(decimal(own.get(key)) for key in ("loo_r2", "block_r2")),
            UNKNOWN if own.get("interval_coverage") is None else percent(own["interval_coverage"]),
            decimal(own.get("effort_correlation")),
        ]
        for period, surfaces in summary["periods"].items()
        for own in surfaces
        if own["kind"] == "survey"
    ]
    places = "Grid cells" if "published" in atlas.manifest else "Stations"
    scores = [
        "R² (leave one out)",
        "R² (spatial cross-validation)",
        "Inside 90% interval",
        "Correlation with effort",
    ]
    return Table(
        "How well B predicts places that it has not seen",
        ["Period", "Sensor", "Method", "Covariates", places, *scores],
        rows,
        "R² is 1 for a perfect prediction, and 0 or less for one no better than the average. About "
        "90% of the places left out should lie inside their interval. The correlation with effort "
        "is the rank correlation of diversity with trap-nights, and should be near 0.",
        names=4,
    )
