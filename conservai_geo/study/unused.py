"""Settings that are valid, but have no effect in the study that holds them."""

from __future__ import annotations

from collections.abc import Iterator

from conservai_geo.study.model import Study
from conservai_geo.study.pairs import compared_periods


def unused_settings(study: Study) -> Iterator[str]:
    """Yield a warning for each. Those of [connectivity] and [scenarios] come from their steps."""
    for place, reason in _unused(study):
        yield f"{place} has no effect, because {reason}."
    for name, weight in (study.weights or {}).items():
        if weight and name not in study.terms:
            yield f"[weights] {name}: the study has no [{name}] section, so the term drops out."


def _unused(study: Study) -> Iterator[tuple[str, str]]:
    for key in ("boundary", "exclude"):
        if (file := getattr(study.area, key)) and file.names:
            yield f"[area] {key}: names", "only zones are named"
    saved = study.learn is not None and study.learn.saved is not None
    for name, ends in study.ranges.items():
        if name not in study.terms and not saved:
            yield f"[ranges] {name}", f"the study has no [{name}] section"
        elif name in study.features and study.features[name].range not in (None, ends):
            other = "the saved weights bring their own" if saved else "[ranges] gives another"
            yield f"[features.{name}] range", other
    if study.learn and saved:
        for key in sorted({"period", "buffer"} & study.learn.model_fields_set):
            yield f"[learn] {key}", "saved weights are not learned again"
    if study.change.model_dump(exclude_defaults=True) and not compared_periods(study):
        yield "[change]", "the study has no two periods to compare"
