"""The bands of true colour, which are composited in the same read as the indices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from conservai_geo.errors import InputError, note
from conservai_geo.imagery import Scene
from conservai_geo.imagery.indices import COLOURS
from conservai_geo.imagery.read.access import fingerprint

#: Their names among the features' files. No feature's name has brackets.
KEYS = {colour: f"{colour} (true colour)" for colour in COLOURS}


def has_colours(scenes: Mapping[str, Sequence[Scene]]) -> bool:
    """A study needs only its indices' bands, so it goes without a picture if others are lacking."""
    for scene in (scene for own in scenes.values() for scene in own):
        for colour, band in COLOURS.items():
            if not _has(scene, band):
                note(f"There is no true colour, because scene {scene.id} lacks {band} ({colour}).")
                return False
    return True


def _has(scene: Scene, band: str) -> bool:
    try:
        return band in scene.bands and bool(fingerprint(scene, band))
    except InputError:  # the catalog lists a file that was never downloaded
        return False
