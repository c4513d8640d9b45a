"""DNA barcodes, from FASTA files or written inline, as runs of k-mers."""

from __future__ import annotations

import gzip
import re
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from conservai_geo import InputError
from conservai_geo.plugin.tools import decode

K = 6
WINDOW = 672  # k-mers: room for the whole COI barcode
_FEWEST_KMERS = 20
_IUPAC = "ACGTURYSWKMBDHVN"
_FILLER = re.compile(r"[\s\-.?*~]")

_BASE = np.full(256, -1)
_BASE[list(b"ACGTU")] = 0, 1, 2, 3, 3
_PLACES = 4 ** np.arange(K)


def _tokens_of_kmers() -> NDArray[np.int16]:
    """Number k-mers from 1 so that each shares a token with its reverse complement."""
    codes = np.arange(4**K)
    bases = codes[:, None] // _PLACES % 4
    other_strand = (3 - bases[:, ::-1]) @ _PLACES
    return (np.unique(np.minimum(codes, other_strand), return_inverse=True)[1] + 1).astype(np.int16)


_TOKEN = _tokens_of_kmers()
TOKENS = int(_TOKEN.max()) + 1


def is_sequence(text: str) -> bool:
    """Tell a sequence from a file's name.

    >>> is_sequence("acgt-NNRY" * 3), is_sequence("reads/pond.fasta"), is_sequence("data")
    (True, False, False)
    """
    letters = _FILLER.sub("", text).upper()
    return text.startswith(">") or (len(letters) >= 12 and set(letters) <= set(_IUPAC))


def read_barcodes(source: Path | str) -> NDArray[np.int16]:
    """Return a row of tokens for each sequence, or each piece of a long one. 0 is no k-mer."""
    text = source if isinstance(source, str) else _read_text(source)
    pieces = [piece for name, letters in _records(text) for piece in _pieces(name, letters)]
    if not pieces:
        raise InputError(f"it holds no sequence with {_FEWEST_KMERS + K - 1} or more known bases.")
    return np.stack([np.pad(piece, (0, WINDOW - len(piece))) for piece in pieces])


def _read_text(path: Path) -> str:
    content = path.read_bytes()
    return decode(gzip.decompress(content) if path.suffix.lower() == ".gz" else content, "it")


def _records(text: str) -> list[tuple[str, str]]:
    records: list[tuple[str, list[str]]] = [("the sequence", [])]
    for line in map(str.strip, text.splitlines()):
        if line.startswith(">"):
            records.append((f"the sequence {line[1:41]!r}", []))
        elif not line.startswith(";"):
            records[-1][1].append(line)
    return [(name, _FILLER.sub("", "".join(lines)).upper()) for name, lines in records]


def _pieces(name: str, letters: str) -> list[NDArray[np.int16]]:
    if strange := set(letters) - set(_IUPAC):
        raise InputError(
            f"{name} has {min(strange)!r}, which is no nucleotide code. Give DNA, as FASTA."
        )
    if len(letters) < K:
        return []
    kmers = sliding_window_view(_BASE[np.frombuffer(letters.encode(), np.uint8)], K)
    tokens = np.where((kmers < 0).any(axis=1), np.int16(0), _TOKEN[kmers.clip(0) @ _PLACES])
    pieces = np.array_split(tokens, -(-len(tokens) // WINDOW))
    return [piece for piece in pieces if np.count_nonzero(piece) >= _FEWEST_KMERS]
