"""Running the plugins that supply B."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import xarray as xr
from odc.geo.geobox import GeoBox
from pydantic import BaseModel, ValidationError

from conservai_geo.errors import InputError
from conservai_geo.plugin import Context, Period, Plugin
from conservai_geo.plugin.discovery import Installed, find_plugin
from conservai_geo.plugin.evidence import Evidence, accept
from conservai_geo.plugin.survey import SurveyPlugin
from conservai_geo.progress import progress_bar
from conservai_geo.study import sections
from conservai_geo.study.fields import existing
from conservai_geo.surveys import Survey
from conservai_geo.validation import findings


@dataclass(frozen=True)
class Source:
    place: str
    plugin: Plugin
    origin: Installed
    options: BaseModel
    dates: str
    survey: Survey | None = None  # what it will return, if that is known before it runs

    def record(self) -> dict[str, str]:
        origin = {"package": self.origin.package, "version": self.origin.version}
        return {"plugin": self.plugin.name, "dates": self.dates, **origin}


def prepare_source(
    number: int, section: sections.Source, folder: Path, periods: Sequence[Period]
) -> Source:
    """Load a source's plugin, and check its options and its input."""
    place = f"[biodiversity.sources {number}]"
    try:
        plugin, origin = find_plugin(section.plugin)
    except InputError as error:
        raise InputError(f"{place} plugin: {error}") from error
    try:
        options = plugin.options.model_validate(section.model_extra)
        options = _with_paths_from(folder, options)
    except ValidationError as error:
        found = findings(error, plugin.options)
        lines = (f"{place} {'.'.join(map(str, keys[:1]))}: {message}" for keys, message in found)
        raise InputError("\n".join(lines)) from None
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None
    source = Source(place, plugin, origin, options, section.dates)
    with _blaming(source):
        survey = plugin.check(options)
    if not isinstance(survey, Survey):
        return source
    if section.dates == "period":
        _check_dates(source, survey, periods)
    # Another plugin may check a survey and then return something else, as SECR returns densities.
    return replace(source, survey=survey) if type(plugin) is SurveyPlugin else source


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
        folder = cache / "plugins" / source.plugin.name
        folder.mkdir(parents=True, exist_ok=True)
        context = Context(
            grid=grid,
            period=period,
            features=features[(period or periods[0]).name],
            cache=folder,
            progress=progress_bar,
            seed=seed,
        )
        with _blaming(source):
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


def _with_paths_from(folder: Path, value: Any) -> Any:
    if isinstance(value, Path):
        return existing(value, folder)
    if isinstance(value, BaseModel):
        return value.model_copy(update=_with_paths_from(folder, dict(value)))
    if isinstance(value, dict):
        return {key: _with_paths_from(folder, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_with_paths_from(folder, item) for item in value)
    return value


@contextmanager
def _blaming(source: Source) -> Iterator[None]:
    name = source.plugin.name
    try:
        yield
    except InputError as error:
        raise InputError(f"{source.place} ({name}): {error}") from error
    except (Exception, SystemExit) as error:
        raise RuntimeError(
            f"The plugin {name!r} failed ({type(error).__name__}: {error}). Tell the makers of "
            f"{source.origin.package}, or remove {source.place} from the study."
        ) from error
