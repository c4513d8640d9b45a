"""The review sheet: each encounter beside its nearest individuals, in one offline page."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path

import pandas as pd

from conservai_camtrap.images import crop
from conservai_camtrap.reid.matching import Match
from conservai_geo.plugin.tools import ImageError, read_image

_THUMBNAIL = (300, 220)
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Matches to review</title>
<style>
body { font: 15px system-ui, sans-serif; margin: 2rem; color: #222 }
section { border-top: 1px solid #bbb; display: flex; gap: 1rem; padding: .8rem 0 }
figure { flex: 0 1 300px; margin: 0; overflow-wrap: anywhere }
figure:first-child { border-right: 3px solid #2a6f4e; padding-right: 1rem }
img { display: block; height: 200px; max-width: 100%; object-fit: contain }
small { color: #555; display: block }
</style>
<h1>Matches to review</h1>
"""


def write_review(
    path: Path, matches: Sequence[Match], photos: pd.DataFrame, threshold: float
) -> None:
    """Write the page, with the closest calls first. `photos` has file, path and box."""
    with path.open("w", encoding="utf-8") as page:
        page.write(
            f"{_HEAD}<p>Each encounter is on the left, and the nearest individuals follow. Beyond "
            f"a distance of {threshold:.2f} an animal is taken as new. The closest calls come "
            "first. Correct the <code>individual</code> column of matches.csv, or empty it to "
            "leave an image out.</p>\n"
        )
        for one in sorted(matches, key=lambda one: _margin(one, threshold)):
            verdict = f"{'New individual' if one.new else 'Taken as'}: {one.individual}"
            figures = [_figure(photos.iloc[one.photos[0]], verdict)] + [
                _figure(photos.iloc[c.photo], f"{c.individual}, distance {c.distance:.2f}")
                for c in one.candidates
            ]
            page.write(f"<section>{''.join(figures)}</section>\n")


def _margin(one: Match, threshold: float) -> float:
    distances = [candidate.distance for candidate in one.candidates]
    rivals = [threshold, *([] if one.new else distances[1:2])]
    return min(abs(distances[0] - rival) for rival in rivals) if distances else float("inf")


def _figure(photo: pd.Series, caption: str) -> str:
    stream = io.BytesIO()
    try:
        image = crop(read_image(photo["path"], 2 * _THUMBNAIL[0]), photo["box"])
        image.thumbnail(_THUMBNAIL)
        image.save(stream, "JPEG", quality=70)
    except ImageError:
        caption += " (the image can no longer be read)"
    source = f"data:image/jpeg;base64,{base64.b64encode(stream.getvalue()).decode()}"
    return (
        f'<figure><img alt="" src="{source}"><figcaption><b>{escape(caption)}</b>'
        f"<small>{escape(photo['file'])}</small></figcaption></figure>"
    )
