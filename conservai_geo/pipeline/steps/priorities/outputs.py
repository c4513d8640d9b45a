"""The layers and tables of a plan. No feature's name has brackets, so these layers' names do."""

from __future__ import annotations

from dataclasses import replace

from conservai_geo.colours import INK, NO_CHANGE
from conservai_geo.pipeline.step import Outputs
from conservai_geo.store.declarations import Classes, LayerSpec, Mark, Ramp, TableSpec
from conservai_geo.store.manifest import Manifest

PLAN, FREQUENCY, UNCERTAINTY = "Priorities (plan)", "Priorities (frequency)", "Priorities (map SD)"
SITES, STATIONS = "priority_sites", "new_stations"
FEATURES, BUDGETS = "priority_features", "priority_budgets"
#: Between the names in one cell of a table.
SEPARATOR = "; "
RECOMMENDED, PROTECTED = "#f2b55c", "#2f8662"
_MOST_NUMBERED = 60


def _classes(manifest: Manifest) -> Classes:
    """Leave out of the legend what the study does not have."""
    if "published" in manifest:
        return Classes((0, 1), (NO_CHANGE, RECOMMENDED), ("Other land", "Holds a site"))
    record, classes = manifest.get("priorities", {}), [(0, NO_CHANGE, "Not chosen")]
    classes.append((1, RECOMMENDED, "Recommended"))
    if record.get("protected_hectares"):
        classes.append((2, PROTECTED, "Protected"))
    if record.get("unavailable_hectares"):
        classes.append((3, "#8d96a3", "Unavailable"))
    return Classes(*zip(*classes, strict=True))


def _sites(manifest: Manifest) -> TableSpec:
    """Of more sites than a map can number, the top ten are marked and numbered."""
    mark = Mark("Priority site", "#8a2d00", 1.1, halo=True, wash=RECOMMENDED)
    popup = "site", "hectares", "species"
    spec = TableSpec(
        SITES,
        "Priority sites",
        {"": mark},
        label="site",
        popup=popup,
        places=True,
        sharing="rebuild",
    )
    if manifest.get("priorities", {}).get("sites", 0) <= _MOST_NUMBERED:
        return spec
    rest = Mark("Other sites", mark.colour, 0.3, wash=RECOMMENDED)
    marks = {"top": replace(mark, label="Top ten sites"), "rest": rest}
    return replace(spec, marks=marks, rank="site")


def outputs(manifest: Manifest) -> Outputs:
    yield LayerSpec(
        PLAN,
        "Land to protect",
        "0 not chosen, 1 recommended, 2 protected, 3 unavailable",
        _classes(manifest),
        "Priorities",
        overlays=(SITES,),
        overview=1,
        sharing="rebuild",
        aliases=("priorities",),
    )
    yield LayerSpec(
        FREQUENCY,
        "How often land is chosen",
        "0 to 1",
        Ramp("connectivity", 0, 1, "share of the plans on other draws of the maps"),
        "Priorities",
        overlays=(SITES,),
        aliases=("selection_frequency",),
        missing="No data, or not open to choice",
    )
    yield LayerSpec(
        UNCERTAINTY,
        "Uncertainty of the species maps",
        "0 to 1",
        Ramp("uncertainty", caption="root mean square of their SDs", above=True),
        "Priorities",
        overlays=("stations", STATIONS),
    )
    yield _sites(manifest)
    yield TableSpec(
        STATIONS,
        "Proposed stations",
        {"": Mark("Proposed station", INK, 5.2, dot_fill="#35d0c0")},
        label="station",
        popup=("station", "latitude", "longitude"),
        places=True,
    )
    yield TableSpec(FEATURES, "What the plan holds of each feature")
    yield TableSpec(BUDGETS, "What other budgets would buy")
