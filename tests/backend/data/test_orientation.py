import io

import pytest
from PIL import Image

from dynalens.backend import open_photo, trace
from tests.support.image_encoding import (
    INVERSE_ORIENTATIONS,
    compute_mean_error,
    encode_image,
    encode_with_orientation,
    make_orientation_exif,
)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
@pytest.mark.parametrize("orientation", INVERSE_ORIENTATIONS)
def test_exif_orientation_is_applied(cat_image, orientation, image_format):
    expected = cat_image.reduce(2)
    actual = open_photo(encode_with_orientation(expected, orientation, image_format))
    assert compute_mean_error(actual, expected) < 4


def test_corrupt_exif_is_ignored(cat_image):
    data = encode_image(cat_image, "PNG", exif=b"Exif\0\0not a TIFF header")
    assert compute_mean_error(open_photo(data), cat_image) == 0


def test_pillow_image_is_oriented_exactly_once(cat_image, get_model):
    model = get_model("relu")
    data = encode_image(cat_image.transpose(Image.Transpose.ROTATE_90), "PNG", exif=make_orientation_exif(6))
    expected = trace(model, cat_image).picture
    for image in (Image.open(io.BytesIO(data)), open_photo(data)):
        assert compute_mean_error(trace(model, image).picture, expected) == 0
