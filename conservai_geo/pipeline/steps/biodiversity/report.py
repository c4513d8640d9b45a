"""The report on species, effort and B, with whatever plugins have to report."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import (
    Block,
    Caution,
    Finding,
    Limit,
    Maps,
    Method,
    Notes,
    Part,
    Privacy,
    Section,
    Table,
    Text,
)
from conservai_geo.export.wording import (
    UNKNOWN,
    capital,
    counted,
    dated,
    decimal,
    distance,
    figure,
    listed,
    percent,
    roughly,
    term_name,
)
from conservai_geo.store.manifest import Record

_TITLE = "Species and effort"
_MOST_SURFACE_MAPS = 12
_MOST_COLUMNS, _RECORDS_ACROSS = 6, 3
_WEAK_R2, _NO_SKILL_R2 = 0.3, 0.05
_METRES_PER_DEGREE = 111_200


def report(atlas: Atlas) -> Iterator[Part]:
    yield from map(Privacy, _privacy(atlas))
    summary = atlas.manifest["biodiversity"]
    if not summary:
        text = "Biodiversity was left out of this study, so H holds no wildlife data."
        yield Section("species", _TITLE, [Text(text)])
        return
    yield from _findings(atlas)
    yield from _skill_of_b(atlas, summary["periods"][atlas.latest])
    yield _section(atlas, summary)
    if any(own["kind"] == "survey" for own in summary["periods"][atlas.latest]):
        yield Limit(
            "Surveys record only the species that their sensors can detect, near the stations. "
            "Between stations B is an estimate, and where it is extrapolated it is untested."
        )
        yield Method(
            "Each station's Shannon diversity is corrected for unseen species (Chao, Wang and Jost "
            "2013), and interpolated by a Gaussian process. It is tested by leaving out stations "
            "and spatial blocks, and marked as extrapolated beyond the reach of that test (Meyer "
            "and Pebesma 2021).",
            "Biodiversity",
        )


def _privacy(atlas: Atlas) -> Iterator[str]:
    if "published" not in atlas.manifest:
        if "stations" in atlas.manifest["tables"]:
            yield "This report and its folder show where the stations are."
        return
    published = atlas.manifest["published"]
    grid, withheld = f"{published['grid_degrees']:g}°", published["species_withheld"]
    if atlas.manifest["biodiversity"]:
        side = distance(float(f"{published['grid_degrees'] * _METRES_PER_DEGREE:.2g}"))
        yield "It holds no station's name or position."
        yield (
            f"Wildlife data were averaged over a grid of {grid} (about {side} from north to "
            "south). The wildlife map, its uncertainty, any densities and the habitat index were "
            "rebuilt from those averages, so the figures here differ from the original's."
        )
    else:
        yield f"The study has no wildlife data, so no layer was coarsened to the grid of {grid}."
    few = {0: "No species is", 1: "One sensitive species is"}
    yield f"{few.get(withheld, f'{withheld} sensitive species are')} withheld."


def _findings(atlas: Atlas) -> Iterator[Finding]:
    species, stations = (atlas.rows(name, atlas.latest) for name in ("species", "stations"))
    if species.empty:
        return
    events = species.groupby("species")["events"].sum()
    text = (
        f"{events.idxmax()} was recorded most often ({counted(events.max(), 'independent event')})."
    )
    if len(stations):
        nights, places = (
            stations["trap_nights"].sum(skipna=False),
            counted(len(stations), "station"),
        )
        effort = "is not known" if pd.isna(nights) else f"was {counted(nights, 'trap-night')}"
        text = f"The effort {effort} at {places}. {text}"
    if "published" in atlas.manifest and atlas.manifest["published"]["species_withheld"]:
        text += " Withheld species are not counted."
    undated = [source["dates"] == "all" for source in atlas.manifest["plugins"]]
    if any(undated):
        text += (
            f" Records {'' if all(undated) else 'from some sources '}count whatever their dates."
        )
    when = "" if all(undated) or len(atlas.periods) == 1 else f" in {atlas.latest}"
    yield Finding(text, f"Surveys recorded {len(events):,} species{when}.")


def _skill_of_b(atlas: Atlas, surfaces: list[Record]) -> Iterator[Caution]:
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
        verdict = "is no better than an average away from the stations"
    yield Caution(
        f"With whole groups of stations held back, it explains "
        f"{percent(skill) if skill > 0 else 'none'} of the differences among them"
        f"{' (for the weakest sensor)' if len(surveys) > 1 else ''}.{beyond}",
        f"The {subject} {verdict}.",
    )


def _section(atlas: Atlas, summary: Record) -> Section:
    text = f"The wildlife map, B, shows “{summary['quantity']}” ({summary['units']})."
    if summary["units"] == "nats":
        text = (
            "The wildlife map, B, shows Shannon diversity. It is 0 where one species is recorded, "
            "and rises with more species and more even numbers: 0.7 is like two equally common "
            "species, 1.6 like five and 2.3 like ten."
        )
    if "stations" in atlas.manifest["tables"]:
        text += " Surveys measure it at their stations, and it is estimated between them."
    if focal := atlas.manifest.get("learning", {}).get("target", {}).get("species"):
        text += (
            f" The weights predict {focal}, so it is left out of B and of the events under "
            "survey effort."
        )
    blocks: list[Block] = [
        Text(text),
        Maps([atlas.find("biodiversity")], 1),
        Maps([atlas.find("biodiversity_sd"), atlas.find("biodiversity_extrapolation")]),
        _effort(atlas),
        _skill(atlas, summary),
        Notes([note for note in summary["notes"] if note not in atlas.manifest["warnings"]]),
        *_species(atlas),
        *_plugins(atlas),
    ]
    return Section("species", _TITLE, blocks)


def _effort(atlas: Atlas) -> Table:
    stations = atlas.table("stations")
    groups = [] if stations.empty else stations.groupby(["period", "sensor"], sort=False)
    rows = [
        [
            period,
            capital(sensor),
            f"{len(own):,}",
            f"{int(own['used'].sum()):,}",
            decimal(own["trap_nights"].sum(skipna=False), 0),
            decimal(own["trap_nights"].dropna().median(), 0),
            decimal(own["events"].sum(), 0),
        ]
        for (period, sensor), own in groups
    ]
    return Table(
        "Survey effort",
        [
            "Period",
            "Sensor",
            "Stations",
            "Used for B",
            "Trap-nights",
            "Median per station",
            "Events",
        ],
        rows,
        "A trap-night is one sensor working for one day. Records of a species at a station count "
        "as one event until 30 minutes pass without it.",
        names=2,
    )


def _skill(atlas: Atlas, summary: Record) -> Table:
    rows = [
        [
            period,
            capital(own["name"]),
            capital(listed(term_name(atlas.manifest, name) for name in own.get("features", ())))
            or "Position only",
            f"{own['stations']:,}",
            *(decimal(own.get(key)) for key in ("loo_r2", "block_r2", "effort_correlation")),
        ]
        for period, surfaces in summary["periods"].items()
        for own in surfaces
        if own["kind"] == "survey"
    ]
    places = "Grid cells" if "published" in atlas.manifest else "Stations"
    scores = ["R² (leave one out)", "R² (spatial cross-validation)", "Correlation with effort"]
    return Table(
        "How well B predicts places that it has not seen",
        ["Period", "Sensor", "Covariates", places, *scores],
        rows,
        "R² is 1 for a perfect prediction, and 0 or less for one no better than the average. The "
        "correlation with effort is the rank correlation of diversity with trap-nights, and "
        "should be near 0.",
        names=3,
    )


def _species(atlas: Atlas) -> Iterator[Table]:
    """List every species of any period, with the figures of the latest."""
    table = atlas.table("species")
    for sensor, own in [] if table.empty else table.groupby("sensor", sort=False):
        events = own.pivot_table("events", "species", "period", "sum", fill_value=0, sort=False)
        periods = [period for period in atlas.periods if period in events]
        first, last = periods[0], periods[-1]
        now = own[own["period"] == last].set_index("species").reindex(events.index)
        now = now.fillna({"events": 0, "stations": 0}).sort_values(
            "events", ascending=False, kind="stable"
        )
        earlier = [] if events[first].equals(events[last]) else [first]
        rows = [
            [
                str(name),
                *(decimal(events.loc[name, period], 0) for period in earlier),
                decimal(row["events"], 0),
                decimal(row["stations"], 0),
                _with_error(row["occupancy"], row["occupancy_se"]),
                decimal(row["detection_probability"]),
                decimal(row["abundance_index"], 1),
            ]
            for name, row in now.astype(
                {column: float for column in now if column not in ("period", "sensor")}
            ).iterrows()
        ]
        figures = ["Events", "Stations", "Occupancy", "Detection", "Abundance index"]
        yield Table(
            dated(f"Species recorded by {sensor}", atlas.when(last)),
            ["Species", *(f"Events in {period}" for period in earlier), *figures],
            rows,
            "Occupancy is the estimated share of stations that a species uses (± one standard "
            "error), and detection its chance of being recorded in a week at such a station. The "
            "abundance index is events per 100 trap-nights, divided by detection. It is not "
            "corrected for daily activity, as cameras are taken to work all day, and it is not a "
            "count of animals. A dash marks too few records to estimate.",
        )


def _with_error(value: float, error: float) -> str:
    return decimal(value) + ("" if pd.isna(value) or pd.isna(error) else f" ± {decimal(error)}")


def _plugins(atlas: Atlas) -> Iterator[Block]:
    periods_of: dict[str, list[str]] = {}
    for period, records in atlas.manifest["surfaces"].items():
        for record in records:
            periods_of.setdefault(json.dumps(record), []).append(period)
    for text, periods in periods_of.items():
        record = json.loads(text)
        summary = record["summary"]
        title = summary.get("title") or record.get("quantity") or "Density"
        when = periods[0] if len(periods) == 1 else f"{periods[0]} to {periods[-1]}"
        yield Text("", f"{capital(_plain(title))}, {when}")
        yield from _summary(summary)
        if atlas.latest in periods:
            names = list(record["layers"].values()) if "layers" in record else [record["layer"]]
            names = names[:_MOST_SURFACE_MAPS] if names[1:] else [names[0], f"{names[0]}_sd"]
            yield Maps([atlas.find(name) for name in names], 3 if len(names) > 4 else 2)


def _summary(summary: Mapping[str, Any]) -> Iterator[Block]:
    """Show a list of records as a table, notes as a list, and anything else by name."""
    facts = []
    for key, value in summary.items():
        if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            yield from _records(_heading(key), value)
        elif key not in ("title", "notes", "estimates") or (key == "estimates" and value):
            facts.append([_heading(key), _plain(value)])
    yield Table("Details", ["Item", "Value"], facts, names=2)
    notes = summary.get("notes") or []
    yield Notes(list(map(_plain, notes if isinstance(notes, list) else [notes])))


def _records(caption: str, records: list[dict[str, Any]]) -> Iterator[Table]:
    """Give each record a row, or a column if a row would be wider than a page."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    headers = list(map(_heading, keys))
    rows = [[_plain(record.get(key)) for key in keys] for record in records]
    if len(keys) <= _MOST_COLUMNS:
        yield Table(caption, headers, rows)
        return
    for start in range(0, len(rows), _RECORDS_ACROSS):
        top, *turned = zip(headers, *rows[start : start + _RECORDS_ACROSS], strict=True)
        yield Table(caption, top, turned)


def _heading(key: str) -> str:
    words = key.replace("_", " ").split(" ")
    return capital(" ".join(w.upper() if w in ("sd", "se", "cv", "ci") else w for w in words))


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_plain(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_plain, value))
    return (
        UNKNOWN if value is None else figure(value, 4) if isinstance(value, float) else str(value)
    )
