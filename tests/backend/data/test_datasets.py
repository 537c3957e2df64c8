import os
import shutil
import unicodedata
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dynalens.backend import DynalensError
from dynalens.backend.data import loading
from dynalens.backend.data.datasets import read_dataset, split_stratified
from dynalens.backend.data.directory_layout import describe_empty_directories
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.data.sources import list_image_files, list_uploaded_files
from tests.support.synthetic_data import COLORS, make_color_directory

PREPROCESSING = Preprocessing(size=(16, 16), crop_mode="squash", crop_pct=1)


def load_dataset(files, seed=0, **options):
    return read_dataset(files, PREPROCESSING, seed=seed, device=torch.device("cpu"), **options)


def count_class_color_pairs(dataset, classes):
    """Count the pairs of class name and brightest channel, to check labels against the pixels."""
    channels = dataset.gather_images().float().mean((1, 2)).argmax(1).tolist()
    return Counter(
        (classes[label], COLORS[channel]) for label, channel in zip(dataset.labels, channels, strict=True)
    )


def test_irregular_directory_preserves_labels_and_reports_skipped_files(tmp_path):
    directory_names = ("=café <b>", "Ünï code", os.fsdecode(b"caf\xe9"))
    make_color_directory(tmp_path, 10, names=[unicodedata.normalize("NFD", name) for name in directory_names])
    make_color_directory(tmp_path, 1, seed=1, names=["singleton"])
    (tmp_path / "unfilled").mkdir()
    class_directory = next(tmp_path.glob("=*"))
    (class_directory / "corrupt.jpg").write_bytes(b"\xff\xd8\xff\xe0")
    (class_directory / "dangling.png").symlink_to("missing")
    (class_directory / "cycle").symlink_to(tmp_path)
    for name in ("notes.txt", ".DS_Store", "singleton/Thumbs.db"):
        (tmp_path / name).write_text("text")

    splits = load_dataset(list_image_files(tmp_path))
    expected_pairs = list(zip(("=café <b>", "Ünï code", "caf\\udce9"), COLORS, strict=True))
    assert count_class_color_pairs(splits.training, splits.classes) == dict.fromkeys(expected_pairs, 8)
    assert count_class_color_pairs(splits.validation, splits.classes) == dict.fromkeys(expected_pairs, 2)
    messages = [*splits.skipped, *describe_empty_directories(tmp_path)]
    skipped_names = ("notes.txt", "corrupt.jpg", "dangling.png", "singleton", "unfilled")
    for name, message in zip(skipped_names, messages, strict=True):
        assert name in message


def test_validation_classes_match_by_name_and_duplicates_are_counted(tmp_path):
    make_color_directory(tmp_path / "train", 4)
    make_color_directory(tmp_path / "val", 2, seed=1, names=["Red", "green", "purple"])
    shutil.copy(tmp_path / "train/red/red0.png", tmp_path / "val/Red/copy.png")
    splits = load_dataset(list_image_files(tmp_path))
    pair_counts = count_class_color_pairs(splits.validation, splits.classes)
    assert pair_counts == {("red", "red"): 3, ("green", "green"): 2}
    assert (len(splits.training), splits.duplicate_count, len(splits.skipped)) == (12, 1, 1)
    assert "purple" in splits.skipped[0]


def test_split_depends_on_seed_but_not_on_archiving(tmp_path):
    directory = make_color_directory(tmp_path / "images", 10)
    shutil.make_archive(tmp_path / "set", "zip", tmp_path, "images")
    archive_files = list_uploaded_files([("set.zip", (tmp_path / "set.zip").read_bytes())])
    directory_digest = load_dataset(list_image_files(directory)).digest
    assert load_dataset(archive_files).digest == directory_digest
    assert load_dataset(archive_files, seed=1).digest != directory_digest


@given(
    st.lists(st.lists(st.integers(0, 30), min_size=2, max_size=40), min_size=1, max_size=4), st.integers(0, 9)
)
def test_split_is_stratified_and_groups_duplicates(image_ids_by_class, seed):
    labels = [label for label, image_ids in enumerate(image_ids_by_class) for _ in image_ids]
    digests = [
        bytes([label, image_id])
        for label, image_ids in enumerate(image_ids_by_class)
        for image_id in image_ids
    ]
    training_indices, validation_indices = split_stratified(range(len(labels)), labels, digests, seed)
    assert sorted(training_indices + validation_indices) == list(range(len(labels)))
    for label, image_ids in enumerate(image_ids_by_class):
        training_digests = [digests[index] for index in training_indices if labels[index] == label]
        validation_digests = [digests[index] for index in validation_indices if labels[index] == label]
        assert min(len(training_digests), len(validation_digests)) > 0
        assert len(set(image_ids)) == 1 or set(training_digests).isdisjoint(validation_digests)
        assert abs(len(validation_digests) - len(image_ids) / 5) <= max(Counter(image_ids).values())


def test_images_over_memory_limit_spill_to_disk(tmp_path, monkeypatch):
    files = list_image_files(make_color_directory(tmp_path / "images", 30))
    in_memory = load_dataset(files, spill_directory=tmp_path)
    monkeypatch.setattr(loading, "MAX_IN_MEMORY_BYTES", 1000)
    memory_mapped = load_dataset(files, spill_directory=tmp_path)
    assert torch.equal(memory_mapped.training.gather_images(), in_memory.training.gather_images())
    assert [path.name for path in tmp_path.iterdir()] == ["images"]
    with pytest.raises(DynalensError, match="decoded photos need"):
        load_dataset(files, spill_directory=tmp_path / "missing")


@pytest.mark.parametrize(
    ("image_count", "classes", "cause"), [(5, ["red"], "two classes"), (1, COLORS, "found 0")]
)
def test_too_few_classes_or_images_raises(tmp_path, image_count, classes, cause):
    with pytest.raises(DynalensError, match=cause):
        load_dataset(list_image_files(make_color_directory(tmp_path, image_count, names=classes)))
    with pytest.raises(DynalensError, match="no photos in class folders"):
        load_dataset(list_image_files(tmp_path / "red"))
