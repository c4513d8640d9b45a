"""The species' layers and tables.

None is shared, since a map can give away the places that it was fitted to.
"""

from __future__ import annotations

from functools import partial

from conservai_geo.colours import INK, NO_CHANGE
from conservai_geo.pipeline.step import Outputs
from conservai_geo.store.declarations import Classes, LayerSpec, Mark, Ramp, TableSpec
from conservai_geo.store.manifest import Manifest, Record

QUANTITIES = {
    "survey": "chance of detection",
    "sightings": "relative suitability",
    "tracks": "relative selection",
}
CAUTIONS = {"skill": "", "no skill": "No skill shown", "untested": "Untested"}

_DETECTIONS = TableSpec(
    "species_detections",
    "Detections",
    {
        "detected": Mark("Detected", INK, 4.8, dot_fill="#ffb000"),
        "not detected": Mark("Not detected", INK, 2.8, dot_fill="#ffffff"),
        "record": Mark("Records", INK, 3.2, dot_fill="#ffb000"),
        "fix": Mark("GPS fixes (a sample)", "#7a3300", 1.6, dot_fill="#ffb000"),
    },
    by="kind",
    popup=("species", "kind"),
    subject="species",
)
_EXTRAPOLATION = Classes(
    (0, 1), (NO_CHANGE, "#e39a45"), ("Within reach of the data", "Extrapolated")
)


def outputs(manifest: Manifest) -> Outputs:
    yield _DETECTIONS
    yield TableSpec("species_skill", "Skill of the species maps")
    yield TableSpec("species_responses", "Species' response curves")
    yield TableSpec("species_activity", "Species' daily activity")
    yield TableSpec("species_accumulation", "Species accumulation")
    for model in manifest.get("species_maps", ()):
        for name, species in model["species"].items():
            yield from _layers(name, species, model)
        title = f"Where maps from {model['source']} are extrapolated"
        yield LayerSpec(model["extrapolation"], title, "1 or 0", _EXTRAPOLATION, "Species maps")


def display_name(name: str, species: Record) -> str:
    """Put a species' common name, if it has one, before its own."""
    return f"{species['common_name']} ({name})" if species["common_name"] else name


def _layers(name: str, species: Record, model: Record) -> Outputs:
    quantity, caution = QUANTITIES[model["kind"]], CAUTIONS[species["verdict"]]
    title = display_name(name, species)
    layer = partial(
        LayerSpec, units="0 to 1", group="Species maps", subject=name, precision="six decimals"
    )
    # A rare species is seldom detected anywhere, so a survey's map takes its own scale.
    top = None if model["kind"] == "survey" else 1
    yield layer(
        species["layer"],
        title,
        style=Ramp("grey" if caution else "connectivity", 0, top, quantity, above=top is None),
        quantity=f"{name}, {quantity}" + (f" ({caution.lower()})" if caution else ""),
        overlays=(_DETECTIONS.name,),
        aliases=tuple(filter(None, [name, species["common_name"]])),
        caution=caution,
        overview=0 if caution else 1,
    )
    yield layer(
        species["sd"],
        f"Uncertainty of {title}",
        style=Ramp("uncertainty", caption=f"SD of the {quantity}", above=True),
        quantity=f"{name}, {quantity}, SD",
    )
