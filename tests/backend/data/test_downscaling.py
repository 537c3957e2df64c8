import numpy as np
import pytest
from PIL import Image

from dynalens.backend import open_photo
from dynalens.backend.data import downscaling
from tests.support.image_encoding import INVERSE_ORIENTATIONS, encode_image, encode_with_orientation


@pytest.mark.parametrize("image_format", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", INVERSE_ORIENTATIONS)
def test_strips_match_box_filter_in_every_orientation(monkeypatch, orientation, image_format):
    monkeypatch.setattr(downscaling, "MIN_DECODED_SIZE", 10)
    monkeypatch.setattr(downscaling, "STRIP_PIXELS", 500)
    pixels = np.random.default_rng(0).integers(256, size=(43, 61, 3), dtype=np.uint8)
    expected = pixels[1:41, :60].reshape(10, 4, 15, 4, 3).mean(axis=(1, 3))
    actual = open_photo(encode_with_orientation(pixels, orientation, image_format))
    np.testing.assert_allclose(actual, expected, atol=0.5)


def test_downscaling_uses_premultiplied_alpha(monkeypatch):
    monkeypatch.setattr(downscaling, "MIN_DECODED_SIZE", 1)
    transparent_red, opaque_black = [255, 0, 0, 0], [0, 0, 0, 255]
    image = Image.fromarray(np.array([[transparent_red, opaque_black]] * 2, np.uint8))
    assert open_photo(encode_image(image, "PNG")).getpixel((0, 0)) == pytest.approx((127.5,) * 3, abs=1)


@pytest.mark.parametrize(
    ("size", "expected_size"),
    [((4000, 100), (4000, 100)), ((12_000, 900), (6000, 450)), ((100, 60_000), (100, 30_000))],
)
def test_panorama_is_downscaled_and_center_cropped(size, expected_size):
    panorama = Image.new("L", size)
    panorama.paste(255, (size[0] // 2, size[1] // 2, *size))
    image = open_photo(encode_image(panorama, "BMP"))
    assert image.size == expected_size
    assert image.getbbox() == (expected_size[0] // 2, expected_size[1] // 2, *expected_size)
