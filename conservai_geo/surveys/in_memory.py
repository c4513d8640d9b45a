"""A `Survey` that is given where a study wants a path."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from conservai_geo.errors import InputError, warn
from conservai_geo.files.in_memory import file_name, temporary_file
from conservai_geo.surveys.survey import Survey

_SURVEYS: dict[Path, Survey] = {}


def survey_path(survey: Survey, name: str) -> Path:
    """Write a survey's tables, so that the manifest has their hash."""
    deployments = survey.deployments.assign(sensor=survey.sensor)
    tables = {"deployments": deployments, "detections": survey.detections}
    path = temporary_file(tables, file_name(name, survey), table=True)
    # A copy, as a file would be. Reading the tables again would filter the records a second time.
    _SURVEYS[path] = survey.without(())
    return path


def given_survey(path: Any, **options: Any) -> Survey | None:
    """Return the survey that was given for a path, if one was. It cannot be read anew."""
    survey = _SURVEYS.get(path) if isinstance(path, Path) else path
    if not isinstance(survey, Survey):
        return None
    given = [name for name, value in options.items() if value is not None]
    problem = (
        f"A Survey has been read already, so {', '.join(given)} cannot be applied to it. "
        "Give that to `read_survey` with the survey's files."
    )
    if "taxon_class" in given:  # other classes would count
        raise InputError(problem)
    if given:
        warn(problem)
    return survey
