"""File listings of directories and uploads."""

import unicodedata

from dynalens.backend import analyse
from dynalens.backend.data.sources import list_image_files, list_uploaded_files
from dynalens.backend.models.evaluation import evaluate_directory
from dynalens.backend.samples import samples
from tests.support.raw_zip import create_raw_zip


def test_duplicate_names_are_numbered():
    uploads = [("a.zip", create_raw_zip({b"cat/1.jpg": content})) for content in (b"a", b"b", b"c")]
    assert {file.name: file.read() for file in list_uploaded_files(uploads)} == {
        "cat/1.jpg": b"a",
        "cat/1 (2).jpg": b"b",
        "cat/1 (3).jpg": b"c",
    }


def test_wrapper_directory_is_not_a_class(get_model):
    contents_by_name = {
        b"Holiday/a.jpg": samples()[0].path.read_bytes(),
        b"Holiday/Icon\r": b"",
        b"__MACOSX/Holiday/._a.jpg": b"fork",
    }
    statistics = analyse(
        get_model("relu"), list_uploaded_files([("a.zip", create_raw_zip(contents_by_name))])
    )
    assert [prediction.label for prediction in statistics.photos] == [""]
    assert statistics.skipped == ()


def test_files_are_decoded_by_content_not_suffix(tmp_path, get_model):
    class_directory = tmp_path / "French horn"
    class_directory.mkdir()
    for name in "a.JPG", "b.png", "c", "d.txt", unicodedata.normalize("NFD", "é.heic"):
        (class_directory / name).write_bytes(samples()[0].path.read_bytes())
    assert list_image_files(tmp_path)[-1].name == "French horn/é.heic"
    result = evaluate_directory(get_model("relu"), tmp_path)
    assert (result.image_count, result.skipped) == (5, ())
