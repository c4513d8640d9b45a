"""Finding image files, when they were taken, and the parts of them that a network sees."""

from __future__ import annotations

import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from conservai_camtrap.paths import some
from conservai_camtrap.videos import VIDEO_SUFFIXES, is_video, video_time
from conservai_geo import InputError, warn
from conservai_geo.plugin.tools import read_exif

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
_SUFFIXES = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES)
_UNREAD_SUFFIXES = (
    *(".arw", ".cr2", ".cr3", ".crw", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw"),
    *(".rw2", ".srw", ".avif", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jxl", ".mpo"),
    *(".3gp", ".asf", ".dav", ".flv", ".h264", ".h265", ".m2t", ".mjpeg", ".mjpg", ".mod"),
    *(".mpeg", ".mpg", ".mxf", ".ogv", ".tlv", ".ts", ".vob", ".webm"),
)
STILLS = "review-stills"
_SYSTEM_FOLDERS = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", STILLS)


def find_images(root: Path) -> list[str]:
    """List the images and videos under a folder, as sorted relative paths with forward slashes."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Give the folder that holds the images.")
    files, unread, visited = [], [], set()
    for folder, children, names in os.walk(root, onerror=_warn_unlisted, followlinks=True):
        if (real := Path(folder).resolve()) in visited:
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(c for c in children if c[0] != "." and c not in _SYSTEM_FOLDERS)
        relative = Path(folder).relative_to(root)
        shown = [name for name in names if not name.startswith(".")]
        files += [(relative / n).as_posix() for n in shown if n.lower().endswith(_SUFFIXES)]
        unread += [relative / n for n in shown if n.lower().endswith(_UNREAD_SUFFIXES)]
    if unread:
        kinds = ", ".join(sorted({file.suffix.lower() for file in unread}))
        warn(
            f"{root}: {kinds} files are not read, so these are left out: "
            f"{some(sorted(file.as_posix() for file in unread))}. To use them, convert them to "
            "JPEG or MP4."
        )
    if not files:
        raise InputError(f"{root} holds no images or videos ({', '.join(_SUFFIXES)}).")
    return sorted(files)


def _warn_unlisted(error: OSError) -> None:
    warn(f"{error.filename} cannot be listed ({error.strerror}), so its images are left out.")


def image_paths(files: Iterable[str], table: Path, images: str | Path | None) -> list[str]:
    """Find a table's files from `images`, or from its own folder. Refuse it if none exists."""
    root = Path(images or table.parent).absolute()
    paths = [str(root / file.replace("\\", "/")) for file in files]
    if not any(map(os.path.isfile, paths)):
        raise InputError(
            f"{table}: none of its images is in {root}. Say where their paths start with --images."
        )
    return paths


def time_and_camera(path: str | Path) -> tuple[datetime | None, str]:
    """Return when an image was taken, by the camera's clock, and what identifies the camera.

    The file's own date, and EXIF's date of last change, are never used: copying or editing
    sets them.
    """
    if is_video(str(path)):
        return video_time(str(path)), ""
    tags = read_exif(path)
    camera = " ".join(str(tags.get(name, "")) for name in ("Make", "Model", "BodySerialNumber"))
    taken = _exif_time(tags.get("DateTimeOriginal")) or _exif_time(tags.get("DateTimeDigitized"))
    return taken, camera.replace("\0", "").strip()


def _exif_time(text: object) -> datetime | None:
    digits = "".join(filter(str.isdecimal, str(text)))[:14]
    try:
        return datetime.strptime(digits, "%Y%m%d%H%M%S") if len(digits) == 14 else None
    except ValueError:
        return None


def crop(image: Image.Image, box: NDArray[np.float32] | None) -> Image.Image:
    """Cut out a box of x, y, width and height, as fractions. With None, keep the whole."""
    if box is None:
        return image
    size = np.array(image.size)
    low = np.clip(np.floor(box[:2] * size), 0, size - 1)
    high = np.clip(np.ceil((box[:2] + box[2:4]) * size), low + 1, size)
    return image.crop((int(low[0]), int(low[1]), int(high[0]), int(high[1])))


def square(image: Image.Image, side: int) -> NDArray[np.uint8]:
    """Stretch an image to a square. Nothing is cut off, as animals often stand at the edge."""
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC))
