"""Running the plugins that supply B."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError
from conservai_geo.pipeline.plugins import Loaded
from conservai_geo.plugin import Context, Period, Plugin
from conservai_geo.plugin.evidence import Evidence, accept
from conservai_geo.plugin.survey import SurveyPlugin
from conservai_geo.progress import progress_bar
from conservai_geo.study import sections
from conservai_geo.surveys import Survey


@dataclass(frozen=True)
class Source(Loaded[Plugin]):
    dates: str = "period"
    survey: Survey | None = None  # what it will return, if that is known before it runs

    def record(self) -> dict[str, str]:
        origin = {"package": self.origin.package, "version": self.origin.version}
        return {"plugin": self.plugin.name, "dates": self.dates, **origin}


def prepare_source(
    number: int, section: sections.Source, folder: Path, periods: Sequence[Period]
) -> Source:
    """Load a source's plugin, and check its options and its input."""
    place, keys = f"[biodiversity.sources {number}]", section.model_extra or {}
    source = replace(Source.of(Plugin, section.plugin, keys, place, folder), dates=section.dates)
    with source.blamed():
        survey = source.plugin.check(source.options)
    if not isinstance(survey, Survey):
        return source
    if section.dates == "period":
        _check_dates(source, survey, periods)
    # Another plugin may check a survey and then return something else, as SECR returns densities.
    return replace(source, survey=survey) if type(source.plugin) is SurveyPlugin else source


def known_surveys(
    sources: Sequence[Source], periods: Sequence[Period]
) -> dict[str, list[Survey]] | None:
    """Return each period's surveys, or None if some source must run before they are known."""
    surveys = [(source.survey, source.dates) for source in sources if source.survey is not None]
    if not surveys or len(surveys) < len(sources):
        return None
    return {
        p.name: [own if dates == "all" else own.during(p.start, p.end) for own, dates in surveys]
        for p in periods
    }


def run_sources(
    sources: Sequence[Source],
    periods: Sequence[Period],
    grid: GeoBox,
    features: Mapping[str, xr.Dataset],
    cache: Path,
    seed: int,
) -> dict[str, list[Evidence]]:
    """Return each period's evidence. With ``dates = "all"``, periods share the same objects."""

    def run(source: Source, period: Period | None) -> list[Evidence]:
        context = Context(
            grid=grid,
            period=period,
            features=features[(period or periods[0]).name],
            cache=source.own_cache(cache),
            progress=progress_bar,
            seed=seed,
        )
        with source.blamed():
            return accept(source.plugin.run(source.options, context), grid)

    evidence: dict[str, list[Evidence]] = {period.name: [] for period in periods}
    for source in sources:
        shared = run(source, None) if source.dates == "all" else None
        for period in periods:
            evidence[period.name] += shared or [
                item.during(period.start, period.end) if isinstance(item, Survey) else item
                for item in run(source, period)
            ]
    return evidence


def _check_dates(source: Source, survey: Survey, periods: Sequence[Period]) -> None:
    """Refuse a survey that misses every period. One that misses some may be half of a pair."""
    if all(survey.during(period.start, period.end).deployments.empty for period in periods):
        times = survey.deployments[["start", "end"]].stack().dropna()
        if times.empty:
            times = survey.detections["timestamp"]
        first, last = times.min(), times.max()
        raise InputError(
            f"{source.place}: the survey ran from {str(first)[:10]} to {str(last)[:10]}, outside "
            f'every period. Add dates = "all" to use all of it in each, or change the periods.'
        )
