"""Dataset directory layouts, which every interface must resolve alike."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

from dynalens.backend import DynalensError, analyse
from dynalens.backend.data.datasets import read_dataset, validate_training_files
from dynalens.backend.data.directory_layout import read_layout, select_scored_files
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.data.sources import ImageFile, list_image_files, list_uploaded_files
from dynalens.backend.models.evaluation import evaluate_directory
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata
from tests.support.image_encoding import encode_image
from tests.support.synthetic_data import COLORS, make_color_directory

PREPROCESSING = Preprocessing(size=(16, 16), crop_mode="squash", crop_pct=1)


def encode_gray_png(gray_level):
    return encode_image(Image.fromarray(np.full((16, 16, 3), gray_level, np.uint8)), "PNG")


def create_image_files(directories, image_count=3):
    """`image_count` distinct images in each of the comma-separated `directories`."""
    paths = [f"{path}/{index}.png" for path in directories.split(",") for index in range(image_count)]
    return list_uploaded_files([(path, encode_gray_png(index)) for index, path in enumerate(paths)])


def load_dataset(files, **options):
    return read_dataset(files, PREPROCESSING, seed=0, device=torch.device("cpu"), **options)


def get_labels_by_directory(files):
    return {file.file.name.rpartition("/")[0]: file.label for file in files}


@pytest.fixture(scope="module")
def color_classifier():
    """Predicts the brightest channel."""
    model = nn.Sequential(nn.Softplus(), nn.AdaptiveAvgPool2d(1), nn.Flatten()).eval()
    model.register_parameter("unused", nn.Parameter(torch.zeros(1)))
    attach_model_metadata(model, ModelMetadata(PREPROCESSING, tuple(COLORS)))
    return model


@pytest.mark.parametrize(
    ("paths", "training_labels", "validation_labels", "skipped_count"),
    [
        ("a/1 b/2", "a b", "", 0),
        ("x/y/a/1 x/y/b/2 x/readme", "a b", "", 1),
        ("train/a/1 train/b/2 val/a/3 test/4 notes", "a b", "a", 2),
        ("set/Train/a/1 set/Train/b/deep/2 set/Valid/b/3", "a b", "b", 0),
        ("train/a/1 train/b/2", "a b", "", 0),
        ("car/1 train/2 train/3 test/4", "car train train test", "", 0),
        ("n01440764/1 b/2 loose", "tench b", "", 1),
    ],
)
def test_read_layout_labels(paths, training_labels, validation_labels, skipped_count):
    layout = read_layout([ImageFile(path, bytes) for path in paths.split()])
    assert [file.label for file in layout.training_files] == training_labels.split()
    assert [file.label for file in layout.validation_files] == validation_labels.split()
    assert len(layout.skipped) == skipped_count


@pytest.mark.parametrize("wrapper", ["", "archive/my set/", "train_test_data/"])
@pytest.mark.parametrize(
    ("training", "validation"),
    [
        ("train", "val"),
        ("train", "eval"),
        ("train", "dev"),
        ("train", "hold-out"),
        ("Training", "Testing"),
        ("seg_train", "seg_test"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("training_set", "test_set"),
        ("TrainData", "ValidationData"),
        ("trainset", "testset"),
        ("train2017", "val2017"),
        ("pets_train", "val"),
        ("train/images", "valid/images"),
    ],
)
def test_split_directories_are_recognized(wrapper, training, validation):
    training, validation = wrapper + training, wrapper + validation
    files = create_image_files(f"{training}/cat,{training}/dog,{validation}/cat,{validation}/dog")
    layout = read_layout(files)
    assert get_labels_by_directory(layout.training_files) == {
        f"{training}/cat": "cat",
        f"{training}/dog": "dog",
    }
    assert get_labels_by_directory(layout.validation_files) == {
        f"{validation}/cat": "cat",
        f"{validation}/dog": "dog",
    }
    assert layout.skipped == []
    for model_classes in (), ("train",), ("cat", "dog"), ("cat", "dog", "train", "test"):
        assert select_scored_files(files, model_classes).files == layout.validation_files


def test_every_interface_evaluates_validation_split(tmp_path, color_classifier):
    root = tmp_path / "set"
    make_color_directory(root / "Training", 4, names=COLORS[::-1])  # red and blue are mislabeled
    make_color_directory(root / "Testing", 2, seed=1)
    (root / "docs").mkdir()
    (root / "docs/readme.txt").write_text("text")
    shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")
    archive_files = list_uploaded_files([("set.zip", (tmp_path / "set.zip").read_bytes())])

    result = evaluate_directory(color_classifier, root)
    assert (result.correct_count, result.image_count, result.classes) == (6, 6, tuple(COLORS))
    assert result.split == "Testing/ (not used: Training/)"
    for source in root, archive_files:
        statistics = analyse(color_classifier, source).as_json()
        assert (statistics["top1"], statistics["images"], statistics["classes"]) == (100, 6, sorted(COLORS))
        assert "Testing/ (not used: " in statistics["split"]
    dataset = load_dataset(list_image_files(root))
    assert (len(dataset.training), len(dataset.validation)) == (12, 6)
    assert dataset.describe().endswith(
        "Split: Training/ for training, Testing/ for validation. Classes: blue, green, red."
    )


@pytest.mark.parametrize("unlabeled_path", ["test", "test/test", "test/unknown", "val/images"])
def test_unlabeled_test_split_never_yields_training_accuracy(tmp_path, color_classifier, unlabeled_path):
    make_color_directory(tmp_path / "train", 5)
    make_color_directory(tmp_path, 2, names=[unlabeled_path.replace("/", "_")])
    (tmp_path / unlabeled_path).parent.mkdir(exist_ok=True)
    (tmp_path / unlabeled_path.replace("/", "_")).rename(tmp_path / unlabeled_path)
    with pytest.raises(DynalensError, match=r"which has no class directories \(not used: train/\)"):
        evaluate_directory(color_classifier, tmp_path)
    statistics = analyse(color_classifier, tmp_path)
    assert (len(statistics.photos), statistics.confusion()) == (2, None)
    dataset = load_dataset(list_image_files(tmp_path))
    assert (len(dataset.training), len(dataset.validation)) == (12, 3)
    assert dataset.split == "20% of each class in train/ held out for validation"
    assert "cannot be scored" in dataset.skipped[0]


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        ("train/a,train/b,val/a,val/b,test/a,test/b", "val/"),
        ("train/a,train/b,eval/a,eval/b,test/a,test/b", "test/"),
        ("train/a,train/b,val,test/a,test/b", "test/"),
        ("seg_train/a,seg_train/b,seg_test/a,seg_test/b,seg_pred/seg_pred", "seg_test/"),
        ("train/a/images,train/b/images,val/a/images", "val/"),
    ],
)
def test_training_and_evaluation_select_same_split(directories, expected):
    files = create_image_files(directories)
    layout = read_layout(files)
    assert layout.validation_path == expected
    assert select_scored_files(files, ()).files == layout.validation_files
    assert {file.label for file in layout.validation_files} <= {"a", "b"}


@pytest.mark.parametrize("path", ["train/", "seg_train/images/"])
def test_sole_training_split_is_reported(path):
    _, split = select_scored_files(create_image_files(f"{path}a,{path}b"), ())
    assert split == f"all images ({path} is a training split)"


@pytest.mark.parametrize(
    "directories",
    [
        "car,test,train",
        "car,train",
        "control,test",
        "invalid,valid",
        "bullet train,test tube",
        "bullet train/day,bullet train/night,car/new,car/old",
        "car/images,test/images,train/images",
        "A,a,b",
        "C,C++",
    ],
)
def test_class_names_resembling_splits_or_each_other_stay_classes(directories):
    files = create_image_files(directories)
    expected = {path: path.split("/")[0] for path in directories.split(",")}
    assert get_labels_by_directory(read_layout(files).training_files) == expected
    for model_classes in (), tuple(set(expected.values())):
        assert get_labels_by_directory(select_scored_files(files, model_classes).files) == expected


def test_classes_named_train_and_test_inside_splits():
    files = create_image_files("train/car,train/test,train/train,test/car,test/test,test/train")
    assert load_dataset(files).classes == ("car", "test", "train")
    scored_files, _ = select_scored_files(files, ("car", "test", "train"))
    assert get_labels_by_directory(scored_files) == {
        "test/car": "car",
        "test/test": "test",
        "test/train": "train",
    }


@pytest.mark.parametrize(
    ("directories", "training_cause", "evaluation_cause"),
    [
        ("one/a,one/b,two/a,two/b", "same subdirectories", "is in both"),
        ("train_1/a,train_1/b,train_2/a,val/a", "could be the training split", "could be the training"),
        ("train/a,train/b,test_1/a,test_2/b", "could be the validation split", "could be the validation"),
        ("a/train,a/test,b/train,b/test", "below the top level", "below the top level"),
        ("x/train/a,x/train/b,x/val/a,y/b", "Use x/ alone", "Use x/ alone"),
        ("train/a,train/b,car", "may be a training split", "no validation or test split"),
    ],
)
def test_ambiguous_layout_raises(directories, training_cause, evaluation_cause):
    with pytest.raises(DynalensError, match=training_cause):
        read_layout(create_image_files(directories))
    with pytest.raises(DynalensError, match=evaluation_cause):
        select_scored_files(create_image_files(directories), ("a", "b"))


def test_children_of_train_directory_are_classes():
    files = create_image_files("train/cat/day,train/cat/night,train/dog/day,train/dog/night")
    assert load_dataset(files).classes == ("cat", "dog")


def test_evaluation_finds_model_classes_at_any_depth():
    files, split = select_scored_files(create_image_files("fish/Tench/images,pets/cat"), ("tench",))
    assert get_labels_by_directory(files) == {"fish/Tench/images": "tench", "pets/cat": "pets"}
    assert split == "all images"


def test_class_name_spellings_are_merged():
    files = create_image_files("train/Cat,train/cat,train/cat ,train/dog,val/CAT ,val/Dog")
    dataset = load_dataset(files)
    assert dataset.classes == ("Cat", "dog")
    assert dataset.training.labels.bincount().tolist() == [9, 3]
    assert dataset.validation.labels.bincount().tolist() == [3, 3]
    assert {file.label for file in select_scored_files(create_image_files("Cat,cat,cat "), ()).files} == {
        "Cat"
    }


@pytest.mark.parametrize(
    ("directories", "teacher_classes", "expected"),
    [
        ("cat ,Dog,n01440764", None, "4699fe69b29a"),
        ("set/car,set/test,set/train", None, "406b4f1bc53c"),
        ("train/a/x,train/a b,train/b,Valid/A,Valid/b,test/a,test/b", None, "1159df5e9414"),
        ("train/a,train/b,test", None, "447c01aaaec4"),
        ("train/a,train/b,check/a", None, "447c01aaaec4"),
        ("x/y,z", ("a", "b"), "96cd1b42c7ee"),
        ("train,val/a,val/b,other", ("a", "b"), "386a1d38362d"),
        ("train,test", ("train", "b"), "a485e23cc4ed"),
    ],
)
def test_digest_matches_released_version(directories, teacher_classes, expected):
    """Resume files hash the digest. The expected prefixes were computed at commit 7028722."""
    dataset = load_dataset(create_image_files(directories), teacher_classes=teacher_classes)
    assert dataset.digest.startswith(expected)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (create_image_files("a,b", image_count=1), "found 0: a has 1, b has 1"),
        (create_image_files("train,test"), "no photos in class folders below train/"),
        (create_image_files("val/a,val/b,test/a,test/b"), "no training split"),
        (create_image_files("train/a,train/b,val/c,val/d"), "val/ has no readable photo"),
        ([*create_image_files("a"), ImageFile("b/1.png", bytes), ImageFile("b/2.png", bytes)], "b has 0"),
    ],
)
def test_validate_training_files_raises_same_errors_as_read_dataset(files, cause):
    for check_files in validate_training_files, load_dataset:
        with pytest.raises(DynalensError, match=cause):
            check_files(files)


@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(["train", "val", "test", "a", "A ", "b"]), max_size=3), st.booleans()
        ),
        min_size=1,
        max_size=12,
    )
)
def test_validate_training_files_agrees_with_read_dataset(specifications):
    files = list_uploaded_files(
        (
            "/".join([*parts, f"{index}-{copy}.png"]),
            encode_gray_png(2 * index + copy) if is_readable else b"x",
        )
        for index, (parts, is_readable) in enumerate(specifications)
        for copy in range(2)
    )
    results = []
    for check_files in validate_training_files, load_dataset:
        try:
            result = check_files(files)
            results.append((result.classes, result.split))
        except DynalensError:
            results.append(None)
    assert results[0] == results[1]
