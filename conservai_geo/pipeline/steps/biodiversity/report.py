"""The report on species, effort and B."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from conservai_geo.biodiversity.stations import OUTSIDE
from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import (
    Block,
    Finding,
    Limit,
    Maps,
    Notes,
    Part,
    Privacy,
    Section,
    Table,
    Text,
)
from conservai_geo.export.wording import (
    capital,
    counted,
    dated,
    decimal,
    distance,
)
from conservai_geo.pipeline.steps.biodiversity import skill
from conservai_geo.pipeline.steps.biodiversity.plugin_report import plugin_blocks
from conservai_geo.store.manifest import Record

_TITLE = "Species and effort"
_METRES_PER_DEGREE = 111_200


def report(atlas: Atlas) -> Iterator[Part]:
    yield from map(Privacy, _privacy(atlas))
    summary = atlas.manifest["biodiversity"]
    if not summary:
        text = "Biodiversity was left out of this study, so H holds no wildlife data."
        if atlas.manifest.get("species_maps"):
            text = "The species are mapped apart from H, which has no term for biodiversity."
        yield Section("species", _TITLE, [Text(text)])
        return
    yield from _findings(atlas)
    yield from skill.caution(atlas, summary["periods"][atlas.latest])
    yield _section(atlas, summary)
    if surveys := [own for own in summary["periods"][atlas.latest] if own["kind"] == "survey"]:
        yield Limit(
            "Surveys record only the species that their sensors can detect, near the stations. "
            "Between stations B is an estimate, and where it is extrapolated it is untested."
        )
        yield skill.method(surveys)


def _privacy(atlas: Atlas) -> Iterator[str]:
    if "published" not in atlas.manifest:
        if "stations" in atlas.manifest["tables"]:
            yield "This report and its folder show where the stations are."
        return
    published = atlas.manifest["published"]
    grid, withheld = f"{published['grid_degrees']:g}°", published["species_withheld"]
    if summary := atlas.manifest["biodiversity"]:
        side = distance(float(f"{published['grid_degrees'] * _METRES_PER_DEGREE:.2g}"))
        yield "It holds no station's name or position."
        yield (
            f"Wildlife data were averaged over a grid of {grid} (about {side} from north to "
            "south). The wildlife map, its uncertainty, any densities and the habitat index were "
            "rebuilt from those averages, so the figures here differ from the original's."
        )
        if any(x["kind"] == "survey" for x in summary["periods"][atlas.latest]):
            yield (
                "The wildlife map was kriged between those cells, without any species models, "
                "which could give stations away. It is smoother than the original, and the skill "
                "given for it is its own."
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
        flags = stations["flags"].fillna("") if "flags" in stations else pd.Series(dtype=str)
        if outside := flags.str.contains(OUTSIDE).sum():
            places += f", of which {counted(outside, 'lies', 'lie')} outside the area"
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
        skill.skill_table(atlas, summary),
        Notes([note for note in summary["notes"] if note not in atlas.manifest["warnings"]]),
        *_species(atlas),
        *plugin_blocks(atlas),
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
