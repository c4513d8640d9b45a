"""Matching file names across tools, and listing them in messages."""

from __future__ import annotations

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath


def match_files(wanted: Iterable[str], offered: Sequence[str]) -> list[int | None]:
    """Find each wanted path among paths written from another folder or on another system.

    Two paths match when one ends with the whole of the other. A match that is not unique both
    ways is no match, since cameras reuse file names.

    >>> match_files(["A/1.jpg", "B/1.jpg"], [r"D:\\survey\\B\\1.JPG"])
    [None, 0]
    >>> match_files(["A/1.jpg", "B/1.jpg"], ["1.jpg"])
    [None, None]
    """
    exact = {name: position for position, name in enumerate(offered)}
    whole, endings = defaultdict(list), defaultdict(list)
    for position, parts in enumerate(map(_parts, offered)):
        whole[parts].append(position)
        for start in range(1, len(parts)):
            endings[parts[start:]].append(position)
    names, found = list(wanted), []
    for name in names:
        parts = _parts(name)
        shorter = (whole[parts[i:]] for i in range(1, len(parts)) if parts[i:] in whole)
        candidates = whole.get(parts) or endings.get(parts) or next(shorter, [])
        found.append(exact.get(name, candidates[0] if len(candidates) == 1 else None))
    uses = Counter(found)
    return [p if uses[p] == 1 or n in exact else None for n, p in zip(names, found, strict=True)]


def file_size(path: str) -> int:
    """Return 0 for a file that cannot be reached. Reading it will say why."""
    try:
        return Path(path).stat().st_size
    except OSError:
        return 0


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/").casefold()).parts


def some(names: Iterable[object], shown: int = 3) -> str:
    """Name the first few of many things.

    >>> some("abcde")
    'a, b, c and 2 more'
    """
    listed = list(map(str, names))
    more = f" and {len(listed) - shown:,} more" if len(listed) > shown else ""
    return ", ".join(listed[:shown]) + more
