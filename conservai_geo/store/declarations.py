"""What a step says of each layer and table that it writes.

Declarations are kept in the manifest. Maps, the QGIS project and the public copy follow them, and
know no output by name.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal

#: A layer is written once for each period, each pair of periods or each scenario, or once for the
#: history of all the periods.
Scope = Literal["period", "pair", "scenario", "history"]
#: What a public copy does with an output. To "rebuild" it is up to the step's `publish`.
Sharing = Literal["withhold", "copy", "rebuild"]
Precision = Literal["exact", "six decimals", "four digits"]

FOLDERS: dict[Scope, str] = {
    "period": "layers",
    "pair": "layers/change",
    "scenario": "layers/scenarios",
    "history": "layers",
}


@dataclass(frozen=True)
class Ramp:
    """Colours that darken from `light` to `dark`. With no `dark`, a high value of the result's.

    `colours` is a key of `colours.RAMPS`. `below` and `above` say that values may lie beyond
    that end. `steps` are round numbers, whole numbers, powers of ten, or a fall and a rise.
    """

    colours: str
    light: float = 0
    dark: float | None = None
    caption: str = ""
    below: bool = False
    above: bool = False
    steps: Literal["round", "whole", "powers", "change"] = "round"


@dataclass(frozen=True)
class Classes:
    """A colour and a label for each value of a categorical layer."""

    values: tuple[float, ...]
    colours: tuple[str, ...]
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Picture:
    """Red, green and blue bands, which are shown as they are and have no legend."""

    bands: tuple[str, str, str]


@dataclass(frozen=True)
class Mark:
    """How shapes are drawn over a map. `width` is in points, and is a dot's diameter."""

    label: str
    colour: str
    width: float
    halo: bool = False  # a pale edge, so that it shows on dark ground too
    dot_fill: str = ""
    wash: str = ""  # fills polygons in QGIS


@dataclass(frozen=True)
class LayerSpec:
    """A raster, written as `name`.tif for each member of its scope, or for `member` alone."""

    name: str
    title: str
    units: str
    style: Ramp | Classes | Picture
    group: str = ""  # in the QGIS project
    scope: Scope = "period"
    member: str = ""
    quantity: str = ""  # the description inside the file, if not the title
    overlays: tuple[str, ...] = ()  # the tables that are drawn over it
    hidden_under: str = ""  # a table whose shapes blank it on maps, and are no part of its scale
    missing: str = "No data"  # what a cell with no value is
    overview: int = 0  # its claim to a place in overview.png: 1 is the strongest, and 0 none
    base: bool = False  # the map that the project and the overview start with
    sharing: Sharing = "withhold"
    aliases: tuple[str, ...] = ()  # other names by which `plot` and `explore` find it
    subject: str = ""  # such as a species: its layers go together, with its rows of their overlays
    caution: str = ""  # a few words that stand on the map itself, and in its name
    precision: Precision = "exact"  # how far it is rounded on disk: see `store.precision`

    @property
    def categorical(self) -> bool:
        return isinstance(self.style, Classes)

    @property
    def is_picture(self) -> bool:
        return isinstance(self.style, Picture)


@dataclass(frozen=True)
class TableSpec:
    """A table of the GeoPackage. One with shapes needs `marks`.

    Columns named ``period``, ``pair`` and ``scenario`` say which maps a row belongs on.
    """

    name: str
    title: str
    #: A mark for each value of the column `by`, in lower case. With no `by`, one under "".
    marks: dict[str, Mark] = field(default_factory=dict)
    by: str = ""
    #: Instead of `by`, a column of ranks: the first ten take the mark "top", and others "rest".
    rank: str = ""
    label: str = ""  # the column that names each shape on a map
    popup: tuple[str, ...] = ()  # the columns that `explore` shows
    largest: str = ""  # if there are many shapes, maps draw those that are largest in this column
    on_every_map: bool = False
    places: bool = False  # its shapes are places to visit, so a CSV file gives their positions
    sharing: Sharing = "withhold"
    subject: str = ""  # the column that holds the `subject` of the layers that a row belongs on
    #: The user's own landmarks: drawn however many, and used to name places.
    is_context: bool = False


@dataclass(frozen=True)
class Declarations:
    """The outputs of a result, in the order in which readers meet them."""

    layers: tuple[LayerSpec, ...] = ()
    tables: tuple[TableSpec, ...] = ()

    @classmethod
    def of(cls, outputs: Iterable[LayerSpec | TableSpec]) -> Declarations:
        outputs = list(outputs)
        layers = tuple(spec for spec in outputs if isinstance(spec, LayerSpec))
        return cls(layers, tuple(spec for spec in outputs if isinstance(spec, TableSpec)))

    def layer(self, scope: Scope, member: str, name: str) -> LayerSpec:
        for spec in self.layers:
            if (spec.scope, spec.name) == (scope, name) and spec.member in ("", member):
                return spec
        raise LookupError(f"No step declares the layer {name!r} of a {scope}.")

    def table(self, name: str) -> TableSpec:
        for spec in self.tables:
            if spec.name == name:
                return spec
        raise LookupError(f"No step declares the table {name!r}.")


def history_member(periods: Iterable[str]) -> str:
    """Name the one member of the history scope. It yields to a period that has its name."""
    return "history (all periods)" if "history" in map(str.casefold, periods) else "history"


def place_of(path: str, periods: Collection[str]) -> tuple[Scope, str, str]:
    """Take a layer's path apart.

    >>> place_of("layers/change/2020_2025/habitat.tif", ["2020", "2025"])
    ('pair', '2020_2025', 'habitat')
    >>> place_of("layers/history/first_loss.tif", ["2020", "2025"])
    ('history', 'history', 'first_loss')
    """
    folder, member, file = path.rsplit("/", 2)
    scope = next(scope for scope, own in FOLDERS.items() if own == folder)
    if scope == "period" and member not in periods:
        scope = "history"
    return scope, member, file.removesuffix(".tif")
