import pytest
import torch
from PIL import Image

from dynalens.backend import DynalensError
from dynalens.backend.models.evaluation import compute_correctness
from dynalens.backend.models.metadata import create_example_input, get_model_metadata
from dynalens.backend.samples import samples
from tests.support.synthetic_data import MODEL_FACTORY, make_color_directory
from tests.support.training import create_cpu_experiment


def test_known_classes_reuse_pretrained_head_rows(tmp_path, get_model):
    make_color_directory(tmp_path, 3, names=["church", "Golf_Ball", "n01440764"])
    experiment = create_cpu_experiment(tmp_path, base="relu")
    assert experiment.metadata.classes == ("Golf_Ball", "church", "tench")
    base_model = get_model("relu")
    base_classes = get_model_metadata(base_model).classes
    class_indices = [base_classes.index(name) for name in ("golf ball", "church", "tench")]
    batch = create_example_input(base_model)
    actual = experiment.initialize_model("dyrelu_b", 0).model(batch)
    torch.testing.assert_close(actual, base_model(batch)[:, class_indices])


def test_new_classes_get_linear_probe_head(tmp_path):
    for class_name, sample in zip("abc", samples(), strict=False):
        (tmp_path / class_name).mkdir()
        for index in range(5):
            Image.open(sample.path).rotate(4 * index).save(tmp_path / class_name / f"{index}.jpg")
    experiment = create_cpu_experiment(tmp_path, base="relu")
    assert compute_correctness(experiment.initialize_model("sk", 0).model, experiment.data.validation).all()


def test_untrained_factory_model_trains_from_scratch(color_directory):
    assert create_cpu_experiment(color_directory, base=MODEL_FACTORY).options.from_scratch
    with pytest.raises(DynalensError, match="needs a trained base"):
        create_cpu_experiment(color_directory, base=MODEL_FACTORY, freeze_base=True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 128),
        ({"image_size": 48}, 48),
        ({"min_crop_area": 0.9}, 160),
        ({"base": "timm:vit_tiny_patch16_224", "scratch": True}, 224),  # accepts only this input size
    ],
)
def test_crop_size(color_directory, options, expected):
    assert create_cpu_experiment(color_directory, **options).config.augmentation.crop_size == expected


def test_unsupported_image_size_is_rejected(color_directory):
    with pytest.raises(DynalensError, match="fails on RGB photos of 64×64"):
        create_cpu_experiment(color_directory, base="timm:vit_tiny_patch16_224", scratch=True, image_size=64)
