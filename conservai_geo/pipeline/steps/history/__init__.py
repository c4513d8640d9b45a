"""The step that follows the land through three or more periods."""

from __future__ import annotations

from collections.abc import Iterator

from conservai_geo.export.places import positions
from conservai_geo.grid import BLOCK
from conservai_geo.habitat.history import Rules
from conservai_geo.habitat.patches import smallest_cells
from conservai_geo.pipeline.draft import Draft
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Copy, Cost, Step
from conservai_geo.pipeline.steps.history import tables
from conservai_geo.pipeline.steps.history.cells import history_layers
from conservai_geo.pipeline.steps.history.findings import worst_periods
from conservai_geo.pipeline.steps.history.outputs import BY_PERIOD, PATCHES, TOTALS, outputs
from conservai_geo.pipeline.steps.history.report import report
from conservai_geo.resources import core_count
from conservai_geo.store.declarations import history_member
from conservai_geo.store.manifest import Manifest
from conservai_geo.study.pairs import alike_periods

_LEAST_PERIODS = 3
_SECONDS_PER_CELL_AND_PERIOD = 5e-7
_BYTES_PER_CELL, _BYTES_PER_CELL_AND_SEASON = 200, 60

#: The names of the periods that are compared with each other.
Seasons = list[list[str]]


def check(plan: Plan) -> Seasons | None:
    seasons = [[period.name for period in own] for own in alike_periods(plan.study) if own[1:]]
    return seasons if sum(map(len, seasons)) >= _LEAST_PERIODS else None


def cost(plan: Plan, seasons: Seasons) -> Cost:
    cells, cores = plan.area.grid.width * plan.area.grid.height, core_count()
    each = _BYTES_PER_CELL + _BYTES_PER_CELL_AND_SEASON * len(seasons)
    return Cost(
        seconds=cells * len(plan.periods) * _SECONDS_PER_CELL_AND_PERIOD / min(cores, 4),
        memory_bytes=min(cells, BLOCK**2 * cores) * each,
    )


def run(draft: Draft, seasons: Seasons) -> None:
    names, settings = list(draft.layers), draft.manifest["change_settings"]
    season_of = {name: season for season, own in enumerate(seasons) for name in own}
    rules = Rules(
        {number: season_of[name] for number, name in enumerate(names) if name in season_of},
        settings["min_views"],
        smallest_cells(draft.area.grid, settings["min_hectares"]),
        settings["threshold"],
    )
    layers, calibrations = history_layers(draft, rules)
    layers = draft.store("history", history_member(names), layers, "Following each cell")
    patches = tables.dated_patches(draft, layers)
    periods = tables.by_period(draft, layers["first_loss"])
    totals = tables.totals(draft, layers["status"], periods, rules)
    for spec, rows in ((PATCHES, patches), (BY_PERIOD, periods), (TOTALS, totals)):
        draft.add_rows(spec.name, rows)

    record = totals.drop(columns="zone").iloc[0].to_dict()
    lost = periods["loss_hectares"]
    record["periods"] = {
        names[number]: {"loss_hectares": lost[number], "shift": x.shift, "threshold": x.threshold}
        for number, x in calibrations.items()
    }
    largest = None
    if len(patches):
        largest = patches.iloc[0][["first_loss", "hectares"]].to_dict()
        largest["position"] = " ".join(positions(patches[:1])[0].split())
    about = {"seasons": seasons, "loss_patches": len(patches), "largest_patch": largest}
    draft.record(history=record | about)


def publish(copy: Copy) -> None:
    if history := copy.source.manifest.get("history"):
        run(copy, history["seasons"])


def summary(manifest: Manifest) -> Iterator[str]:
    if not (history := manifest.get("history")):
        return
    first, *_, last = history["periods"]
    line = f"Ever lost, {first} to {last}: {history['loss_hectares']:,.1f} ha"
    if largest := history["largest_patch"]:
        yield f"{line}, of which {history['recovered_hectares']:,.1f} ha has recovered"
        worst = (f"{x:,.1f} ha in {name}" for name, x in worst_periods(history, 5).items())
        yield f"  Most loss: {', '.join(worst)}"
        patch = "  Largest patch: {hectares:,.1f} ha in {first_loss}, at {position}"
        yield patch.format_map(largest)
    elif history["unconfirmed_hectares"]:
        yield f"{line} confirmed, but {history['unconfirmed_hectares']:,.1f} ha may have been"
    else:
        yield line
    others = {"standing": "standing but worse", "gain": "gained", "unconfirmed": "unconfirmed loss"}
    areas = {words: history[f"{key}_hectares"] for key, words in others.items()}
    if apart := [f"{area:,.1f} ha {words}" for words, area in areas.items() if area]:
        yield f"  Counted apart: {', '.join(apart)}"


STEP = Step(outputs, check, run, cost, report, summary, publish, position=8)
