"""A video as sampled frames while it is labelled, and as one file again afterwards."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from conservai_camtrap.boxes import Boxes
from conservai_camtrap.formats.results import Result
from conservai_camtrap.taxonomy import RANKS, SPECIES_RANKS
from conservai_camtrap.videos import frame_path, is_video, sampled_frames
from conservai_geo import progress_bar

_KINDS = ["animal", "unknown", "human", "vehicle", "blank", "failed"]


def sample_videos(
    files: pd.DataFrame, results: list[Result] | None
) -> tuple[pd.DataFrame, list[Result] | None]:
    """Repeat each video's row for its frames. ``source`` is the row's position in `files`.

    Where another tool's results are given, the frames are those in which it found something.
    """
    numbers: list[Sequence[int | None]] = [[None]] * len(files)
    videos = np.flatnonzero(files["path"].map(is_video)).tolist()
    if videos and results is None:
        with progress_bar("Sampling videos", len(videos)) as advance:
            for i in videos:
                numbers[i] = sampled_frames(files["path"].iloc[i])
                advance(1)
    elif results is not None:
        for i in videos:
            numbers[i] = list(results[i].of_frames or [0])
        results = [
            (one.of_frames or {}).get(number, one) if number is not None else one
            for one, own in zip(results, numbers, strict=True)
            for number in own
        ]
    source = np.repeat(np.arange(len(files)), list(map(len, numbers)))
    frames = files.iloc[source].reset_index(drop=True)
    flat = [number for own in numbers for number in own]
    paths = [
        p if n is None else frame_path(p, n) for p, n in zip(frames["path"], flat, strict=True)
    ]
    return frames.assign(
        path=pd.Series(paths, dtype=object), source=source, video_frame=pd.array(flat, "Int64")
    ), results


def merge_videos(
    files: pd.DataFrame, predictions: pd.DataFrame, boxes: Sequence[Boxes | None]
) -> tuple[pd.DataFrame, list[Boxes | None]]:
    """Index the predictions by file again, with a row for each species in a video.

    A species has its surest frame's confidence, and the highest count in any one frame. A video
    keeps the boxes of its first row's frame.
    """
    table = predictions.assign(frame=predictions.index).reset_index(drop=True)
    of_video = table["video_frame"].notna()
    if of_video.any():
        table = pd.concat([table[~of_video], _best_rows(table[of_video])])
        table = table.sort_values("source", kind="stable")
    shown = table.groupby("source")["frame"].transform("first")
    table["boxes"] = [
        own if same else {}
        for own, same in zip(table["boxes"], table["frame"] == shown, strict=True)
    ]
    kept = [boxes[frame] for frame in table.drop_duplicates("source")["frame"]]
    table = table.drop(columns=["frame", "path"]).set_index("source").rename_axis(None)
    return table.join(files["path"]), kept


def _best_rows(rows: pd.DataFrame) -> pd.DataFrame:
    depth = rows["rank"].map(
        {rank: i for i, rank in enumerate(RANKS)} | {"unranked": len(RANKS) - 1}
    )
    rows = rows.assign(
        priority=rows["kind"].map(_KINDS.index) * len(RANKS) - depth.fillna(0).astype(int),
        # A video is only as surely empty as its least sure frame.
        doubt=rows["confidence"].where(rows["kind"] == "blank", -rows["confidence"]),
        count=rows.groupby(["source", "label"], dropna=False)["count"].transform("max"),
    ).sort_values(["source", "priority", "doubt"], kind="stable")
    rows = rows.drop_duplicates(["source", "label"])
    # A vaguer answer in another frame is most likely the same animal, seen less well.
    is_species = (rows["kind"] == "animal") & rows["rank"].isin(SPECIES_RANKS)
    return rows[is_species | ~rows["source"].duplicated()].drop(columns=["priority", "doubt"])
