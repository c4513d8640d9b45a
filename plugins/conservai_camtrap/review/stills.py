"""JPEG copies of what a browser cannot show: a TIFF, or a frame of a video."""

from __future__ import annotations

import base64
import os
from contextlib import suppress
from pathlib import Path

import pandas as pd

from conservai_camtrap.images import STILLS
from conservai_camtrap.inference.store import file_key, key_of
from conservai_camtrap.paths import file_size
from conservai_camtrap.videos import frame_path, is_video, read_picture
from conservai_geo import progress_bar
from conservai_geo.plugin.tools import ImageError, atomic_write

_SIDE = 1280


def image_key(path: str) -> str:
    """Return the short name under which the browser remembers an image's label."""
    return base64.urlsafe_b64encode(key_of(os.path.normpath(path), file_size(path))[:9]).decode()


def write_stills(frames: pd.DataFrame, folder: Path) -> dict[int, str]:
    """Write the copies that `folder` lacks, and return the link to each by its frame."""
    sources = {
        frame: frame_path(path, number) if pd.notna(number) else path
        for frame, path, number in frames[["path", "video_frame"]].itertuples()
        if is_video(path) or path.lower().endswith((".tif", ".tiff"))
    }
    links = {frame: f"{STILLS}/{file_key(path).hex()}.jpg" for frame, path in sources.items()}
    if missing := [frame for frame, link in links.items() if not (folder / link).exists()]:
        (folder / STILLS).mkdir(exist_ok=True)
        with progress_bar("Saving stills to review", len(missing)) as advance:
            for frame in missing:
                # The page says so where it has no picture.
                with suppress(ImageError), atomic_write(folder / links[frame]) as draft:
                    picture = read_picture(sources[frame], _SIDE)
                    picture.thumbnail((_SIDE, _SIDE))
                    picture.save(draft, "JPEG", quality=80)
                advance(1)
    return links
