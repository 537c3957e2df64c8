"""Conversion to 8 bits per sample, with white level inference for images of a higher bit depth."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from dynalens.backend.array_types import UInt8Array
from dynalens.backend.data.downscaling import STRIP_PIXELS
from dynalens.backend.data.image_headers import ImageHeader
from dynalens.backend.data.orientation import apply_orientation
from dynalens.backend.errors import DynalensError

# Scientific and medical cameras store these depths unscaled in 16-bit samples.
SENSOR_BIT_DEPTHS = (8, 10, 12, 14)
MAX_SENSOR_COLOR_MEGAPIXELS = 60  # unscaled color in 16-bit samples is decoded at full depth

_FLOAT_OVERSHOOT = 1.5  # resampling and sharpening leave values above the white level
_MAX_UINT16 = 2**16 - 1
_TIFF_SIGNED_FORMAT = (2,)  # a value of SampleFormat
_TIFF_SEPARATE_PLANES = 2  # a value of PlanarConfiguration


def make_8bit_converter(image: Image.Image, header: ImageHeader) -> Callable[[Image.Image], Image.Image]:
    """A function that converts any region of `image` to mode L, LA, RGB, RGBA or CMYK."""
    if image.mode.startswith(("I", "F")):  # `Image.convert` would clip these modes
        white_level = _get_grayscale_white_level(image, header)
        transparent_value = image.info.get("transparency")

        def scale_region(region: Image.Image) -> Image.Image:
            samples = _get_samples(region, image)
            gray = _scale_to_uint8(samples, white_level)
            if transparent_value is not None:
                gray = np.where(samples == transparent_value, np.uint8(255), gray)
            return Image.fromarray(gray)

        return scale_region
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if image.has_transparency_data and mode != "CMYK":
        mode += "A"
    return lambda region: region if region.mode == mode else region.convert(mode)


def has_unscaled_color(image: Image.Image, header: ImageHeader) -> bool:
    """Whether 16-bit color samples fit a sensor's bit depth. Pillow has loaded only their high bytes."""
    if header.bit_depth != 16 or image.mode not in ("RGB", "RGBA") or _declares_full_range(image, header):
        return False
    return bool(np.max(image.getextrema()[:3]) < 2 ** (max(SENSOR_BIT_DEPTHS) - 8))


def decode_unscaled_color(
    data: bytes, name: str, image: Image.Image, header: ImageHeader, applied_orientation: int
) -> Image.Image:
    """Decode `data` again at 16 bits, and scale its white level to 255.

    The result replaces the loaded `image`, so it gets the `applied_orientation` that loading applied to that.
    """
    from imagecodecs import png_decode, tiff_decode

    if math.prod(image.size) > MAX_SENSOR_COLOR_MEGAPIXELS * 10**6:
        raise DynalensError(
            f"{name} has more than {MAX_SENSOR_COLOR_MEGAPIXELS} megapixels, the limit for 16-bit color "
            f"that uses at most {max(SENSOR_BIT_DEPTHS)} bits."
        )
    samples = png_decode(data) if image.format == "PNG" else tiff_decode(data, index=0)
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.PlanarConfiguration) == _TIFF_SEPARATE_PLANES:
        samples = np.moveaxis(samples, 0, -1)
    color_count = 1 if samples.shape[-1] == 2 else 3
    channel_count = color_count + 1 if image.has_transparency_data else color_count
    white_level = _infer_white_level(samples[..., :color_count], _MAX_UINT16, header.significant_bits)
    channels = []
    for index in range(channel_count):
        # Alpha is unscaled in some files, and uses all 16 bits in others.
        is_full_range = samples[..., index].max() > white_level
        lookup_table = _scale_to_uint8(np.arange(2**16), _MAX_UINT16 if is_full_range else white_level)
        channels.append(lookup_table[samples[..., index]])
    scaled = Image.fromarray(np.dstack(channels))
    if image.format == "PNG":
        scaled.info["exif"] = image.getexif().tobytes()
    return apply_orientation(scaled, applied_orientation)


def _get_samples(region: Image.Image, image: Image.Image) -> NDArray[Any]:
    """Pillow loads a TIFF's unsigned 32-bit samples as signed."""
    tags = getattr(image, "tag_v2", {})
    if image.mode == "I" and tags and tags.get(ExifTags.Base.SampleFormat) != _TIFF_SIGNED_FORMAT:
        return np.asarray(region).view(np.uint32)
    return np.asarray(region)


def _declares_full_range(image: Image.Image, header: ImageHeader) -> bool:
    """A color space defines white as the largest sample value, and libheif scales samples to 16 bits."""
    return bool(
        image.format == "HEIF" or header.cicp or image.info.get("icc_profile") or "srgb" in image.info
    )


def _get_grayscale_white_level(image: Image.Image, header: ImageHeader) -> int:
    """The sample value of white in a grayscale image of more than 8 bits."""
    if image.mode.startswith("I;16"):
        full_scale = 2 ** (header.bit_depth or 16) - 1
        if full_scale < _MAX_UINT16 or _declares_full_range(image, header):
            return full_scale
    else:
        is_unsigned = _get_samples(image.crop((0, 0, 1, 1)), image).dtype == np.uint32
        full_scale = 2**32 - 1 if is_unsigned else 2**31 - 1
    rows_per_strip = max(1, STRIP_PIXELS // image.width)
    strips = (
        _get_samples(image.crop((0, top, image.width, min(top + rows_per_strip, image.height))), image)
        for top in range(0, image.height, rows_per_strip)
    )
    transparent_value = image.info.get("transparency")
    if transparent_value is not None:
        strips = (strip[strip != transparent_value] for strip in strips)
    return _infer_white_level(strips, full_scale, header.significant_bits)


def _infer_white_level(strips: Iterable[NDArray[Any]], full_scale: int, significant_bits: int | None) -> int:
    """The lowest standard white level that covers every sample of `strips`, or else `full_scale`."""
    maximum = 0.0
    common_divisor = 0
    is_float = False
    for strip in strips:
        is_float = strip.dtype.kind == "f"
        maximum = max(maximum, float(np.nan_to_num(strip, posinf=0).max(initial=0)))
        if not is_float and common_divisor != 1:
            common_divisor = math.gcd(common_divisor, int(np.gcd.reduce(strip, axis=None)))
    if is_float:
        bit_depths = [1, *SENSOR_BIT_DEPTHS]
        maximum /= _FLOAT_OVERSHOOT
    elif significant_bits:
        bit_depths = [significant_bits]
    elif common_divisor % 256 == 0 or common_divisor % 257 == 0:
        bit_depths = []  # 8 bits scaled up to 16, so a dark image must not be brightened
    else:
        bit_depths = [1, *SENSOR_BIT_DEPTHS]
    white_levels = (2**bit_depth - 1 for bit_depth in (*bit_depths, 16))
    return next((level for level in white_levels if maximum <= level), full_scale)


def _scale_to_uint8(samples: NDArray[Any], white_level: int) -> UInt8Array:
    return (np.nan_to_num(samples).clip(0, white_level) * (255 / white_level)).round().astype(np.uint8)
