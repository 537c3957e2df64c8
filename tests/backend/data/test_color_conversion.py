"""Transparency and ICC profiles."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from dynalens.backend import open_photo
from tests.support.image_encoding import compute_mean_error, encode_high_quality, encode_image


@pytest.mark.parametrize(
    ("image_format", "mode", "transparent_value"),
    [("PNG", "P", 0), ("GIF", "P", 0), ("PNG", "L", 0), ("PNG", "I;16", 0), ("PNG", "RGB", (0, 0, 0))],
)
def test_transparent_color_becomes_white(image_format, mode, transparent_value):
    image = Image.fromarray(np.array([[0, 90]], np.uint8)).convert(mode)
    if mode == "I;16":
        image.putpixel((1, 0), 90 * 257)
    data = encode_image(image, image_format, transparency=transparent_value)
    assert np.asarray(open_photo(data)).tolist() == [[[255] * 3, [90] * 3]]


@pytest.mark.parametrize("image_format", ["PNG", "WEBP", "HEIF", "AVIF", "TIFF"])
def test_alpha_is_composited_over_white(cat_image, image_format):
    alpha = Image.linear_gradient("L").resize(cat_image.size)
    data = encode_high_quality(Image.merge("RGBA", [*cat_image.split(), alpha]), image_format)
    opacity = np.asarray(alpha)[..., None] / 255
    assert compute_mean_error(open_photo(data), opacity * cat_image + (1 - opacity) * 255) < 2


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF"])
def test_icc_profile_is_applied_and_metadata_is_removed(cat_image, image_format):
    srgb_profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    bgr_profile = srgb_profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "Someone"
    bgr_image = Image.merge("RGB", cat_image.split()[::-1])
    data = encode_high_quality(bgr_image, image_format, icc_profile=bgr_profile, exif=exif.tobytes())
    image = open_photo(data)
    assert compute_mean_error(image, cat_image) < 4
    assert image.info == {}
    assert dict(image.getexif()) == {}


def test_mismatched_or_invalid_icc_profile_is_ignored(cat_image):
    lab_profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    for profile in lab_profile, b"no profile":
        data = encode_image(cat_image, "PNG", icc_profile=profile)
        assert compute_mean_error(open_photo(data), cat_image) == 0
