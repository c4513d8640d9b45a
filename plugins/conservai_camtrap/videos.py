"""Reading videos: when each was taken, and single frames of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from conservai_geo.plugin.tools import ImageError, read_image

VIDEO_SUFFIXES = (".avi", ".mp4", ".mov", ".mkv", ".m4v", ".wmv", ".mts", ".m2ts")
MOST_FRAMES = 10
_SEEK_BACK_FRAMES = 60
# Containers that hold their own pictures. A playlist under a video's name could point anywhere.
_CONTAINERS = {"format_whitelist": "avi,mov,matroska,asf,mpegts"}
_TIME_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date")
_FRAME = re.compile(r"(.+)#(\d+)", re.DOTALL)


def is_video(path: str) -> bool:
    return path.lower().endswith(VIDEO_SUFFIXES)


def frame_path(video: str, number: int) -> str:
    """Name a frame of a video, so that it can go wherever an image's path does."""
    return f"{video}#{int(number)}"


def split_frame(path: str) -> tuple[str, int]:
    """Return the file and the frame's number, which is 0 unless the path names a frame.

    >>> split_frame(frame_path("A/1.mp4", 30)), split_frame("A/#1.jpg")
    (('A/1.mp4', 30), ('A/#1.jpg', 0))
    """
    found = _FRAME.fullmatch(path)
    return (found[1], int(found[2])) if found and is_video(found[1]) else (path, 0)


def read_picture(path: str, side: int | None = None) -> Image.Image:
    """Read an image, or a frame of a video, upright."""
    file, number = split_frame(path)
    if not is_video(file):
        return read_image(path, side)
    with _opened(file) as (container, stream):
        frame = _decode(container, stream, number)
        return frame.to_image().rotate(frame.rotation, expand=True)


def sampled_frames(path: str) -> list[int]:
    """Choose a frame a second from the first, or `MOST_FRAMES` spread over a longer video."""
    with suppress(ImageError), _opened(path) as (container, stream):
        rate = _rate(stream)
        own = stream.duration and stream.duration * stream.time_base
        seconds = float(own or (container.duration or 0) / 1e6)
        if not seconds:  # A camera that loses power never writes the length.
            seconds = sum(packet.size > 0 for packet in container.demux(stream)) / rate
        count = int(np.clip(round(seconds), 1, MOST_FRAMES))
        return sorted({int(i * seconds * rate / count) for i in range(count)})
    return [0]


def video_time(path: str) -> datetime | None:
    """Return the time in a video's metadata, as written.

    MP4 calls it UTC, but camera traps know no time zone and write their own clock.
    """
    with suppress(ImageError), _opened(path) as (container, stream):
        tags = {key.lower(): text for key, text in (stream.metadata | container.metadata).items()}
        for text in filter(None, map(tags.get, _TIME_TAGS)):
            digits = "".join(filter(str.isdecimal, text))[:14]
            with suppress(ValueError):
                time = datetime.strptime(digits, "%Y%m%d%H%M%S")
                # A time that was never set reads as the start of 1904 or 1970.
                if len(digits) == 14 and time.year > 1970:
                    return time
    return None


@contextmanager
def _opened(path: str) -> Iterator[tuple[Any, Any]]:
    import av

    try:
        with (
            Path(path).open("rb") as file,
            av.open(file, "r", container_options=_CONTAINERS, metadata_errors="replace") as video,
        ):
            if not video.streams.video:
                raise ValueError("it has no pictures")
            yield video, video.streams.video[0]
    except (av.FFmpegError, OSError, ValueError) as error:
        reason = f"the video cannot be played ({getattr(error, 'strerror', None) or error})"
        failure = ImageError(f"{path}: {reason}. Copy it again, or leave it out.")
        failure.reason = reason
        raise failure from error


def _rate(stream: Any) -> float:
    if not (rate := stream.average_rate or stream.guessed_rate):
        raise ValueError("it has no frame rate")
    return float(rate)


def _decode(container: Any, stream: Any, number: int) -> Any:
    """Decode from the last key frame before this one. Past the end, return the last frame."""
    tick, start = float(stream.time_base) * _rate(stream), stream.start_time or 0
    # Without an index a seek can land too late. Then try earlier, and at last from the start.
    for origin in dict.fromkeys([number, max(number - _SEEK_BACK_FRAMES, 0), 0]):
        if number:
            # In MTS the first key frame is stored ahead of the time at which it is shown.
            target = start + int(origin / tick) if origin else min(start, 0)
            container.seek(target, stream=stream)
        last = None
        for count, frame in enumerate(container.decode(stream)):
            at = origin + count if frame.pts is None else (frame.pts - start) * tick
            if origin and not count and at > number + 1:
                break
            last = frame
            if at >= number - 0.5:
                break
        if last is not None:
            return last
    raise ValueError("it has no pictures")
