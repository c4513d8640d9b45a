"""A whole study, and the rules that tie its sections together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar
from unicodedata import normalize

from pydantic import (
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from conservai_geo.display import Displayed, Summary
from conservai_geo.errors import NO_DATES, InputError, suggest
from conservai_geo.files.temporary import without_temporary_paths
from conservai_geo.imagery.indices import INDICES
from conservai_geo.plugin import Period
from conservai_geo.plugin.contract import COORDINATES
from conservai_geo.study import sections
from conservai_geo.study.corridors import Corridors
from conservai_geo.study.fields import (
    EVERY_PERIOD,
    KeysAsText,
    Name,
    NonNegative,
    Range,
    Section,
    folder_of,
)
from conservai_geo.study.priorities import Priorities
from conservai_geo.study.problems import problem_lines
from conservai_geo.study.report import Report
from conservai_geo.study.resistance import Resistance
from conservai_geo.study.species import Species

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STUDY_FORMAT = 1
#: The one period of a study without [periods]. It holds every day, and its dates are never shown.
UNDATED = Period(NO_DATES, date.min, date.max)

_File = TypeVar("_File")
_MOST_PERIODS = 600
_ANALYSES = ("species", "corridors", "priorities")
# The other terms of format 1. An index added later yields to a feature that already has its name.
_OTHER_TERMS = {"ndvi", "evi", "ndwi", "bsi", "biodiversity", "connectivity"}


class Study(Section, Displayed):
    """A study, with the sections of a study file as its arguments.

    Use `load_study` to read one from a file. In code, paths start from the working directory.
    A `GeoDataFrame`, `DataArray`, `DataFrame` or `Survey` can stand in place of any path.

    Parameters
    ----------
    area, periods
        Where and when, each as a dict of its section's keys. Only imagery needs periods.
    imagery, features, biodiversity, connectivity
        The terms of H. A study needs at least one. A feature with no score is only a covariate.
    weights, learn, ranges
        How the terms are weighted and scaled.
    species, corridors, habitat, change, scenarios, priorities, output, publish, report
        The further sections. The manual's page on the study file lists every key.
    analyses
        The keys of each plugin's analysis, by its name.
    name, seed, format
        The report's title, the seed for anything random, and the version of the file format.

    Raises
    ------
    InputError
        With each key that is unknown, missing or at odds with another.

    Examples
    --------
    >>> study = Study(
    ...     area={"bbox": [15.1, 45.7, 15.2, 45.8], "resolution": 20},
    ...     periods={"2024": ["2024-06-01", "2024-09-15"]},
    ...     imagery={"indices": ["ndvi"]},
    ...     connectivity={"from": "ndvi", "radius": 1000},
    ... )
    >>> study.terms
    ('ndvi', 'connectivity')
    """

    format: Literal[1] = 1
    name: str = "Study"
    seed: int = Field(0, ge=0, strict=True)
    area: sections.Area
    periods: Annotated[dict[Name, sections.Dates], KeysAsText] = Field(default_factory=dict)
    imagery: sections.Imagery | None = None
    features: dict[Name, sections.Feature] = Field(default_factory=dict)
    biodiversity: sections.Biodiversity | None = None
    species: Species | None = None
    connectivity: sections.Connectivity | None = None
    corridors: dict[Name, Corridors] = Field(default_factory=dict)
    weights: dict[str, NonNegative] | None = None
    learn: sections.Learn | None = None
    ranges: dict[str, Range] = Field(default_factory=dict)
    habitat: sections.Habitat = sections.Habitat()
    change: sections.Change = sections.Change()
    scenarios: dict[Name, sections.Scenario] = Field(default_factory=dict)
    priorities: Priorities | None = None
    analyses: dict[str, dict[str, Any]] = Field(default_factory=dict)
    output: sections.Output = sections.Output()
    publish: sections.Publish = sections.Publish()
    report: Report = Report()

    _folder: Path = PrivateAttr(default_factory=Path.cwd)
    _file: Path | None = PrivateAttr(None)

    def __init__(self, /, **sections: Any) -> None:
        from conservai_geo.study.in_memory import with_paths

        try:
            super().__init__(**(sections := with_paths(sections)))
        except ValidationError as error:
            lines = "\n".join(problem_lines(error, Study, sections))
            raise InputError(without_temporary_paths(lines)) from None

    # Or pydantic would build a file's study with this too, and lose the file's folder.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the terms that H can weigh."""
        others = [name for name in ("biodiversity", "connectivity") if getattr(self, name)]
        return (*feature_names(self), *others)

    @field_validator("biodiversity")
    @classmethod
    def _all_records_if_undated(
        cls, section: sections.Biodiversity | None, info: ValidationInfo
    ) -> sections.Biodiversity | None:
        if section is None or info.data.get("periods") != {}:
            return section
        if any(x.dates == "period" and "dates" in x.model_fields_set for x in section.sources):
            raise ValueError('dates = "period" needs [periods]. Add them, or remove that line.')
        sources = tuple(x.model_copy(update={"dates": "all"}) for x in section.sources)
        return section.model_copy(update={"sources": sources})

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        self._folder, self._file = folder_of(info), (info.context or {}).get("file")
        problems = [*_name_problems(self), *_term_problems(self), *_period_problems(self)]
        if problems:
            raise ValueError("\n".join(problems))
        return self

    def _summary(self) -> Summary:
        area = self.area
        file = area.boundary.path if area.boundary else area.like
        periods = [f"{p.name} ({p.start} to {p.end})" for p in timeline(self)]
        further = [name for name in _ANALYSES if getattr(self, name)]
        facts = {
            "Area": without_temporary_paths(file.name) if file else str(area.bbox),
            "Periods": periods if self.periods else "none",
            "Imagery": self.imagery.catalog if self.imagery else "none",
            "Terms": self.terms,
            "Weights": "learned" if self.learn else "declared, not learned",
            "Scenarios": list(self.scenarios),
            "Analyses": [*further, *self.analyses],
        }
        return self.name, facts, None

    def _draw(self, ax: Axes, **style: Any) -> None:
        from conservai_geo.study.outline import draw_area

        draw_area(ax, self.area, **style)
        ax.set(title=self.name, xlabel="Longitude", ylabel="Latitude")


def feature_names(study: Study) -> tuple[str, ...]:
    """Return the names of the f terms: indices, then the analyst's own scored features."""
    scored = (name for name, feature in study.features.items() if not feature.is_covariate)
    return (*(study.imagery.indices if study.imagery else ()), *scored)


def covariate_names(study: Study) -> tuple[str, ...]:
    """Return the names of the features that are no term of H."""
    return tuple(name for name, feature in study.features.items() if feature.is_covariate)


def resistance_keys(study: Study) -> dict[str, Resistance]:
    """Return the keys of each section that has a resistance, under its place in the file."""
    keys: dict[str, Resistance] = (
        {"[connectivity]": study.connectivity} if study.connectivity else {}
    )
    for name, animal in study.corridors.items():
        keys[f"[corridors.{name}]"] = animal.inheriting(study.connectivity)
    return keys


def timeline(study: Study) -> list[Period]:
    """Return the periods in order of time, with monthly and seasonal ones split up."""
    periods = []
    for name, entry in study.periods.items():
        if entry.every is None:
            periods.append(Period(name, *entry.dates))
        else:
            from conservai_geo.imagery import split_period

            parts = split_period(*entry.dates, entry.every)
            periods += [Period(part, *dates) for part, dates in parts.items()]
    return sorted(periods, key=lambda period: (period.start, period.end)) or [UNDATED]


def file_for(files: Mapping[str, _File], period: Period) -> _File:
    return files.get(period.name) or files[EVERY_PERIOD]


def _name_problems(study: Study) -> Iterator[str]:
    for name in study.features:
        if name.lower() in _OTHER_TERMS | COORDINATES:
            yield f"[features.{name}]: a built-in layer has that name. Try 'own_{name}'."
    periods = [period.name for period in timeline(study)]
    if len(periods) > _MOST_PERIODS:
        yield f"[periods]: there are {len(periods):,}, over {_MOST_PERIODS}. Check the years."
    for name in periods:
        if name.lower() in ("change", "scenarios"):
            yield f"[periods] {name}: a folder of the result has that name. Choose another."
    features = (*feature_names(study), *covariate_names(study))
    groups = {"periods": periods, "features": features, "scenarios": study.scenarios}
    groups["corridors"] = study.corridors
    for section, names in groups.items():
        for name, count in Counter(normalize("NFC", name).lower() for name in names).items():
            if count > 1:
                yield f"[{section}]: two are named {name!r}, letter case aside. Rename one."


def _term_problems(study: Study) -> Iterator[str]:
    features = feature_names(study)
    if not study.terms:
        yield (
            "the study has no terms, and every study maps H from at least one. Add [imagery], or a "
            "feature with a `range` or a `table`."
        )
    for place, keys in resistance_keys(study).items():
        yield from _resistance_problems(study, place, keys)
    for section, table in (("weights", study.weights or {}), ("ranges", study.ranges)):
        for name in table:
            if name not in (*study.terms, "biodiversity", "connectivity"):
                yield f"[{section}] {name}: {_no_such_term(study, name, study.terms)}"
    if study.weights is not None and not any(study.weights.get(term) for term in study.terms):
        yield f"[weights]: give a weight above 0 to one of {', '.join(study.terms)}."
    if study.weights is not None and study.learn is not None:
        yield "[weights] and [learn]: weights are declared or learned. Remove one of the two."
    if study.learn and study.learn.species and not study.biodiversity:
        yield "[learn] species: it needs a survey. Add one under [[biodiversity.sources]]."
    if study.scenarios and not (features or resistance_keys(study)):
        yield "[scenarios]: they change features and connectivity, and the study has neither."


def _resistance_problems(study: Study, place: str, keys: Resistance) -> Iterator[str]:
    name, features = keys.from_, feature_names(study)
    if keys.resistance is None and name is None:
        yield f'{place}: give from = a feature such as "ndvi", or resistance = a raster.'
    if keys.resistance is None and (keys.table or keys.band):
        yield f"{place}: table and band describe a resistance raster. Add resistance."
    if name is None or name in features:
        return
    # Which species are mapped is known only once their records are read.
    is_known = name in (*covariate_names(study), *INDICES)
    if is_known or not study.species:
        advice = "" if is_known else " To use a species' map, add [species]."
        yield f"{place} from: {_no_such_term(study, name, features)}{advice}"


def _no_such_term(study: Study, name: str, terms: tuple[str, ...]) -> str:
    if name in covariate_names(study):
        return f"{name!r} is a covariate, with no score. Add `range` under [features.{name}]."
    advice = "Add it to indices under [imagery]." if name in INDICES else suggest(name, terms)
    return f"the study has no term {name!r}. {advice}"


def _period_problems(study: Study) -> Iterator[str]:
    periods = [period.name for period in timeline(study)]
    if study.imagery and not study.periods:
        yield "[periods]: [imagery] needs dates. Add some, such as 2024 = [2024-06-01, 2024-09-15]."
    files: dict[str, Mapping[str, object]] = {
        f"[features.{name}] path": feature.path for name, feature in study.features.items()
    }
    for place, keys in resistance_keys(study).items():
        if keys.resistance is not None:
            files[f"{place} resistance"] = keys.resistance
    named = {place: [key for key in table if key != EVERY_PERIOD] for place, table in files.items()}
    for name, scenario in study.scenarios.items():
        if scenario.period is not None:
            named[f"[scenarios.{name}] period"] = [str(scenario.period)]
    if study.learn and study.learn.period is not None:
        named["[learn] period"] = [str(study.learn.period)]

    for place, names in named.items():
        for name in names:
            if name not in periods:
                advice = suggest(name, periods) if study.periods else "Add it under [periods]."
                yield f"{place}: there is no period {name!r}. {advice}"
    for place, table in files.items():
        lacking = [name for name in periods if name not in table]
        if lacking and EVERY_PERIOD not in table and (study.periods or not table):
            yield f"{place}: add a file for {', '.join(lacking)}. Every period needs every term."
