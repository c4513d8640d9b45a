"""What a step can put in the report. The templates escape all of their text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from conservai_geo.export.atlas import Layer


@dataclass(frozen=True)
class Text:
    """A paragraph. A `heading` stands over it."""

    text: str
    heading: str = ""


@dataclass(frozen=True)
class Notes:
    items: Sequence[str]


@dataclass(frozen=True)
class Bar:
    """A cell drawn as coloured lengths, each a share of the cell's width."""

    parts: Sequence[tuple[str, float]]


@dataclass(frozen=True)
class Table:
    """The first `names` columns hold words. The rest hold numbers, and are set to the right."""

    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str | Bar]]
    note: str = ""
    names: int = 1
    swatches: Sequence[str] = ()  # a colour for each header, or ""


@dataclass(frozen=True)
class Maps:
    """Layers side by side. Those that a result lacks are given as None."""

    layers: Sequence[Layer | None]
    columns: int = 2
    note: str = ""


@dataclass(frozen=True)
class Chart:
    """A curve over an axis from 0 to at least `top`. By default, x has round `ticks`."""

    title: str
    x: ArrayLike
    y: ArrayLike
    x_label: str = ""
    top: float = 0
    ticks: Sequence[float] = ()


@dataclass(frozen=True)
class Charts:
    """Small charts side by side."""

    charts: Sequence[Chart]
    note: str = ""


Block = Text | Notes | Table | Maps | Charts


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]


class Finding(Text):
    """What was found, at the top of the report. The heading is its first sentence."""


class Caution(Text):
    """How far to trust the findings."""


class Limit(Text):
    """What the study cannot show."""


class Method(Text):
    """How something was computed, under its name."""


class Privacy(Text):
    """What a result gives away, or what was done to a public copy."""


Part = Section | Finding | Caution | Limit | Method | Privacy
