"""Turning a file's bytes into text."""

from __future__ import annotations

import io
import logging
import re
from pathlib import Path

from bs4.dammit import UnicodeDammit

from conservai_geo.errors import InputError

# Every byte is valid Latin-1, so no declaration in the text, nor a guessing library, is consulted.
_ENCODINGS = ["utf-8", "cp1252", "latin-1"]
_CONTROL_CODES = re.compile(r"[\x01-\x08]")

# It reports an empty file as one that could not be decoded.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def decode(content: bytes, name: object) -> str:
    """Turn a file's bytes into text, as `read_text` does, but keep its line ends.

    Parameters
    ----------
    content
        The bytes.
    name
        What a message should call the file.

    Returns
    -------
    str

    Raises
    ------
    InputError
        If the bytes are not text.

    Examples
    --------
    >>> decode("2020→2025".encode(), "study.toml"), decode("Rosé".encode("cp1252"), "names.csv")
    ('2020→2025', 'Rosé')
    """
    return decode_with_encoding(content, name)[0]


def decode_with_encoding(content: bytes, name: object) -> tuple[str, str]:
    """Do the same, and also return the encoding's name."""
    decoded = UnicodeDammit(content, user_encodings=_ENCODINGS)
    text = decoded.unicode_markup or ""
    if "\0" in text and _CONTROL_CODES.search(text):
        raise InputError(f"{name} is not text. Save it as a text file, in UTF-8.")
    return text.replace("\0", ""), decoded.original_encoding or ""


def read_text(path: str | Path) -> str:
    """Read a text file, whichever way an editor or a spreadsheet saved it.

    Parameters
    ----------
    path
        A file in UTF-8, in UTF-16 with a byte order mark, or in Windows' Western code page.

    Returns
    -------
    str
        Its text, without the byte order mark, and with a line feed for every kind of line end.

    Raises
    ------
    InputError
        If the file cannot be read, or is not text.
    """
    try:
        return io.StringIO(decode(Path(path).read_bytes(), path), newline=None).read()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
