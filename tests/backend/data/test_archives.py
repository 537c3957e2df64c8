"""Zip archives: member name encodings, size limits and corruption."""

import struct
import unicodedata
import zipfile
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dynalens.backend import DynalensError
from dynalens.backend.data.sources import list_uploaded_files
from tests.support.raw_zip import create_raw_zip


def read_archive(data, name="a.zip"):
    return {file.name: file.read() for file in list_uploaded_files([(name, data)])}


@pytest.mark.parametrize(
    "raw_name",
    [
        unicodedata.normalize("NFD", "cães/smørrebrød é.jpg").encode(),
        "cães/smørrebrød é.jpg".encode("cp850"),
        "cães\\smørrebrød é.jpg".encode("cp850"),
        "./cães/smørrebrød é.jpg".encode(),
    ],
)
@pytest.mark.parametrize("archive_name", ["Set.ZIP", "set"])
def test_member_names_are_normalized(raw_name, archive_name):
    assert read_archive(create_raw_zip({raw_name: b"1"}), archive_name) == {"cães/smørrebrød é.jpg": b"1"}


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [
        ("gbk", "猫 狗"),
        ("gbk", "汽车 飞机 苹果"),
        ("cp866", "кошки собаки"),
        ("cp932", "猫 犬"),
        ("cp932", "ソファ りんご"),
        ("euc_kr", "고양이 강아지"),
        ("cp950", "貓 狗"),
        ("cp437", "Vögel Käfer"),
        ("cp852", "żółwie gołębie"),
        ("utf-8", "猫 pássaros"),
    ],
)
def test_windows_code_pages_are_decoded(encoding, classes):
    paths = [f"set/{name}/IMG_{index}.jpg" for name in classes.split() for index in range(5)]
    data = create_raw_zip({path.encode(encoding): b"1" for path in paths})
    assert [file.name for file in list_uploaded_files([("a.zip", data)])] == sorted(paths)


def test_unicode_path_extra_field():
    raw_name = "кот.jpg".encode("cp866")
    field = struct.pack("<BI", 1, zlib.crc32(raw_name)) + "кот.jpg".encode()
    data = create_raw_zip({raw_name: b"1"}, struct.pack("<HH", 0x7075, len(field)) + field)
    assert read_archive(data) == {"кот.jpg": b"1"}


def test_shift_jis_trail_byte_is_not_a_separator():
    [file] = list_uploaded_files([("a.zip", create_raw_zip({"ソファ/1.jpg".encode("cp932"): b"1"}))])
    assert file.name == "ソファ/1.jpg"


def test_entry_limit_is_checked_before_parsing(monkeypatch):
    data = create_raw_zip({b"%d.jpg" % index: b"" for index in range(17)})
    monkeypatch.setattr(zipfile, "ZipFile", None)
    with pytest.raises(DynalensError, match="more than 16 zip entries, and the limit is 2 photos"):
        list_uploaded_files([("a.zip", data)], max_image_count=2)


def test_oversized_member_is_not_extracted():
    data = create_raw_zip({b"large.jpg": bytes(77)})
    data = data.replace(struct.pack("<I", 77), struct.pack("<I", 101 * 2**20))
    with pytest.raises(DynalensError, match=r"large\.jpg is larger than 100 MB"):
        read_archive(data)


@pytest.mark.filterwarnings("ignore:Overlapped entries")
@settings(max_examples=150)
@given(st.dictionaries(st.integers(0, 235), st.integers(0, 255), min_size=1, max_size=4))
def test_corrupt_archive_yields_intact_contents_or_raises(bytes_by_offset):
    data = bytearray(create_raw_zip({b"cats/a.jpg": b"first", b"dogs/b.jpg": b"second"}))
    for offset, byte in bytes_by_offset.items():
        data[offset % len(data)] = byte
    try:
        contents = set(read_archive(bytes(data)).values())
    except DynalensError:
        return
    assert contents <= {b"first", b"second", bytes(data)}
