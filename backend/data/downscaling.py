"""Downscales a large image by an integer factor, in strips, so that no second full-size copy is allocated."""

import math
from collections.abc import Callable

from PIL import Image

from dynalens.backend.data.image_headers import Box
from dynalens.backend.data.orientation import UPRIGHT

MIN_DECODED_SIZE = 640  # the lower bound of the downscaled short side; no model here has a larger input
MAX_DECODED_PIXELS = 3 * 10**6  # only a panorama exceeds this: it is downscaled further, then center-cropped
MIN_PANORAMA_SIZE = 256  # the lower bound of a panorama's downscaled short side
STRIP_PIXELS = 2**21


def downscale_image(
    size: tuple[int, int],
    crop: Callable[[Box], Image.Image],
    convert: Callable[[Image.Image], Image.Image] = lambda strip: strip,
    orientation: int = UPRIGHT,
) -> Image.Image:
    """Box-filter a source image to the decoded size. The result is never an upscale.

    Args:
        size: The source's width and height.
        crop: Returns a region of the source.
        convert: Converts a region to a mode that `Image.reduce` supports.
        orientation: The EXIF orientation that the caller applies afterwards.
    """
    source_width, source_height = size
    short_side = min(size)
    pixel_limit_factor = math.ceil(math.sqrt(math.prod(size) / MAX_DECODED_PIXELS))
    factor = max(1, short_side // MIN_DECODED_SIZE, min(pixel_limit_factor, short_side // MIN_PANORAMA_SIZE))
    max_length = MAX_DECODED_PIXELS // (short_side // factor)
    width = min(source_width // factor, max_length)
    height = min(source_height // factor, max_length)
    # Round an odd margin up on a reversed axis, so that the upright crop is independent of `orientation`.
    is_x_reversed = orientation in (2, 3, 7, 8)
    is_y_reversed = orientation in (3, 4, 6, 7)
    left = (source_width - width * factor + int(is_x_reversed)) // 2
    top = (source_height - height * factor + int(is_y_reversed)) // 2

    rows_per_strip = max(1, STRIP_PIXELS // (width * factor**2))
    downscaled = None
    for start_row in range(0, height, rows_per_strip):
        end_row = min(start_row + rows_per_strip, height)
        box = left, top + start_row * factor, left + width * factor, top + end_row * factor
        strip = convert(crop(box)).reduce(factor)
        if downscaled is None:
            downscaled = Image.new(strip.mode, (width, height))
        downscaled.paste(strip, (0, start_row))
    assert downscaled is not None
    return downscaled
