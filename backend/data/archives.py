"""Lists the members of an in-memory zip archive. A member is extracted only when it is read."""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import chardet

from dynalens.backend.data.decoding import check_file_size
from dynalens.backend.errors import DynalensError

_CENTRAL_DIRECTORY_SIGNATURE = b"PK\1\2"
_CENTRAL_DIRECTORY_SEARCH_BYTES = 2**24  # the central directory is within this distance of the archive's end
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800
_NAME_ENCODINGS = (  # UTF-8, and Windows' OEM code pages or their supersets
    *("utf-8", "cp850", "cp852", "cp857", "cp866", "cp737", "cp862"),
    *("gb18030", "big5hkscs", "cp932", "cp949"),
)
_FALLBACK_ENCODING = "cp850"


class ArchiveMember(NamedTuple):
    path: str  # normalized, with forward slashes
    read: Callable[[], bytes]
    nbytes: int  # uncompressed, as the archive declares it


def is_zip_archive(name: str, data: bytes) -> bool:
    """Checks the suffix too, since a spreadsheet also has the zip signature and must not be extracted."""
    return posixpath.splitext(name)[1].casefold() in (".zip", "") and data.startswith(b"PK")


def estimate_entry_count(data: bytes) -> int:
    """Count the entry signatures without parsing them; `ZipFile` takes many seconds for a million entries."""
    return data.count(_CENTRAL_DIRECTORY_SIGNATURE, -_CENTRAL_DIRECTORY_SEARCH_BYTES)


def list_archive_members(name: str, data: bytes) -> list[ArchiveMember]:
    """The files of the archive `data`, without its directory entries. `name` is for error messages."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise DynalensError(f"{name} is damaged or cut off, and cannot be unpacked.") from None
    # Some Windows tools separate with backslashes. In an archive that has slashes, a backslash is
    # part of a name, or the second byte of a Shift JIS character.
    separator = "/" if any("/" in path for path in archive.namelist()) else "\\"
    members = []
    for decoded_name, info in zip(_decode_member_names(archive.infolist()), archive.infolist(), strict=True):
        path = decoded_name.replace(separator, "/")
        if not path.endswith("/"):
            path = posixpath.normpath(path).lstrip("/")
            members.append(ArchiveMember(path, partial(_extract_member, archive, info, path), info.file_size))
    return members


def _decode_member_names(infos: Sequence[zipfile.ZipInfo]) -> list[str]:
    """Finder writes UTF-8 without setting `_UTF8_FLAG`, and Explorer writes the system's code page."""
    raw_names = {
        index: info.filename.encode("cp437")
        for index, info in enumerate(infos)
        if not info.flag_bits & _UTF8_FLAG and info.filename == info.orig_filename  # not declared Unicode
    }
    # Each non-ASCII word once: repeats, numbers and extensions would outweigh short class names.
    words = dict.fromkeys(re.findall(rb"[\x40-\xff]+", b"/".join(raw_names.values())))
    sample = b"\n".join(word for word in words if not word.isascii())
    detection = chardet.detect(
        sample, include_encodings=_NAME_ENCODINGS, no_match_encoding=_FALLBACK_ENCODING
    )
    encoding = detection["encoding"] or _FALLBACK_ENCODING
    return [
        raw_names[index].decode(encoding, "replace") if index in raw_names else info.filename
        for index, info in enumerate(infos)
    ]


def _extract_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo, path: str) -> bytes:
    check_file_size(info.file_size, path)
    if info.flag_bits & _ENCRYPTED_FLAG:
        raise DynalensError(f"{path} is locked by the zip's password.")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise DynalensError(
            f"{path} has an unsupported compression method ({info.compress_type}); "
            "make the zip again with Deflate."
        )
    try:
        with archive.open(info) as file:
            return file.read(info.file_size + 1)  # bounded, in case `file_size` is wrong
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError, NotImplementedError):
        raise DynalensError(f"{path} is damaged in the zip, and cannot be unpacked.") from None
