"""What the history found, in hectares and places."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.places import largest_block, positions, whereabouts
from conservai_geo.export.report.blocks import Caution, Finding, Part
from conservai_geo.export.wording import decimal, hectares, listed, percent, term_name
from conservai_geo.habitat.change import LARGEST_SHIFT
from conservai_geo.habitat.history import Status
from conservai_geo.pipeline.steps.change.evidence import term_kinds
from conservai_geo.pipeline.steps.history.outputs import PATCHES, TOTALS
from conservai_geo.store.manifest import Record


def findings(atlas: Atlas) -> Iterator[Part]:
    history = atlas.manifest["history"]
    yield from (*_loss(atlas, history), *_since(atlas, history), *_standing(atlas, history))
    yield from _whole_area(history)
    if area := history["unconfirmed_hectares"]:
        yield Caution(
            "It fell in too few views or periods, or looked like haze, cloud or shadow. It is "
            "mapped, but left out of the land lost.",
            f"{hectares(area)} ha of possible loss is unconfirmed.",
        )


def worst_periods(history: Record, most: int) -> dict[str, float]:
    """Return the hectares first lost in the periods that lost most."""
    lost = pd.Series({name: own["loss_hectares"] for name, own in history["periods"].items()})
    return lost[lost > 0].nlargest(most).to_dict()


def largest_patches(atlas: Atlas, most: int) -> pd.DataFrame:
    return atlas.rows(PATCHES.name, scope="history").nlargest(most, "hectares")


def _unconfirmed(atlas: Atlas, span: str, area: float) -> Finding:
    """A study of few scenes can confirm nothing, and must not read as if nothing was lost."""
    text = "No loss is confirmed. This may be real, or may be haze, cloud or the weather."
    status = atlas.find("status", scope="history")
    if block := largest_block(atlas, status, lambda cells: cells == Status.UNCONFIRMED):
        text += f" Its largest patch lies {whereabouts(atlas, block)}."
    return Finding(
        text, f"{span}, {hectares(area)} ha may have been lost, but this is unconfirmed."
    )


def _loss(atlas: Atlas, history: Record) -> Iterator[Finding]:
    first, *_, last = history["periods"]
    span, lost = f"From {first} to {last}", history["loss_hectares"]
    unconfirmed, kinds = history["unconfirmed_hectares"], term_kinds(atlas.manifest)
    if not lost:
        if unconfirmed:
            yield _unconfirmed(atlas, span, unconfirmed)
        elif not kinds.indices + kinds.mapped:
            text = f"H gives no weight to the land's own cover. {_first_against_last(atlas)}"
            yield Finding(text, f"{span}, clearing cannot be measured.")
        elif atlas.sample(atlas.find("status", scope="history")).size:
            yield Finding(_first_against_last(atlas), f"{span}, no land is confirmed as lost.")
        else:
            yield Finding("No land was seen twice.", f"{span}, loss cannot be measured.")
        return
    worst = worst_periods(history, 3)
    share = "All" if sum(worst.values()) > lost * (1 - 1e-9) else "The most"
    when = listed(f"{name} ({hectares(area)} ha)" for name, area in worst.items())
    largest = largest_patches(atlas, 1)
    patch = largest.iloc[0]
    text = (
        f"{share} was lost in {when}. The largest patch covers {hectares(patch['hectares'])} ha, "
        f"{whereabouts(atlas, patch.geometry)} ({positions(largest)[0]}), and was first seen in "
        f"{patch['first_loss']}. Each loss is dated to the first period that showed it, and may "
        "have happened before that period began."
    )
    zones = atlas.table(TOTALS.name)[1:].set_index("zone")["loss_hectares"]
    if len(zones) > 1 and zones.max():
        text += f" The zone that lost most is {zones.idxmax()}, with {hectares(zones.max())} ha."
    if unconfirmed > lost:
        text += f" Another {hectares(unconfirmed)} ha of possible loss is unconfirmed."
    yield Finding(text, f"{span}, {hectares(lost)} ha was cleared or badly damaged.")


def _first_against_last(atlas: Atlas) -> str:
    """Say why the section on change gives another figure."""
    ends = atlas.manifest["change"][atlas.whole_span]
    if not ends["loss_hectares"]:
        return ""
    return (
        f"Comparing only {ends['first']} with {ends['second']}, {hectares(ends['loss_hectares'])} "
        "ha scores clearly lower. That figure misses land that has recovered, and includes any "
        "that scores lower without being cleared."
    )


def _since(atlas: Atlas, history: Record) -> Iterator[Finding]:
    lost, back, gain = (history[f"{kind}_hectares"] for kind in ("loss", "recovered", "gain"))
    compared = _first_against_last(atlas)
    if back:
        yield Finding(
            f"That is {percent(back / lost)} of it, and {hectares(lost - back)} ha is still lost. "
            f"Recovered land scores as it did before, but may hold only young growth. {compared}",
            f"{hectares(back)} ha of the lost land has recovered.",
        )
    elif lost:
        yield Finding(compared, "None of the lost land has recovered.")
    if gain:
        yield Finding(
            "It was never lost, and now scores clearly higher than at first.",
            f"{hectares(gain)} ha of other land improved.",
        )


def _standing(atlas: Atlas, history: Record) -> Iterator[Finding]:
    if area := history["standing_hectares"]:
        terms = (term_name(atlas.manifest, x) for x in term_kinds(atlas.manifest).surroundings)
        yield Finding(
            f"In at least one period it scored clearly lower in {' or '.join(terms)}. It is no "
            "part of the land lost.",
            f"{hectares(area)} ha was left standing, but became worse habitat.",
        )


def _whole_area(history: Record) -> Iterator[Part]:
    """A shift of the whole area is no loss, but must not go unsaid."""
    low, high = history["trend_low"], history["trend_high"]
    if low is not None and low * high > 0 and abs(history["trend"]) >= 0.0005:
        ends = " to ".join(decimal(end, 3) for end in sorted([abs(low), abs(high)]))
        yield Finding(
            f"Its mean score moves by {ends} a year (95% interval), on a scale from 0 to 1.",
            f"The area as a whole is {'improving' if low > 0 else 'declining'}.",
        )
    shifts = pd.Series({name: own["shift"] for name, own in history["periods"].items()})
    if shifts.min() < -LARGEST_SHIFT:
        yield Caution(
            "It fell alike everywhere, as a dry year or a new sensor would cause, and so is not "
            "counted as loss. If neither explains it, it may be a real decline.",
            f"In {shifts.idxmin()}, the land scored {decimal(-shifts.min())} less than at first.",
        )
