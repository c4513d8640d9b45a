"""The image reader that plugins share."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from conservai_geo.plugin.tools import ImageError, read_exif, read_image

RAMP = np.arange(256).reshape(16, 16)


def photo(path, **tags):
    exif = Image.Exif()
    exif.update({ExifTags.Base[name]: value for name, value in tags.items()})
    pixels = np.random.default_rng(0).integers(0, 255, (96, 128, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path, exif=exif)
    return path


@pytest.mark.parametrize("name", ["a.jpg", "café.PNG"])
@pytest.mark.parametrize("orientation", range(10))
def test_rotated_image_is_read_upright(tmp_path, name, orientation):
    path = photo(tmp_path / name, Orientation=orientation)
    with Image.open(path) as image:
        np.testing.assert_array_equal(read_image(path), ImageOps.exif_transpose(image))


def test_tag_of_the_wrong_type_does_not_stop_a_rotation(tmp_path):
    path = photo(tmp_path / "a.jpg", Orientation=6, Make="a camera")
    assert read_exif(path) == {"Orientation": 6, "Make": "a camera"}
    # The maker's name becomes XResolution, which should be a fraction.
    path.write_bytes(path.read_bytes().replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02", 1))
    assert read_image(path).size == (96, 128)


def test_jpeg_is_decoded_no_smaller_than_asked(tmp_path):
    assert read_image(photo(tmp_path / "a.jpg"), 30).size == (64, 48)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("infrared.png", RAMP.astype("u1")),
        ("counts.png", (RAMP + 7000).astype("u2")),
        ("big-endian.tif", (RAMP + 29_000).astype(">u2")),
        ("signed.tif", (RAMP - 100).astype("i4")),
        ("celsius.tif", (RAMP / 10 - 5).astype("f4")),
    ],
)
def test_grey_and_thermal_images_keep_their_contrast(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), np.dstack([RAMP] * 3))


@pytest.mark.parametrize(
    ("kind", "odd", "greys"), [("u2", [0, 65_535], [0, 255]), ("f4", [np.nan, -3e38], [0, 0])]
)
def test_dead_pixels_do_not_flatten_a_thermal_image(tmp_path, kind, odd, greys):
    Image.fromarray(np.array([[*odd, 7000, 7020, 7100]], kind)).save(tmp_path / "a.tif")
    assert np.asarray(read_image(tmp_path / "a.tif"))[0, :, 0].tolist() == [*greys, 0, 51, 255]


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "gone"), (b"", "empty"), (b"a note", "not an image"), ("cut", "truncated")],
)
def test_unreadable_file_is_named_with_the_reason(tmp_path, content, words):
    path = tmp_path / "a.jpg"
    if content is not None:
        path.write_bytes(photo(path).read_bytes()[:1500] if content == "cut" else content)
    with pytest.raises(ImageError, match=r"a\.jpg cannot be read") as caught:
        read_image(path)
    assert words in caught.value.reason
    assert "a.jpg" not in caught.value.reason
    assert read_exif(path) == {}
