"""Knowledge distillation: the teachers' class probabilities replace the labels."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dynalens.backend.data.image_dataset import ImageDataset
from dynalens.backend.device import get_reference_parameter
from dynalens.backend.errors import DynalensError
from dynalens.backend.models.batching import preprocess_batch, run_batched
from dynalens.backend.models.classifier import find_classifier_path
from dynalens.backend.models.metadata import get_model_metadata
from dynalens.backend.progress import ProgressWrapper


class TeacherEnsemble:
    """Averages the class probabilities of `models`. The student's images are resized for each model."""

    def __init__(self, models: Sequence[nn.Module]) -> None:
        self.models = models
        class_lists = [_get_class_names(model) for model in models]
        if len(set(class_lists)) > 1:
            raise DynalensError(
                "All teachers must have the same classes in the same order, but their class lists differ "
                f"(lengths {[len(class_names) for class_names in class_lists]})."
            )
        self.classes = class_lists[0]

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        probabilities = [
            model(preprocess_batch(model, _resize_for_model(images, model))).float().softmax(1)
            for model in self.models
        ]
        return torch.stack(probabilities).mean(0)

    def label_dataset(self, dataset: ImageDataset, progress: ProgressWrapper) -> ImageDataset:
        def predict_labels(batch_size: int) -> Tensor:
            batches = progress(dataset.split_batches(batch_size))
            return torch.cat([self(batch.gather_images()).argmax(1) for batch in batches]).cpu()

        return replace(dataset, labels=run_batched(self.models[0], predict_labels))


def _get_class_names(model: nn.Module) -> tuple[str, ...]:
    class_count = len(model.get_parameter(f"{find_classifier_path(model)}.weight"))
    return get_model_metadata(model).get_labels(class_count)


def _resize_for_model(images: Tensor, model: nn.Module) -> Tensor:
    """`images` and the result have shape (N, H, W, 3)."""
    channels_first = images.to(get_reference_parameter(model).device).permute(0, 3, 1, 2).float()
    input_size = get_model_metadata(model).preprocessing.size
    return F.interpolate(channels_first, input_size, mode="bilinear", antialias=True).permute(0, 2, 3, 1)
