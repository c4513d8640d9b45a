"""Laying out a small line chart, which the template draws as SVG."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from conservai_geo.export.report.blocks import Chart
from conservai_geo.export.wording import figure

_WIDTH, _HEIGHT = 176, 96


@dataclass(frozen=True)
class Layout:
    """Positions count from the top left corner of the plotting area."""

    points: str
    x_ticks: list[tuple[str, float]]
    y_ticks: list[tuple[str, float]]
    width: int = _WIDTH
    height: int = _HEIGHT


def lay_out(chart: Chart) -> Layout:
    """
    >>> drawn = lay_out(Chart("Rise", [0, 24], [0, 3], ticks=[12]))
    >>> drawn.points, drawn.x_ticks, drawn.y_ticks[-1]
    ('0,96 176,0', [('12', 88.0)], ('3', 0.0))
    """
    x, y = np.asarray(chart.x, float), np.asarray(chart.y, float)
    round_values = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values
    levels = round_values(0, max(y.max(), chart.top, 1e-6))
    ticks = [t for t in chart.ticks or round_values(x.min(), x.max()) if x.min() <= t <= x.max()]

    def across(values: np.ndarray) -> list[float]:
        return list(np.interp(values, (x.min(), x.max()), (0, _WIDTH)).round(1).tolist())

    def down(values: np.ndarray) -> list[float]:
        return list(np.interp(values, (0, levels[-1]), (_HEIGHT, 0)).round(1).tolist())

    return Layout(
        " ".join(f"{a:g},{b:g}" for a, b in zip(across(x), down(y), strict=True)),
        [(figure(t, 5), at) for t, at in zip(ticks, across(np.array(ticks)), strict=True)],
        [(figure(t), at) for t, at in zip(levels, down(np.array(levels)), strict=True)],
    )
