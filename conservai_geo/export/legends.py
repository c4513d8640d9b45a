"""The legend that a layer's declared style gives."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from conservai_geo.colours import CHANGE, RAMPS
from conservai_geo.export.wording import figure
from conservai_geo.store.declarations import Classes, Picture, Ramp


@dataclass(frozen=True)
class Legend:
    """Colours at rising values. A ramp blends between them and holds its ends; classes do not."""

    values: tuple[float, ...]
    colours: tuple[str, ...]
    labels: tuple[str, ...]
    caption: str = ""
    classes: bool = False

    def position(self, values: ArrayLike) -> NDArray[np.float64]:
        """Place values from 0 to 1 along the legend, on which its own are evenly spaced."""
        return np.interp(values, self.values, np.linspace(0, 1, len(self.values)))  # type: ignore[arg-type]

    @property
    def ticks(self) -> tuple[str, ...]:
        """The labels of a short bar: blank where they would run into those at its ends."""
        count, longest = len(self.labels), max(map(len, self.labels), default=0)
        if self.classes or count * longest <= 30:
            return self.labels
        kept = {0, count - 1, *([count // 2] if count % 2 else [2, 3] if longest < 8 else [])}
        kept = kept if count > 4 else {0, count - 1}
        return tuple(label if n in kept else "" for n, label in enumerate(self.labels))

    def colour(self, value: float) -> str:
        return _as_hex(blend(self.colours, self.position([value])))[0]


def blend(colours: Sequence[str], positions: ArrayLike) -> NDArray[np.uint8]:
    """Return red, green and blue at positions from 0 to 1 along evenly spaced colours."""
    channels = np.array([list(bytes.fromhex(colour[1:])) for colour in colours]).T
    stops = np.linspace(0, 1, len(colours))
    mixed = [np.interp(np.asarray(positions, float), stops, channel) for channel in channels]
    return np.stack(mixed, axis=-1).round().astype(np.uint8)


def make_legend(style: Ramp | Classes | Picture, top: Callable[[], float]) -> Legend:
    """`top` finds a high value of the result's, for a ramp that has no dark end of its own."""
    if isinstance(style, Picture):
        return Legend((), (), (), classes=True)
    if isinstance(style, Classes):
        return Legend(style.values, style.colours, style.labels, classes=True)
    light, dark, whole = style.light, style.dark, style.steps == "whole"
    if dark is None:
        dark = max(top(), 4) if whole else top()
    if style.steps == "powers":
        return _powers_of_ten(style, dark)
    if style.steps == "change":
        values = tuple(float(f"{dark * step / 3:.12g}") for step in range(-3, 4))
        labels = [f"+{figure(value)}" if value > 0 else figure(value) for value in values]
        colours: tuple[str, ...] = CHANGE
    else:
        values = round_steps(min(light, dark), max(light, dark), whole=whole)
        if style.above and len(values) > 4 and max(light, dark) < np.mean(values[-2:]) - 1e-9:
            values = values[:-1]  # a last step that is barely entered would waste dark colours
        labels = [figure(value, 6) for value in values]
        colours = _shades(style, len(values))[:: 1 if light < dark else -1]
    if style.below:
        labels[0] = f"≤ {labels[0]}"
    if style.above:
        labels[-1] = f"≥ {labels[-1]}"
    return Legend(values, colours, tuple(labels), style.caption)


def change_ramp(of: str) -> Ramp:
    """Return the style of a change in something that runs from 0 to 1."""
    return Ramp("", -0.3, 0.3, f"fall or rise in {of}", below=True, above=True, steps="change")


def _shades(style: Ramp, count: int) -> tuple[str, ...]:
    return _as_hex(blend(RAMPS[style.colours], np.linspace(0, 1, count)))


def _powers_of_ten(style: Ramp, top: float) -> Legend:
    """Start from the ramp's light end, or from 1."""
    first = round(math.log10(style.light or 1))
    decades = min(max(math.ceil(math.log10(max(top, 1)) - 0.05) - first, 2), 6)
    steps, powers = (1, 3) if decades <= 3 else (1,), range(first, first + decades)
    values = (*(step * 10**power for power in powers for step in steps), 10**powers.stop)
    labels = (*map(figure, values[:-1]), f"≥ {figure(values[-1])}")
    return Legend(values, _shades(style, len(values)), labels, style.caption)


def round_steps(low: float, high: float, *, whole: bool = False) -> tuple[float, ...]:
    """Cover a range with at most six round values.

    >>> round_steps(0, 2.3), round_steps(-0.4, 0.3)
    ((0.0, 0.5, 1.0, 1.5, 2.0, 2.5), (-0.4, -0.2, 0.0, 0.2, 0.4))
    """
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    for step in (power * factor for factor in (1, 2, 2.5, 5, 10, 20)):
        first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
        if last - first <= 5 and not (whole and step % 1):
            break
    return tuple(float(f"{step * n:.12g}") for n in range(first, last + 1))


def scale_bar(width: float) -> float:
    """Return a round length of at most a quarter of a map's width.

    >>> scale_bar(4200)
    1000.0
    """
    power = 10.0 ** math.floor(math.log10(width / 4))
    return max(power * factor for factor in (1, 2, 5) if power * factor <= width / 4 * 1.0001)


def _as_hex(colours: NDArray[np.uint8]) -> tuple[str, ...]:
    return tuple(f"#{bytes(colour).hex()}" for colour in colours)
