"""Reads and applies the EXIF orientation."""

from contextlib import suppress

from PIL import ExifTags, Image

UPRIGHT = 1

_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_orientation(image: Image.Image) -> int:
    """After `image.load()`, the orientation still to apply: Pillow applies a TIFF's, and libheif a HEIC's."""
    with suppress(Exception):  # as in image viewers, corrupt EXIF data is ignored
        return int(image.getexif().get(ExifTags.Base.Orientation, UPRIGHT))
    return UPRIGHT


def apply_orientation(image: Image.Image, orientation: int) -> Image.Image:
    if orientation in _TRANSPOSE_BY_ORIENTATION:
        return image.transpose(_TRANSPOSE_BY_ORIENTATION[orientation])
    return image
