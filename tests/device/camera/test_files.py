import numpy as np
import pytest
import tifffile

from lensfr.device.camera.decoding import PartialFormat
from lensfr.device.camera.files import read_calibrated_frame, read_frame
from lensfr.device.camera.frame import RawFormat
from lensfr.errors import FrameError
from tests.support.dng import write_dng

BAYER = RawFormat(160, 120, "BGGR", 12, 256)


@pytest.fixture
def mosaic(rng):
    return rng.integers(200, 4096, (120, 160), np.uint16)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "A.TIFF", "a.pgm", "a.npy", "ünï 名.npy"])
def test_read_frame_any_container_gives_same_frame(save_image, mosaic, name):
    frame = read_calibrated_frame(save_image(name, mosaic), BAYER)
    assert frame.format == BAYER
    assert np.array_equal(frame.pixels, mosaic)


@pytest.mark.parametrize("dtype", [">u2", "int16", "int64", "float32"])
def test_read_frame_integer_valued_array_gives_counts(save_image, mosaic, dtype):
    path = save_image("a.npy", np.asfortranarray(mosaic.astype(dtype)))
    assert np.array_equal(read_calibrated_frame(path, BAYER).pixels, mosaic)


def get_intensity(frame):
    return (frame.pixels.astype(float) - frame.format.black_level) * frame.unit


@pytest.mark.parametrize(
    ("scale", "dtype"), [(1e-60, "f8"), (1e-9, ">f4"), (1 / 4095, "f2"), (1, "i2"), (1e12, "f4")]
)
def test_read_frame_floats_at_any_scale_are_preserved_unclipped(save_image, mosaic, scale, dtype):
    intensity = ((mosaic.clip(0, 2000) - 256.0) * scale).astype(dtype)
    frame = read_calibrated_frame(save_image("a.npy", intensity), BAYER)
    assert np.allclose(get_intensity(frame), intensity, rtol=0, atol=1e-3 * scale)
    assert (frame.format, frame.measure_clipped_fraction()) == (BAYER, 0)


def test_read_frame_mean_of_frames_subtracts_black_level_and_warns_once(mosaic, save_image, caplog):
    mean = mosaic / 2 + 128.25
    read_calibrated_frame(save_image("scaled.npy", mean / 4095), BAYER)
    assert not caplog.text
    for name in ("a.npy", "b.npy"):
        frame = read_calibrated_frame(save_image(name, mean), BAYER)
        assert np.allclose(get_intensity(frame), mean - 256, atol=1e-3)
    assert caplog.text.count("divide them by 4095") == 1


@pytest.mark.parametrize(
    "rearrange_axes",
    [lambda array: array[None], lambda array: array.transpose(2, 0, 1)[None, None]],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_read_frame_extra_or_leading_axes_are_normalised(rng, rearrange_axes, channels):
    intensity = rng.random((120, 160, channels))
    assert np.allclose(
        get_intensity(read_frame(rearrange_axes(intensity), PartialFormat())),
        intensity.squeeze(),
        atol=1e-6,
    )


def test_read_frame_float_tiff_preserves_intensity(save_image, rng):
    intensity = rng.random((120, 160), np.float32)
    assert np.allclose(
        get_intensity(read_frame(save_image("a.tif", intensity), PartialFormat())),
        intensity,
        atol=1e-6,
    )


def test_read_frame_jpeg_is_linearised_and_keeps_clipping(save_image):
    pixels = np.zeros((128, 160, 3), np.uint8) + np.array([188, 128, 50], np.uint8)
    pixels[:, 80:] = 255
    frame = read_calibrated_frame(
        save_image("a.JPG", pixels), RawFormat(160, 128, "colour", 12, 256)
    )
    assert get_intensity(frame)[0, 0] / 65535 == pytest.approx([0.503, 0.216, 0.032], abs=0.008)
    assert frame.measure_clipped_fraction() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("order", ["RGGB", "BGGR", "GRBG", "GBRG"])
@pytest.mark.parametrize(("bit_depth", "black_level"), [(12, 256), (16, 4096)])
def test_read_frame_dng_uses_embedded_format(tmp_path, mosaic, order, bit_depth, black_level):
    pixels = mosaic << bit_depth - 12
    frame = read_frame(
        write_dng(tmp_path / "a.dng", pixels, order, bit_depth, black_level), PartialFormat()
    )
    assert frame.format == RawFormat(160, 120, order, bit_depth, black_level)
    assert np.array_equal(frame.pixels, pixels)


def test_read_frame_flipped_dng_raises(tmp_path, mosaic):
    with pytest.raises(FrameError, match="RGGB, not BGGR"):
        read_calibrated_frame(write_dng(tmp_path / "a.dng", mosaic, "RGGB", 12, 256), BAYER)


def test_read_frame_pgm_uses_header_bit_depth(tmp_path, mosaic):
    path = tmp_path / "a.pgm"
    path.write_bytes(b"P5\n# raw\n160 120\n1023\n" + (mosaic >> 2).astype(">u2").tobytes())
    frame = read_calibrated_frame(path, BAYER)
    assert (frame.format.bit_depth, frame.format.black_level) == (10, 64)
    assert np.array_equal(frame.pixels, mosaic >> 2)


def test_read_frame_dark_png_keeps_16_bits(save_image, mosaic):
    assert read_frame(save_image("a.png", mosaic // 32), PartialFormat()).format.bit_depth == 16


@pytest.mark.parametrize("channels", [3, 4])
def test_read_frame_colour_tiff_gives_rgb(tmp_path, rng, channels):
    pixels = rng.integers(0, 256, (120, 160, channels), np.uint8)
    pixels[..., 3:] = 255
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb")
    frame = read_calibrated_frame(tmp_path / "a.tif", RawFormat(160, 120, "grey", 8, 0))
    assert np.array_equal(frame.pixels, pixels[..., :3])


@pytest.mark.parametrize(
    ("corrupt_array", "message"),
    [
        (lambda pixels: pixels[:100], "160×100.*160×120"),
        (lambda pixels: pixels << 4, "12-bit data ends at 4095"),
        (lambda pixels: pixels * np.nan, "NaN or infinity in 19,200"),
        (lambda pixels: pixels + np.inf, "NaN or infinity"),
        (lambda pixels: pixels * 1j, "complex128"),
        (lambda pixels: -pixels.astype(int), "negative"),
        (lambda pixels: pixels.ravel(), "shape"),
        (lambda pixels: np.stack([pixels] * 5), "shape"),
        (lambda pixels: np.dstack([pixels] * 3), "colour picture"),
        (lambda pixels: pixels.astype(object), "numpy.save"),
    ],
)
def test_read_frame_invalid_array_raises(save_image, mosaic, corrupt_array, message):
    with pytest.raises(FrameError, match=message):
        read_calibrated_frame(save_image("a.npy", corrupt_array(mosaic)), BAYER)


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm", "npy", "dng", "jpg"])
@pytest.mark.parametrize("content", [b"", b"not a picture"])
def test_read_frame_corrupt_file_raises(tmp_path, suffix, content):
    (path := tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(FrameError):
        read_calibrated_frame(path, BAYER)


@pytest.mark.parametrize("padding", [((0, 0), (0, 4)), ((0, 8), (0, 32)), ((0, 0), (16, 0))])
def test_read_frame_zero_padding_is_cropped(save_image, mosaic, padding):
    frame = read_calibrated_frame(save_image("a.png", np.pad(mosaic, padding)), BAYER)
    assert frame.format == BAYER
    assert np.array_equal(frame.pixels, mosaic)


def test_read_frame_uncalibrated_crops_padding_but_not_dark_region(mosaic):
    assert (
        read_frame(np.pad(mosaic, ((0, 8), (0, 16))), PartialFormat()).pixels.shape == mosaic.shape
    )
    fading = (mosaic * np.linspace(1, -0.2, 160).clip(0) ** 4).astype(np.uint16)
    assert read_frame(fading, PartialFormat()).pixels.shape == mosaic.shape


def test_read_frame_pi_mode_crops_nonzero_padding():
    buffer = np.full((1520, 2048), 300, np.uint16)
    assert read_frame(buffer, PartialFormat()).format.width == 2028
    with pytest.raises(FrameError, match=r"row padding.*:2028"):
        read_frame(buffer.view(np.uint8), PartialFormat())


def test_read_frame_nonzero_extra_columns_raises(mosaic):
    with pytest.raises(FrameError, match="row padding"):
        read_calibrated_frame(np.pad(mosaic, ((0, 0), (0, 16)), "edge"), BAYER)


@pytest.mark.parametrize(("bit_depth", "calibrated_depth"), [(12, 16), (10, 16), (10, 12)])
@pytest.mark.parametrize("level", [0, 0.2, 0.9])
def test_read_frame_lower_bit_depth_raises(rng, bit_depth, calibrated_depth, level):
    intensity = rng.uniform(level / 20, level, (120, 160)) + 1 / 16
    raw_format = RawFormat(160, 120, "BGGR", calibrated_depth, 2**calibrated_depth / 16)
    with pytest.raises(FrameError, match=f"{calibrated_depth}-bit calibration.*fewer bits"):
        read_calibrated_frame((intensity * 2**bit_depth).astype(np.uint16), raw_format)


@pytest.mark.parametrize(("mean", "noise"), [(256, 0), (256, 25), (252, 0.5), (0, 0)])
def test_read_frame_dark_frame_passes_bit_depth_check(rng, mean, noise):
    dark = rng.normal(mean, noise, (120, 160)).astype(np.uint16) << 4
    assert read_calibrated_frame(dark, RawFormat(160, 120, "BGGR", 16, 4096)).format.bit_depth == 16
