"""Writing review.html. It holds a compact list of the images, and links to their files."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from jinja2 import Environment
from markupsafe import Markup

from conservai_camtrap.boxes import CATEGORIES, Boxes, confident
from conservai_camtrap.corrections import FIELDS, SAVED
from conservai_camtrap.review.keeping import Kept
from conservai_camtrap.review.names import Names
from conservai_camtrap.review.stills import image_key, write_stills
from conservai_camtrap.taxonomy import SPECIES_RANKS, UNKNOWN

PAGE = "review.html"


def write_page(
    path: Path,
    folder: Path,
    images: Path,
    predictions: pd.DataFrame,
    boxes: Sequence[Boxes | None],
    kept: Kept,
    names: Names,
    threshold: float,
) -> None:
    """Write to `path` a page that works from `folder`. The predictions are uncorrected."""
    usable = predictions[predictions["kind"] != "failed"]
    root, reviewed = images.absolute(), defaultdict(list)
    for row in kept.current[FIELDS].astype(object).mask(pd.isna, "").to_dict("records"):
        reviewed[row["file"]].append(row)
    rows = defaultdict(list)
    for row in _least_sure_first(usable).itertuples():
        rows[row.Index].append(row)
    stills = write_stills(usable[~usable.index.duplicated()], folder)
    sequences: dict[int, dict[str, Any]] = {}
    for frame, own in rows.items():
        first = own[0]
        entry = {
            "file": first.file,
            "key": image_key(first.path),
            "fingerprint": kept.fingerprints[first.file],
            "time": first.time,
            "labels": [row.label for row in own],
            "confidence": round(float(first.confidence), 2),
        }
        if first.best_label != first.label:
            entry["best"] = [first.best_label, round(float(first.best_confidence), 2)]
        if (found := boxes[frame]) is not None and len(found := confident(found, threshold)):
            entry["boxes"] = found.astype(float).round(3).tolist()
        if first.file in reviewed:
            entry |= _applied(reviewed.pop(first.file))
        if frame in stills:
            entry["still"] = stills[frame]
        if "?" in first.file:  # Its name is in an old encoding, and has lost a letter.
            entry["link"] = _link(Path(first.path), folder)
        group = sequences.setdefault(first.sequence, {"station": first.station, "frames": []})
        group["frames"].append(entry)
    counts = usable["label"].value_counts()
    data = {
        "images": _link(root, folder) + "/",
        "saveAs": SAVED,
        "empty": names.empty,
        "unknown": UNKNOWN,
        "categories": CATEGORIES,
        "labels": sorted(names.labels, key=lambda label: (-counts.get(label, 0), label)),
        "higher": sorted(set(usable["label"][_above_species(usable)])),
        "sequences": list(sequences.values()),
        "elsewhere": [list(row.values()) for rows in reviewed.values() for row in rows],
        "fields": FIELDS,
        "taxa": list(names.taxa.items()),
    }
    html, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    templates = Environment(autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    title = root.resolve().name.encode(errors="replace").decode()
    text = templates.from_string(html).render(
        title=title, data=data, style=Markup(style), script=Markup(script)
    )
    path.write_text(text, "utf-8")


def _applied(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "applied": [row["label"] for row in rows],
        "counts": [row["count"] for row in rows],
        "revision": max(row["revision"] or 0 for row in rows),
    }


def _above_species(predictions: pd.DataFrame) -> pd.Series:
    return ~predictions["rank"].isin([*SPECIES_RANKS, "none"])


def _least_sure_first(predictions: pd.DataFrame) -> pd.DataFrame:
    """Order sequences by their least sure frame, and each one's frames by time."""
    sureness = predictions[["confidence", "best_confidence"]].astype(float).min(axis=1)
    sureness -= predictions["kind"].str.casefold() == "unknown"
    table = predictions.assign(
        sureness=sureness.groupby(predictions["sequence"].to_numpy()).transform("min").to_numpy(),
        time=predictions["timestamp"].dt.strftime("%Y-%m-%d %H:%M:%S").fillna(""),
    )
    return table.sort_values(["sureness", "sequence", "time"], kind="stable")


def _link(target: Path, folder: Path) -> str:
    """Link by a relative path, so that the images and the page can move together."""
    try:
        relative = os.path.relpath(target.resolve(), folder.resolve())
    except ValueError:  # On Windows they may be on two drives.
        return target.as_uri().rstrip("/")
    return quote(os.fsencode(Path(relative).as_posix()))
