"""The report on scenarios. With core areas it leads with the resistance between them."""

from __future__ import annotations

from collections.abc import Iterator

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.places import whereabouts
from conservai_geo.export.report.blocks import Block, Finding, Maps, Notes, Part, Section, Text
from conservai_geo.export.wording import dated, decimal, hectares, listed
from conservai_geo.pipeline.steps.connectivity.sharing import is_withheld
from conservai_geo.pipeline.steps.habitat.findings import good_hectares
from conservai_geo.pipeline.steps.habitat.report import by_class, class_table
from conservai_geo.pipeline.steps.scenarios import networks
from conservai_geo.pipeline.steps.scenarios.pairs import largest_changes, other_changes
from conservai_geo.store.manifest import Manifest, Record

_MOST_FINDINGS = 5
_VERBS = {"restore": "restores", "clear": "clears", "cut": "puts a barrier on", "bridge": "bridges"}
_SAME_WILDLIFE = (
    " The wildlife map stays as surveyed, even on cleared land, so its part of H does not change."
)


def summary(manifest: Manifest) -> Iterator[str]:
    for name, scenario in manifest["scenarios"].items():
        change = decimal(scenario["mean_habitat_change"], 3, signed=True)
        line = f"mean H {scenario['mean']:.3f} ({change.replace('−', '-')})"
        if pairs := scenario.get("core_resistances"):
            line = f"would {largest_changes(pairs)}; {line}"
        if changes := networks.network_changes(manifest, name):
            line = f"would {networks.connected_areas(changes)}; {line}"
        yield f"Scenario {name}: {line}"


def report(atlas: Atlas) -> Iterator[Part]:
    for name, scenario in list(atlas.manifest["scenarios"].items())[:_MOST_FINDINGS]:
        yield _finding(atlas, name, scenario)
    yield _section(atlas)


def _finding(atlas: Atlas, name: str, scenario: Record) -> Finding:
    manifest, edited = atlas.manifest, scenario["edited_hectares"]
    done = [f"{_VERBS[action]} {hectares(area)} ha" for action, area in edited.items() if area]
    land = atlas.rows("scenarios", name, "scenario")
    place = f", {whereabouts(atlas, land.union_all())}" if done and len(land) else ""
    sentences = [f"It {listed(done) or 'changes no cell of the study area'}{place}."]
    before, after = (
        good_hectares(manifest, own["hectares_by_class"])
        for own in (manifest["habitat"][scenario["period"]], scenario)
    )
    verb, moved = "add" if after > before else "take away", abs(after - before)
    headline = f"{verb} {hectares(moved)} ha of good habitat"
    if moved < 0.005:
        headline = "leave the hectares of good habitat as they are"
    if pairs := scenario.get("core_resistances"):
        sentences = [other_changes(pairs), *sentences, f"It would {headline}."]
        headline = largest_changes(pairs)
    if changes := networks.network_changes(manifest, name):
        sentences = [*networks.link_changes(changes), *sentences, f"It would {headline}."]
        headline = networks.connected_areas(changes)
    return Finding(" ".join(filter(None, sentences)), f"Scenario “{name}” would {headline}.")


def _section(atlas: Atlas) -> Section:
    scenarios, today = atlas.manifest["scenarios"], atlas.manifest["habitat"]
    if not scenarios:
        whose = "This copy holds" if is_withheld(atlas.manifest) else "The study tries"
        return Section("scenarios", "Scenarios", [Text(f"{whose} no scenario.")])
    rows = []
    for period in dict.fromkeys(own["period"] for own in scenarios.values()):
        as_it_is = dated("As it is", atlas.when(period))
        cases: list[tuple[str, Record]] = [(as_it_is, dict(today[period]))]
        cases += [(name, own) for name, own in scenarios.items() if own["period"] == period]
        rows += [
            [
                name,
                *by_class(atlas, own["hectares_by_class"], own["mean"]),
                decimal(own.get("mean_habitat_change"), 3, signed=True),
            ]
            for name, own in cases
        ]
    blocks: list[Block] = [
        Text(
            "A scenario restores, clears, cuts or bridges some land, and scores the area again. "
            "Restored land is taken to become like the top 10% of the area. It is a what-if, "
            "not a forecast." + (_SAME_WILDLIFE if atlas.manifest["biodiversity"] else "")
        ),
    ]
    if "corridors" in atlas.manifest:
        blocks += networks.network_blocks(atlas)
    if between_cores := [
        f"“{name}” would {largest_changes(pairs)}. {other_changes(pairs)}".strip()
        for name, own in scenarios.items()
        if (pairs := own.get("core_resistances"))
    ]:
        blocks.append(Notes(between_cores))
    blocks.append(class_table(atlas, "Hectares under each scenario", "Scenario", rows, ["Change"]))
    for name in scenarios:
        names = "habitat_change", "connectivity_change" if atlas.find("connectivity") else "habitat"
        blocks.append(Maps([atlas.find(layer, name, "scenario") for layer in names]))
    return Section("scenarios", "Scenarios", blocks)
