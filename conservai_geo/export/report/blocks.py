"""What a step can put in the report. The templates escape all of their text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from numpy.typing import ArrayLike
from shapely.geometry.base import BaseGeometry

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
class Code:
    """Lines to copy into a study file."""

    text: str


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
    """A curve, or `bars`, over an axis from 0 to at least `top`.

    `x` holds numbers, dates, or labels that are spaced evenly. Numbers get round `ticks` by
    default. A curve breaks where `y` is NaN.
    """

    title: str
    x: ArrayLike | Sequence[date]
    y: ArrayLike
    x_label: str = ""
    top: float = 0
    ticks: Sequence[float] = ()
    y_label: str = ""
    bars: bool = False
    band: tuple[ArrayLike, ArrayLike] | None = None  # the low and the high end at each x
    marked: tuple[float | str | date, float, str] | None = None  # a point's x, y and label
    from_zero: bool = True  # without it, a curve's axis spans only its values
    colour: str = ""


@dataclass(frozen=True)
class Charts:
    """Charts side by side, from 1 to 4 in a row."""

    charts: Sequence[Chart]
    note: str = ""
    columns: int = 4


@dataclass(frozen=True)
class Patch:
    """A shape on the study's grid, and the two periods in which to show it."""

    shape: BaseGeometry
    before: str
    after: str
    caption: str


@dataclass(frozen=True)
class BeforeAfter:
    """Each patch outlined on true colour, close up. A result with no true colour shows nothing."""

    patches: Sequence[Patch]
    heading: str = "Before and after"
    note: str = ""


Block = Text | Notes | Code | Table | Maps | Charts | BeforeAfter


@dataclass(frozen=True)
class Section:
    """Empty blocks and blank maps are left out. A lone paragraph goes under Limits instead."""

    anchor: str
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Finding(Text):
    """What was found, at the top of the report. The heading is its first sentence."""

    leads: bool = False  # goes before the others, whatever its step's position


class Caution(Text):
    """How far to trust the findings."""


class Limit(Text):
    """What the study cannot show."""


class Method(Text):
    """How something was computed, under its name."""


class Privacy(Text):
    """What a result gives away, or what was done to a public copy."""


Part = Section | Finding | Caution | Limit | Method | Privacy
