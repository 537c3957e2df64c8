"""Models, datasets and experiments for the tests of training."""

import torch

from dynalens.backend import graft
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.data.sources import list_image_files
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata
from dynalens.backend.training.callbacks import TrainingCallback
from dynalens.backend.training.experiment_factory import create_experiment
from dynalens.backend.training.options import TrainingOptions
from tests.support.synthetic_data import create_model, make_color_dataset


def create_tiny_model(variant):
    torch.manual_seed(0)
    model = create_model()
    attach_model_metadata(model, ModelMetadata(Preprocessing(size=(16, 16), crop_mode="squash", crop_pct=1)))
    return graft(model, variant)


def make_tiny_dataset(image_count, seed):
    """16×16 images, the input size of `create_tiny_model`."""
    return make_color_dataset(image_count, seed, tile_count=1)


def create_cpu_experiment(data_directory, **options):
    return create_experiment(
        list_image_files(data_directory),
        "images",
        TrainingOptions(**options),
        [],
        TrainingCallback(),
        device=torch.device("cpu"),
    )
