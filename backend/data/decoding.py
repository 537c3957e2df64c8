"""Decodes an image file to upright sRGB, within size and memory limits. Every interface uses this decoder."""

import io
import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError
from pillow_heif import HeifImageFile, get_file_mimetype, open_heif

from dynalens.backend.data.bit_depth import decode_unscaled_color, has_unscaled_color, make_8bit_converter
from dynalens.backend.data.cicp import validate_cicp
from dynalens.backend.data.color_conversion import convert_to_srgb
from dynalens.backend.data.downscaling import MIN_DECODED_SIZE, downscale_image
from dynalens.backend.data.image_headers import ImageHeader, read_header
from dynalens.backend.data.orientation import UPRIGHT, apply_orientation, read_orientation
from dynalens.backend.errors import DynalensError
from dynalens.backend.isolation import call_in_subprocess

MAX_FILE_MEGABYTES = 100
MAX_MEGAPIXELS = 250
MAX_WEBP_MEGAPIXELS = 110  # the WebP decoder allocates three copies of the image
MAX_IMAGE_SIZE = 250_000  # of the width and the height: each row has a memory overhead, whatever its width
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "GIF", "BMP", "TIFF")

type ImageLike = Image.Image | str | PathLike[str]

_PILLOW_FORMATS = tuple(image_format for image_format in FORMATS if image_format != "HEIF")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*")  # most cameras' raw files have these too
_DEFAULT_NAME = "The photo"
_LARGE_IMAGE_PIXELS = 4 * 10**6
_HUGE_IMAGE_PIXELS = 26 * 10**6
_LARGE_IMAGE_SEMAPHORE = threading.Semaphore(3)
_HUGE_IMAGE_SEMAPHORE = threading.Semaphore(1)


def open_photo(source: str | PathLike[str] | bytes, *, name: str | None = None) -> Image.Image:
    """Decode a JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP or TIFF file.

    Args:
        source: The file's path or its bytes. The format is detected from the content.
        name: The file's name in error messages. Defaults to the last component of the path.

    Returns:
        An upright 8-bit sRGB image without metadata, with any transparency composited over white.
        A large image is downscaled, and a very long panorama is center-cropped.

    Raises:
        DynalensError: The file is unreadable, empty, corrupt, in an unsupported format, or over a size limit.
    """
    name = name or (_DEFAULT_NAME if isinstance(source, bytes) else Path(source).name)
    data = source if isinstance(source, bytes) else read_file(Path(source))
    if not data:
        raise DynalensError(f"{name} is empty.")
    check_file_size(len(data), name)
    with _translate_decode_errors(name):
        try:
            return _decode_image(data, name)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            # `Image.MAX_IMAGE_PIXELS` is process-wide, and belongs to the host program.
            with _HUGE_IMAGE_SEMAPHORE:
                return call_in_subprocess(partial(_decode_with_raised_limit, data, name), f"decodes {name}")


def to_srgb_image(image: ImageLike) -> Image.Image:
    """`open_photo` for a path. A Pillow image gets the same corrections, but is not downscaled."""
    if not isinstance(image, Image.Image):
        return open_photo(image)
    with _translate_decode_errors(_DEFAULT_NAME):
        image.load()
        header = read_header(image)
        if header.cicp:
            validate_cicp(header.cicp, _DEFAULT_NAME)
        image_8bit = make_8bit_converter(image, header)(image.copy())
        orientation = read_orientation(image)
        srgb_image = convert_to_srgb(image_8bit, image.info.get("icc_profile"), header.cicp)
        return apply_orientation(srgb_image, orientation)


def read_file(path: Path) -> bytes:
    """Reads at most one byte past the size limit, which is enough for `check_file_size` to reject it."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_MEGABYTES * 2**20 + 1)
    except OSError as error:
        raise DynalensError(f"{path} cannot be read: {error.strerror}.") from None


def check_file_size(byte_count: int, name: str) -> None:
    if byte_count > MAX_FILE_MEGABYTES * 2**20:
        raise DynalensError(f"{name} is larger than {MAX_FILE_MEGABYTES} MB, the limit.")


def _decode_image(data: bytes, name: str) -> Image.Image:
    image = _open_image(data, name)
    _check_dimensions(image, name)
    header = read_header(image, data)
    if header.cicp:
        validate_cicp(header.cicp, name)
    full_size = image.size
    image.draft(None, (MIN_DECODED_SIZE, MIN_DECODED_SIZE))
    # A progressive JPEG is buffered at `full_size`, whatever size `draft` selects.
    buffer_size = full_size if image.info.get("progressive") else image.size
    with _get_decode_semaphore(math.prod(buffer_size)), closing(image):
        if image.format == "HEIF" and image.mode == "RGB" and image.size == full_size:
            return convert_to_srgb(_load_downscaled_heif(data), image.info.get("icc_profile"), header.cicp)
        return _load_and_correct(image, header, data, name)


def _decode_with_raised_limit(data: bytes, name: str) -> Image.Image:
    """Call only in a subprocess: it changes Pillow's process-wide pixel limit."""
    Image.MAX_IMAGE_PIXELS = 2 * MAX_MEGAPIXELS * 10**6  # the AVIF decoder's limit is half of this
    with _translate_decode_errors(name):
        return _decode_image(data, name)


def _open_image(data: bytes, name: str) -> Image.Image:
    """Identify the format and parse the header. No pixels are decoded."""
    # An AVIF file may have the generic HEIF major brand "mif1" or "msf1", with "avif" as a compatible brand.
    brands = data[8 : int.from_bytes(data[:4])] if data[4:8] == b"ftyp" else b""
    if brands and get_file_mimetype(data[:12]) and b"avif" not in brands and b"avis" not in brands:
        return HeifImageFile(io.BytesIO(data))  # registering this plugin would change the host's `Image.open`
    try:
        return Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        if data.startswith(_TIFF_SIGNATURES):
            raise DynalensError(
                f"{name} is damaged or cut off, or is a kind of TIFF that Dynalens does not read, "
                "such as raw or 32-bit colour."
            ) from None
        if _has_supported_signature(data):
            raise  # `_translate_decode_errors` reports it as corrupt
        raise DynalensError(
            f"{name} is not an image that Dynalens reads (JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP, TIFF)."
        ) from None


def _has_supported_signature(data: bytes) -> bool:
    signature_checks = (Image.OPEN[image_format][1] for image_format in _PILLOW_FORMATS)
    return any(check_signature(data[:16]) for check_signature in signature_checks if check_signature)


def _check_dimensions(image: Image.Image, name: str) -> None:
    pixel_count = math.prod(image.size)
    if pixel_count > MAX_MEGAPIXELS * 10**6:
        raise DynalensError(f"{name} has more than {MAX_MEGAPIXELS} megapixels, the limit.")
    if image.format == "WEBP" and pixel_count > MAX_WEBP_MEGAPIXELS * 10**6:
        raise DynalensError(f"{name} has more than {MAX_WEBP_MEGAPIXELS} megapixels, the limit for WebP.")
    if max(image.size) > MAX_IMAGE_SIZE:
        raise DynalensError(f"{name} has a side of more than {MAX_IMAGE_SIZE:,} pixels, the limit.")
    if image.format == "AVIF" and 2 * pixel_count > (Image.MAX_IMAGE_PIXELS or math.inf):
        raise Image.DecompressionBombError  # Pillow's AVIF decoder would report this limit as corruption


def _get_decode_semaphore(pixel_count: int) -> AbstractContextManager[object]:
    """Bounds the total memory of concurrent decodes. Small images never wait for large ones."""
    if pixel_count > _HUGE_IMAGE_PIXELS:
        return _HUGE_IMAGE_SEMAPHORE
    if pixel_count > _LARGE_IMAGE_PIXELS:
        return _LARGE_IMAGE_SEMAPHORE
    return nullcontext()


def _load_downscaled_heif(data: bytes) -> Image.Image:
    """Reads libheif's buffer directly; `Image.load` would allocate a second, larger copy."""
    pixels = np.asarray(open_heif(data))
    height, width = pixels.shape[:2]
    return downscale_image(
        (width, height), lambda box: Image.fromarray(pixels[box[1] : box[3], box[0] : box[2]])
    )


def _load_and_correct(image: Image.Image, header: ImageHeader, data: bytes, name: str) -> Image.Image:
    """Load the pixels, then apply the crop box, downscaling, color conversion and orientation."""
    # `load` applies a TIFF's orientation, and then clears the tag.
    applied_orientation = read_orientation(image) if image.format == "TIFF" else UPRIGHT
    image.load()
    if has_unscaled_color(image, header):
        image = decode_unscaled_color(data, name, image, header, applied_orientation)
    orientation = read_orientation(image)
    left, top, right, bottom = header.crop_box or (0, 0, *image.size)
    downscaled = downscale_image(
        (right - left, bottom - top),
        lambda box: image.crop((left + box[0], top + box[1], left + box[2], top + box[3])),
        make_8bit_converter(image, header),
        orientation,
    )
    srgb_image = convert_to_srgb(downscaled, image.info.get("icc_profile"), header.cicp)
    return apply_orientation(srgb_image, orientation)


@contextmanager
def _translate_decode_errors(name: str) -> Iterator[None]:
    try:
        yield
    except DynalensError:
        raise
    except Image.DecompressionBombError:
        raise DynalensError(f"{name} has more than {MAX_MEGAPIXELS} megapixels, the limit.") from None
    except MemoryError:
        raise DynalensError(f"There is not enough memory to decode {name}.") from None
    except Exception as error:  # Pillow's plugins raise arbitrary exception types for corrupt files
        raise DynalensError(f"{name} is damaged or cut off, and cannot be decoded.") from error
