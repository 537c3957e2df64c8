"""An image in a CICP color space decodes to the same pixels as its sRGB equivalent."""

import io

import numpy as np
import pytest
from imagecodecs import avif_encode, cms_profile, png_encode
from pillow_heif import HeifImageFile

from dynalens.backend import DynalensError, open_photo
from dynalens.backend.data.decoding import to_srgb_image
from tests.support.image_encoding import compute_mean_error, encode_heic, insert_png_chunk

# From linear sRGB, as published in SMPTE EG 432-1 and ITU-R BT.2087.
SRGB_TO_DISPLAY_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
SRGB_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])


def apply_srgb_oetf(linear):
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def apply_srgb_eotf(image):
    signal = np.asarray(image) / 255
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def apply_inverse_pq_eotf(linear):
    power = (linear * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def apply_inverse_hlg_eotf(linear):
    display_light = (linear * 0.203).clip(1e-9)
    scene_light = display_light * (display_light @ [0.2627, 0.6780, 0.0593])[..., None] ** (-1 / 6)
    logarithmic = 0.17883277 * np.log((12 * scene_light - 0.28466892).clip(1e-9)) + 0.55991073
    return np.where(scene_light <= 1 / 12, np.sqrt(3 * scene_light), logarithmic)


def encode_with_cicp(signal, image_format, primaries, transfer):
    samples = (signal.clip(0, 1) * 65535).round().astype(np.uint16)
    if image_format == "PNG":
        return insert_png_chunk(png_encode(samples), b"cICP", bytes([primaries, transfer, 0, 1]))
    if image_format == "AVIF":
        return avif_encode(samples >> 6, bitspersample=10, speed=10, primaries=primaries, transfer=transfer)
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer, "matrix_coefficients": 6}
    return encode_heic(samples, "RGB;16", chroma=444, full_range_flag=1, **codes)


COLOR_SPACES = {
    "Display P3": (12, 13, SRGB_TO_DISPLAY_P3, apply_srgb_oetf),
    "BT.2020 gamma 2.2": (9, 4, SRGB_TO_BT2020, lambda linear: linear ** (1 / 2.2)),
    "PQ": (9, 16, SRGB_TO_BT2020, apply_inverse_pq_eotf),
    "HLG": (9, 18, SRGB_TO_BT2020, apply_inverse_hlg_eotf),
}


@pytest.mark.parametrize("image_format", ["HEIC", "AVIF", "PNG"])
@pytest.mark.parametrize("color_space", COLOR_SPACES)
def test_color_space_is_converted_to_srgb(cat_image, color_space, image_format):
    primaries, transfer, matrix, apply_oetf = COLOR_SPACES[color_space]
    expected = cat_image.reduce(2)
    signal = apply_oetf(apply_srgb_eotf(expected) @ matrix.T)
    data = encode_with_cicp(signal, image_format, primaries, transfer)
    assert compute_mean_error(signal * 255, expected) > 3  # the error of reading the samples as sRGB
    assert compute_mean_error(open_photo(data), expected) < 1.2
    if image_format == "HEIC":
        assert to_srgb_image(HeifImageFile(io.BytesIO(data))) == open_photo(data)


@pytest.mark.parametrize(("transfer", "white_signal"), [(16, 0.58), (18, 0.75)])
def test_bt2408_reference_white_maps_to_srgb_white(transfer, white_signal):
    data = encode_with_cicp(np.full((4, 4, 3), white_signal), "PNG", 9, transfer)
    assert open_photo(data).getpixel((0, 0)) == pytest.approx((255,) * 3, abs=1)


def test_hdr_highlights_are_tone_mapped_without_clipping():
    linear = np.array([0.05, 1, 2, 3, 5])[None, :, None].repeat(16, 0).repeat(3, 2)
    row = np.asarray(open_photo(encode_with_cicp(apply_inverse_pq_eotf(linear), "PNG", 9, 16)), int)[0, :, 1]
    assert np.diff(row).min() > 10
    assert (row[0], row[-1]) == pytest.approx((255 * apply_srgb_oetf(np.float64(0.05)), 255), abs=3)


def test_narrow_range_png_is_expanded(cat_image):
    samples = (np.asarray(cat_image) / 255 * 219 + 16).round().astype(np.uint8)
    data = insert_png_chunk(png_encode(samples), b"cICP", bytes([1, 13, 0, 0]))
    assert compute_mean_error(open_photo(data), cat_image) < 0.5


def test_icc_overrides_nclx_and_cicp_overrides_iccp(cat_image):
    samples = np.asarray(cat_image)
    avif_data = avif_encode(samples, speed=10, primaries=9, transfer=16, iccprofile=cms_profile("srgb"))
    png_data = png_encode(samples, iccprofile=cms_profile("rec2020"))
    assert compute_mean_error(open_photo(avif_data), cat_image) < 0.5
    assert open_photo(insert_png_chunk(png_data, b"cICP", bytes([1, 13, 0, 1]))) == cat_image


@pytest.mark.parametrize("image_format", ["HEIC", "AVIF", "PNG"])
def test_unsupported_color_space_error_names_code_points(image_format):
    data = encode_with_cicp(np.zeros((16, 16, 3)), image_format, 10, 17)
    with pytest.raises(DynalensError, match=r"^film has an unsupported .*primaries 10, transfer 17"):
        open_photo(data, name="film")
