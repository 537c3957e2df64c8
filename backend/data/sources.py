"""Lists the image files of a directory or an upload. A file is read and decoded only when it is opened."""

import mimetypes
import os
import posixpath
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from dynalens.backend.data.archives import estimate_entry_count, is_zip_archive, list_archive_members
from dynalens.backend.data.class_names import is_content_name, is_content_path
from dynalens.backend.data.decoding import open_photo, read_file
from dynalens.backend.errors import DynalensError

MAX_UPLOADED_IMAGES = 500
MAX_FILES_PER_IMAGE = 4  # the limit on files of any type, as a multiple of the limit on images
MAX_UPLOADED_GIGABYTES = 2  # uncompressed


class ImageFile(NamedTuple):
    name: str  # its path in the directory or archive, with forward slashes
    read: Callable[[], bytes]

    def open(self) -> Image.Image:
        return open_photo(self.read(), name=self.name)


type ImageFiles = Sequence[ImageFile]


def list_image_files(directory: Path) -> ImageFiles:
    """Every file below `directory`, except hidden and system files."""
    if not directory.is_dir():
        raise DynalensError(f"{directory} is not a folder.")
    names = sorted(_list_relative_paths(directory, "", frozenset()))
    if not names:
        raise DynalensError(f"{directory} holds no photos.")
    return _sort_with_unique_names(
        ImageFile(name, partial(_read_relative_file, directory, name)) for name in names
    )


def _read_relative_file(directory: Path, name: str) -> bytes:
    return read_file(directory / name)


def _list_relative_paths(directory: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[str]:
    """Follows symlinks, which class directories often are, unless they lead to one of `ancestors`."""
    resolved_path = directory.resolve()
    if resolved_path in ancestors:
        return
    try:
        with os.scandir(directory) as entries:  # unlike Path.iterdir, needs no stat call per file
            children = [entry for entry in entries if is_content_name(entry.name)]
    except OSError as error:
        raise DynalensError(f"{directory} cannot be read: {error.strerror}.") from None
    for child in children:
        if child.is_symlink() and not Path(child).exists():  # listed, so that reading it reports the error
            yield prefix + child.name
        elif child.is_dir():
            yield from _list_relative_paths(
                Path(child), f"{prefix}{child.name}/", ancestors | {resolved_path}
            )
        elif child.is_file():
            yield prefix + child.name


def list_uploaded_files(
    uploads: Iterable[tuple[str, bytes]], max_image_count: int = MAX_UPLOADED_IMAGES, command: str = "analyse"
) -> ImageFiles:
    """List `uploads`, with each zip archive replaced by its members. Limits are checked before extraction.

    Args:
        uploads: Pairs of a file name and its content.
        max_image_count: The limit on files with an image suffix.
        command: The CLI command that error messages recommend for more than `max_image_count` images.
    """
    max_file_count = MAX_FILES_PER_IMAGE * max_image_count
    max_entry_count = 2 * max_file_count  # Finder adds a hidden zip entry for each file
    hint = f"The command “dynalens {command}” takes any number."
    files: list[ImageFile] = []
    total_bytes = entry_count = 0
    for name, data in uploads:
        if not is_content_path(name):
            continue
        if not is_zip_archive(name, data):
            files.append(_make_in_memory_file(name, data))
            total_bytes += len(data)
            continue
        entry_count += estimate_entry_count(data)
        if entry_count > max_entry_count:
            raise DynalensError(
                f"That is more than {max_entry_count:,} zip entries, and the limit is "
                f"{max_image_count:,} photos among {max_file_count:,} files. {hint}"
            )
        for member in list_archive_members(name, data):
            if is_content_path(member.path):
                files.append(ImageFile(member.path, member.read))
                total_bytes += member.nbytes

    image_count = sum(has_image_suffix(file.name) for file in files)
    if image_count > max_image_count:
        raise DynalensError(f"That is {image_count:,} photos, and the limit is {max_image_count:,}. {hint}")
    if len(files) > max_file_count:
        raise DynalensError(f"That is {len(files):,} files, and the limit is {max_file_count:,}.")
    if total_bytes > MAX_UPLOADED_GIGABYTES * 2**30:
        raise DynalensError(f"That unpacks to more than {MAX_UPLOADED_GIGABYTES} GB, the limit.")
    if not files:
        raise DynalensError("That upload holds no photos.")
    return _sort_with_unique_names(files)


def _make_in_memory_file(name: str, data: bytes) -> ImageFile:
    return ImageFile(name, lambda: data)


def require_readable_image(files: Sequence[ImageFile]) -> None:
    """Raise `DynalensError` unless at least one of `files` decodes."""
    first_error = None
    for file in sorted(files, key=lambda file: not has_image_suffix(file.name)):
        try:
            file.open()
        except DynalensError as error:
            first_error = first_error or error
        else:
            return
    raise DynalensError(f"No file could be read as a photo. {first_error}")


def has_image_suffix(path: str) -> bool:
    """True for an unknown or missing suffix too, since files are decoded by content."""
    return _is_image_suffix(posixpath.splitext(path)[1])


@lru_cache
def _is_image_suffix(suffix: str) -> bool:
    mime_type, _ = mimetypes.guess_type(f"file{suffix}")
    return not mime_type or mime_type.startswith("image/")


def _sort_with_unique_names(files: Iterable[ImageFile]) -> ImageFiles:
    """Normalizes names to NFC, since macOS writes NFD, and numbers duplicates as in `a (2).jpg`."""
    files_by_name: dict[str, ImageFile] = {}
    duplicate_counts: Counter[str] = Counter()
    for file in files:
        unique_name = name = unicodedata.normalize("NFC", file.name)
        while unique_name in files_by_name:
            duplicate_counts[name] += 1
            stem, suffix = posixpath.splitext(name)
            unique_name = f"{stem} ({duplicate_counts[name] + 1}){suffix}"
        files_by_name[unique_name] = file._replace(name=unique_name)
    return [files_by_name[name] for name in sorted(files_by_name)]
