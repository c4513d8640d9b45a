"""Laying out a small chart, which the template draws as SVG."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from conservai_geo.export.report.blocks import Chart
from conservai_geo.export.wording import figure

# By the number of charts in a row, so that text is the same size in all.
_SIZES = {1: (400, 150), 2: (290, 130), 3: (220, 110), 4: (176, 96)}
_LETTER = 6  # wide
_WIDEST_BAR = 40
_MOST_DOTS = 40

Ticks = list[tuple[str, float]]
Values = NDArray[np.float64]
_round_values = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values


@dataclass(frozen=True)
class Layout:
    """Positions count from the top left corner of the plotting area. Shapes are SVG path data."""

    width: int
    height: int
    x_ticks: Ticks
    y_ticks: Ticks
    line: str
    dots: str
    bars: str
    band: str
    marked: tuple[float, float, str] | None


def lay_out(chart: Chart, columns: int = 4) -> Layout:
    """
    >>> drawn = lay_out(Chart("Rise", [0, 24], [0, 3], ticks=[12]))
    >>> drawn.line, drawn.x_ticks, drawn.y_ticks[-1]
    ('M0,96 176,0', [('12', 88.0)], ('3', 0.0))
    """
    width, height = _SIZES[columns]
    as_number, ticks = _x_axis(chart)
    x, y = np.array([as_number(value) for value in _x_values(chart)]), np.asarray(chart.y, float)
    band = np.asarray(chart.band if chart.band is not None else (y, y), float)
    mark_x, mark_y = ([as_number(chart.marked[0])], [chart.marked[1]]) if chart.marked else ([], [])
    levels = _levels(chart, np.concatenate([y, *band, mark_y]))
    step = np.diff(np.unique(x)).min(initial=np.ptp(x) or 1)
    is_spaced = chart.bars or as_number is not float
    margin = step / 2 if is_spaced or not np.ptp(x) else 0
    ends = min([*x, *mark_x]) - margin, max([*x, *mark_x]) + margin

    def across(values: ArrayLike) -> Values:
        return np.interp(np.asarray(values, float), ends, (0, width)).round(1)

    def down(values: ArrayLike) -> Values:
        return np.interp(np.asarray(values, float), levels[[0, -1]], (height, 0)).round(1)

    placed = [(text, float(across(at))) for text, at in ticks if ends[0] <= at <= ends[1]]
    left, top, (low, high) = across(x), down(y), down(band)
    runs = _runs(np.isfinite(y))
    line = dots = bars = shaded = ""
    if chart.bars:
        half = min(0.35 * step * width / (ends[1] - ends[0]), _WIDEST_BAR / 2)
        corners = ((left[n] - half, top[n]) for run in runs for n in run)
        bars = "".join(f"M{a:g},{b:g}h{2 * half:g}V{down(0):g}H{a:g}z" for a, b in corners)
    else:
        line = "".join(_path(left[run], top[run]) for run in runs)
        dotted = [run for run in runs if len(run) == 1 or (is_spaced and len(x) <= _MOST_DOTS)]
        dots = "".join(f"M{left[n]:g},{top[n]:g}h.01" for run in dotted for n in run)
    for run in _runs(np.isfinite(band).all(axis=0)) if chart.band is not None else ():
        if chart.bars or len(run) == 1:
            shaded += "".join(f"M{left[n] - 1:g},{low[n]:g}h2V{high[n]:g}h-2z" for n in run)
        else:
            shaded += _path(left[np.r_[run, run[::-1]]], np.r_[low[run], high[run[::-1]]]) + "z"
    marked = chart.marked and (across(mark_x).item(), down(mark_y).item(), chart.marked[2])
    y_ticks = [(figure(level, 4), float(down(level))) for level in levels]
    return Layout(width, height, _thinned(placed), y_ticks, line, dots, bars, shaded, marked)


def _x_values(chart: Chart) -> list[Any]:
    values = np.asarray(chart.x)
    return list((values.astype("datetime64[D]") if values.dtype.kind == "M" else values).tolist())


def _x_axis(chart: Chart) -> tuple[Callable[[Any], float], Ticks]:
    """Return what turns an x into a number, and the ticks at such numbers."""
    values = _x_values(chart)
    if isinstance(values[0], str):
        return values.index, [(label, number) for number, label in enumerate(values)]
    if isinstance(values[0], date):
        first, last = min(values), max(values)
        days = (last - first).days
        style = "%Y" if days > 3 * 365 else "%b %Y" if days > 100 else "%d %b %Y"
        # A tick at a value's own date, since one at New Year would put a summer between two years.
        labels = {day.strftime(style): float(dates.date2num(day)) for day in sorted(values)[::-1]}
        return dates.date2num, [*labels.items()][::-1]
    ticks = chart.ticks or _round_values(min(values), max(values))
    return float, [(figure(tick, 5), tick) for tick in ticks]


def _levels(chart: Chart, values: Values) -> Values:
    known = values[np.isfinite(values)].tolist()
    if chart.from_zero or chart.bars or not known:
        known.append(0)
    low, high = min(known), max([*known, chart.top] if chart.top else known)
    if high - low < 1e-9:
        low, high = (low - 0.05 * abs(low), high + 0.05 * abs(low)) if low else (0, 1)
    return np.asarray(_round_values(low, high))


def _thinned(ticks: Ticks) -> Ticks:
    """Keep every so many labels, up to the last, so that none runs into another."""
    if len(ticks) < 2:
        return ticks
    room = _LETTER * (max(len(text) for text, _ in ticks) + 1)
    gap = max(np.diff([at for _, at in ticks]).min(), 0.1)
    return ticks[:: -math.ceil(room / gap)][::-1]


def _runs(known: NDArray[np.bool_]) -> list[NDArray[np.intp]]:
    """Return the positions in each unbroken run of known values."""
    places = np.flatnonzero(known)
    return [run for run in np.split(places, np.flatnonzero(np.diff(places) > 1) + 1) if len(run)]


def _path(x: Values, y: Values) -> str:
    return "M" + " ".join(f"{a:g},{b:g}" for a, b in zip(x, y, strict=True))
