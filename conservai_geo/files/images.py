"""Reading photographs: their pixels and their EXIF tags."""

from __future__ import annotations

import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from conservai_geo.errors import InputError

# Pillow's parsers raise any of these on a damaged file.
_DAMAGE = (
    *(OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, ArithmeticError),
    *(RuntimeError, struct.error, Image.DecompressionBombError),
)
_NO_DATA = 1e30


class ImageError(InputError):
    """An image that cannot be read. Its `reason` says why, without the path."""

    reason: str


def read_image(path: str | Path, side: int | None = None) -> Image.Image:
    """Read a photograph, upright and in 8-bit RGB.

    A grey image of 16 or 32 bits, as from a thermal camera, is stretched from its lowest value
    (black) to its highest (white). NaN, and 0 and 65,535 in whole numbers, do not set that range.

    Parameters
    ----------
    path
        A JPEG, PNG, TIFF or other file that Pillow reads.
    side
        The pixels that you need along each side. A larger JPEG is then decoded at a half, a
        quarter or an eighth of its size, which is several times quicker.

    Returns
    -------
    PIL.Image.Image
        The image, turned as its EXIF orientation says.

    Raises
    ------
    ImageError
        If the file is missing, damaged or not an image.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Image.fromarray(np.uint16([[7000, 7020, 7100]])).save(f"{folder}/thermal.png")
    ...     np.asarray(read_image(f"{folder}/thermal.png"))[0, :, 0].tolist()
    [0, 51, 255]
    """
    try:
        with Image.open(path) as image:
            if side:
                image.draft("RGB", (side, side))
            image.load()
            # Pillow turns the pixels first. Rewriting the EXIF may then fail on odd tags.
            with suppress(*_DAMAGE):
                ImageOps.exif_transpose(image, in_place=True)
        eight_bit = _stretched(image) if image.mode.startswith(("I", "F")) else image
        return eight_bit if eight_bit.mode == "RGB" else eight_bit.convert("RGB")
    except _DAMAGE as error:
        reason = _reason(Path(path), error)
        failure = ImageError(f"{path} cannot be read: {reason}. Copy it again, or leave it out.")
        failure.reason = reason
        raise failure from error


def read_exif(path: str | Path) -> dict[str, object]:
    """Read a photograph's EXIF tags, without decoding its pixels.

    Parameters
    ----------
    path
        An image file.

    Returns
    -------
    dict
        Values by the tags' names, such as ``DateTimeOriginal``. Empty if the file has no tags,
        or cannot be read.
    """
    try:
        with Image.open(path) as image:
            main = image.getexif()
            tags = {**main, **main.get_ifd(ExifTags.IFD.Exif)}
    except _DAMAGE:
        return {}
    return {ExifTags.TAGS[tag]: value for tag, value in tags.items() if tag in ExifTags.TAGS}


def _stretched(image: Image.Image) -> Image.Image:
    """Thermal cameras fill a small part of 16 bits, which a plain conversion clips to white."""
    values = np.asarray(image, dtype=float)
    measured = np.abs(values) < _NO_DATA
    if image.mode != "F":
        # A dead pixel, a border or a caption would leave the scene only a grey or two.
        scene = (values != 0) & (values != 2**16 - 1)
        measured = scene if scene.any() and np.ptp(values[scene]) else measured
    low, high = (values[measured].min(), values[measured].max()) if measured.any() else (0, 0)
    greys = np.nan_to_num((values - low) / ((high - low) or 1)).clip(0, 1)
    return Image.fromarray((255 * greys).round().astype(np.uint8))


def _reason(path: Path, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "the file is gone"
    if isinstance(error, Image.UnidentifiedImageError):
        return "the file is not an image" if path.stat().st_size else "the file is empty"
    return getattr(error, "strerror", None) or f"the file is damaged ({error})"
