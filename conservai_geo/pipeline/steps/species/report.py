"""The report on the species maps: which can be trusted, and what they show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import (
    Block,
    Caution,
    Chart,
    Charts,
    Finding,
    Limit,
    Maps,
    Method,
    Part,
    Privacy,
    Section,
    Table,
    Text,
)
from conservai_geo.export.wording import (
    capital,
    counted,
    decimal,
    distance,
    figure,
    listed,
    named,
    roughly,
)
from conservai_geo.pipeline.steps.species.evidence import ENOUGH
from conservai_geo.pipeline.steps.species.outputs import QUANTITIES, display_name
from conservai_geo.store.manifest import Manifest, Record

_MOST_MAPS, _MOST_CURVES, _MOST_FINDINGS, _MOST_NAMES = 24, 4, 3, 60
_MOST_ALIKE = 5
_WEAK_AUC = 0.6
_THREATENED = {"critically endangered", "endangered", "vulnerable"}
_VERDICTS = {"skill": "Better than chance", "no skill": "No skill shown", "untested": "Untested"}
_COUNTED = {"survey": "stations", "sightings": "records", "tracks": "fixes"}
_CONTROLS = {"auc_effort": "AUC of effort alone", "auc_density": "AUC of others' fixes"}
_MEANINGS = {
    "survey": "the chance that a station with the usual effort would detect the species there. "
    "That is neither its number nor proof of its absence, and each map has its own colour scale",
    "sightings": "how much a place resembles those where the species was recorded. That is no "
    "chance of presence, and cannot be compared between species",
    "tracks": "how readily the tracked animals step into a place: 1 for the best, and 0.5 for one "
    "that they choose half as readily. That is no chance of presence",
}
_TESTS = {
    "survey": "a station that detected the species above one that did not, in groups of stations",
    "sightings": "a record of the species above a background place, in blocks of land",
    "tracks": "an animal's real step above one that it could have taken, for whole animals",
}
_METHODS = {
    "survey": "the mean of a regression that allows for effort and is pooled across species, and "
    "of extremely randomised trees. Both also use position",
    "sightings": "the mean of a spline logistic regression, a random forest and extremely "
    "randomised trees",
    "tracks": "a step-selection function, in which animals weigh equally",
}


def summary(manifest: Manifest) -> Iterator[str]:
    if species := _all_species(manifest):
        skilled = sum(own["verdict"] == "skill" for own in species.values())
        yield f"Species maps: {len(species):,}, of which {skilled:,} passed the test."


def report(atlas: Atlas) -> Iterator[Part]:
    models = atlas.manifest.get("species_maps")
    if not models:
        return
    species = _all_species(atlas.manifest)
    yield from _findings(atlas, species)
    yield from _cautions(atlas, models, species)
    if any(model["kind"] != "survey" for model in models):
        yield Privacy("The species maps show where animals were seen or tracked.")
    blocks = [block for model in models for block in _model(atlas, model, species)]
    yield Section("species-maps", "Species maps", [*blocks, *_survey_curves(atlas, species)])
    yield Limit(
        "A species map knows only the study's features, and is no part of H. Its curves show "
        "association, not cause. About one map in twenty with no real pattern passes the test."
    )
    yield Method(" ".join(map(_method, models)), "Species maps")


def _all_species(manifest: Manifest) -> dict[str, Record]:
    return {k: v for model in manifest.get("species_maps", ()) for k, v in model["species"].items()}


def _short(name: str, species: Record) -> str:
    return str(species.get(name, {}).get("common_name") or name)


def _findings(atlas: Atlas, species: Record) -> Iterator[Finding]:
    skill = atlas.table("species_skill").sort_values("auc", ascending=False)
    best = list(skill.loc[skill["has_skill"], "species"])
    heading = f"{len(best) or 'None'} of {len(skill):,} species maps passed"
    if len(skill) == 1:
        name = _short(next(iter(species)), species)
        heading = f"The map of {name} {'passed' if best else 'did not pass'}"
    favoured: dict[str, list[str]] = {}
    for name in best:
        favoured.setdefault(_preference(atlas, name), []).append(_short(name, species))
    sentences = [
        f"{capital(named(names, _MOST_ALIKE))} {'favour' if names[1:] else 'favours'} {preference}."
        for preference, names in list(favoured.items())[:_MOST_FINDINGS]
    ]
    if at_risk := [
        f"{_short(name, species)} ({own['status']}{'' if name in best else '; unreliable map'})"
        for name, own in species.items()
        if own["status"].lower() in _THREATENED
    ]:
        sentences.append(f"Threatened: {named(at_risk)}.")
    yield Finding(" ".join(sentences), f"{heading} a test on data that were left out.")


def _cautions(atlas: Atlas, models: Sequence[Record], species: Record) -> Iterator[Caution]:
    if weak := [
        _short(name, species) for name, own in species.items() if own["verdict"] != "skill"
    ]:
        yield Caution(
            f"Do not plan with the grey {'maps' if weak[1:] else 'map'}: {named(weak)}.",
            f"{counted(len(weak), 'species map has', 'species maps have')} shown no skill.",
        )
    skill = atlas.table("species_skill")
    slight = skill.loc[skill["has_skill"] & (skill["auc"] < _WEAK_AUC), "species"]
    if names := [_short(name, species) for name in slight]:
        yield Caution(
            f"Their AUC is under {_WEAK_AUC}, where chance has 0.5: {named(names)}.",
            "Some species maps are only a little better than chance.",
        )
    for model in models:
        cells = atlas.sample(atlas.find(model["extrapolation"]))
        if cells.size and cells.mean() >= 0.1:
            yield Caution(
                "That land is unlike the places that gave the data, or too far from them.",
                f"Species maps from {model['source']} are extrapolated over "
                f"{roughly(cells.mean())} of the area.",
            )
        if model["random_background"]:
            yield Caution(
                "One species has half of the records or more, so they were compared with random "
                "places. Records of its whole group, such as all mammals, would correct for that.",
                f"Maps from {model['source']} may show where people look.",
            )


def _model(atlas: Atlas, model: Record, species: Record) -> Iterator[Block]:
    kind, skill = model["kind"], atlas.table("species_skill").set_index("species")
    skill = skill.loc[list(model["species"])].sort_values(["has_skill", "auc"], ascending=False)
    text = (
        f"These maps rest on {model['places']:,} {_COUNTED[kind]}. They show {_MEANINGS[kind]}. "
        f"They hold no detail finer than {distance(model['resolution_m'])}."
    )
    if rare := [_short(name, species) for name in model["too_rare"] if name not in species]:
        text += f" Left out, with under {ENOUGH} {_COUNTED[kind]}: {named(rare, _MOST_NAMES)}."
    if len(skill) > _MOST_MAPS:
        text += f" The best {_MOST_MAPS} are drawn here, and all are in the QGIS project."
    yield Text(text, f"From {model['source']}")
    yield _skill_table(skill, kind)
    note = "Orange land is unlike the places that gave the data, or too far from them."
    yield Maps([atlas.find(model["extrapolation"])], note=note)
    shown = skill[:_MOST_MAPS]
    for name in shown.index[shown["has_skill"]]:
        own = species[name]
        status = f"{capital(own['status'])}. " if own["status"] else ""
        text = f"{status}It favours {_preference(atlas, name)}."
        yield Text(text, display_name(name, own))
        yield Maps([atlas.find(own["layer"]), atlas.find(own["sd"])])
        note = f"The {QUANTITIES[kind]} as one feature changes, and the others do not."
        yield Charts(_responses(atlas, name)[:_MOST_CURVES], note)
    if weak := [atlas.find(layer) for layer in shown.loc[~shown["has_skill"], "layer"]]:
        text = "The detections are real, but the pattern beneath them may be noise."
        yield Text(text, "Maps that have shown no skill")
        yield Maps(weak, 3 if len(weak) > 4 else 2)


def _skill_table(skill: pd.DataFrame, kind: str) -> Table:
    status = ["Status"] if skill["status"].any() else []
    scores = {"auc": "AUC", "auc_low": "At least", "chance": "Chance"}
    scores |= {column: title for column, title in _CONTROLS.items() if skill[column].notna().any()}
    rows = [
        [
            display_name(name, row),
            *(row["status"] for _ in status),
            _verdict(row),
            f"{row['detections']:,}",
            *(decimal(row[column]) for column in scores),
        ]
        for name, row in skill.iterrows()
    ]
    needs = {
        "survey": f"{ENOUGH} stations with the species and {ENOUGH} without. Skill also needs the "
        "map to tell more than effort does",
        "sightings": f"{ENOUGH} records",
        "tracks": "two animals. If the density of the other animals' fixes does as well, they "
        "share a range, and the test says little about other land",
    }
    return Table(
        "How well each map predicts what it has not seen",
        ["Species", *status, "Verdict", capital(_COUNTED[kind]), *scores.values()],
        rows,
        f"AUC is how often the map ranks {_TESTS[kind]} that were left out of its fit. “At least” "
        f"is its 95% lower bound, which must be above chance. The test needs {needs[kind]}.",
        names=2 + len(status),
    )


def _verdict(skill: pd.Series) -> str:
    if skill["verdict"] == "no skill" and skill["auc_low"] > skill["chance"]:
        return "Effort could explain it"
    return _VERDICTS[skill["verdict"]]


def _responses(atlas: Atlas, name: str) -> list[Chart]:
    """Return a species' response curves on one scale, the strongest first."""
    table = atlas.table("species_responses")
    table = table[table["species"] == name]
    features = {layer.spec.name: layer.spec for layer in atlas.of("period", atlas.latest)}
    charts, top = [], table["prediction"].max()
    for feature, curve in table.groupby("covariate"):
        spec = features[feature]
        units = "" if spec.units == "as in its file" else spec.units
        charts.append(Chart(spec.title, curve["value"], curve["prediction"], units, top))
    return sorted(charts, key=lambda chart: -np.ptp(chart.y))


def _preference(atlas: Atlas, name: str) -> str:
    strongest = _responses(atlas, name)[0]
    values, curve = np.asarray(strongest.x), np.asarray(strongest.y)
    return preferred(strongest.title, values, curve, strongest.x_label)


def preferred(title: str, values: NDArray[Any], curve: NDArray[Any], units: str = "") -> str:
    """Word a response curve. A peak counts if it stands well above both ends.

    >>> preferred("Height", np.array([0, 10, 50, 90]), np.array([0.1, 0.9, 0.8, 0.8]))
    'high values of “Height”'
    >>> preferred("Height", np.array([0, 10, 50, 90]), np.array([0.1, 0.9, 0.5, 0.4]), "m")
    'values of “Height” near 10 (m)'
    """
    if curve.max() - max(curve[0], curve[-1]) > np.ptp(curve) / 4:
        peak = figure(values[curve.argmax()], 2)
        return f"values of “{title}” near {peak}" + (f" ({units})" if units else "")
    return f"{'high' if curve[-1] > curve[0] else 'low'} values of “{title}”"


def _survey_curves(atlas: Atlas, species: Record) -> Iterator[Block]:
    activity, accumulation = atlas.table("species_activity"), atlas.table("species_accumulation")
    if len(activity):
        several = activity["sensor"].nunique() > 1
        charts = [
            Chart(
                _short(name, species) + (f", by {sensor}" if several else ""),
                [*own["hour"], 24],
                100 * np.resize(own["share_per_hour"], len(own) + 1),
                "hour of the day",
                ticks=(0, 6, 12, 18, 24),
            )
            for (sensor, name), own in activity.groupby(["sensor", "species"])
        ]
        text = "The percentage of a species' events in each hour, by the sensors' clocks."
        yield Text(f"{text} A curve needs ten events.", "When the animals are active")
        yield Charts(charts)
    if len(accumulation):
        text = (
            "The number of species that a random choice of stations would find. While the curve "
            "still climbs at its end, more stations would probably find more."
        )
        yield Text(text, "Has the survey found them all?")
        yield Charts(
            [
                Chart(f"Species by {sensor}", own["stations"], own["species"], "stations")
                for sensor, own in accumulation.groupby("sensor")
            ]
        )


def _method(model: Record) -> str:
    radii = listed(map(distance, model["radii_m"]))
    averaged = f" Each feature enters as its mean within {radii}." if radii else ""
    return f"From {model['source']}: {_METHODS[model['kind']]}.{averaged}"
