"""The layers and the table of change, and how they are drawn."""

from __future__ import annotations

from functools import partial

from conservai_geo.colours import GAIN, LOSS, NO_CHANGE, UNCONFIRMED
from conservai_geo.export.legends import change_ramp
from conservai_geo.export.wording import term_name
from conservai_geo.pipeline.step import Outputs
from conservai_geo.store.declarations import Classes, LayerSpec, Mark, TableSpec
from conservai_geo.store.manifest import Manifest

_UNCONFIRMED_GAIN = "#6fb7b0"
PATCHES = TableSpec(
    "change_patches",
    "Patches of change",
    {
        "loss": Mark("Clear loss", "#5e2400", 0.7, wash=LOSS),
        "gain": Mark("Clear gain", "#0b2c5c", 0.7, wash=GAIN),
        "unconfirmed loss": Mark("Unconfirmed loss", "#a21caf", 0.9, halo=True, wash=UNCONFIRMED),
        "unconfirmed gain": Mark(
            "Unconfirmed gain", "#00a08a", 0.9, halo=True, wash=_UNCONFIRMED_GAIN
        ),
    },
    by="kind",
    popup=("kind", "hectares", "mean_change", "main_term"),
    largest="hectares",
    sharing="rebuild",
)


def outputs(manifest: Manifest) -> Outputs:
    layer = partial(LayerSpec, scope="pair", overlays=(PATCHES.name,), sharing="rebuild")
    signs = partial(layer, units="-1, 0 or 1")
    labels = "Clear loss", "No clear change", "Clear gain"
    clear, ramp = Classes((-1, 0, 1), (LOSS, NO_CHANGE, GAIN), labels), change_ramp("H")
    yield signs("significant", "Clear loss and gain", style=clear, quantity="Loss or gain")
    labels = "Unconfirmed loss", "None", "Unconfirmed gain"
    unclear = Classes((-1, 0, 1), (UNCONFIRMED, NO_CHANGE, _UNCONFIRMED_GAIN), labels)
    yield signs(unconfirmed_name(manifest), "Unconfirmed loss and gain", style=unclear)
    yield layer("habitat", "Change in habitat index", "H", ramp, quantity="Change in H", overview=1)
    for name, term in manifest["terms"].items():
        title = f"Change from {term_name(manifest, name)}"
        quantity = f"Change in H from {term['quantity']}"
        yield layer(name, title, "H", ramp, "By term", quantity=quantity)
    yield PATCHES


def unconfirmed_name(manifest: Manifest) -> str:
    """The layer gives up its name to a feature that has it."""
    own = map(str.casefold, [*manifest["terms"], *manifest.get("covariates", {})])
    return "unconfirmed (change)" if "unconfirmed" in own else "unconfirmed"
