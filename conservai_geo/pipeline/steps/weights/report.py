"""The report on the weights and their validation."""

from __future__ import annotations

from collections.abc import Iterator

from conservai_geo.colours import RAMPS
from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import (
    Bar,
    Block,
    Caution,
    Method,
    Notes,
    Part,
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
    figure,
    listed,
    percent,
    plain_units,
    provisos,
    term_name,
)
from conservai_geo.store.manifest import Manifest


def report(atlas: Atlas) -> Iterator[Part]:
    yield from _trust(atlas)
    yield from _left_out(atlas)
    yield _section(atlas)
    text = (
        "The weights come from a non-negative ridge model, validated in spatial blocks. Their "
        "intervals, and their part in the uncertainty of H, come from a spatial block bootstrap."
        if "learning" in atlas.manifest
        else "The weights are declared, not learned. Their part in the uncertainty of H comes from "
        "letting each range from half to twice its value."
    )
    yield Method(text, "Weights and uncertainty")


def _trust(atlas: Atlas) -> Iterator[Caution]:
    manifest = atlas.manifest
    validation = manifest.get("validation")
    if validation is None:
        text = "They are a judgement of what matters, and were not tested against field data."
    elif not validation["has_skill"]:
        text = (
            "At places left out of the fit, they predicted no clearly better than a simple "
            "baseline, or than chance. Do not rely on them."
        )
    else:
        metric = "R²" if validation["metric"] == "r2" else "AUC"
        text = (
            "At places left out of the fit, they predicted clearly better than a simple baseline "
            f"({metric} {decimal(validation['model'])}, where 1 is perfect)."
        )
        unbeaten = [
            name for name in validation["baselines"] if name not in validation["clearly_beats"]
        ]
        if unbeaten:
            simpler = term_name(manifest, unbeaten[0].removesuffix(" alone"))
            text += f" They were not clearly better than {simpler} alone."
    if wrong_way := validation and validation.get("wrong_way"):
        names = listed([term_name(manifest, name) for name in wrong_way])
        text += f" Higher values of {names} were worse in the field, which no weight can express."
    if validation and validation["metric"] == "auc" and not validation.get("within_folds"):
        text += " Their AUC was pooled over folds, which can show skill where there is none."
    if validation and "period" not in manifest["learning"]:
        text += " That test was made in another place."
    elif validation:
        text += _tested_on_the_original(manifest)
    moves = [
        move["class_changed"]
        for term in manifest["habitat"][atlas.latest]["sensitivity"].values()
        for move in term.values()
    ]
    if any(moves):
        text += (
            f" Halving or doubling any one of them moves at most {percent(max(moves))} of the area "
            "into another class."
        )
    yield Caution(text, f"The weights are {manifest['weights']}.")


def _tested_on_the_original(manifest: Manifest) -> str:
    """Say so if the validation is that of another H than this public copy's."""
    b = manifest["terms"].get("biodiversity")
    if "published" not in manifest or not b or not b["weight"]:
        return ""
    return " That test used the original's wildlife map. This copy's coarser H was not tested."


def _left_out(atlas: Atlas) -> Iterator[Caution]:
    blind = {
        "imagery": "what satellites see",
        "biodiversity": "which animals are present",
        "connectivity": "how animals can move",
    }
    if left_out := atlas.manifest["terms_left_out"]:
        yield Caution(
            f"It takes no account of {', or '.join(blind.get(name, name) for name in left_out)}.",
            f"The score leaves out {listed(left_out)}.",
        )


def _section(atlas: Atlas) -> Section:
    manifest = atlas.manifest
    text = (
        "Each term is scaled from 0 to 1 between two fixed values, multiplied by its weight, and "
        f"added up. {provisos(manifest)}"
    )
    blocks = [Text(text), _terms(manifest), *_validation(manifest), _sensitivity(atlas)]
    return Section("weights", "Weights and their validation", blocks)


def _terms(manifest: Manifest) -> Table:
    intervals = manifest.get("learning", {}).get("intervals")
    rows = []
    for name, term in manifest["terms"].items():
        row: list[str | Bar] = [capital(term_name(manifest, name)), plain_units(term["units"])]
        row += [Bar([(RAMPS["habitat"][4], term["weight"])]), percent(term["weight"])]
        if intervals:
            row.append(" to ".join(map(percent, intervals.get(name, ()))) or UNKNOWN)
        rows.append([*row, figure(term["low"]), figure(term["high"])])
    headers = ["Term", "Units", "Share of H", "Weight", *(["90% interval"] if intervals else [])]
    return Table("The terms of H", [*headers, "Scores 0 at", "Scores 1 at"], rows, names=3)


def _validation(manifest: Manifest) -> Iterator[Block]:
    validation = manifest.get("validation")
    if validation is None:
        yield Text(
            "Declared weights have no validation: nothing here shows that a higher H means more "
            "animals, or land in better condition.",
            "Validation",
        )
        return
    target, by_rank = manifest["learning"]["target"], validation["metric"] == "auc"
    aim = f"condition scores at {counted(target['sites'], 'site')}"
    if target["kind"] == "species":
        aim = (
            f"where {target['species']} was detected: at {target['detected']:,} of "
            f"{counted(target['sites'], 'station')}"
        )
    verdict = "They show skill." if validation["has_skill"] else "They show no skill."
    if validation.get("above_chance") is False:
        verdict = "They show no skill, as they are not clearly better than chance."
    yield Text(
        f"The weights were fitted to {aim}. They were then tested on groups of places left out of "
        f"the fit, beside simpler predictions. {verdict}{_tested_on_the_original(manifest)}",
        "Validation",
    )
    alone = validation.get("without_effort")
    simplest = "Effort alone" if by_rank else "The average"
    rows = []
    for name, score in {"model": validation["model"], **validation["baselines"]}.items():
        label = {"model": "H, with these weights", "mean": simplest}.get(name)
        label = label or f"{capital(term_name(manifest, name.removesuffix(' alone')))} alone"
        beaten = "yes" if name in validation.get("clearly_beats", ()) else "no"
        scores = [decimal(score), *([decimal(alone.get(name))] if alone else [])]
        rows.append([label, *scores, UNKNOWN if name == "model" else beaten])
    metric = "AUC" if by_rank else "R²"
    yield Table(
        "Predicting places left out",
        [
            "Prediction from",
            metric,
            *(["AUC without effort"] if alone else []),
            "H is clearly better",
        ],
        rows,
        f"{metric} is 1 for a perfect prediction, and "
        + ("0.5 for chance." if by_rank else "0 or less for one no better than the average."),
    )
    yield Notes(manifest["learning"]["notes"])


def _sensitivity(atlas: Atlas) -> Table:
    moves = atlas.manifest["habitat"][atlas.latest]["sensitivity"]
    rows = [
        [
            capital(term_name(atlas.manifest, name)),
            " / ".join(decimal(move["mean_change"], 3, signed=True) for move in both.values()),
            " / ".join(percent(move["class_changed"]) for move in both.values()),
            " / ".join(percent(move["best_tenth_kept"]) for move in both.values()),
        ]
        for name, both in moves.items()
    ]
    return Table(
        dated("If one weight were halved / doubled", atlas.when(atlas.latest)),
        ["Term", "Change in mean H", "Area that changes class", "Share of the top 10% unchanged"],
        rows if len(rows) > 1 else [],
    )
