import gzip
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import soundfile
from conservai_hsa.sensors.audio import read_audio
from conservai_hsa.sensors.barcodes import K, read_barcodes
from conservai_hsa.sensors.tracks import read_tracks
from pyproj import Geod

from conservai_geo import DataWarning, InputError
from tests.hsa.synthetic import LION, OWL, ZEBRA, barcode, call, movebank


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "rate"), [("a.wav", 16_000), ("a.flac", 48_000), ("a.ogg", 22_050)]
)
def test_a_tone_lies_in_its_mel_band_at_any_rate(tmp_path, random, name, rate):
    soundfile.write(tmp_path / name, np.tile(call(OWL, random, rate=rate)[:, None], 2), rate)
    ((_, picture),) = read_audio(tmp_path / name, 128)
    low, tone, high = 2595 * np.log10(1 + np.array([50, 4000, 11_025]) / 700)
    assert picture[0].mean(1).argmax() == round(129 * (tone - low) / (high - low) - 1)


def test_a_long_recording_is_cut_into_windows_without_its_silence(tmp_path, random):
    parts = [call(OWL, random, 10), np.zeros(5 * 16_000), call(LION, random, 7)]
    soundfile.write(tmp_path / "long.flac", np.concatenate(parts), 16_000)
    assert [start for start, _ in read_audio(tmp_path / "long.flac", 32)] == [0, 5, 15, 20]


def test_a_recording_that_was_cut_short_ends_where_its_sound_does(tmp_path, random):
    path = tmp_path / "cut.ogg"
    soundfile.write(path, call(LION, random, 24, rate=8000), 8000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    assert [start for start, _ in islice(read_audio(path, 32), 9)] == [0, 5]


def test_fasta_as_people_save_it_gives_the_inline_sequence(tmp_path, random):
    first, second = barcode(LION, random), barcode(OWL, random)
    wrapped = f"{first[:60].lower()}\r\n{first[60:90]}--- {first[90:].replace('T', 'U')}"
    content = f"\ufeff>lion é\r\n{wrapped}\r\n\r\n>owl\r\n{second}".encode()
    (tmp_path / "a.fasta").write_bytes(content)
    (tmp_path / "a.fa.gz").write_bytes(gzip.compress(content))
    expected = np.concatenate([read_barcodes(first), read_barcodes(second)])
    for name in ("a.fasta", "a.fa.gz"):
        assert np.array_equal(read_barcodes(tmp_path / name), expected)


def test_the_other_strand_has_the_same_kmers(random):
    sequence = barcode(LION, random)
    other = sequence.translate(str.maketrans("ACGT", "TGCA"))[::-1]
    forward, backward = (np.trim_zeros(read_barcodes(s)[0]) for s in (sequence, other))
    assert len(forward) == len(sequence) - K + 1
    assert np.array_equal(forward, backward[::-1])


def test_ambiguous_bases_and_long_sequences_lose_nothing_else(random):
    sequence = barcode(LION, random, 2000)
    tokens = read_barcodes(f"{sequence[:100]}N{sequence[101:]}")
    assert len(tokens) == 3
    assert np.count_nonzero(tokens) == 2000 - K + 1 - K


@pytest.mark.parametrize(
    ("text", "words"),
    [(">p\nMFINRWLFSTNHKDIGTLYLLFGAWAG", "no nucleotide"), ("N" * 99, "known bases")],
)
def test_what_is_no_barcode_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        read_barcodes(text)


def track(folder, table):
    table.to_csv(folder / "track.csv", index=False)
    return read_tracks(folder / "track.csv")


def test_a_straight_walk_over_180_degrees_has_its_closed_form(tmp_path):
    metres = 399.0 * np.arange(25)
    east, north, _ = Geod(ellps="WGS84").fwd([179.97] * 25, [-16] * 25, [90] * 25, metres)
    times = pd.date_range("2024-01-01", periods=25, freq="2h")
    degrees = pd.DataFrame({"timestamp": times, "location-long": east, "location-lat": north})
    planar = pd.DataFrame({"t_seconds": 7200 * np.arange(25), "x_m": 0, "y_m": metres})
    step = [1, np.log(2) / 2, 0, np.log(2) / 2, 1, 0]
    for table in (degrees, planar):
        np.testing.assert_allclose(track(tmp_path, table)[0, 1:], [step] * 23, atol=1e-3)


def test_an_untidy_movebank_export_gives_the_clean_tracks(tmp_path, random):
    clean = pd.concat([movebank(LION, random, animal=name) for name in "AB"])
    between = clean.iloc[:1].assign(timestamp="2024-03-01 00:30:00.000")
    outlier = between.assign(visible="false", **{"location-lat": 40})
    no_fix = between.assign(**{"location-lat": np.nan})
    zeros = between.assign(**{"location-lat": 0, "location-long": 0})
    untidy = pd.concat([clean, clean.iloc[:5], outlier, no_fix, zeros]).sample(
        frac=1, random_state=0
    )
    with pytest.warns(DataWarning, match="at 0, 0"):
        windows = track(tmp_path, untidy)
    assert len(windows) == 4
    assert np.array_equal(windows, track(tmp_path, clean))


def test_a_track_of_two_species_or_without_times_is_refused(tmp_path, random):
    with pytest.raises(InputError, match="several species"):
        track(tmp_path, pd.concat([movebank(LION, random), movebank(ZEBRA, random)]))
    with pytest.raises(InputError, match="needs the columns timestamp"):
        track(tmp_path, movebank(LION, random).drop(columns="timestamp"))
