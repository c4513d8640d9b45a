"""The [report] section."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo, field_validator

from conservai_geo.study.fields import File, OrOne, Section, VectorFile, existing, folder_of

_FILE_NAME = re.compile(r"[^\n]{1,250}\.(md|markdown|txt)", re.IGNORECASE)


class ContextFile(VectorFile):
    """Shapes to draw on every map. `title` names them in the key."""

    title: str | None = None


def _several(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


class Report(Section):
    author: str = ""
    logo: File | None = None
    intro: str | Path = ""  # Markdown, or a file of it
    context: Annotated[tuple[ContextFile, ...], BeforeValidator(_several), OrOne()] = ()

    @field_validator("intro", mode="before")
    @classmethod
    def _text_or_file(cls, intro: Any, info: ValidationInfo) -> str | Path:
        if not isinstance(intro, str | Path):
            raise ValueError('give the text in quotes, or a file such as "intro.md".')
        if isinstance(intro, Path):
            return existing(intro, folder_of(info))
        if not _FILE_NAME.fullmatch(intro):
            return intro
        try:
            return existing(Path(intro), folder_of(info))
        except ValueError:
            if len(intro.split()) > 3:  # a sentence that ends on a file's name
                return intro
            raise
