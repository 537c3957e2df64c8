import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dynalens.backend import DynalensError
from dynalens.backend.data.sources import list_uploaded_files
from tests.support.zip_files import create_zip


def test_upload_limits():
    image_files = [(f"{index}.jpg", b"") for index in range(501)]
    assert len(list_uploaded_files([*image_files[:500], ("notes.txt", b"")])) == 501
    # Overwrite the entry's size fields: 77 bytes become 3.75 GiB.
    oversized_zip = create_zip([("a.jpg", b"x" * 77)], zipfile.ZIP_STORED).replace(b"M\0\0\0", b"\0\0\0\xf0")
    uploads_by_message = {
        "501 photos, and the limit is 500": [("a.zip", create_zip(image_files))],
        "limit is 2,000": [(f"{index}.txt", b"") for index in range(2001)],
        "more than 2 GB": [("a.zip", oversized_zip)],
        "a.zip is damaged or cut off": [("a.zip", create_zip(image_files)[:999])],
        "holds no photos": [(".DS_Store", b"")],
    }
    for message, upload in uploads_by_message.items():
        with pytest.raises(DynalensError, match=message):
            list_uploaded_files(upload)


@given(st.integers(0, 400), st.integers(0, 255))
def test_corrupt_zip_decodes_or_raises_dynalens_error(offset, byte):
    png = io.BytesIO()
    Image.new("RGB", (4, 4)).save(png, "PNG")
    data = bytearray(create_zip([("a/b.png", png.getvalue())]))
    data[offset % len(data)] = byte
    try:
        sizes_or_message = [file.open().size for file in list_uploaded_files([("a.zip", bytes(data))])]
    except DynalensError as error:
        sizes_or_message = str(error)
    assert sizes_or_message == [(4, 4)] or sizes_or_message.endswith(".")
