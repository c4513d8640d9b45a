"""Turning a file's bytes into text."""

from __future__ import annotations

from pathlib import Path

from bs4.dammit import UnicodeDammit

from conservai_geo.errors import InputError


def decode(content: bytes, name: object) -> str:
    """Return the text of a file called `name`, as `read_text` does.

    >>> decode("2020→2025".encode(), "study.toml"), decode("Rosé".encode("cp1252"), "names.csv")
    ('2020→2025', 'Rosé')
    """
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{name} is not a text file. Save it as plain text, in UTF-8.")
    return text


def read_text(path: str | Path) -> str:
    """Read a text file, whichever way an editor or a spreadsheet saved it.

    Parameters
    ----------
    path
        A file in UTF-8, in UTF-16 with a byte order mark, or in Windows' Western code page.

    Returns
    -------
    str
        Its text, without the byte order mark.

    Raises
    ------
    InputError
        If the file cannot be read, or is not text.
    """
    try:
        return decode(Path(path).read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
