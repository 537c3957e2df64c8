import struct

import numpy as np
import pytest

from dynalens.backend import open_photo
from tests.support.image_encoding import compute_mean_error, encode_image, make_orientation_exif


def encode_cropped_avif(image, crop_box, orientation):
    """Pillow writes no `clap` box, so one replaces an ICC box of equal length, and no offset changes."""
    exif = make_orientation_exif(orientation)
    data = bytearray(encode_image(image, "AVIF", icc_profile=bytes(28), exif=exif, quality=100, speed=10))
    left, top, right, bottom = crop_box
    center_offset = (left + right - image.width, 2, top + bottom - image.height, 2)
    type_offset = data.index(b"colrprof")
    struct.pack_into(">4s8i", data, type_offset, b"clap", right - left, 1, bottom - top, 1, *center_offset)
    box_offset = data.index(b"ipco") + 4
    clap_index = 1
    while box_offset < type_offset - 4:
        box_offset += int.from_bytes(data[box_offset : box_offset + 4])
        clap_index += 1
    # `ipma` lists descriptive properties first, then essential transforms: the crop, a rotation, a mirror.
    list_offset = data.index(b"ipma") + 15
    property_count = data[list_offset - 1]
    indices = [
        index for index in data[list_offset : list_offset + property_count] if index & 127 != clap_index
    ]
    transform_count = {1: 0, 2: 1, 6: 1, 5: 2}[orientation]
    indices.insert(len(indices) - transform_count, clap_index | 128)
    data[list_offset : list_offset + len(indices)] = indices
    return bytes(data)


@pytest.mark.parametrize(
    ("orientation", "transform"),
    [
        (1, np.asarray),
        (2, np.fliplr),
        (6, lambda pixels: np.rot90(pixels, -1)),
        (5, lambda pixels: pixels.swapaxes(0, 1)),
    ],
)
def test_avif_crop_box_is_applied_before_orientation(cat_image, orientation, transform):
    image = cat_image.resize((128, 96))
    crop_box = (40, 10, 104, 58)
    expected = transform(np.asarray(image.crop(crop_box)))
    assert compute_mean_error(open_photo(encode_cropped_avif(image, crop_box, orientation)), expected) < 2
