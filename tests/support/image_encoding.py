"""Encodes images in memory, as inputs for the decoder's tests."""

import io
import struct
import zlib

import numpy as np
from PIL import ExifTags, Image
from pillow_heif import from_bytes, from_pillow

from dynalens.backend.data.decoding import FORMATS

HIGH_QUALITY_OPTIONS = {image_format: {"quality": 95} for image_format in FORMATS} | {
    "TIFF": {},
    "HEIF": {"quality": 95, "enc_params": {"preset": "ultrafast"}},
    "AVIF": {"quality": 95, "speed": 10},
}
# By EXIF orientation: the transform from the upright pixels to the encoded ones.
INVERSE_ORIENTATIONS = {
    1: np.asarray,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_HEADER_LENGTH = 33  # the signature and the IHDR chunk


def encode_image(image, image_format, **options):
    buffer = io.BytesIO()
    if image_format == "HEIF":  # without registering the Pillow plugin, which `open_photo` must not need
        container = from_pillow(image)
        for frame in options.pop("append_images", ()):
            container.add_from_pillow(frame)
        container.save(buffer, **options)
    else:
        image.save(buffer, image_format, **options)
    return buffer.getvalue()


def encode_high_quality(image, image_format, **options):
    return encode_image(image, image_format, **HIGH_QUALITY_OPTIONS[image_format], **options)


def encode_heic(samples, mode, **options):
    container = from_bytes(mode, samples.shape[1::-1], samples.tobytes())
    buffer = io.BytesIO()
    container.save(buffer, quality=-1, enc_params={"preset": "ultrafast"}, **options)
    return buffer.getvalue()


def make_orientation_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def encode_with_orientation(upright_image, orientation, image_format):
    image = Image.fromarray(INVERSE_ORIENTATIONS[orientation](np.asarray(upright_image)))
    return encode_high_quality(image, image_format, exif=make_orientation_exif(orientation).tobytes())


def make_png_chunk(chunk_type, body=b""):
    return (
        struct.pack(">I4s", len(body), chunk_type) + body + struct.pack(">I", zlib.crc32(chunk_type + body))
    )


def insert_png_chunk(data, chunk_type, body):
    return data[:PNG_HEADER_LENGTH] + make_png_chunk(chunk_type, body) + data[PNG_HEADER_LENGTH:]


def compute_mean_error(actual, expected):
    return np.abs(np.asarray(actual, float) - np.asarray(expected, float)).mean()
