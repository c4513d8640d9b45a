"""Synthetic videos, really encoded, and times from metadata, names and tables."""

import json
from datetime import datetime

import av
import conservai_camtrap as camtrap
import numpy as np
import pandas as pd
import pytest
from conservai_camtrap.labels import labelled_frames
from conservai_camtrap.times import time_in_name
from conservai_camtrap.videos import frame_path, read_picture, sampled_frames
from PIL import Image

from conservai_geo import DataWarning, InputError
from tests.camtrap.scenes import START, deployments, save, scene

CODECS = {"mp4": "libx264", "mov": "mpeg4", "avi": "mjpeg", "mkv": "libx264", "wmv": "wmv2"}
CODECS |= {"mts": "libx264", "m2ts": "libx264"}


def film(path, pictures, rate=5, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    codec = CODECS[path.suffix[1:].lower()]
    with av.open(path, "w") as video:
        video.metadata.update(tags)
        stream = video.add_stream(codec, rate, bit_rate=2_000_000)
        stream.width, stream.height = pictures[0].size
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.gop_size = 12
        for picture in [*pictures, None]:
            video.mux(stream.encode(picture and av.VideoFrame.from_image(picture)))
    return path


def visit(path, labels, **tags):
    """Film each label for a second."""
    tags = {"creation_time": "2024-03-05T06:00:00"} | tags
    return film(path, [scene(one, i) for i, one in enumerate(labels) for _ in range(5)], **tags)


@pytest.mark.parametrize("suffix", CODECS)
def test_the_frame_that_is_read_is_the_one_that_was_asked_for(tmp_path, suffix):
    greys = [Image.new("RGB", (64, 48), (20 + 7 * i,) * 3) for i in range(30)]
    path = str(film(tmp_path / f"a #1.{suffix}", greys))
    assert sampled_frames(path) == [0, 5, 10, 15, 20, 25]
    for number in (0, 7, 12, 25, 29):
        grey = np.mean(read_picture(frame_path(path, number)))
        assert round((grey - 20) / 7) == number


def test_a_late_frame_of_a_video_without_an_index_is_found(tmp_path):
    greys = [Image.new("RGB", (64, 48), (20 + 7 * (i % 31),) * 3) for i in range(150)]
    grey = np.mean(read_picture(frame_path(str(film(tmp_path / "a.MTS", greys)), 127)))
    assert round((grey - 20) / 7) == 127 % 31


def test_a_long_video_is_sampled_evenly(tmp_path):
    path = film(tmp_path / "a.mp4", [Image.new("RGB", (16, 16))] * 300)
    assert sampled_frames(str(path)) == list(range(0, 300, 30))


def test_a_video_is_labelled_by_its_animal_and_a_broken_one_fails_alone(model, tmp_path):
    images = tmp_path / "images/A"
    visit(images / "1.MP4", ["empty", "empty", "puma", "empty"])
    visit(images / "2.mp4", ["empty"] * 3, creation_time="2024-03-06T06:00:00")
    cut = visit(images / "3.mp4", ["puma"])
    cut.write_bytes(cut.read_bytes()[:3000])
    save(images / "4.jpg", "lynx", START)
    options = {"model": model, "deployments": deployments(tmp_path / "d.csv", "A"), "utc_offset": 0}
    with pytest.warns(DataWarning):
        table = camtrap.run(tmp_path / "images", tmp_path / "out", **options)
    labels = table.fillna({"label": "failed"}).groupby("file")["label"].agg(sorted)
    assert list(labels) == [["puma"], ["empty"], ["failed"], ["lynx"]]
    assert "the video cannot be played" in table["failure"][2]
    assert table["timestamp"][0] == datetime(2024, 3, 5, 6)
    media = pd.read_csv(tmp_path / "out/camtrap-dp/media.csv")
    assert list(media["fileMediatype"][:3]) == ["video/mp4", "video/mp4", "image/jpeg"]
    first = json.loads((tmp_path / "out/megadetector.json").read_text())["images"][0]
    assert first["detections"][0]["frame_number"] == 10
    stills = [np.asarray(Image.open(path)) for path in (tmp_path / "out/review-stills").iterdir()]
    assert min(np.abs(still - np.float32(scene("puma", 2))).mean() for still in stills) < 8


def test_a_video_that_is_replaced_is_labelled_again(model, tmp_path):
    for label in ("puma", "lynx"):
        visit(tmp_path / "images/A/1.mp4", [label])
        table = camtrap.run(tmp_path / "images", tmp_path / "out", model=model)
        assert list(table["label"]) == [label]


def test_each_species_in_a_video_gets_one_row_and_its_highest_count(tmp_path):
    visit(tmp_path / "images/A/1.mp4", ["puma"] * 2)
    box = {"category": "1", "conf": 0.9, "bbox": [0, 0, 1, 1], "classifications": [["1", 0.9]]}
    found = [box | {"frame_number": number} for number in (0, 3, 3, 6)]
    found.append(box | {"frame_number": 8, "classifications": [["2", 0.85]]})
    images, names = [{"file": "A/1.mp4", "detections": found}], {"1": "puma", "2": "lynx"}
    results = tmp_path / "md.json"
    results.write_text(json.dumps({"images": images, "classification_categories": names}))
    table = camtrap.run(tmp_path / "images", tmp_path / "out", results=results)
    assert table[["label", "count"]].to_numpy().tolist() == [["puma", 2], ["lynx", 1]]


def test_training_says_that_it_leaves_videos_out(tmp_path):
    save(tmp_path / "1.jpg", "puma", START)
    (tmp_path / "l.csv").write_text("file,label\n1.jpg,puma\n2.mp4,puma\n")
    with pytest.warns(DataWarning, match=r"leaves out 2\.mp4"):
        assert list(labelled_frames(tmp_path / "l.csv", None)["file"]) == ["1.jpg"]


def test_a_table_comes_before_metadata_and_metadata_before_the_name(tmp_path):
    images = tmp_path / "images/A"
    save(images / "a_20200101_000001.jpg", "empty", START)
    save(images / "b_20200101_000002.jpg", "empty", START)
    save(images / "c_20200101_000003.jpg", "empty")
    visit(images / "d_20200101_000004.mp4", ["empty"])
    visit(images / "e_20200101_000005.mp4", ["empty"], creation_time="1970-01-01T00:00:00")
    visit(images / "f.avi", ["empty"], date="2024-03-09 10:11:12")
    (tmp_path / "t.csv").write_text("File name;Date time\na_20200101_000001.JPG;25/12/2023 08:30\n")
    times = camtrap.ingest(tmp_path / "images", times=tmp_path / "t.csv")["timestamp"]
    assert list(times.astype(str)) == [
        "2023-12-25 08:30:00",
        "2024-03-01 06:00:00",
        "2020-01-01 00:00:03",
        "2024-03-05 06:00:00",
        "2020-01-01 00:00:05",
        "2024-03-09 10:11:12",
    ]


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("ZEBRA_2021-07-01-15-52-16.jpg", "2021-07-01 15:52:16"),
        ("StationA__2009-04-21__00-40-00(1).JPG", "2009-04-21 00:40:00"),
        ("20240301060005.avi", "2024-03-01 06:00:05"),
        ("Image 2024-03-01 at 06.00.05 PM.jpeg", "2024-03-01 18:00:05"),
        ("Image 2024-03-01 at 06.00.05\u202fPM.jpg", "2024-03-01 18:00:05"),
        ("Image 2024-03-01 at 06.00.05 p. m..jpg", "2024-03-01 18:00:05"),
        ("20240301_120005_AM.jpg", "2024-03-01 00:00:05"),
        ("20240301_120005_AM01.jpg", "2024-03-01 12:00:05"),
        ("20240301_060005_PM3.jpg", "2024-03-01 06:00:05"),
        ("20240301_180005_AM.jpg", "2024-03-01 18:00:05"),
        ("20240301_060005_AM_3.jpg", "2024-03-01 06:00:05"),
        ("20240301_060005_PM_3.jpg", "None"),
        ("PXL_20240301_060005123.jpg", "2024-03-01 06:00:05"),
        ("2024_0301_060005_001.MP4", "2024-03-01 06:00:05"),
        ("snapshot_201910941155771.jpg", "None"),
        ("snapshot_20191083562921.jpg", "None"),
        ("20240301_0001.jpg", "None"),
        ("2024-03-01-06-00-05/1.jpg", "None"),
    ],
)
def test_only_a_whole_unambiguous_time_is_taken_from_a_name(name, time):
    assert str(time_in_name(name)) == time


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("1.jpg,2024-03-01 06:00\n1.jpg,2024-03-01 07:00", "rows 2, 3: a file has two times"),
        ("2.jpg,2024-03-01 06:00", "none of these files"),
    ],
)
def test_a_table_of_times_that_does_not_fit_is_refused(tmp_path, rows, words):
    save(tmp_path / "1.jpg", "empty")
    (tmp_path / "t.csv").write_text(f"file,timestamp\n{rows}")
    with pytest.raises(InputError, match=words):
        camtrap.ingest(tmp_path, times=tmp_path / "t.csv")


@pytest.fixture
def timed(tmp_path):
    def read(text):
        for station in "AB":
            save(tmp_path / f"images/{station}/1.jpg", "empty", START)
        (table := tmp_path / "t.csv").write_text(text)
        return list(camtrap.ingest(tmp_path / "images", times=table)["timestamp"].astype(str))

    return read


@pytest.mark.filterwarnings("error::conservai_geo.DataWarning")
@pytest.mark.parametrize(
    "text",
    [
        "file,date,time\nA/1.jpg,25/03/2024,6:00:05\nB/1.jpg,26/03/2024,6:30 PM\n",
        "file,date,time\nA/1.jpg,2024-03-25,1899-12-30 06:00:05\nB/1.jpg,2024-03-26,18:30\n",
        "file,timestamp,time\nA/1.jpg,2024-03-25 06:00:05,day\nB/1.jpg,2024-03-26 18:30,night\n",
        "File,RelativePath,DateTime\n1.jpg,A,2024-03-25 06:00:05\n1.jpg,x\\B,2024-03-26 18:30\n",
        "File,RelativePath,Date\n1.jpg,A/1.jpg,2024-03-25 06:00:05\nB/1.jpg,B,2024-03-26 18:30\n",
        "SourceFile,FileName,DateTimeOriginal\n./A/1.jpg,1.jpg,2024:03:25 06:00:05\n"
        "./B/1.jpg,1.jpg,2024:03:26 18:30:00\n",
    ],
)
def test_tables_of_times_from_other_programs(timed, text):
    assert timed(text) == ["2024-03-25 06:00:05", "2024-03-26 18:30:00"]


def test_a_time_of_day_that_is_missing_or_wrong_is_not_midnight(timed):
    text = "file,date,time\nA/1.jpg,2024-03-25,06:00:05\nB/1.jpg,2024-03-26,"
    with pytest.warns(DataWarning, match="without a file or time are left out: 3"):
        assert timed(text) == ["2024-03-25 06:00:05", str(START)]
    with pytest.raises(InputError, match="row 3: '25:00' is not a time of day"):
        timed(text + "25:00")


def test_pictures_of_a_kind_that_is_not_read_are_named(tmp_path):
    save(tmp_path / "A/1.jpg", "empty", START)
    for name in ("2.CR2", "3.mpg", "notes.txt"):
        (tmp_path / "A" / name).touch()
    with pytest.warns(DataWarning, match=r"\.cr2, \.mpg files are not read.*A/2.CR2, A/3.mpg\. "):
        assert list(camtrap.ingest(tmp_path)["file"]) == ["A/1.jpg"]
