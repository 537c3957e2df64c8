"""Atomic file writes."""

import os
import secrets
import zlib
from contextlib import suppress
from pathlib import Path

from dynalens.backend.errors import DynalensError


def write_atomically(path: Path, content: str | bytes, *, force: bool) -> None:
    """Write `content` to a temporary file, and rename it to `path`.

    Unless `force`, raises `DynalensError` if `path` exists, even if it was created after the caller's check.
    """
    data = content.encode(errors="replace") if isinstance(content, str) else content
    try:
        if force and path.exists() and not path.is_file():
            path.write_bytes(data)  # a pipe or a device must not be replaced
            return
        target_path = path.resolve()
        temporary_path = target_path.with_name(_get_temporary_name(target_path, secrets.token_hex(4)))
        try:
            with temporary_path.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if not force:
                target_path.open("x").close()  # exclusive creation reserves the name atomically
            temporary_path.replace(target_path)
        finally:
            temporary_path.unlink(missing_ok=True)
        remove_temporary_files(target_path)
    except FileExistsError:
        raise make_file_exists_error(path) from None
    except OSError as error:
        raise DynalensError(f"{path} cannot be written: {error.strerror}.") from None


def remove_temporary_files(path: Path) -> None:
    """Delete the temporary files of processes that were killed while writing `path`."""
    target_path = path.resolve()
    for temporary_path in target_path.parent.glob(_get_temporary_name(target_path, "*")):
        with suppress(OSError):  # in a shared directory, it may belong to another user
            temporary_path.unlink()


def _get_temporary_name(target_path: Path, token: str) -> str:
    # A checksum, since `target_path.name` may already have the maximum length.
    return f"dynalens-{zlib.crc32(os.fsencode(target_path.name)):08x}-{token}.partial"


def make_file_exists_error(path: Path) -> DynalensError:
    return DynalensError(f"{path} already exists; add --force to replace it.")
