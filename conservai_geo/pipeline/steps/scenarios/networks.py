"""What a scenario does to each animal's network of corridors, in words."""

from __future__ import annotations

from typing import Any

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import Block, Maps, Table
from conservai_geo.export.wording import capital, counted, figure, hectares, listed, percent
from conservai_geo.store.manifest import Manifest, Record

_LEAST_HECTARES = 0.05


def network_changes(manifest: Manifest, scenario: str) -> dict[str, Record]:
    animals = manifest.get("corridors", {}).items()
    return {
        name.replace("_", " "): own["scenarios"][scenario] | {"dispersal": own["dispersal"]}
        for name, own in animals
    }


def connected_areas(changes: dict[str, Record]) -> str:
    """Say what the scenario would do, after "would".

    >>> connected_areas({"lynx": {"hectares_before": 200, "hectares_after": 250}})
    'raise the connected area for lynx by 50 ha (25%)'
    """
    parts: list[str] = []
    for animal, change in changes.items():
        before, rise = change["hectares_before"], _rise(change)
        area = f"{'it' if parts else 'the connected area'} for {animal}"
        if abs(rise) < _LEAST_HECTARES:
            parts.append(f"leave {area} as it is")
        else:
            share = f" ({figure(round(100 * abs(rise) / before, 2), 2)}%)" if before else ""
            verb = "raise" if rise > 0 else "lower"
            parts.append(f"{verb} {area} by {hectares(abs(rise))} ha{share}")
    return listed(parts)


def area_change(change: Record) -> str:
    return f"from {hectares(change['hectares_before'])} to {hectares(change['hectares_after'])} ha"


def both_cores(link: Any) -> str:
    """
    >>> both_cores({"core_a": "3", "core_b": "12"})
    'cores 3 and 12'
    """
    names = f"{link['core_a']} and {link['core_b']}"
    return f"cores {names}" if names[0].isdigit() else names


def chance(cost: float, dispersal: float) -> str:
    """Write the share of dispersing animals that get as far as a cost."""
    return percent(max(0.5 ** (cost / dispersal), 1e-6))  # only no way at all is 0%


def link_change(link: Record, dispersal: float) -> str:
    """Return a sentence on the link that changes most. A cost of None means that there is no way.

    >>> link_change({"core_a": "W", "core_b": "E", "before": 900, "after": None}, 900)
    'the link between W and E is lost.'
    >>> link_change({"core_a": "W", "core_b": "E", "before": 90_000, "after": 900}, 900)
    'the chance of getting between W and E rises from <1% to 50%.'
    >>> link_change({"core_a": "W", "core_b": "E", "before": 9000, "after": 90_000}, 900)
    'the way between W and E gets harder, but the chance of getting across stays at <1%.'
    """
    cores, before, after = both_cores(link), link["before"], link["after"]
    if after == 0:
        return f"{cores} become one."
    if before is None:
        return f"{cores} gain a link."
    if after is None:
        return f"the link between {cores} is lost."
    old, new = chance(before, dispersal), chance(after, dispersal)
    verb, way = ("rises", "easier") if after < before else ("falls", "harder")
    if old == new:
        return (
            f"the way between {cores} gets {way}, but the chance of getting across stays at {new}."
        )
    return f"the chance of getting between {cores} {verb} from {old} to {new}."


def link_changes(changes: dict[str, Record]) -> list[str]:
    sentences = []
    for animal, change in changes.items():
        if link := change["largest"]:
            sentences.append(f"For {animal}, {link_change(link, change['dispersal'])}")
        elif change["cores_after"] != change["cores_before"]:
            cores = counted(change["cores_before"], "core")
            sentences.append(f"For {animal}, the {cores} become {change['cores_after']:,}.")
    return sentences


def network_blocks(atlas: Atlas) -> list[Block]:
    """Return the table of connected areas, and each scenario's corridors."""
    scenarios = atlas.manifest["scenarios"]
    rows = [
        [
            scenario,
            capital(animal),
            *(hectares(change[f"hectares_{side}"]) for side in ("before", "after")),
            hectares(_rise(change), signed=True),
            *(f"{change[kind]:,}" for kind in ("easier", "harder")),
        ]
        for scenario in scenarios
        for animal, change in network_changes(atlas.manifest, scenario).items()
    ]
    table = Table(
        "Connected area under each scenario, in hectares",
        ["Scenario", "Animal", "As it is", "After", "Change", "Links easier", "Links harder"],
        rows,
        "A link counts as easier or harder if its cost changes by more than 1%.",
        names=2,
    )
    maps = (Maps([x for x in atlas.of("scenario", name) if x.spec.subject]) for name in scenarios)
    return [table, *maps]


def _rise(change: Record) -> float:
    return float(change["hectares_after"] - change["hectares_before"])
