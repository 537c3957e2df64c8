"""Supported formats, size limits, concurrency and corrupt files."""

import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

from dynalens.backend import DynalensError, open_photo
from dynalens.backend.data import decoding
from dynalens.backend.data.decoding import FORMATS
from tests.support.image_encoding import (
    HIGH_QUALITY_OPTIONS,
    PNG_HEADER_LENGTH,
    PNG_SIGNATURE,
    compute_mean_error,
    encode_high_quality,
    encode_image,
    encode_with_orientation,
    make_png_chunk,
)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "GIF", "BMP", "TIFF"])
def test_format_round_trip(cat_image, image_format):
    assert compute_mean_error(open_photo(encode_high_quality(cat_image, image_format)), cat_image) < 4


@pytest.mark.parametrize("image_format", ["MPO", "PNG", "WEBP", "HEIF", "AVIF", "GIF", "TIFF"])
def test_decodes_first_frame(cat_image, image_format):
    options = HIGH_QUALITY_OPTIONS.get(image_format, HIGH_QUALITY_OPTIONS["JPEG"])
    data = encode_image(
        cat_image, image_format, save_all=True, append_images=[cat_image.rotate(180)], **options
    )
    assert compute_mean_error(open_photo(data), cat_image) < 4


def test_cmyk_and_progressive_jpeg(cat_image):
    cmyk_data = encode_high_quality(cat_image.convert("CMYK"), "JPEG")
    assert compute_mean_error(open_photo(cmyk_data), cat_image) < 4
    progressive_image = open_photo(encode_image(cat_image, "JPEG", progressive=True))
    assert compute_mean_error(progressive_image, open_photo(encode_image(cat_image, "JPEG"))) == 0


def test_avif_with_generic_major_brand(cat_image):
    data = encode_high_quality(cat_image, "AVIF")
    assert open_photo(data.replace(b"ftypavif", b"ftypmif1")) == open_photo(data)


def test_huge_images_decode_serially_without_blocking_small_ones(cat_image, monkeypatch):
    monkeypatch.setattr(decoding, "_HUGE_IMAGE_PIXELS", 100)
    huge_data = encode_image(cat_image, "BMP")
    small_data = encode_image(Image.new("RGB", (1, 1)), "BMP")
    load_started = threading.Semaphore(0)
    load_allowed = threading.Event()
    original_load = ImageFile.ImageFile.load

    def block_huge_load(image):
        if image.size == cat_image.size:
            load_started.release()
            load_allowed.wait()
        return original_load(image)

    monkeypatch.setattr(ImageFile.ImageFile, "load", block_huge_load)
    with ThreadPoolExecutor(3) as pool:
        try:
            huge_images = pool.map(open_photo, [huge_data, huge_data])
            assert load_started.acquire(timeout=30)
            assert pool.submit(open_photo, small_data).result(30).size == (1, 1)
            assert not load_started.acquire(timeout=0.1)
        finally:
            load_allowed.set()
        assert [image.size for image in huge_images] == [cat_image.size] * 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("image_format", "limit_ratio"), [("JPEG", 0.1), ("TIFF", 0.9), ("AVIF", 1.5)])
def test_host_pixel_limit_is_ignored_and_unchanged(cat_image, monkeypatch, image_format, limit_ratio):
    options = {"speed": 10} if image_format == "AVIF" else {}
    data = encode_image(cat_image, image_format, **options)
    expected = open_photo(data)
    host_limit = int(limit_ratio * cat_image.width * cat_image.height)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", host_limit)
    assert open_photo(data) == expected
    assert host_limit == Image.MAX_IMAGE_PIXELS


def make_png_with_declared_size(width, height):
    data = encode_image(Image.new("L", (1, 1)), "PNG")
    header_chunk = make_png_chunk(b"IHDR", struct.pack(">II", width, height) + data[24:29])
    return PNG_SIGNATURE + header_chunk + data[PNG_HEADER_LENGTH:]


def make_webp_with_declared_size(width, height):
    data = encode_image(Image.new("RGB", (1, 1)), "WEBP")
    return data[:26] + struct.pack("<HH", width, height) + data[30:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("make_data", "cause"),
    [
        (lambda _: b"", "is empty"),
        (lambda _: b"<!doctype html><title>Sign in</title>", "is not an image"),
        (lambda image: encode_image(image, "JPEG")[:2000], "is damaged or cut off"),
        (lambda image: encode_image(image, "JPEG")[:100], "is damaged or cut off"),
        (lambda image: encode_image(image, "WEBP")[:100], "is damaged or cut off"),
        (lambda _: make_webp_with_declared_size(11_000, 11_000), "has more than 110 megapixels"),
        (lambda _: make_png_with_declared_size(1, 250_001), "has a side of more than 250,000 pixels"),
        (lambda _: make_png_with_declared_size(16_000, 16_000), "has more than 250 megapixels"),
        (lambda _: make_png_with_declared_size(50_000, 50_000), "has more than 250 megapixels"),
        (lambda _: bytes(100 * 2**20 + 1), "is larger than 100 MB"),
    ],
)
def test_error_names_file_and_cause(cat_image, make_data, cause):
    with pytest.raises(DynalensError, match=f"^holiday.jpg {cause}"):
        open_photo(make_data(cat_image), name="holiday.jpg")


@cache
def encode_noise_image(image_format):
    pixels = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype=np.uint8)
    return encode_with_orientation(pixels, 6, image_format)


@settings(max_examples=100)
@given(st.sampled_from(FORMATS), st.floats(0, 0.9))
def test_truncated_file_raises(image_format, fraction):
    data = encode_noise_image(image_format)
    with pytest.raises(DynalensError):
        open_photo(data[: int(fraction * len(data))])


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=200)
@given(st.sampled_from(FORMATS), st.dictionaries(st.integers(0, 500), st.integers(0, 255), min_size=1))
def test_corrupt_file_decodes_or_raises_dynalens_error(image_format, bytes_by_offset):
    data = bytearray(encode_noise_image(image_format))
    for offset, byte in bytes_by_offset.items():
        data[offset] = byte
    try:
        result = open_photo(bytes(data)).mode
    except DynalensError as error:
        result = str(error)
    assert result == "RGB" or (result.startswith("The photo ") and result.endswith("."))
