"""The layers and tables of the history, and how they are drawn."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from conservai_geo.colours import GAIN, LOSS, NO_CHANGE, UNCONFIRMED
from conservai_geo.export.legends import blend
from conservai_geo.habitat.history import Status
from conservai_geo.pipeline.step import Outputs
from conservai_geo.store.declarations import Classes, LayerSpec, Mark, Ramp, TableSpec
from conservai_geo.store.manifest import Manifest

RECOVERED = "#4fa373"
_EARLY_TO_LATE = "#f6c945", "#ee8d2f", "#d1404f", "#8e2484", "#2d1160"
_MOST_NAMED_PERIODS = 12

#: Each status's label and colour.
STATUSES = {
    Status.UNCHANGED: ("No change", NO_CHANGE),
    Status.LOST: ("Still lost", LOSS),
    Status.RECOVERED: ("Recovered", RECOVERED),
    Status.STANDING: ("Standing, but worse", "#f4d58f"),
    Status.GAINED: ("Gained", GAIN),
    Status.UNCONFIRMED: ("Unconfirmed", UNCONFIRMED),
}
PATCHES = TableSpec(
    "loss_patches",
    "Patches of loss, by date",
    {"": Mark("Patches of loss", LOSS, 0.6, halo=True)},
    popup=("first_loss", "hectares", "recovered_hectares"),
    places=True,
    largest="hectares",
    sharing="rebuild",
)
BY_PERIOD = TableSpec("history", "History by period", sharing="rebuild")
TOTALS = TableSpec("history_totals", "History in total", sharing="rebuild")


def outputs(manifest: Manifest) -> Outputs:
    layer = partial(LayerSpec, scope="history", sharing="rebuild", missing="Not seen twice")
    dates = _by_period(list(manifest.get("periods", ())))
    yield layer(
        "first_loss",
        "When land was first lost",
        "position of the period, or 0",
        dates,
        overlays=(PATCHES.name,),
        overview=1,
    )
    labels, colours = zip(*STATUSES.values(), strict=True)
    classes = Classes(tuple(map(int, STATUSES)), colours, labels)
    yield layer("status", "Loss, recovery and gain", "class", classes, overview=1)
    fall_or_rise = Ramp(
        "", -0.06, 0.06, "fall or rise a year", below=True, above=True, steps="change"
    )
    yield layer("trend", "Trend in habitat index", "H a year", fall_or_rise)
    error = Ramp("uncertainty", 0, 0.05, "standard error, a year", above=True)
    yield layer("trend_se", "Uncertainty of the trend", "H a year", error)
    yield from (_patches(dates), BY_PERIOD, TOTALS)


def _patches(dates: Classes | Ramp) -> TableSpec:
    """Give each patch the colour that its period has on the map of first loss."""
    if isinstance(dates, Ramp):
        return PATCHES
    marks = {
        name.lower(): Mark(f"Lost in {name}", colour, 0.6, halo=True, wash=colour)
        for name, colour in zip(dates.labels[1:], dates.colours[1:], strict=True)
    }
    return replace(PATCHES, marks=marks, by="first_loss")


def _by_period(periods: list[str]) -> Classes | Ramp:
    later = periods[1:]
    if len(later) > _MOST_NAMED_PERIODS:
        caption = f"0 is not lost, 1 is {later[0]}, {len(later)} is {later[-1]}"
        return Ramp("current", 0, len(later), caption, steps="whole")
    shades = blend(_EARLY_TO_LATE, np.linspace(0, 1, len(later)))
    colours = (f"#{bytes(shade).hex()}" for shade in shades)
    return Classes(tuple(range(len(later) + 1)), (NO_CHANGE, *colours), ("Not lost", *later))
