"""Photos in the formats that phones and editors save."""

import io

import numpy as np
import PIL.Image
import pytest

from lensfr.device.faces.photo import decode_photo, read_photo
from lensfr.device.simulation.media import is_photo
from lensfr.errors import FrameError
from testbed.frames import MEMBER_PHOTO

ORIENTATION_TAG = 0x0112
ROTATE_CLOCKWISE = 6


def encode_image(image, image_format, **options):
    image.save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("suffix", "image_format"),
    [(".HEIC", "HEIF"), (".avif", "AVIF"), (".jfif", "JPEG"), (".png", "PNG"), (".tif", "TIFF")],
)
def test_read_photo_rotated_by_metadata_returns_upright_image(tmp_path, suffix, image_format):
    expected = MEMBER_PHOTO[:96, :64]
    exif = PIL.Image.Exif()
    exif[ORIENTATION_TAG] = ROTATE_CLOCKWISE
    stored = PIL.Image.fromarray(np.rot90(expected))
    path = tmp_path / f"photo{suffix}"
    path.write_bytes(encode_image(stored, image_format, exif=exif.tobytes()))
    assert is_photo(path)
    assert abs(read_photo(path).astype(int) - expected).mean() < 6


@pytest.mark.parametrize(
    ("image_format", "mode"), [("PNG", "RGBA"), ("PNG", "LA"), ("WEBP", "RGBA"), ("TIFF", "RGBA")]
)
def test_decode_photo_transparent_pixels_become_white(image_format, mode):
    image = PIL.Image.fromarray(MEMBER_PHOTO).convert(mode)
    opaque_half = np.asarray(image.convert("RGB"))[130:]
    alpha = np.full(MEMBER_PHOTO.shape[:2], 255, np.uint8)
    alpha[:130] = 0
    image.putalpha(PIL.Image.fromarray(alpha))
    photo = decode_photo(encode_image(image, image_format, lossless=True, exact=True), "photo")
    assert (photo[:130] == 255).all()
    assert (photo[130:] == opaque_half).all()


@pytest.mark.parametrize("image_format", ["PNG", "GIF"])
def test_decode_photo_transparent_palette_entry_becomes_white(image_format):
    image = PIL.Image.new("RGB", (8, 8), "red").quantize()
    assert (decode_photo(encode_image(image, image_format, transparency=0), "photo") == 255).all()


@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "PPM"])
def test_decode_photo_16_bit_grey_keeps_its_tones(image_format):
    grey = MEMBER_PHOTO[..., 1]
    image = PIL.Image.fromarray(grey.astype(np.uint16) * 257)
    assert (decode_photo(encode_image(image, image_format), "photo") == grey[..., None]).all()


@pytest.mark.parametrize("image_format", ["HEIF", "AVIF", "JPEG", "PNG"])
def test_decode_photo_truncated_file_raises_frame_error(image_format):
    data = encode_image(PIL.Image.fromarray(MEMBER_PHOTO[:64, :64]), image_format)
    with pytest.raises(FrameError, match="The upload is not a readable picture"):
        decode_photo(data[: len(data) // 2], "The upload")


def test_enroll_iphone_heic_adds_person(empty_home_cli, outside_data):
    empty_home_cli.run("enroll", "Ada", "--photo", outside_data / "data/faults/portrait.heic")
    assert empty_home_cli.count_samples() == {"Ada": 1}
