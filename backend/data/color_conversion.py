"""Converts an 8-bit image to opaque sRGB, using its ICC profile or CICP code points."""

import io
from contextlib import suppress

from PIL import Image, ImageCms

from dynalens.backend.data.cicp import Cicp, convert_cicp_to_srgb


def convert_to_srgb(image: Image.Image, icc_profile: bytes | None, cicp: Cicp | None) -> Image.Image:
    """Convert `image` to sRGB without metadata, and composite its alpha channel, if any, over white.

    `cicp` overrides `icc_profile`. An opaque sRGB `image` is not copied; its `info` is cleared.
    """
    if not image.mode.endswith("A"):
        return _convert_color_space(image, icc_profile, cicp)
    foreground = _convert_color_space(image.convert(image.mode.removesuffix("A")), icc_profile, cicp)
    return Image.composite(foreground, Image.new("RGB", image.size, "white"), image.getchannel("A"))


def _convert_color_space(image: Image.Image, icc_profile: bytes | None, cicp: Cicp | None) -> Image.Image:
    converted = None
    if cicp:
        if not cicp.is_srgb:
            converted = convert_cicp_to_srgb(image, cicp)
    elif icc_profile:
        # Editors can leave a profile that does not match the image's mode; browsers ignore those too.
        with suppress(ImageCms.PyCMSError):
            srgb_profile = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(icc_profile), srgb_profile, outputMode="RGB"
            )
    if converted is None:
        converted = image if image.mode == "RGB" else image.convert("RGB")
    converted.info = {}  # exports must contain no metadata, and a second conversion must be a no-op
    return converted
