"""The step that finds where H changed between periods."""

from __future__ import annotations

from collections.abc import Iterator

from conservai_geo.errors import note, warn
from conservai_geo.export.wording import counted
from conservai_geo.habitat.change import LARGEST_SHIFT, habitat_change
from conservai_geo.habitat.patches import change_patches
from conservai_geo.pipeline.draft import Draft
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Copy, Run, Step
from conservai_geo.pipeline.steps.change.evidence import Changes, doubtful, term_kinds
from conservai_geo.pipeline.steps.change.outputs import PATCHES, outputs, unconfirmed_name
from conservai_geo.pipeline.steps.change.report import report, unconfirmed_hectares
from conservai_geo.store.manifest import Manifest, Record, as_json
from conservai_geo.study.pairs import alike_periods, compared_periods

Pairs = dict[str, tuple[str, str]]


def check(plan: Plan) -> Pairs:
    groups = alike_periods(plan.study)
    if len(groups) > 1:
        note("Each period is compared only with the same time of year in other years.")
        if alone := [group[0].name for group in groups if len(group) == 1]:
            warn(
                f"No change is found for {', '.join(alone)}, as no other year has the same months. "
                "Add a year. To compare different seasons, give each its own dates in [periods]."
            )
    if "min_views" in plan.study.change.model_fields_set and not plan.study.imagery:
        warn("[change] min_views has no effect, because the study has no [imagery].")
    return compared_periods(plan.study)


def run(run: Run, pairs: Pairs) -> None:
    run.record(change_settings=run.plan.study.change.model_dump())
    _compare(run, pairs)


def publish(copy: Copy) -> None:
    copy.manifest["change_settings"].setdefault("min_views", 1)  # a result from before that key
    changes = copy.source.manifest["change"]
    _compare(copy, {pair: (own["first"], own["second"]) for pair, own in changes.items()})


def _compare(draft: Draft, pairs: Pairs) -> None:
    layers = {period: draft.at_hand(own) for period, own in draft.layers.items()}
    threshold = draft.manifest["change_settings"]["threshold"]
    changes = {
        (a, b): habitat_change(layers[a], layers[b], draft.terms, threshold=threshold)
        for a, b in pairs.values()
    }
    for pair, periods in pairs.items():
        draft.manifest["change"][pair] = as_json(_store(draft, pair, periods, changes))
    _warn_of_shifts(draft.manifest)
    _warn_of_few_views(draft.manifest)


def _store(draft: Draft, pair: str, periods: tuple[str, str], changes: Changes) -> Record:
    (first, second), change = periods, changes[periods]
    sign, name = change.layers["significant"], unconfirmed_name(draft.manifest)
    is_doubtful = doubtful(draft, periods, changes)
    unconfirmed = sign * is_doubtful + 0  # adding zero turns -0.0 into 0.0
    layers = change.layers.assign({"significant": sign - unconfirmed, name: unconfirmed})
    stored = draft.store("pair", pair, layers, f"Change from {first} to {second}")
    record: Record = {"first": first, "second": second}
    for key in ("median", "noise", "threshold", "mean_by_term"):
        record[key] = getattr(change, key)
    for layer, prefix in (("significant", ""), (name, "unconfirmed ")):
        keys = {kind: f"{prefix}{kind}".replace(" ", "_") for kind in ("loss", "gain")}
        for key in keys.values():
            record |= {f"{key}_hectares": 0.0, f"{key}_patches": 0}
        # Most pairs of a long series have no change, and an empty table is slow to build.
        if not (abs(draft.at_hand(stored[[layer]])[layer]) > 0).any():
            continue
        marked = stored.drop_vars(name).assign(significant=stored[layer])
        patches = change_patches(marked, draft.manifest["change_settings"]["min_hectares"])
        for kind, areas in patches.groupby("kind")["hectares"]:
            key = keys[str(kind)]
            record |= {f"{key}_hectares": float(areas.sum()), f"{key}_patches": len(areas)}
        kinds = [prefix + kind for kind in patches["kind"]]
        draft.add_rows(PATCHES.name, patches.assign(kind=kinds), pair=pair)
    return record


def _warn_of_shifts(manifest: Manifest) -> None:
    shifts = [x for x in manifest["change"].values() if abs(x["median"] or 0) > LARGEST_SHIFT]
    if shifts:
        worst = max(shifts, key=lambda change: abs(change["median"]))
        others = f", as it does in {counted(len(shifts) - 1, 'other pair')}" if shifts[1:] else ""
        warn(
            f"From {worst['first']} to {worst['second']}, H moves by {worst['median']:+.2f} over "
            f"most of the area{others}. Rule out a difference in season, weather or haze before "
            "reading this as real change."
        )


def _warn_of_few_views(manifest: Manifest) -> None:
    """With one or two scenes in every period, a study must not seem to have found nothing."""
    most = max(len(period["scenes"]) for period in manifest["periods"].values())
    least = manifest["change_settings"]["min_views"]
    is_hidden = any(map(unconfirmed_hectares, manifest["change"].values()))
    if most < least and is_hidden and term_kinds(manifest).indices:
        warn(
            f"No period has more than {counted(most, 'scene')}, and change needs {least} clear "
            "views to be confirmed. Lengthen the periods. If you have checked that the scenes are "
            "free of cloud, set min_views = 1 under [change]."
        )


def summary(manifest: Manifest) -> Iterator[str]:
    gain = "gain or recovery" if "history" in manifest else "gain"
    for change in manifest["change"].values():
        more = unconfirmed_hectares(change)
        yield (
            f"{change['first']} to {change['second']}: {change['loss_hectares']:,.1f} ha of loss, "
            f"{change['gain_hectares']:,.1f} ha of {gain}"
            + (f", and {more:,.1f} ha unconfirmed" if more else "")
        )


STEP = Step(
    outputs,
    check,
    run,
    report=report,
    summary=summary,
    publish=publish,
    shared_entries=("change_settings",),
    position=20,
)
