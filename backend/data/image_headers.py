"""The header fields that Pillow's plugins drop: color code points, the crop box and the bit depth."""

import io
from typing import NamedTuple

from PIL import ExifTags, Image, PngImagePlugin
from pillow_heif import open_heif

from dynalens.backend.data.cicp import Cicp

type Box = tuple[int, int, int, int]

_PNG_SIGNATURE_LENGTH = 8


class ImageHeader(NamedTuple):
    cicp: Cicp | None = None  # None if an ICC profile takes precedence
    crop_box: Box | None = None  # in encoded coordinates, before any rotation
    bit_depth: int | None = None  # of an encoded sample, in PNG and TIFF
    significant_bits: int | None = None  # if the file declares fewer than `bit_depth`


def read_header(image: Image.Image, data: bytes | None = None) -> ImageHeader:
    """`data` is the file's content. Without it, only the fields that `image` retains are read."""
    if tags := getattr(image, "tag_v2", None):
        bit_depth = tags.get(ExifTags.Base.BitsPerSample, [1])[0]
        bits_by_max_value = {2**bits - 1: bits for bits in range(8, bit_depth)}
        max_sample_value = next(iter(tags.get(ExifTags.Base.MaxSampleValue, ())), 0)
        significant_bits = bits_by_max_value.get(max_sample_value)
        return ImageHeader(bit_depth=bit_depth, significant_bits=significant_bits)
    if data and image.format == "PNG":
        return _read_png_header(data)
    if data and image.format == "AVIF":
        return _read_avif_header(data)
    nclx = image.info.get("nclx_profile")
    if nclx and not image.info.get("icc_profile"):
        return ImageHeader(Cicp(nclx["color_primaries"], nclx["transfer_characteristics"]))
    return ImageHeader()


def _read_png_header(data: bytes) -> ImageHeader:
    chunks: dict[bytes, bytes] = {}
    file = io.BytesIO(data)
    file.seek(_PNG_SIGNATURE_LENGTH)
    stream = PngImagePlugin.ChunkStream(file)
    while (chunk := stream.read())[0] != b"IDAT":
        chunk_type, _, length = chunk
        chunks[chunk_type] = file.read(length)
        stream.crc_skip(chunk_type, chunks[chunk_type])
    code_points = chunks.get(b"cICP", b"")
    cicp = None
    if len(code_points) == 4:  # in PNG, cICP takes precedence over iCCP
        cicp = Cicp(code_points[0], code_points[1], bool(code_points[3]))
    bit_depth = chunks[b"IHDR"][8]
    significant_bits = next(iter(chunks.get(b"sBIT", b"")), 0)
    return ImageHeader(
        cicp,
        bit_depth=bit_depth,
        significant_bits=significant_bits if 0 < significant_bits < bit_depth else None,
    )


def _read_avif_header(data: bytes) -> ImageHeader:
    from imagecodecs import avif_info

    info = avif_info(data, index=0)
    cicp = None if info["iccprofile"] else Cicp(int(info["primaries"]), int(info["transfer"]))
    if b"clap" not in data:
        return ImageHeader(cicp)
    # libheif parses the container without an AV1 decoder. pillow_heif has no public accessor for this.
    container = open_heif(data)
    for box_type, *values in container[container.primary_index]._c_image.transformations:
        if box_type == "clap":
            left, top, right_margin, bottom_margin, *_ = values
            height, width = info["shape"][:2]
            return ImageHeader(cicp, (left, top, width - right_margin, height - bottom_margin))
    return ImageHeader(cicp)
