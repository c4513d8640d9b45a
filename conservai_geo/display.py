"""How a returned object shows itself in a notebook: a short summary, and a plot.

Reading a study file imports this, so pandas and matplotlib load only when they are used.
"""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from conservai_geo.colours import CHANGE, INK, RAMPS
from conservai_geo.errors import InputError, some, suggest

if TYPE_CHECKING:
    import geopandas as gpd
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

#: A title, facts by their labels, and perhaps a table.
Summary = tuple[str, Mapping[str, Any], "pd.DataFrame | None"]

_MOST_ROWS, _MOST_PIXELS = 10, 1500
_ALIASES = {"lw": "linewidth", "ls": "linestyle"}
_LEFT = ' style="text-align:left"'


class Displayed:
    """Base of an object that has a summary in a notebook, and a `plot`.

    A subclass defines two methods. ``_summary()`` returns a title, a dict of facts and a
    `DataFrame` or None, all of which are escaped. ``_draw(ax, **style)`` draws on matplotlib axes.

    Examples
    --------
    >>> class Owls(Displayed):
    ...     def _summary(self):
    ...         return "Owls", {"Calls": 1200}, None
    ...
    ...     def _draw(self, ax, **style):
    ...         ax.bar(["Tawny"], [1200], **style)
    >>> from matplotlib.figure import Figure
    >>> "1,200" in Owls()._repr_html_(), len(Owls().plot(Figure().gca(), color="red").patches)
    (True, 1)
    """

    def _summary(self) -> Summary:
        raise NotImplementedError

    def _draw(self, ax: Axes, **style: Any) -> None:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return summary_html(*self._summary())

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw it with matplotlib.

        Parameters
        ----------
        ax
            The axes to draw on. By default, those of a new pyplot figure.
        **style
            ``title``, ``figsize``, and matplotlib's keywords: ``cmap``, ``vmin`` or ``alpha`` for a
            map, ``color`` for a chart.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plot_on(ax, self._draw, style)


class Mapped(Displayed):
    """An object with several maps, of which the first is the main one."""

    def _maps(self) -> Mapping[Any, xr.DataArray]:
        raise NotImplementedError

    def _draw(self, ax: Axes, layer: Any = None, **style: Any) -> None:
        raise NotImplementedError

    def plot(self, layer: Any = None, ax: Axes | None = None, **style: Any) -> Axes:  # type: ignore[override]
        """Draw one of its maps with matplotlib.

        Parameters
        ----------
        layer
            The map's name. By default, the main one.
        ax
            The axes to draw on. By default, those of a new pyplot figure.
        **style
            ``title``, ``figsize``, and the keywords of `imshow`, such as ``cmap`` and ``vmin``.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if ax is None and hasattr(layer, "imshow"):
            layer, ax = None, layer
        return plot_on(ax, self._draw, {"layer": one_of(layer, self._maps(), "map"), **style})


def one_of(name: Any, choices: Iterable[Any], kind: str) -> Any:
    """Return the choice that a user named, or by default the first."""
    by_text = {str(choice): choice for choice in choices}
    if name is None:
        return next(iter(by_text.values()))
    if str(name) not in by_text:
        raise InputError(f"There is no {kind} {name!r}. {suggest(str(name), by_text)}")
    return by_text[str(name)]


def summary_html(title: str, facts: Mapping[str, Any], table: pd.DataFrame | None = None) -> str:
    import pandas as pd

    from conservai_geo.files.in_memory import with_index

    rows = "".join(
        f"<tr><th{_LEFT}>{html.escape(label)}</th><td{_LEFT}>{html.escape(_text(fact))}</td></tr>"
        for label, fact in facts.items()
        if fact is not None
    )
    more = ""
    if table is not None and len(table):
        plain = with_index(pd.DataFrame(table)).drop(columns="geometry", errors="ignore")
        more = plain.head(_MOST_ROWS).to_html(index=False, float_format=_text, na_rep="", border=0)
        if len(plain) > _MOST_ROWS:
            more += f"<p>The first {_MOST_ROWS} of {len(plain):,} rows.</p>"
    return f"<div><h4>{html.escape(title)}</h4><table>{rows}</table>{more}</div>"


def _text(fact: Any) -> str:
    if isinstance(fact, bool | np.bool_):
        return "yes" if fact else "no"
    if isinstance(fact, int | float | np.integer | np.floating):
        return f"{fact:,.0f}" if abs(float(fact)) >= 1000 else f"{fact:.3g}"
    if isinstance(fact, list | tuple):
        return some(map(_text, fact)) or "none"
    return str(fact)


def plot_on(ax: Axes | None, draw: Callable[..., None], style: Mapping[str, Any]) -> Axes:
    """Call ``draw(ax, **style)``, and see to the keywords that every plot takes."""
    from matplotlib.axes import Axes

    if not isinstance(ax, Axes | None):
        raise InputError(f"plot: `ax` should be matplotlib's Axes, not {type(ax).__name__}.")
    style, is_new = {_ALIASES.get(key, key): own for key, own in style.items()}, ax is None
    title, figsize = style.pop("title", None), style.pop("figsize", None)
    if figsize is not None and not is_new:
        raise InputError("plot: figsize is for a new figure. Leave it out, or leave out `ax`.")
    try:
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=figsize, layout="constrained")[1]
        formulas = _formulas(ax)
        draw(ax, **style)
        for text in _formulas(ax) - formulas:  # a dollar sign in a name is no formula
            text.set_parse_math(False)
    except Exception as error:
        if is_new and ax is not None:
            pyplot.close(ax.figure)  # type: ignore[arg-type]
        given = [key for key in style if key != "layer"] + (["figsize"] if figsize else [])
        if not given or isinstance(error, InputError):
            raise
        raise InputError(f"plot: check the keywords {', '.join(given)}: {error}") from error
    if title is not None:
        ax.set_title(title)
    return ax


def _formulas(ax: Axes) -> set[Any]:
    """Find the texts that matplotlib would read as mathematics, other than its own ticks."""
    texts: list[Any] = ax.figure.findobj(lambda artist: hasattr(artist, "set_parse_math"))
    return {x for x in texts if "$" in x.get_text() and "mathdefault" not in x.get_text()}


def draw_layer(
    ax: Axes, layer: xr.DataArray, title: str, caption: str, colours: str, /, **style: Any
) -> None:
    """Draw a layer and its colour bar. `colours` is "change" or in `RAMPS`; "_r" reverses it."""
    from matplotlib.colors import LinearSegmentedColormap

    step = -(-max(layer.shape) // _MOST_PIXELS)
    cells = layer[::step, ::step].compute()
    known = cells.values[np.isfinite(cells.values)]
    shades = CHANGE if colours == "change" else RAMPS[colours.removesuffix("_r")]
    shades = shades[::-1] if colours.endswith("_r") else shades
    usual: dict[str, Any] = {"cmap": LinearSegmentedColormap.from_list(colours, shades)}
    if known.size and "norm" not in style:
        # Core areas, all at the highest current, must not set the top.
        sizes = abs(known)
        lower = sizes[sizes < 0.999 * sizes.max()]
        top = float(np.quantile(lower, 0.995) if lower.any() else 0) or float(sizes.max()) or 1
        usual |= {"vmin": -top if colours == "change" else min(known.min(), 0), "vmax": top}
    if style.get("add_colorbar", True):
        usual["cbar_kwargs"] = {"label": caption, "shrink": 0.8}
    cells.plot.imshow(ax=ax, add_labels=False, **usual | style)
    as_map(ax, title)


def draw_shapes(ax: Axes, shapes: gpd.GeoDataFrame | gpd.GeoSeries, **style: Any) -> None:
    """Outline polygons, and draw lines and points, in one colour unless `style` says otherwise."""
    shapes = shapes.geometry[shapes.geometry.notna() & ~shapes.geometry.is_empty]
    if len(shapes):
        is_area = shapes.geom_type.str.contains("Polygon")
        usual = {} if "cmap" in style else {"color": INK}
        shapes.where(~is_area, shapes.boundary).plot(ax=ax, **usual | style)


def as_map(ax: Axes, title: str) -> None:
    ax.set(title=title, aspect="equal")
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params(nbins=3)


def draw_estimates(
    ax: Axes, labels: Sequence[str], values: Any, lower: Any, upper: Any, **style: Any
) -> None:
    """Draw a dot and an interval for each label, the first at the top."""
    places = np.arange(len(labels))
    (dots,) = ax.plot(values, places, "o", **style)
    ax.hlines(places, lower, upper, color=dots.get_color(), alpha=dots.get_alpha())
    ax.set_yticks(places, labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)


def draw_sizes(ax: Axes, sizes: Mapping[str, float], **style: Any) -> None:
    """Draw a bar for the bytes under each label, the first at the top."""
    ax.barh(list(sizes), [size / 1e9 for size in sizes.values()], **style)
    ax.set(title="What it will need", xlabel="GB", ylim=(len(sizes) - 0.5, -0.5))
