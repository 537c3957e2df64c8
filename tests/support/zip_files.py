"""Builds ZIP archives in memory."""

import io
import zipfile


def create_zip(files, compression=zipfile.ZIP_DEFLATED):
    """Return the bytes of an archive of `files`, which are (name, bytes) pairs."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in files:
            archive.writestr(name, data)
    return buffer.getvalue()
