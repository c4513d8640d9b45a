"""A data package's descriptor, `datapackage.json`: its tables, taxa and coordinate precision."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from conservai_geo.files.text import decode
from conservai_geo.tables.files import File
from conservai_geo.tables.flags import Flags

SENSOR_PROPERTY = "conservai:sensor"
_LARGEST_BYTES = 50_000_000


@dataclass(frozen=True)
class Taxon:
    """What a survey's metadata says of a name. Empty text is unknown."""

    name: str
    rank: str = ""
    taxon_class: str = ""


@dataclass(frozen=True)
class Descriptor:
    """What a survey says of itself outside its tables. `resources` gives file names by table."""

    file: File | None = None
    resources: Mapping[str, Sequence[str]] = field(default_factory=dict)
    taxa: Sequence[Taxon] = ()
    coordinate_precision: float = 0  # degrees
    sensor: str = "camera"

    def files_of(self, role: str) -> Sequence[str]:
        return self.resources.get("observations" if role == "detections" else role, ())


def read_descriptor(files: Iterable[File], flags: Flags) -> Descriptor:
    """Read the first of the files that is a descriptor, if any is."""
    for file in files:
        if not file.ends_with(".json") or file.size > _LARGEST_BYTES:
            continue
        try:
            with file.open() as stream:
                text = decode(stream.read(), file.name)
            if '"resources"' in text or file.ends_with("datapackage.json"):
                package = json.loads(text)
                if isinstance(package, dict) and "resources" in package:
                    return _descriptor(package, file)
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            if file.ends_with("datapackage.json"):
                reason = f"cannot be read ({error}), so what it says of the survey is not used."
                flags.add_for_file(file.name, "unread file", reason)
    return Descriptor()


def _descriptor(package: dict[str, Any], file: File) -> Descriptor:
    resources = {str(each.get("name")): _file_names(each, file) for each in package["resources"]}
    taxa = [
        Taxon(*(str(taxon.get(key) or "") for key in ("scientificName", "taxonRank", "class")))
        for taxon in package.get("taxonomic") or ()
    ]
    precision = float(package.get("coordinatePrecision") or 0)
    if not 0 <= precision <= 180:
        raise ValueError(f"coordinatePrecision is {precision:g}, which is not in degrees")
    sensor = str(package.get(SENSOR_PROPERTY) or "camera")
    return Descriptor(file, resources, taxa, precision, sensor)


def _file_names(resource: dict[str, Any], descriptor: File) -> list[str]:
    """Name a resource's files. Nothing is fetched: a URL stands for its download, beside it."""
    paths = resource.get("path") or []
    local = [
        posixpath.basename(path) if "://" in path else path.replace("\\", "/")
        for path in ([paths] if isinstance(paths, str) else paths)
    ]
    return [posixpath.normpath(descriptor.folder / path) for path in local]
