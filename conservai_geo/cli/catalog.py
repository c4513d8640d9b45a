"""`conservai catalog`: the providers of imagery, and catalogs of one's own scenes."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(no_args_is_help=True, help="List imagery providers, or index your own scenes.")


@app.command("list")
def list_catalogs() -> None:
    """List the providers that a study can name as its catalog."""
    from conservai_geo.imagery.network import redact
    from conservai_geo.imagery.profiles import list_profiles

    profiles = list_profiles()
    width = max(map(len, profiles))
    for name, profile in sorted(profiles.items()):
        print(f"{name:<{width}}  {profile.title}")
        print(f"{'':<{width}}  {redact(profile.url)} ({profile.collection})")


@app.command()
def build(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Holds SAFE products, zipped or not, or GeoTIFFs.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The folder to write catalog.json in, if not DIR.")
    ] = None,
    bands: Annotated[
        str | None,
        typer.Option(help="Band order of files that do not name theirs: B02,B03,B04,B08,SCL."),
    ] = None,
    offset: Annotated[
        float | None,
        typer.Option(help="-0.1 if the GeoTIFFs include ESA's offset of 1000, or 0 if not."),
    ] = None,
) -> None:
    """Index downloaded Sentinel-2 Level-2A scenes as a static catalog, and print its path."""
    from conservai_geo.imagery import build_catalog

    order = bands.replace(",", " ").split() if bands else None
    print(build_catalog(folder, out=out, bands=order, offset=offset))
