import shutil

import pytest

from dynalens.backend import DynalensError
from dynalens.backend.models.evaluation import evaluate_directory
from dynalens.backend.samples import samples


def test_evaluate_directory_reports_skipped_files(tmp_path, get_model):
    horn_path, church_path = (sample.path for sample in samples()[:2])
    source_by_name = {
        "french_horn/a.jpg": horn_path,
        "n03028079/deeper/b.JPG": church_path,  # the WordNet ID of "church"
        "tench/mislabeled.jpg": church_path,
        "tench/notes.txt": __file__,
        "tench/.DS_Store": __file__,
        "zebra/c.jpg": horn_path,
        "unlabeled.jpg": horn_path,
    }
    for name, source in source_by_name.items():
        (tmp_path / "val" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tmp_path / "val" / name)
    result = evaluate_directory(get_model("dyrelu_b"), tmp_path)
    assert (result.correct_count, result.image_count) == (2, 3)
    for name, message in zip(("unlabeled.jpg", "zebra", "notes.txt"), result.skipped, strict=True):
        assert name in message


def test_rejects_directory_without_classes(tmp_path, get_model):
    shutil.copy(samples()[0].path, tmp_path)
    with pytest.raises(DynalensError, match="named after the model's classes"):
        evaluate_directory(get_model("dyrelu_b"), tmp_path)
