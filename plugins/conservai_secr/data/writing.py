"""Writing captures in the text layout of R's secr."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

import numpy as np

from conservai_geo import InputError
from conservai_geo.plugin.tools import checks_arguments
from conservai_secr.data.captures import Captures, sexes_known
from conservai_secr.data.coordinates import move


@checks_arguments
def write_captures(captures: Captures, folder: str | PathLike[str]) -> tuple[Path, Path]:
    """Write one session to ``capt.txt`` and ``trap.txt`` in a folder, and return both paths.

    Parameters
    ----------
    captures
        One session.
    folder
        It is made if need be. Files of those names that are already there are refused, since they
        may be field data.

    Returns
    -------
    tuple of pathlib.Path
        The capture file and the trap file.

    Raises
    ------
    InputError
        If there are several sessions, or either file exists.
    """
    from conservai_geo.plugin.tools import atomic_write

    if len(captures.sessions) > 1:
        raise InputError("One session is written at a time. Choose it with `captures.during`.")
    paths = Path(folder) / "capt.txt", Path(folder) / "trap.txt"
    check_folder(Path(folder))
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]} is already there. Remove it, or choose another folder.")
    session, names = _field(captures.sessions[0]), [_field(name) for name in captures.detectors]
    occasions = (captures.occasion + 1) * np.where(captures.died, -1, 1)
    sexes = [f" {sex or 'U'}" for sex in captures.sex] if sexes_known(captures) else []
    sexes = sexes or [""] * len(captures.animals)
    detections = [
        f"{session} {_field(captures.animals[animal])} {occasion} {names[trap]}{sexes[animal]}"
        for animal, occasion, trap in zip(captures.animal, occasions, captures.trap, strict=True)
    ] or [f"{session} NONE {len(captures.session)} 0"]
    xy = move(captures.xy, captures.crs, captures.given_crs)
    detectors = [
        f"{name} {x:.12g} {y:.12g} " + " ".join(f"{value:.10g}" for value in effort)
        for name, (x, y), effort in zip(names, xy, captures.effort, strict=True)
    ]
    Path(folder).mkdir(parents=True, exist_ok=True)
    headers = "# Session Animal Occasion Detector", "# Detector x y Usage"
    for path, header, lines in zip(paths, headers, (detections, detectors), strict=True):
        with atomic_write(path) as draft:
            draft.write_text("\n".join([header, *lines, ""]), encoding="utf-8")
    return paths


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the output is a folder. Choose another name.")


def _field(name: str) -> str:
    return name if name.replace("_", "").replace(".", "").isalnum() else f'"{name}"'
