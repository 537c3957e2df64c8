"""An image of more than 8 bits per sample decodes to the same pixels as its 8-bit equivalent."""

import struct
import zlib

import numpy as np
import pytest
from imagecodecs import cms_profile, png_encode, tiff_encode
from PIL import ExifTags, Image

from dynalens.backend import DynalensError, open_photo
from dynalens.backend.data import bit_depth
from dynalens.backend.data.decoding import to_srgb_image
from tests.support.image_encoding import (
    PNG_SIGNATURE,
    compute_mean_error,
    encode_heic,
    encode_image,
    insert_png_chunk,
    make_orientation_exif,
    make_png_chunk,
)


def scale_samples(image, white_level, dtype="<u2"):
    return (np.asarray(image) * (white_level / 255)).round().astype(dtype)


@pytest.mark.parametrize(
    ("image_format", "dtype", "white_level"),
    [
        ("PNG", "<u2", 65535),
        ("TIFF", "<u2", 65535),
        ("TIFF", ">u2", 65535),
        ("TIFF", "f4", 1),
        ("TIFF", "f4", 255),
        ("TIFF", "i4", 255),
        ("TIFF", "i4", 65535),
        ("TIFF", "i4", 2**31 - 1),
    ],
)
def test_high_bit_depth_grayscale(cat_image, image_format, dtype, white_level):
    gray = cat_image.convert("L")
    image = Image.fromarray((np.asarray(gray) * (white_level / 255)).astype(dtype))
    assert compute_mean_error(open_photo(encode_image(image, image_format)), gray.convert("RGB")) == 0
    assert compute_mean_error(to_srgb_image(image), gray.convert("RGB")) == 0


def test_uint32_tiff():
    samples = np.array([[0, 100, 255]], np.uint32) * 0x01010101
    signed_tag, unsigned_tag = (
        struct.pack("<HHIH", ExifTags.Base.SampleFormat, 3, 1, code) for code in (2, 1)
    )
    data = encode_image(Image.fromarray(samples.view(np.int32)), "TIFF").replace(signed_tag, unsigned_tag)
    assert np.asarray(open_photo(data))[0, :, 0].tolist() == [0, 100, 255]


@pytest.mark.parametrize(
    ("color_type", "pixel", "expected"),
    [
        (2, [10, 100, 200], (10, 100, 200)),
        (4, [55, 51], (215, 215, 215)),
        (6, [5, 105, 205, 51], (205, 225, 245)),
    ],
)
def test_16_bit_png_with_color_or_alpha(color_type, pixel, expected):
    scanline = b"\0" + (np.array(pixel) * 257).astype(">u2").tobytes()
    data = (
        PNG_SIGNATURE
        + make_png_chunk(b"IHDR", struct.pack(">IIBB3x", 1, 1, 16, color_type))
        + make_png_chunk(b"IDAT", zlib.compress(scanline))
        + make_png_chunk(b"IEND")
    )
    assert open_photo(data).getpixel((0, 0)) == expected


@pytest.mark.parametrize("bit_count", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    ("image_format", "dtype"),
    [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2"), ("TIFF", "i4"), ("TIFF", "f4")],
)
def test_unscaled_grayscale(cat_image, image_format, dtype, bit_count):
    gray = cat_image.convert("L")
    image = Image.fromarray(scale_samples(gray, 2**bit_count - 1, dtype))
    assert open_photo(encode_image(image, image_format)) == gray.convert("RGB")
    assert to_srgb_image(image) == gray.convert("RGB")


@pytest.mark.parametrize("bit_count", [10, 12, 14])
@pytest.mark.parametrize(
    ("mode", "encode_samples"),
    [
        ("RGB", png_encode),
        ("LA", png_encode),
        ("RGBA", png_encode),
        ("RGB", lambda samples: insert_png_chunk(png_encode(samples), b"tRNS", b"\xff" * 6)),
        ("RGB", lambda samples: tiff_encode(samples, photometric="rgb")),
        ("RGB", lambda samples: tiff_encode(np.moveaxis(samples, -1, 0), photometric="rgb", planarconfig=2)),
    ],
)
def test_unscaled_multichannel_samples(cat_image, mode, encode_samples, bit_count):
    samples = scale_samples(cat_image.convert(mode), 2**bit_count - 1)
    if mode == "RGBA":
        samples[..., -1] = 2**16 - 1
    expected = cat_image.convert(mode).convert("RGB")
    assert compute_mean_error(open_photo(encode_samples(samples)), expected) == 0


def test_unscaled_color_applies_exif_orientation(cat_image):
    data = png_encode(scale_samples(cat_image.transpose(Image.Transpose.ROTATE_90), 4095))
    assert open_photo(insert_png_chunk(data, b"eXIf", make_orientation_exif(6).tobytes()[6:])) == cat_image


def test_unscaled_color_over_pixel_limit_raises(cat_image, monkeypatch):
    monkeypatch.setattr(bit_depth, "MAX_SENSOR_COLOR_MEGAPIXELS", 0)
    with pytest.raises(DynalensError, match="the limit for 16-bit color"):
        open_photo(png_encode(scale_samples(cat_image, 4095)))


def test_dark_image_with_known_white_level_is_not_brightened(cat_image):
    dark_image = cat_image.convert("L").point(lambda value: value // 6)
    samples_16bit = scale_samples(dark_image, 2**16 - 1)
    samples_12bit = scale_samples(dark_image, 4095)
    files = {
        "8 bits scaled up": png_encode(samples_16bit),
        "8 bits scaled up, RGB": png_encode(np.dstack([samples_16bit] * 3)),
        "ICC profile": png_encode(samples_16bit + 1, iccprofile=cms_profile("sgray")),
        "sRGB chunk": insert_png_chunk(png_encode(samples_16bit + 1), b"sRGB", b"\0"),
        "sBIT, scaled": insert_png_chunk(png_encode(samples_16bit + 1), b"sBIT", bytes([12])),
        "sBIT, unscaled": insert_png_chunk(png_encode(samples_12bit), b"sBIT", bytes([12])),
        "MaxSampleValue": encode_image(
            Image.fromarray(samples_12bit), "TIFF", tiffinfo={ExifTags.Base.MaxSampleValue: 4095}
        ),
        "10-bit HEIC": encode_heic(samples_16bit + 1, "I;16"),
    }
    expected = dark_image.convert("RGB")
    errors = {name: compute_mean_error(open_photo(data), expected) for name, data in files.items()}
    assert max(errors.values()) < 1, errors
