"""A copy of a result that is safe to share.

It takes only what is declared safe to copy, and what the steps build again from that. So whatever a
result gains stays private until its step says otherwise.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from pathlib import Path

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, collect_warnings
from conservai_geo.pipeline import steps
from conservai_geo.pipeline.area import Area
from conservai_geo.pipeline.products import declare, write_products
from conservai_geo.pipeline.sensitive import withheld_species
from conservai_geo.pipeline.step import Copy
from conservai_geo.result import Result, open_result
from conservai_geo.store.declarations import Declarations, place_of
from conservai_geo.store.folder import new_result
from conservai_geo.store.manifest import MANIFEST, Manifest, as_json, empty_entries, read_manifest

_ENTRIES = ("name", "created", "seed", "versions", "grid", "periods", "terms", "terms_left_out")
_DEFAULT_DEGREES = 0.01


@checks_arguments
def publish(
    result: Result | str | Path,
    out: str | Path,
    *,
    grid: float | None = None,
    sensitive: Iterable[str] = (),
) -> Result:
    """Write a copy of a result that places no station better than a coarse grid does.

    Parameters
    ----------
    result
        A result, or its folder.
    out
        A new folder, or that of an earlier public copy.
    grid
        The side of the coarse cells, in degrees. By default the study's ``[publish] grid``, or
        0.01 (about 1.1 km).
    sensitive
        Species to withhold, besides those under the study's ``[publish] sensitive``.

    Returns
    -------
    Result
        The public copy.

    Raises
    ------
    InputError
        If `out` holds other files, a species to withhold is not in the result, or H would still
        map a withheld species.
    """
    source = result if isinstance(result, Result) else open_result(result)
    out = Path(out).expanduser().resolve()
    _check_folders(source, out)
    settings = source.manifest["study"].get("publish", {})
    degrees = settings.get("grid", _DEFAULT_DEGREES) if grid is None else grid
    if not 0.001 <= degrees <= 1:
        raise InputError(f"--grid is {degrees:g}. Give degrees from 0.001 to 1, such as 0.01.")
    asked = [sensitive] if isinstance(sensitive, str) else list(sensitive)
    withheld = withheld_species(source, asked, settings.get("sensitive", []))
    old, own = source.manifest, source._declarations

    def declarations(manifest: Manifest) -> Declarations:
        now = declare(manifest)  # the result's own serve for a step that is no longer here
        return Declarations(now.layers + own.layers, now.tables + own.tables)

    keys = {*_ENTRIES, *(key for step in steps.STEPS for key in step.shared_entries)}
    manifest = empty_entries() | as_json({key: entry for key, entry in old.items() if key in keys})
    manifest["published"] = {
        "grid_degrees": degrees,
        "species_withheld": len(withheld),
        "warnings_withheld": len(old["warnings"]),
    }
    zones = source.table("zones") if "zones" in old["tables"] else None
    with collect_warnings() as warnings, new_result(out) as folder:
        with tempfile.TemporaryDirectory(dir=folder, prefix=".scratch") as scratch:
            copy = Copy(
                folder=folder,
                scratch=Path(scratch),
                area=Area(source.grid, source.table("boundary"), zones),
                manifest=manifest,
                declare=declarations,
                source=source,
                degrees=degrees,
                withheld=withheld,
            )
            _fill(copy)
            copy.record(warnings=warnings, notes=[])
            stored = copy.finish()
        write_products(stored)
    return open_result(out)


def _fill(copy: Copy) -> None:
    old = copy.source.manifest
    for period in old["periods"]:
        copy.add_layers(period, copy.shared_layers("period", period))
    for name in old["tables"]:
        if copy.source_outputs.table(name).sharing == "copy":
            copy.add_rows(name, copy.source.table(name))
    for step in steps.STEPS:
        step.publish(copy)
    left = (path for path in old["layers"] if path not in copy.manifest["layers"])
    for scope, member in dict.fromkeys(place_of(path, old["periods"])[:2] for path in left):
        copy.store(scope, member, copy.shared_layers(scope, member), f"Layers for {member}")


def _check_folders(source: Result, out: Path) -> None:
    if "published" in source.manifest:
        raise InputError(f"{source.folder} is a public copy already. Give the original result.")
    if out.is_dir() and any(
        not entry.name.startswith(".") or entry.name == ".cache" for entry in out.iterdir()
    ):
        earlier = read_manifest(out) if (out / MANIFEST).exists() else {}
        if "published" not in earlier or (out / ".cache").exists():
            raise InputError(
                f"{out} holds other files, which would be shared too. Choose a new folder."
            )
