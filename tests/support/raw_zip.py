"""Creates zip archives with member names in any encoding, which `zipfile` cannot write."""

import io
import zipfile


def create_raw_zip(contents_by_name, extra_field=b""):
    """The names are bytes, and are written unchanged, without the UTF-8 flag."""
    placeholders = {
        name: bytes([ord("A") + index]) * len(name) for index, name in enumerate(contents_by_name)
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents_by_name.items():
            info = zipfile.ZipInfo(placeholders[name].decode())
            info.extra = extra_field
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    data = buffer.getvalue()
    for name, placeholder in placeholders.items():
        data = data.replace(placeholder, name)
    return data
